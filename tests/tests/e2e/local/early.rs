//! Hurrying all that match takes one tenant's retries, unless it is asked to take more.

use serde_json::{Value, json};

use crate::{
    rig::{Endpoint, Reply, Served, channel, until},
    scenarios::{assert_has, assert_says, each},
};

fn slowly() -> Value {
    json!({"retry_policy": {"schedule": ["2h"]}, "circuit_breaker": false})
}

/// The channel `main` with a retry and a reminder that is due in 30 days. Its endpoint is back.
fn waiting() -> (Served, Endpoint, [String; 2]) {
    let (served, endpoint) = (Served::start(), Endpoint::answering(|_| Reply::status(503)));
    served.add_channel("main", &endpoint, slowly());
    let ids = [served.send("retry", "main", json!({})), served.send("reminder", "main", json!({"delay": "30d"}))];
    served.await_tried(&ids[0]);
    served.await_status(&ids[1], "pending");
    endpoint.mend();
    (served, endpoint, ids)
}

/// The same, and another tenant with a channel `main` and a retry of its own.
fn two_tenants() -> (Served, Endpoint) {
    let ((served, ..), theirs) = (waiting(), Endpoint::answering(|_| Reply::status(503)));
    let other = served.operator.with("--tenant other");
    other.feed("apply -", &json!({"channels": [channel("main", &theirs, slowly())]}).to_string()).ok();
    served.send("theirs", "main", json!({"tenant": "other"}));
    until("their retry", || other.json("deliveries list --error 503"), |found| found.len() == 1);
    theirs.mend();
    (served, theirs)
}

fn a_reminder_waits_until_asked_for(send_now: impl Fn(&Served, bool)) {
    let (served, endpoint, [retry, reminder]) = waiting();
    let due = served.show(&reminder)["next_attempt_at"].clone();
    send_now(&served, false);
    served.await_status(&retry, "sent");
    served.settle("main");
    assert_has(&served.show(&reminder), json!({"status": "pending", "next_attempt_at": due}));
    assert_eq!(endpoint.accepted_texts(), ["marker", "retry"]);

    send_now(&served, true);
    served.await_status(&reminder, "sent");
}

#[test]
fn send_now_leaves_what_is_scheduled_unless_told_to_take_it() {
    a_reminder_waits_until_asked_for(|served, scheduled| {
        let flag = if scheduled { "--scheduled" } else { "" };
        served.operator.run(&format!("deliveries send-now --all --channel main --yes {flag}")).ok();
    });
}

#[test]
fn the_apis_send_now_leaves_what_is_scheduled_unless_told_to_take_it() {
    a_reminder_waits_until_asked_for(|served, scheduled| {
        let filter = json!({"channel": "main"});
        let body = if scheduled { json!({"filter": filter, "scheduled": true}) } else { json!({"filter": filter}) };
        served.admin.post("/v1/deliveries/send-now", body).is(202);
    });
}

#[test]
fn a_channel_name_that_tenants_share_needs_a_tenant_or_all_tenants() {
    let (served, theirs) = two_tenants();
    for command in ["deliveries send-now", "deliveries cancel", "dead replay", "dead discard"] {
        served.operator.run(&format!("{command} --all --channel main --yes")).fails_with(&["--all-tenants"]);
    }
    served.cli.run("deliveries send-now --all --channel main --yes").ok();
    served.await_list("deliveries list --status sent", 1);
    served.settle("main");
    assert_eq!(theirs.requests().len(), 1);

    served.operator.run("deliveries send-now --all --channel main --all-tenants --yes").ok();
    theirs.await_requests(2);
}

#[test]
fn in_the_api_a_channel_name_that_tenants_share_needs_all_tenants() {
    let ((served, theirs), filter) = (two_tenants(), json!({"channel": "main"}));
    let refusal = served.admin.post("/v1/deliveries/send-now", json!({"filter": filter}));
    assert!((400..500).contains(&refusal.status), "{refusal:?}");
    assert_says(&refusal.body, "all_tenants");
    served.settle("main");
    assert_eq!(theirs.requests().len(), 1);

    served.admin.post("/v1/deliveries/send-now", json!({"filter": filter, "all_tenants": true})).is(202);
    theirs.await_requests(2);
}

#[test]
fn a_list_tells_what_is_scheduled_from_what_is_retried() {
    let (served, ..) = waiting();
    for (status, id) in [("missed", "retry"), ("retrying", "retry"), ("scheduled", "reminder")] {
        assert_eq!(each(&served.cli.json(&format!("deliveries list --status {status}")), "message_id"), [id]);
        let page = served.admin.get(&format!("/v1/deliveries?status={status}")).is(200);
        assert_eq!(each(page["items"].as_array().unwrap(), "message_id"), [id]);
    }
}
