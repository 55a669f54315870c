//! The main job: retries, dead letters, duplicates and chained waits.

use std::time::Duration;

use doorstep_core::{
    domain::time::Time,
    store::{
        ports::Queue,
        ticket::{Ticket, Wakes},
    },
};
use serde_json::json;

use super::{assert_has, assert_says, attempts, each, history};
use crate::rig::{Endpoint, MAX_DELAY_SECONDS, Reply, System, message, text, until};

on_both_runtimes!(
    Released: an_endpoint_that_fails_twice_gets_it_on_the_third_attempt,
    an_endpoint_that_always_fails_makes_a_listed_dead_letter,
    a_halt_is_a_dead_letter_at_once,
    copies_of_a_message_send_nothing_more,
    copies_of_a_ticket_send_nothing_more,
    a_body_that_is_not_json_is_a_dead_letter_that_keeps_it,
    an_unknown_channel_is_a_dead_letter_that_replays_once_it_exists,
    a_wait_past_the_delay_cap_is_chained_and_uses_no_attempt,
);

fn failing(times: usize) -> Endpoint {
    Endpoint::answering(move |request| Reply::status(if request.nth <= times { 500 } else { 200 }))
}

fn an_endpoint_that_fails_twice_gets_it_on_the_third_attempt(system: &System) {
    let endpoint = failing(2);
    let mut settings = attempts(5);
    settings["config"] = json!({"url": endpoint.url("/in?v=1"), "method": "PUT", "headers": {"X-Team": "billing"}});
    system.add_channel("orders", &endpoint, settings);
    let id = system.publish_one("evt-1", "orders", "Paid");

    endpoint.await_requests(3);
    let sent = system.await_status(&id, "sent");
    assert_has(&sent, json!({"attempts": 3, "message_id": "evt-1", "channel": "orders", "reason": null}));
    assert_eq!(history(&sent, "status_code"), [500, 500, 200]);
    let (requests, secret) = (endpoint.requests(), system.secret("orders"));
    assert_eq!(requests.len(), 3);
    for request in &requests {
        assert_eq!([&request.method, &request.target, &request.id], ["PUT", "/in?v=1", id.as_str()]);
        assert_eq!(request.body, r#"{"text":"Paid"}"#);
        assert_eq!(request.headers["x-team"], "billing");
        assert_eq!(request.headers["content-type"], "application/json");
        assert!(request.is_signed_with(&secret));
    }
    assert_eq!(system.await_logged("attempt", &id, 3).len(), 3);
    system.await_metric("deliveries.sent");
}

fn an_endpoint_that_always_fails_makes_a_listed_dead_letter(system: &System) {
    let endpoint = Endpoint::answering(|_| Reply::body(503, "down for repairs"));
    system.add_channel("orders", &endpoint, attempts(3));
    let id = system.publish_one("evt-1", "orders", "Paid");

    assert_has(&system.await_logged("deliveries.dead_lettered", &id, 1)[0], json!({"attempts": 3, "count": 1}));
    system.await_metric("deliveries.dead_lettered");
    let listed = &system.await_list("dead list", 1)[0];
    assert_has(
        listed,
        json!({"id": id, "status": "failed", "reason": "exhausted", "attempts": 3, "last_error": "HTTP 503"}),
    );
    let shown = system.show(&id);
    assert_eq!(shown["activity"], json!({"text": "Paid"}));
    assert_eq!(history(&shown, "response"), ["down for repairs"; 3]);
    assert_eq!(endpoint.requests().len(), 3);
}

fn a_halt_is_a_dead_letter_at_once(system: &System) {
    let endpoint = Endpoint::healthy();
    let filter = json!({"type": "content_filter", "block_patterns": ["password"]});
    system.add_channel("orders", &endpoint, json!({"transformations": [filter]}));
    let id = system.publish_one("evt-1", "orders", "my password is");

    assert_has(
        &system.await_list("dead list", 1)[0],
        json!({"id": id, "reason": "halted", "attempts": 1, "last_error": "halted: content blocked by filter"}),
    );
    assert_eq!(endpoint.requests().len(), 0);
}

fn copies_of_a_message_send_nothing_more(system: &System) {
    let endpoint = Endpoint::healthy();
    system.add_channel("orders", &endpoint, json!({}));
    let copies = vec![message("evt-1", "orders", "Paid"); 10];
    let id = system.publish(&copies).remove(0);
    system.await_status(&id, "sent");

    let seen = system.logged("duplicate", &id).len();
    system.publish(&copies[..1]);
    system.await_logged("duplicate", &id, seen + 1);
    // The same id with another activity is not a copy.
    system.publish_one("evt-1", "orders", "Refunded");
    assert_eq!(system.await_list("dead list", 1)[0]["reason"], "id_conflict");
    assert_eq!(endpoint.requests().len(), 1);
    assert_has(&system.show(&id), json!({"status": "sent", "attempts": 1}));
}

fn copies_of_a_ticket_send_nothing_more(system: &System) {
    let endpoint = failing(1);
    system.add_channel("orders", &endpoint, json!({"retry_policy": {"schedule": ["5s", "1s"]}}));
    let id = system.publish_one("evt-1", "orders", "Paid");
    let version = system.await_logged("ticket", &id, 1)[0]["version"].as_u64().unwrap();
    let copy = Ticket::new(Wakes::Delivery { id: id.parse().unwrap(), version }, Time(0)).to_body();

    (0..3).for_each(|_| system.enqueue(Queue::Retry, &copy));
    endpoint.await_requests(2);
    system.await_status(&id, "sent");
    let seen = system.logged("duplicate", &id).len();
    system.enqueue(Queue::Retry, &copy);
    system.await_logged("duplicate", &id, seen + 1);

    assert_has(&system.show(&id), json!({"status": "sent", "attempts": 2}));
    let [first, second] = endpoint.requests().try_into().unwrap();
    assert!(second.at - first.at >= Duration::from_secs(5), "a copy brought the retry forward");
}

fn a_body_that_is_not_json_is_a_dead_letter_that_keeps_it(system: &System) {
    let body = "order=1041&note={\"caf\u{e9}";
    system.enqueue(Queue::Intake, body);

    // It names no tenant, so it is not ours.
    let listed =
        until("the dead letter", || system.operator.json("dead list --reason malformed"), |all| all.len() == 1);
    let shown = system.operator.one(&format!("dead show {}", text(&listed[0]["id"])));
    assert_has(&shown, json!({"status": "failed", "attempts": 0, "activity": body}));
    assert_says(&text(&shown["last_error"]), "not JSON");
    assert_says(&system.operator.run("status").ok(), "no tenant could be read");
}

fn an_unknown_channel_is_a_dead_letter_that_replays_once_it_exists(system: &System) {
    let id = system.publish_one("evt-1", "orders", "Paid");
    assert_eq!(each(&system.await_list("dead list --channel orders", 1), "reason"), ["unknown_channel"]);
    assert_eq!(system.show(&id)["activity"], json!({"text": "Paid"}));

    let endpoint = Endpoint::healthy();
    system.add_channel("orders", &endpoint, json!({}));
    system.cli.run(&format!("dead replay {id}")).ok();
    assert_has(&system.await_status(&id, "sent"), json!({"attempts": 1, "replays": 1}));
    endpoint.assert_accepted_once(&[id]);
    system.await_list("dead list", 0);
}

fn a_wait_past_the_delay_cap_is_chained_and_uses_no_attempt(system: &System) {
    let (endpoint, wait) = (failing(1), 4 * MAX_DELAY_SECONDS + 1);
    system.add_channel("orders", &endpoint, json!({"retry_policy": {"schedule": [format!("{wait}s")], "jitter": 0}}));
    let id = system.publish_one("evt-1", "orders", "Paid");

    let requests = endpoint.await_requests(2);
    assert!(requests[1].at - requests[0].at >= Duration::from_secs(wait), "the retry came early");
    let sent = system.await_status(&id, "sent");
    assert_eq!(sent["attempts"], 2);
    assert_eq!(history(&sent, "status_code"), [500, 200]);
    // How many links the chain has depends on how late the queue brings each. The engine's tests count them.
    let delays = each(&system.await_logged("ticket", &id, 1), "delay_seconds");
    assert!(delays.iter().all(|delay| delay.as_u64().unwrap() <= MAX_DELAY_SECONDS), "{delays:?}");
}
