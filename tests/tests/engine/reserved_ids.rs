//! `tracking: ids`.

use doorstep_core::{
    domain::{
        status::{Reason, Status},
        time::DAY,
    },
    store::{
        filter::Filter,
        listing::View,
        metrics::Count,
        ports::{Incoming, Queue},
    },
};
use doorstep_tests::sim::{Reply, World};
use tokio::time::timeout;

use crate::scene::*;

async fn handle(world: &World, batch: &[Incoming]) {
    assert!(first_attempt(&world.instance(), batch).await.is_empty());
}

/// Its process ends during the request.
async fn crash_on(world: &World, batch: &[Incoming]) {
    answer_in_turn(world, [Reply::hang()]);
    timeout(secs(1), first_attempt(&world.instance(), batch)).await.unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn a_second_send_is_stopped_for_a_week_and_a_success_is_not_listed() {
    let world = world_with("tracking: ids").await;
    for wait in [secs(1), DAY * 6] {
        world.send("m0", "orders");
        world.advance(wait).await;
    }
    assert_eq!((world.requests().len(), world.metric(Count::Duplicate)), (1, 1));
    for message_id in [None, Some("m0".into())] {
        assert_eq!(listed(&world, View::Deliveries, &Filter { message_id, ..Filter::default() }).await, []);
    }
    world.advance(DAY).await;
    world.send("m0", "orders");
    world.settle().await;
    assert_eq!(world.requests().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn another_activity_under_the_id_is_a_conflict() {
    let world = world_with("tracking: ids").await;
    world.send("m0", "orders");
    world.settle().await;
    world.publish(r#"{"id":"m0","channel":"orders","activity":{"text":"other"}}"#);
    world.settle().await;
    assert_eq!(Vec::from_iter(dead_letters(&world).await.iter().map(|dead| dead.reason)), [Some(Reason::IdConflict)]);
    assert_eq!(texts(&world, "orders"), ["m0"]);
}

#[tokio::test(start_paused = true)]
async fn a_failure_is_retried_and_recorded() {
    let world = world_with("tracking: ids").await;
    answer_in_turn(&world, [Reply::status(500)]);
    let id = world.send("m0", "orders");
    world.settle().await;
    assert_eq!(outcome(&world, &id), (Status::Sent, None, 2));
}

#[tokio::test(start_paused = true)]
async fn after_a_crash_only_its_own_message_carries_on_even_under_other_rules() {
    let world = set_up(by_hand(), "tracking: ids").await;
    world.apply("{channels: [{id: other}], rules: [{id: all, channels: [orders]}]}").await;
    world.advance(HOUR).await;
    world.publish(r#"{"id":"m0","activity":{"text":"m0"}}"#);
    let routed = world.take(Queue::Intake);
    crash_on(&world, &routed).await;

    let id = world.send("m0", "orders");
    handle(&world, &world.take(Queue::Intake)).await;
    assert_eq!(world.requests().len(), 1);

    world.apply("rules: [{id: all, channels: [other]}]").await;
    handle(&world, &routed).await;
    assert_eq!(
        (outcome(&world, &id).0, texts(&world, "orders").len(), texts(&world, "other").len()),
        (Status::Sent, 2, 1)
    );
}
