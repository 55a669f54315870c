//! What was cancelled or erased, or has expired, is neither sent nor shown to a customer. Nor is a conflict's second body.

use std::time::SystemTime;

use serde_json::{Value, json};

use crate::{
    rig::{Endpoint, Reply, Served, from_now, text, until},
    scenarios::{assert_has, each},
};

/// The channel `shop` after an outage. Only `failed` is still owed to it.
struct Outage {
    served: Served,
    endpoint: Endpoint,
    failed: String,
    scheduled: String,
    /// The dead letters that must stay, each with its activity's text.
    withdrawn: Vec<(&'static str, String)>,
}

fn rejecting() -> (Served, Endpoint) {
    let (served, endpoint) = (Served::start(), Endpoint::answering(|_| Reply::status(400)));
    served.add_channel("shop", &endpoint, json!({"event_types": ["*"], "tracking": "full"}));
    (served, endpoint)
}

fn await_time(time: SystemTime) {
    until("the expiry to pass", SystemTime::now, |now| *now > time);
}

impl Outage {
    fn new() -> Self {
        let ((served, endpoint), (soon, passed)) = (rejecting(), from_now(3));
        // It is rejected first, so only its time says that it has expired.
        let lapsed = served.send("lapsed", "shop", json!({"expires_at": soon}));
        let expired = served.send("expired", "shop", json!({"expires_at": "2020-01-01T00:00:00Z"}));
        let failed = served.send("failed", "shop", json!({}));
        let scheduled = served.send("scheduled", "shop", json!({"delay": "30d"}));
        served.await_list("dead list", 3);
        served.await_status(&scheduled, "pending");
        served.send("failed", "shop", json!({"activity": {"text": "conflicting"}}));
        let conflict = text(&served.await_list("dead list --reason id_conflict", 1)[0]["id"]);

        served.cli.run("channels pause shop").ok();
        let cancelled = served.send("cancelled", "shop", json!({}));
        served.await_status(&cancelled, "paused");
        served.cli.run(&format!("deliveries cancel {cancelled}")).ok();
        served.cli.run("channels resume shop").ok();
        served.await_list("dead list", 5);
        await_time(passed);
        endpoint.mend();
        let withdrawn =
            vec![("cancelled", cancelled), ("conflicting", conflict), ("expired", expired), ("lapsed", lapsed)];
        Self { served, endpoint, failed, scheduled, withdrawn }
    }

    #[track_caller]
    fn assert_only_what_failed_is_sent(&self) {
        self.served.await_status(&self.failed, "sent");
        self.served.settle("shop");
        let replayed = self.withdrawn.iter().filter(|(_, id)| self.served.show(id)["replays"] != 0);
        assert_eq!(Vec::from_iter(replayed.map(|(name, _)| *name)), [""; 0], "these were replayed");
        assert_eq!(self.endpoint.accepted_texts(), ["failed", "marker"]);
    }
}

fn sorted_texts(exported: &[Value]) -> Vec<String> {
    let mut texts = Vec::from_iter(exported.iter().map(|line| text(&line["activity"]["text"])));
    texts.sort();
    texts
}

#[test]
fn the_portals_recovery_sends_nothing_withdrawn() {
    let outage = Outage::new();
    outage.served.portal().submit("/endpoints/shop", &[("action", "recover"), ("since", "24h")]).is(200);
    outage.assert_only_what_failed_is_sent();
}

#[test]
fn svixs_recover_sends_nothing_withdrawn() {
    let outage = Outage::new();
    let since = json!({"since": "2020-01-01T00:00:00Z"});
    outage.served.admin.post(&outage.served.app("/endpoint/shop/recover"), since).is(202);
    outage.assert_only_what_failed_is_sent();
}

#[test]
fn the_apis_bulk_replay_sends_nothing_withdrawn() {
    let outage = Outage::new();
    outage.served.admin.post("/v1/dead-letters/replay", json!({"filter": {}})).is(202);
    outage.assert_only_what_failed_is_sent();
}

#[test]
fn replaying_all_sends_what_is_withdrawn_only_if_its_reason_or_id_is_named() {
    let outage = Outage::new();
    outage.served.cli.run("dead replay --all --yes").ok();
    outage.assert_only_what_failed_is_sent();

    let named = ["--all --yes --reason cancelled", "--all --yes --reason id_conflict", "--all --yes --reason expired"];
    let by_id = &outage.withdrawn[3].1;
    for ((name, id), how) in outage.withdrawn.iter().zip(named.into_iter().chain([by_id.as_str()])) {
        // If `lapsed` was not tried in time, it has gone with the other expired one.
        if outage.served.show(id)["replays"] == 0 {
            outage.served.cli.run(&format!("dead replay {how}")).ok();
        }
        outage.served.await_status(id, "sent");
        assert!(outage.endpoint.accepted_texts().contains(&name.to_string()), "{name}");
    }
}

#[test]
fn a_customer_cannot_send_what_is_withdrawn_or_scheduled_by_naming_it() {
    let outage = Outage::new();
    let (served, portal) = (&outage.served, outage.served.portal());
    for id in outage.withdrawn.iter().map(|(_, id)| id).chain([&outage.scheduled, &outage.failed]) {
        portal.submit(&format!("/events/{id}"), &[]);
    }
    outage.assert_only_what_failed_is_sent();
    assert_has(&served.show(&outage.scheduled), json!({"status": "pending", "attempts": 0}));
}

#[test]
fn svixs_resend_does_not_undo_an_operators_cancel() {
    let endpoint = Endpoint::answering(|_| Reply::status(503));
    let (served, shop) = Served::svix(&endpoint);
    let slowly = json!({"retry_policy": {"schedule": ["2h"]}});
    served.admin.call("PATCH", &format!("/v1/channels/{shop}?tenant={}", served.tenant), slowly).is(200);
    let id = served.send_as_svix("cancelled");
    served.cli.run(&format!("deliveries cancel {id}")).ok();
    endpoint.mend();

    served.admin.post(&served.app(&format!("/msg/cancelled/endpoint/{shop}/resend")), "");
    served.settle(&shop);
    assert_has(&served.show(&id), json!({"replays": 0, "reason": "cancelled"}));
    assert_eq!(endpoint.accepted_texts(), ["marker"]);
}

#[test]
fn a_replay_before_the_expiry_keeps_the_expiry() {
    let ((served, endpoint), (soon, passed)) = (rejecting(), from_now(10));
    let id = served.send("code", "shop", json!({"expires_at": soon}));
    served.await_status(&id, "failed");
    served.cli.run("channels pause shop").ok();
    served.cli.run(&format!("dead replay {id}")).ok();
    endpoint.mend();

    await_time(passed);
    served.cli.run("channels resume shop").ok();
    let ended = served.await_delivery(&id, "ended", |shown| shown["status"] == "sent" || shown["status"] == "failed");
    assert_has(&ended, json!({"status": "failed", "reason": "expired"}));
    assert_eq!(endpoint.accepted_texts(), [""; 0]);
}

#[test]
fn the_portal_neither_lists_nor_shows_what_is_withdrawn_or_scheduled() {
    let Outage { served, failed, scheduled, mut withdrawn, .. } = Outage::new();
    let erased = served.send("erased", "shop", json!({}));
    served.await_status(&erased, "sent");
    served.cli.run("erase --message-id erased --yes").ok();
    withdrawn.extend([("erased", erased), ("scheduled", scheduled)]);

    let mut leaks = Vec::new();
    for read_only in [true, false] {
        let portal = served.admin.portal(&served.tenant, json!({"read_only": read_only}));
        let lists = ["all", "failed"].map(|which| portal.get(&format!("/endpoints/shop?show={which}")).body);
        assert!(lists.iter().all(|list| list.contains(&failed)));
        portal.get(&format!("/events/{failed}")).is(200);
        for (name, id) in &withdrawn {
            let listed = lists.iter().any(|list| list.contains(id));
            let status = portal.get(&format!("/events/{id}")).status;
            if listed || status != 404 {
                leaks.push(format!("{name}: read-only {read_only}, listed {listed}, page {status}"));
            }
        }
    }
    assert_eq!(leaks, [""; 0]);
}

#[test]
fn what_was_missed_is_neither_withdrawn_nor_scheduled() {
    let Outage { served, failed, withdrawn, .. } = Outage::new();
    // A conflict is due and unsent, so support may count it either way.
    let conflict = &withdrawn[1].1;
    let others = |mut lines: Vec<Value>| {
        lines.retain(|line| line["id"] != **conflict);
        lines
    };
    assert_eq!(sorted_texts(&others(served.cli.json("deliveries export --status missed"))), ["failed"]);
    let page = served.admin.get("/v1/deliveries/export?status=missed").is(200);
    assert_eq!(sorted_texts(&others(page["items"].as_array().unwrap().clone())), ["failed"]);
    assert_eq!(each(&others(served.cli.json("deliveries list --status missed")), "id"), [failed]);
}

#[test]
fn an_export_that_can_be_published_holds_nothing_withdrawn() {
    let served = Outage::new().served;
    assert_eq!(sorted_texts(&served.cli.run("dead export --new-ids").lines()), ["failed"]);
    assert_eq!(sorted_texts(&served.cli.run("dead export --reason cancelled").lines()), ["cancelled"]);
    assert_eq!(served.cli.run("dead export --format csv").ok().lines().count(), 6);
}
