//! What a batch from the intake queue comes to.

use doorstep_core::{
    domain::status::{Reason, Status},
    store::{metrics::Count, ports::Queue},
};
use doorstep_tests::sim::{Reply, Setup};
use serde_json::json;

use crate::scene::*;

#[tokio::test(start_paused = true)]
async fn each_record_of_a_batch_has_its_own_result() {
    let world = set_up(by_hand(), "").await;
    let good = world.send("good", "orders");
    world.publish("not JSON");
    world.send("unlucky", "orders");
    world.fail_when(|call, subject| (call, subject) == ("deliveries.put", "unlucky"));
    let batch = world.take(Queue::Intake);
    assert_eq!(first_attempt(&world.engine, &batch).await, [batch[2].id.clone()]);
    assert!(dead_letter(&world.engine, &world.take(Queue::DeadLetter)).await.is_empty());

    assert_eq!((outcome(&world, &good), world.requests().len()), ((Status::Sent, None, 1), 1));
    let [dead] = &dead_letters(&world).await[..] else { panic!("not one dead letter") };
    assert_eq!(dead.reason, Some(Reason::Malformed));
    assert_eq!(show(&world, &dead.id).await.unwrap().activity.unwrap().get(), "\"not JSON\"");
}

#[tokio::test(start_paused = true)]
async fn an_sns_wrapper_is_removed_and_an_activity_that_looks_like_one_is_not() {
    let world = world_with("").await;
    let inner = r#"{"channel":"orders","activity":{"text":"wrapped"}}"#;
    let wrapper = json!({"Type": "Notification", "MessageId": "n1", "TopicArn": "topic", "Message": inner}).to_string();
    world.publish(&wrapper);
    world.settle().await;
    world.publish(format!(r#"{{"channel":"orders","activity":{wrapper}}}"#));
    world.settle().await;
    assert_eq!(Vec::from_iter(world.requests().into_iter().map(|seen| seen.body)), [r#"{"text":"wrapped"}"#, &wrapper]);
}

#[tokio::test(start_paused = true)]
async fn ten_copies_of_one_id_make_one_request() {
    for (workers, batch) in [(1, 10), (10, 1), (3, 4)] {
        let world = set_up(Setup { workers, batch, ..Setup::default() }, "").await;
        let ids = [(); 10].map(|()| world.send("same", "orders"));
        world.settle().await;
        assert_eq!((outcome(&world, &ids[0]), world.requests().len()), ((Status::Sent, None, 1), 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_hand_off_is_repeated_whichever_copy_of_the_message_comes_first() {
    let world = set_up(by_hand(), "").await;
    Dial::on(&world, 500);
    for _ in 0..2 {
        world.send("same", "orders");
    }
    let mut copies = world.take(Queue::Intake);
    world.fail_when(|call, _| call == "queues.send");
    assert_eq!(first_attempt(&world.engine, &copies).await.len(), 2);
    world.fail_when(|_, _| false);
    copies.reverse();
    assert!(first_attempt(&world.engine, &copies).await.is_empty());
    assert_eq!((delivery_tickets(&world), world.requests().len()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn the_same_id_with_another_activity_is_a_conflict() {
    let world = world_with("").await;
    let first = world.send("m0", "orders");
    world.settle().await;
    for _ in 0..2 {
        world.publish(r#"{"id":"m0","channel":"orders","activity":{"text":"other"}}"#);
    }
    world.settle().await;
    assert_eq!((outcome(&world, &first), world.requests().len()), ((Status::Sent, None, 1), 1));
    assert_eq!(Vec::from_iter(dead_letters(&world).await.iter().map(|dead| dead.reason)), [Some(Reason::IdConflict)]);
}

#[tokio::test(start_paused = true)]
async fn an_endpoint_that_hangs_does_not_delay_a_healthy_one_in_its_batch() {
    let world = set_up(Setup { workers: 1, batch: 100, ..Setup::default() }, "").await;
    world.apply("channels: [{id: healthy}]").await;
    world.answer(|seen| if seen.channel == "orders" { Reply::hang() } else { Reply::status(200) });
    send_many(&world, 30);
    let healthy = world.send("last", "healthy");
    world.advance(secs(1)).await;
    assert_eq!((outcome(&world, &healthy), world.requests().len()), ((Status::Sent, None, 1), 11));
}

#[tokio::test(start_paused = true)]
async fn a_batch_pays_for_one_timeout_however_many_it_has_for_an_endpoint_that_hangs() {
    let world = set_up(by_hand(), "circuit_breaker: false").await;
    world.answer(|_| Reply::hang());
    send_many(&world, 100);
    let started = world.now();
    assert!(first_attempt(&world.engine, &world.take(Queue::Intake)).await.is_empty());
    assert_eq!(world.now().since(started).as_secs(), 10);
    let attempts: u32 = world.records().iter().map(|record| record.attempts).sum();
    assert_eq!((attempts as usize, delivery_tickets(&world)), (world.requests().len(), 100));
}

#[tokio::test(start_paused = true)]
async fn other_spacing_is_a_duplicate_and_any_other_difference_a_conflict() {
    let world = world_with("").await;
    let activities = [r#"{"a": "b c"}"#, r#"{"a":"b c"}"#, "{\n  \"a\": \"b c\"\n}", r#"{"a": "bc"}"#];
    for activity in activities {
        world.publish(format!(r#"{{"id":"m1","channel":"orders","activity":{activity}}}"#));
        world.settle().await;
    }
    assert_eq!(Vec::from_iter(world.requests().into_iter().map(|seen| seen.body)), activities[..1]);
    assert_eq!(Vec::from_iter(dead_letters(&world).await.iter().map(|dead| dead.reason)), [Some(Reason::IdConflict)]);
}

#[tokio::test(start_paused = true)]
async fn messages_that_a_failing_table_sends_back_are_counted_at_once_and_a_copy_is_not() {
    let world = world_with("").await;
    world.answer(|_| Reply::status(200).after(secs(5)));
    world.send("twice", "orders");
    world.advance(secs(1)).await;
    world.send("twice", "orders");
    world.settle().await;
    assert_eq!(world.metric(Count::Returned), 0);
    world.fail_when(|call, _| call.starts_with("deliveries.") || call.starts_with("config."));
    send_many(&world, 3);
    world.advance(MINUTE).await;
    assert_eq!(world.metric(Count::Returned), 3);
}
