//! A repeated id that asks for something else is a conflict, and is never ignored. `reschedule` moves a delivery.

use serde_json::json;

use crate::{
    rig::{Endpoint, Served, from_now, text},
    scenarios::{assert_has, assert_says, each},
};

const DAY: u64 = 86_400;

fn shop() -> (Served, Endpoint) {
    let (served, endpoint) = (Served::start(), Endpoint::healthy());
    served.add_channel("shop", &endpoint, json!({}));
    (served, endpoint)
}

#[track_caller]
fn scheduled(served: &Served, name: &str) -> String {
    let id = served.send(name, "shop", json!({"deliver_at": from_now(30 * DAY).0}));
    served.await_status(&id, "pending");
    id
}

#[test]
fn a_repeat_with_another_time_type_or_key_is_a_conflict_and_an_equal_one_is_not() {
    let ((served, endpoint), [sooner, later]) = (shop(), [10, 20].map(|days| from_now(days * DAY).0));
    let cases = [
        ("deliver_at", "pending", [&*sooner, &*later]),
        ("delay", "pending", ["10d", "20d"]),
        ("expires_at", "sent", [&*sooner, &*later]),
        ("event_type", "sent", ["order.paid", "order.sent"]),
        ("order_key", "sent", ["order-1", "order-2"]),
    ];
    let mut firsts = Vec::new();
    for (key, status, [one, other]) in cases {
        let equal = format!("equal-{key}");
        for (name, again) in [(&*equal, one), (key, other)] {
            let id = served.send(name, "shop", json!({key: one}));
            firsts.push(served.await_status(&id, status));
            served.send(name, "shop", json!({key: again}));
        }
    }
    served.settle("shop");
    let conflicts = served.await_list("dead list --reason id_conflict", cases.len());
    let mut names = Vec::from_iter(each(&conflicts, "message_id").iter().map(text));
    names.sort();
    assert_eq!(names, ["delay", "deliver_at", "event_type", "expires_at", "order_key"]);
    for first in firsts {
        let same = json!({"status": first["status"], "next_attempt_at": first["next_attempt_at"]});
        assert_has(&served.show(&text(&first["id"])), same);
    }
    assert_eq!(endpoint.requests().len(), 7);
}

#[test]
fn a_repeat_with_another_time_after_a_cancel_is_a_conflict() {
    let (served, endpoint) = shop();
    let id = scheduled(&served, "reminder");
    served.cli.run(&format!("deliveries cancel {id}")).ok();
    served.send("reminder", "shop", json!({"deliver_at": from_now(0).0}));

    assert_eq!(served.await_list("dead list --reason id_conflict", 1)[0]["message_id"], "reminder");
    served.settle("shop");
    assert_has(&served.show(&id), json!({"status": "failed", "reason": "cancelled"}));
    assert_eq!(endpoint.accepted_texts(), ["marker"]);
}

fn a_scheduled_or_cancelled_delivery_moves(reschedule: impl Fn(&Served, &str, &str)) {
    let (served, endpoint) = shop();
    let ids = ["cancelled", "waiting"].map(|name| scheduled(&served, name));
    served.cli.run(&format!("deliveries cancel {}", ids[0])).ok();
    let later = from_now(60 * DAY).0;
    for id in &ids {
        reschedule(&served, id, &later);
        let moved = served.await_status(id, "pending");
        assert_says(&text(&moved["next_attempt_at"]), later.trim_end_matches('Z'));
    }
    assert_eq!(endpoint.requests().len(), 0);

    ids.iter().for_each(|id| reschedule(&served, id, &from_now(3).0));
    served.await_list("deliveries list --status sent", 2);
    endpoint.assert_accepted_once(&ids);
}

#[test]
fn the_command_reschedules_a_scheduled_or_cancelled_delivery() {
    a_scheduled_or_cancelled_delivery_moves(|served, id, at| {
        served.cli.run(&format!("deliveries reschedule {id} --at {at}")).ok();
    });
}

#[test]
fn the_api_reschedules_a_scheduled_or_cancelled_delivery() {
    a_scheduled_or_cancelled_delivery_moves(|served, id, at| {
        let answer = served.admin.post(&format!("/v1/deliveries/{id}/reschedule"), json!({"deliver_at": at}));
        assert!([200, 202].contains(&answer.status), "{answer:?}");
    });
}
