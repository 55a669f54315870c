//! Commands that are cut short, and releases that run side by side.

use doorstep_core::{
    domain::{
        settings::Settings,
        status::{Reason, Status},
    },
    flow::gate::ChannelState,
    store::ports::{Entry, Queue},
};
use doorstep_tests::sim::{Reply, Setup, World};
use serde_json::{Value, json};

use crate::scene::*;

/// The channel is gone, and its gate still holds a delivery.
async fn half_deleted(setup: Setup) -> World {
    let world = set_up(setup, "").await;
    pause(&world).await;
    world.send("m0", "orders");
    world.advance(secs(5)).await;
    world.fail_when(|call, kind| (call, kind) == ("config.put", "gate"));
    delete_channel(&world, "orders").await.unwrap_err();
    world.fail_when(|_, _| false);
    world
}

#[tokio::test(start_paused = true)]
async fn a_deletion_that_was_cut_short_can_be_repeated() {
    let world = half_deleted(Setup::default()).await;
    delete_channel(&world, "orders").await.unwrap();
    world.advance(secs(10)).await;
    assert_eq!(dead_letters(&world).await[0].reason, Some(Reason::UnknownChannel));
    assert!(matches!(delete_channel(&world, "orders").await, Err(doorstep_core::Error::NotFound(_))));
}

#[tokio::test(start_paused = true)]
async fn the_sweep_finishes_a_deletion_that_nobody_repeats() {
    let world = half_deleted(Setup { sweep_every: Some(MINUTE), ..Setup::default() }).await;
    world.advance(MINUTE * 10).await;
    assert_eq!(dead_letters(&world).await.pop().and_then(|dead| dead.reason), Some(Reason::UnknownChannel));
}

#[tokio::test(start_paused = true)]
async fn a_new_channel_does_not_inherit_the_pause_of_a_deleted_one() {
    let world = half_deleted(Setup::default()).await;
    world.apply("channels: [{id: orders}]").await;
    world.advance(secs(10)).await;
    assert_eq!((state(&world).await, count(&world, Status::Sent)), (ChannelState::Active, 1));
}

#[tokio::test(start_paused = true)]
async fn a_ticket_of_a_later_release_comes_back_and_is_no_dead_letter() {
    let world = set_up(by_hand(), "").await;
    let later_format = json!({"doorstep_format": 2, "whatever": true});
    let later_kind = json!({"doorstep_format": 1, "wakes": {"moon": {}}, "visible_at": world.now()});
    let ids = [later_format, later_kind].map(|ticket| world.enqueue(Queue::Retry, ticket.to_string()));
    let batch = world.take(Queue::Retry);
    assert_eq!(retry(&world.engine, &batch).await, ids);
    assert_eq!(dead_letter(&world.engine, &batch).await, ids);
    assert!(world.records().is_empty());
}

#[tokio::test(start_paused = true)]
async fn keys_that_a_later_release_has_added_are_passed_over() {
    let world = set_up(by_hand(), "retry_policy: {schedule: [1s]}").await;
    world.apply("rules: [{id: all, channels: [orders]}]").await;
    let config = &world.engine.ports.config;
    for (kind, key, places) in
        [("channel", "default/orders", &["", "/retry_policy", "/circuit_breaker"][..]), ("rule", "default/all", &[""])]
    {
        let entry = config.get(kind, key).await.unwrap().unwrap();
        let mut document: Value = serde_json::from_str(&entry.json).unwrap();
        places.iter().for_each(|place| document.pointer_mut(place).unwrap()["new"] = 1.into());
        config.put(kind, &Entry { json: document.to_string(), ..entry.clone() }, Some(&entry.token)).await.unwrap();
    }
    answer_in_turn(&world, [Reply::status(500)]);
    world.publish(r#"{"activity":{}}"#);
    first_attempt(&world.engine, &world.take(Queue::Intake)).await;
    world.advance(secs(3)).await;
    let mut tickets = world.take(Queue::Retry);
    tickets.iter_mut().for_each(|ticket| ticket.body = ticket.body.replacen('{', r#"{"new":1,"#, 1));
    retry(&world.engine, &tickets).await;
    assert_eq!((count(&world, Status::Sent), world.records().len()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn the_sweep_makes_up_for_what_a_sent_record_owes() {
    let settings = Settings { announce_sent: true, ..Settings::default() };
    let world = set_up(Setup { settings, ..by_hand() }, "").await;
    world.answer(|_| Reply { provider_id: Some("p1".into()), ..Reply::status(200) });
    let id = world.send("m0", "orders");
    world.fail_when(|call, kind| call == "topic.publish" || kind == "receipt");
    // The message is returned, and then lost.
    assert_eq!(first_attempt(&world.engine, &world.take(Queue::Intake)).await.len(), 1);
    world.fail_when(|_, _| false);
    world.publish(r#"{"receipt":{"provider_id":"p1","status":"read"}}"#);
    world.advance(MINUTE * 6).await;
    first_attempt(&world.engine, &world.take(Queue::Intake)).await;
    sweep(&world.engine).await.unwrap();
    dead_letter(&world.engine, &world.take(Queue::DeadLetter)).await;
    assert_eq!((outcome(&world, &id).0, world.events("delivery.sent").len()), (Status::Read, 1));
    assert_eq!((world.record(&id).check_at, world.requests().len()), (None, 1));
}
