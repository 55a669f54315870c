//! CloudEvents, attributes and traces, from the queue to the endpoint.

use doorstep_core::store::ports::Queue;
use serde_json::json;

use super::{TRACE, attempts, history};
use crate::rig::{Endpoint, Reply, System, channel, text};

on_both_runtimes!(Released:
    a_cloud_event_is_sent_once_with_its_trace_on_every_attempt,
    attributes_route_a_message_and_later_its_replay,
    an_endpoint_that_reads_and_hangs_up_gets_max_attempts_requests,
);

fn a_cloud_event_is_sent_once_with_its_trace_on_every_attempt(system: &System) {
    let endpoint = Endpoint::answering(|request| Reply::status(if request.nth == 1 { 503 } else { 200 }));
    let script = json!({"type": "script", "source": "const transform = (a, _, message) => ({...a, key: message.id})"});
    let rule = json!({"id": "paid", "when": {"field": "data.text", "op": "contains", "value": "Great"}, "channels": ["orders"], "transformations": [script]});
    system.apply(json!({"channels": [channel("orders", &endpoint, attempts(3))], "rules": [rule]}));
    let head = format!(r#""specversion":"1.0","type":"paid","source":"/shop","id":"A-1","tenant":"{}""#, system.tenant);
    let fields = format!(r#"{head},"traceparent":"{TRACE}","data":{{"text":"Great \ud83d"}}"#);
    system.enqueue(Queue::Intake, &format!("{{{fields}}}"));
    system.publish(&[format!("{{{fields}}}")]);

    let requests = endpoint.await_requests(2);
    for (request, attempt) in requests.iter().zip(["1", "2"]) {
        let said = ["doorstep-message-id", "doorstep-attempt", "traceparent"].map(|name| &request.headers[name]);
        assert_eq!(
            (said.map(|value| value.to_str().unwrap()), &request.body),
            (["/shop%20A-1", attempt, TRACE], &format!(r#"{{{fields},"key":"/shop A-1"}}"#))
        );
    }
    assert!(system.await_logged("attempt", &requests[0].id, 2).iter().all(|line| line["traceparent"] == TRACE));
    assert_eq!(system.await_list("deliveries list --status sent", 1)[0]["attempts"], 2);
    endpoint.assert_accepted_once(&[requests[0].id.clone()]);
}

fn attributes_route_a_message_and_later_its_replay(system: &System) {
    let endpoint = Endpoint::healthy();
    let message = json!({"id": "m", "attributes": {"region": "eu", "traceparent": TRACE}, "activity": {"n": 1}});
    system.publish(&[message.to_string()]);
    let unrouted = text(&system.await_list("dead list", 1)[0]["id"]);
    assert!(system.cli.run("dead export").ok().contains(r#""region":"eu""#));

    let rule = |id| json!({"id": id, "when": {"attribute": "region", "op": "eq", "value": id}, "channels": [id]});
    system.apply(json!({"channels": (["eu", "us"].map(|id| channel(id, &endpoint, json!({})))), "rules": [rule("eu"), rule("us")]}));
    assert_eq!(
        system.cli.feed("--json rules test -", &message.to_string()).lines()[0]["deliveries"][0]["channel"],
        "eu"
    );
    system.cli.run(&format!("dead replay {unrouted}")).ok();
    let sent = system.await_list("deliveries list --status sent", 1).remove(0);
    assert_eq!(system.show(&text(&sent["id"]))["attributes"], json!({"traceparent": TRACE}));
    let requests = endpoint.requests();
    assert_eq!((requests.len(), &*requests[0].target, &*requests[0].body), (1, "/eu", r#"{"n":1}"#));
}

fn an_endpoint_that_reads_and_hangs_up_gets_max_attempts_requests(system: &System) {
    let endpoint =
        Endpoint::answering(|request| if request.body.contains("fine") { Reply::status(200) } else { Reply::HangUp });
    system.add_channel("orders", &endpoint, attempts(2));
    system.await_status(&system.publish_one("a", "orders", "fine"), "sent");
    let dead = system.await_status(&system.publish_one("b", "orders", "cut"), "failed");
    assert_eq!(
        (history(&dead, "error"), endpoint.requests().len()),
        (vec![json!("connection closed before an answer"); 2], 3)
    );
}
