//! Recovering sends all that one channel missed, whether it has failed for good, is still being retried or is held.

use serde_json::{Value, json};

use crate::{
    rig::{Client, Endpoint, Reply, Served},
    scenarios::assert_has,
};

const LONG_AGO: &str = "2020-01-01T00:00:00Z";

fn patch(served: &Served, channel: &str, settings: Value) {
    served.admin.call("PATCH", &format!("/v1/channels/{channel}?tenant={}", served.tenant), settings).is(200);
}

fn in_the_portal(portal: &Client, channel: &str) {
    portal.submit(&format!("/endpoints/{channel}"), &[("action", "recover"), ("since", "24h")]).is(200);
}

/// A Svix endpoint is back, with a dead letter, a retry that is hours away, and a reminder that is not yet due.
fn what_was_missed_is_sent(recover: impl Fn(&Served, &str)) {
    let endpoint = Endpoint::answering(|request| Reply::status(if request.body.contains("dead") { 400 } else { 503 }));
    let (served, shop) = Served::svix(&endpoint);
    patch(&served, &shop, json!({"retry_policy": {"schedule": ["2h"], "retry_on": null}}));
    let [dead, retried] = ["dead", "retried"].map(|name| served.send_as_svix(name));
    let reminder = served.send("reminder", &shop, json!({"delay": "30d"}));
    served.await_status(&reminder, "pending");
    served.await_list("dead list", 1);
    let due = |id| served.show(id)["next_attempt_at"].clone();
    let (retry_due, reminder_due) = (due(&retried), due(&reminder));
    endpoint.mend();

    recover(&served, &shop);
    served.await_status(&dead, "sent");
    served.settle(&shop);
    assert_ne!(due(&retried), retry_due, "the retry still waits");
    served.await_status(&retried, "sent");
    assert_has(&served.show(&reminder), json!({"status": "pending", "next_attempt_at": reminder_due}));
    assert_eq!(endpoint.accepted_texts(), ["dead", "marker", "retried"]);
}

#[test]
fn the_portal_recovers_what_is_still_being_retried() {
    what_was_missed_is_sent(|served, shop| in_the_portal(&served.portal(), shop));
}

#[test]
fn svix_recovers_what_is_still_being_retried() {
    what_was_missed_is_sent(|served, shop| {
        served.admin.post(&served.app(&format!("/endpoint/{shop}/recover")), json!({"since": LONG_AGO})).is(202);
    });
}

#[test]
fn the_api_recovers_what_is_still_being_retried() {
    what_was_missed_is_sent(|served, shop| {
        let key = served.tenants_key();
        let job = key.post(&format!("/v1/channels/{shop}/recover"), json!({"since": LONG_AGO})).is(202);
        key.get(&format!("/v1/jobs/{}", job["id"].as_str().unwrap())).is(200);
    });
}

#[test]
fn the_command_recovers_what_is_still_being_retried() {
    what_was_missed_is_sent(|served, shop| {
        served.cli.run(&format!("channels recover {shop} --since 1h --yes")).ok();
    });
}

#[test]
fn a_customer_recovers_what_an_open_circuit_holds() {
    let endpoint = Endpoint::answering(|_| Reply::status(503));
    let (served, shop) = Served::svix(&endpoint);
    let breaker = json!({"enabled": true, "failures": 1, "probe_after": "1h", "max_probe_after": "1h"});
    patch(&served, &shop, json!({"retry_policy": {"schedule": ["2h"]}, "circuit_breaker": breaker}));
    served.send_as_svix("retried");
    served.await_state(&shop, "open");
    served.send("held", &shop, json!({}));
    served.await_list("deliveries list --status paused", 1);
    endpoint.mend();

    in_the_portal(&served.portal(), &shop);
    served.await_list("deliveries list --status sent", 2);
    assert_eq!(endpoint.accepted_texts(), ["held", "retried"]);
}

#[test]
fn the_command_shows_and_asks_first_and_lifts_no_pause() {
    let (served, endpoint) = (Served::start(), Endpoint::answering(|_| Reply::status(400)));
    served.add_channel("shop", &endpoint, json!({}));
    let dead = served.send("dead", "shop", json!({}));
    served.await_status(&served.send("reminder", "shop", json!({"delay": "30d"})), "pending");
    served.await_list("dead list", 1);
    served.cli.run("channels pause shop").ok();

    assert_eq!(served.cli.one("channels recover shop --since 1h --dry-run")["id"], dead);
    served.operator.run("channels recover shop --since 1h").fails_with(&[&format!("add --tenant {}", served.tenant)]);
    let asked = ["1 more is left out", "It is paused", "Really recover 1 delivery?", "not confirmed"];
    served.cli.run("channels recover shop --since 1h").fails_with(&asked);
    assert_eq!(served.cli.one("channels recover shop --since 1h --yes")["recovered"], 1);
    served.await_status(&dead, "paused");
    assert_eq!(endpoint.requests().len(), 1);
}
