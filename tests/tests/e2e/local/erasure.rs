//! On the embedded runtime, what was erased is in no file.

use serde_json::{Value, json};

use crate::rig::{Endpoint, Reply, System, channel, until};
use doorstep_core::store::ports::Queue;

/// The files of the data directory that hold the text.
fn files_with(system: &System, text: &str) -> Vec<String> {
    let holds = |bytes: Vec<u8>| bytes.windows(text.len()).any(|window| window == text.as_bytes());
    let files = std::fs::read_dir(system.cli.path("data")).unwrap().map(|entry| entry.unwrap().path());
    files.filter(|path| std::fs::read(path).is_ok_and(holds)).map(|path| path.display().to_string()).collect()
}

/// The answer quotes the activity, as a validation error would.
fn quoting(status: u16) -> Endpoint {
    Endpoint::answering(move |request| Reply::body(status, &request.body))
}

fn message(who: &str, channel: &str, delay: Value) -> String {
    let (id, activity) = (format!("{}-{channel}", who.len()), json!({"name": who, "for": channel}));
    json!({"id": id, "channel": channel, "tags": [format!("user:{}", who.len())], "delay": delay, "activity": activity})
        .to_string()
}

#[test]
fn no_file_holds_an_erased_activity_answer_or_malformed_body_though_the_job_was_killed() {
    let (system, (gone, stays)) = (System::stopped(), ("Erasable Person", "Somebody Who Stays"));
    let (well, rejecting, down) = (quoting(200), quoting(400), quoting(503));
    let slowly = json!({"retry_policy": {"backoff": "fixed", "base_ms": 600_000}, "circuit_breaker": false});
    system.apply(json!({"channels": [
        channel("full", &well, json!({"tracking": "full"})),
        channel("later", &well, json!({})),
        channel("queued", &well, json!({})),
        channel("dead", &rejecting, json!({})),
        channel("discarded", &rejecting, json!({})),
        channel("waiting", &down, slowly),
    ]}));
    let dev = system.dev();
    for who in [gone, stays] {
        let ids = system.publish(&["discarded", "full", "dead", "waiting"].map(|to| message(who, to, Value::Null)));
        system.publish(&[message(who, "later", json!("1h"))]);
        let tags = [format!("user:{}", who.len())];
        system.enqueue(Queue::Intake, &json!({"tenant": system.tenant, "tags": tags, "activty": who}).to_string());
        system.await_status(&ids[0], "failed");
        system.cli.run(&format!("dead discard {} --yes", ids[0])).ok();
    }
    system.await_list("dead list", 4);
    system.await_list("deliveries list --status pending", 4);
    system.await_list("deliveries list --status sent", 2);
    system.cli.one(&format!("erase --tag user:{} --yes --detach", gone.len()));
    dev.kill();

    let dev = system.dev();
    let look = || system.cli.one("jobs list");
    until("the erasure to finish", look, |job| job["finished"] == true);
    assert_eq!(files_with(&system, gone), [""; 0]);
    assert_ne!(files_with(&system, stays), [""; 0]);
    assert_eq!(system.cli.json("deliveries list --status pending").len(), 2);

    drop(dev);
    system.publish(&[message(stays, "queued", Value::Null)]);
    let erased = &system.cli.one("erase --all --yes")["erased"];
    assert_eq!([&erased["deliveries"], &erased["cancelled"], &erased["queued"]], [5, 2, 1]);
    assert_eq!(files_with(&system, stays), [""; 0]);
}
