//! Order, schedules, and ending a wait from the command line.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicUsize, Ordering},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::{assert_has, assert_says, attempts};
use crate::rig::{Build, Endpoint, Reply, System, until};

on_both_runtimes!(Released: a_blocked_key_is_shown_and_freed, waits_are_kept_cancelled_and_ended);

const KEYS: usize = 50;
const EACH: usize = 20;

fn message(id: &str, mut keys: Value) -> String {
    (keys["id"], keys["channel"], keys["activity"]) = (id.into(), "orders".into(), json!({"text": id}));
    keys.to_string()
}

/// Publishes to an endpoint that fails a third of its requests.
pub fn publish_keys(system: &System) -> Endpoint {
    let seen = AtomicUsize::new(0);
    let endpoint = Endpoint::answering(move |_| {
        Reply::status(if seen.fetch_add(1, Ordering::Relaxed) % 3 == 2 { 500 } else { 200 })
    });
    let at_once =
        json!({"retry_policy": {"max_attempts": 30, "backoff": "fixed", "base_ms": 0}, "circuit_breaker": false});
    system.add_channel("orders", &endpoint, at_once);
    let one = |n| message(&format!("{} {}", n % KEYS, n / KEYS), json!({"order_key": n % KEYS}));
    system.publish(&Vec::from_iter((0..KEYS * EACH).map(one)));
    endpoint
}

/// Answers how many successes were repeats.
pub fn assert_all_came_in_order(endpoint: &Endpoint) -> usize {
    for count in (1..=10).map(|tenth| KEYS * EACH * tenth / 10) {
        until(&format!("{count} successes"), || endpoint.accepted().len(), |accepted| *accepted >= count);
    }
    let mut keys = BTreeMap::<String, Vec<usize>>::new();
    for request in endpoint.requests().iter().filter(|request| request.answered == Some(200)) {
        let body = request.json();
        let (key, n) = body["text"].as_str().unwrap().split_once(' ').unwrap();
        keys.entry(key.into()).or_default().push(n.parse().unwrap());
    }
    assert!(keys.values().all(|numbers| numbers.is_sorted()), "{keys:?}");
    keys.values().map(Vec::len).sum::<usize>() - KEYS * EACH
}

#[test]
fn each_keys_successes_come_in_order() {
    assert_eq!(assert_all_came_in_order(&publish_keys(&System::embedded())), 0);
}

/// Alone, since LocalStack would keep other tests' messages waiting behind these.
#[test]
#[ignore = "needs LocalStack"]
fn each_keys_successes_come_in_order_on_a_stack() {
    assert_eq!(assert_all_came_in_order(&publish_keys(&System::deployed_alone(Build::Released))), 0);
}

fn a_blocked_key_is_shown_and_freed(system: &System) {
    let endpoint = Endpoint::answering(|_| Reply::status(400));
    system.add_channel("orders", &endpoint, json!({"on_dead_letter": "block"}));
    let ids = system.publish(&["created", "paid"].map(|id| message(id, json!({"order_key": "order 1041"}))));
    system.await_delivery(&ids[1], "in line", |shown| shown["waiting_for"] == ids[0]);
    let keys = || system.cli.one("status")["waiting_keys"][0].clone();
    let key = until("both in the line", keys, |key| key["length"] == 2);
    assert_has(&key, json!({"order_key": "order 1041", "head": ids[0], "blocked": true, "error": "HTTP 400"}));
    assert_says(&system.cli.run("status").ok(), "replay or discard the head");
    system.await_metric("keys.blocked");
    endpoint.mend();
    system.cli.run(&format!("dead replay {}", ids[0])).ok();
    system.await_status(&ids[1], "sent");
    assert!(endpoint.requests().iter().map(|request| &request.id).eq([&ids[0], &ids[0], &ids[1]]));
}

fn waits_are_kept_cancelled_and_ended(system: &System) {
    let endpoint = Endpoint::healthy();
    system.add_channel("orders", &endpoint, attempts(2));
    let began = Instant::now();
    let ids = system.publish(&[
        message("soon", json!({"delay": "3s"})),
        message("late", json!({"expires_at": "2020-01-01T00:00:00+01:00"})),
        message("unwanted", json!({"delay": "30d"})),
        message("hurried", json!({"delay": "300d"})),
    ]);
    assert!(endpoint.await_requests(1)[0].at - began >= Duration::from_secs(3));
    assert_eq!(system.await_status(&ids[1], "failed")["reason"], "expired");
    system.await_status(&ids[0], "sent");
    system.await_list("deliveries list --status pending", 2);
    system.cli.run(&format!("deliveries cancel {}", ids[2])).ok();
    assert_says(&system.cli.run(&format!("deliveries cancel {}", ids[0])).err, "is sent already");
    assert_says(&system.cli.run("deliveries send-now --all --yes").err, "--scheduled");
    assert_says(&system.cli.run("deliveries send-now --all --scheduled --yes").ok(), "1 waiting delivery hurried");
    system.await_status(&ids[3], "sent");
    system.await_list("dead list --reason cancelled", 1);
    assert_says(&system.cli.run(&format!("dead replay {}", ids[2])).err, "It waits for its time");
    system.cli.run("deliveries cancel --all --yes --detach").ok();
    assert_eq!(system.await_status(&ids[2], "failed")["replays"], 1);
    assert_says(
        &system.cli.feed("publish", &message("m", json!({"deliver_at": "2030-01-01 09:00"}))).err,
        "with an offset",
    );
}
