//! Receipts, in every order and at every moment.

use doorstep_core::{
    domain::{
        ids::DeliveryId,
        settings::Settings,
        status::{Reason, Status},
    },
    flow::Action,
};
use doorstep_tests::sim::{Reply, Setup, World};
use serde_json::json;

use crate::scene::*;

fn accepted(provider_id: &str) -> Reply {
    Reply { provider_id: Some(provider_id.into()), ..Reply::status(200).after(secs(5)) }
}

async fn receipt(world: &World, key: &str, id: &str, status: &str) {
    world.publish(json!({"receipt": {key: id, "status": status}}).to_string());
    world.advance(secs(1)).await;
}

#[tokio::test(start_paused = true)]
async fn the_furthest_receipt_wins_in_every_order_before_or_after_the_answer() {
    let words = ["failed", "delivered", "read"];
    let endings =
        [(Status::Failed, Some(Reason::Undelivered), 1), (Status::Delivered, None, 1), (Status::Read, None, 1)];
    for order in (0..27).map(|n| [n / 9, n / 3 % 3, n % 3]) {
        for (key, early) in ["provider_id", "delivery_id"].into_iter().flat_map(|key| (0..=3).map(move |n| (key, n))) {
            let world = world_with("tracking: full").await;
            answer_in_turn(&world, [accepted("p1")]);
            let id = world.send("m0", "orders");
            world.advance(secs(1)).await;
            for (n, word) in order.into_iter().enumerate() {
                world.advance(secs(if n == early { 5 } else { 0 })).await;
                receipt(&world, key, if key == "provider_id" { "p1" } else { &id.0 }, words[word]).await;
            }
            world.settle().await;
            let ending = endings[order.into_iter().max().unwrap()];
            assert_eq!(
                (outcome(&world, &id), world.requests().len()),
                (ending, 1),
                "{order:?} by {key}, {early} early"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_that_overtakes_the_answer_does_not_hide_the_providers_id() {
    let world = world_with("").await;
    answer_in_turn(&world, [accepted("p1")]);
    let id = world.send("m0", "orders");
    world.advance(secs(1)).await;
    receipt(&world, "delivery_id", &id.0, "failed").await;
    world.settle().await;
    assert_eq!(outcome(&world, &id), (Status::Failed, Some(Reason::Undelivered), 1));
    receipt(&world, "provider_id", "p1", "read").await;
    assert_eq!(outcome(&world, &id), (Status::Read, None, 1));
}

#[tokio::test(start_paused = true)]
async fn an_undelivered_message_is_replayed_and_the_old_id_no_longer_counts() {
    let world = world_with("tracking: full").await;
    answer_in_turn(&world, [accepted("p1"), accepted("p2")]);
    let id = world.send("m0", "orders");
    receipt(&world, "provider_id", "p1", "failed").await;
    world.settle().await;
    world.admin.act(Action::Replay, &id).await.unwrap();
    world.settle().await;
    receipt(&world, "provider_id", "p1", "failed").await;
    assert_eq!(outcome(&world, &id), (Status::Sent, None, 1));
    receipt(&world, "provider_id", "p2", "read").await;
    assert_eq!(outcome(&world, &id), (Status::Read, None, 1));
}

#[tokio::test(start_paused = true)]
async fn a_receipt_for_a_request_that_timed_out_saves_the_retry_and_is_announced() {
    let settings = Settings { announce_sent: true, ..Settings::default() };
    let world = set_up(Setup { settings, ..Setup::default() }, "").await;
    answer_in_turn(&world, [Reply::status(200).after(MINUTE)]);
    let id = world.send("m0", "orders");
    world.advance(secs(15)).await;
    let mut first = true;
    world.fail_when(move |call, _| call == "topic.publish" && std::mem::take(&mut first));
    receipt(&world, "delivery_id", &id.0, "delivered").await;
    world.settle().await;
    assert_eq!((outcome(&world, &id), world.requests().len()), ((Status::Delivered, None, 1), 1));
    assert_eq!(world.events("delivery.sent").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_receipt_for_no_delivery_is_a_dead_letter() {
    let world = world_with("").await;
    receipt(&world, "delivery_id", &DeliveryId::of(&orders(), "never sent").0, "read").await;
    assert_eq!(Vec::from_iter(dead_letters(&world).await.iter().map(|dead| dead.reason)), [Some(Reason::Malformed)]);
}
