//! A customer's endpoints: subscriptions, alerts, backfill and erasure.

use serde_json::{Value, json};

use super::{assert_has, each};
use crate::rig::{Endpoint, Reply, System, channel, until};

on_both_runtimes!(
    Released: events_follow_subscriptions_and_are_backfilled_and_erased,
    a_failing_channel_is_announced_once_pauses_itself_and_recovers,
);

fn event(id: &str, event_type: &str, tag: &str) -> String {
    json!({"id": id, "event_type": event_type, "tags": [tag], "activity": {"of": id}}).to_string()
}

fn events_follow_subscriptions_and_are_backfilled_and_erased(system: &System) {
    let [shop, archive] = [(); 2].map(|()| Endpoint::healthy());
    system.add_channel("shop", &shop, json!({"event_types": ["order.*"], "tracking": "full"}));
    system.publish(&[
        event("c", "user.left", "user:7"),
        event("a", "order.paid", "user:7"),
        event("b", "order.sent", "user:8"),
    ]);
    system.await_list("deliveries list --status sent", 2);
    assert_eq!(each(&system.cli.json("deliveries list --tag user:7"), "event_type"), ["order.paid"]);
    assert_eq!(each(&system.cli.json("deliveries list --event-type *.sent"), "message_id"), ["b"]);
    assert_eq!(system.cli.one("channels stats shop")["day"]["sent"], 2);

    system.add_channel("archive", &archive, json!({}));
    system.cli.run("channels pause archive").ok();
    assert!(system.cli.one("channels backfill shop --since 1h --to archive --yes")["requeued"].as_u64() > Some(0));
    system.await_list("deliveries list --status paused", 2);
    assert_has(&system.cli.one("erase --tag user:7 --yes")["erased"], json!({"deliveries": 2, "cancelled": 1}));
    system.cli.run("channels resume archive").ok();
    system.await_list("deliveries list --status sent --channel archive", 1);
    assert_eq!(Vec::from_iter(archive.requests().iter().map(|request| request.json())), [json!({"of": "b"})]);

    for (id, activity) in [("a", Value::Null), ("b", json!({"of": "b"}))] {
        let sent = system.cli.one(&format!("deliveries list --channel shop --message-id {id}"));
        assert_eq!(system.show(sent["id"].as_str().unwrap())["activity"], activity);
    }
    assert_eq!(system.cli.json("deliveries list --tag user:7").len(), 0);
    let log = system.cli.json("audit list");
    assert_eq!((&log[0]["action"], &log[1]["action"]), (&json!("channel.resumed"), &json!("deliveries.erased")));
}

fn a_failing_channel_is_announced_once_pauses_itself_and_recovers(system: &System) {
    let (endpoint, alerts) = (Endpoint::answering(|_| Reply::status(404)), Endpoint::healthy());
    let wanted = json!({"event_types": ["channel.failing", "channel.recovered", "channel.paused"]});
    system.apply(json!({
        "channels": [channel("orders", &endpoint, json!({})), channel("alerts", &alerts, wanted)],
        "tenants": [{"id": system.tenant, "events_channel": "alerts"}],
    }));
    let heard = || Vec::from_iter(alerts.requests().iter().map(|request| request.json()["type"].clone()));
    system.publish_many("evt", "orders", 20);
    system.await_list("dead list", 20);
    assert_has(&alerts.await_requests(1)[0].json(), json!({"type": "channel.failing", "channel": "orders"}));

    system.add_channel("orders", &endpoint, json!({"pause_after": "1s"}));
    let mut round = 0;
    let mut try_again = || {
        round += 1;
        system.publish_one(&format!("more-{round}"), "orders", "Paid");
        system.cli.one("channels show orders")
    };
    until("the channel to pause", &mut try_again, |shown| shown["state"] == "paused");
    alerts.await_requests(2);
    endpoint.mend();
    system.cli.run("channels resume orders").ok();
    until("the channel to recover", &mut try_again, |shown| shown["failing_since"].is_null());
    alerts.await_requests(3);
    assert_eq!(heard(), ["channel.failing", "channel.paused", "channel.recovered"]);
}
