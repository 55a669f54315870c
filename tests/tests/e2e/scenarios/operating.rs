//! What an on-call engineer and a support agent do from the command line.

use serde_json::json;

use super::{assert_has, assert_says, each};
use crate::rig::{Endpoint, Reply, System, message, text, until};

on_both_runtimes!(Released: a_job_is_listed_and_cancelled_by_someone_else, a_customer_gets_what_was_sent_and_missed);

fn a_job_is_listed_and_cancelled_by_someone_else(system: &System) {
    let endpoint = Endpoint::answering(|_| Reply::status(400));
    system.add_channel("orders", &endpoint, json!({}));
    system.publish_many("evt", "orders", 3);
    system.await_list("dead list", 3);
    system.publish_one("evt-0", "orders", "another text");
    system.await_list("dead list", 4);
    assert_says(&system.cli.run("dead replay --all --dry-run").err, "1 more is left out");
    let conflicts = system.cli.run("dead replay --all --reason id_conflict --dry-run");
    assert_says(&conflicts.err, "1 of these is an id conflict");
    endpoint.mend();

    let slow = system.cli.start("dead replay --all --yes --rate 1/h");
    let job = until("progress", || system.cli.json("jobs list"), |jobs| each(jobs, "done") == [1]).remove(0);
    assert_has(&job, json!({"state": "running", "expected": 3}));
    assert_eq!(system.cli.one(&format!("jobs cancel {}", text(&job["id"])))["state"], "cancelled");
    assert!(!until("the command to end", || slow.ended(), Option::is_some).unwrap().success());
    system.await_list("dead list", 3);

    system.cli.run("dead replay --all --yes --detach").ok();
    system.await_list("deliveries list --status sent", 3);
    system.cli.run("dead replay --all --reason id_conflict --yes --detach").ok();
    system.await_list("deliveries list --status sent", 4);
}

fn a_customer_gets_what_was_sent_and_missed(system: &System) {
    let endpoint = Endpoint::answering(|request| Reply::status(if request.body.contains("bad") { 400 } else { 200 }));
    let settings = json!({"tracking": "full", "transformations": [{"type": "add_prefix", "prefix": "> "}]});
    system.add_channel("orders", &endpoint, settings);
    let ids = system.publish(&[message("evt-1", "orders", "good"), message("=evt-2", "orders", "bad")]);
    system.await_status(&ids[0], "sent");
    system.await_list("dead list", 1);
    assert_eq!(system.cli.one(&format!("deliveries request {}", ids[0]))["body"], r#"{"text":"> good"}"#);
    assert_says(&system.cli.run(&format!("deliveries show {}", ids[0])).ok(), "webhook-signature: v1,");

    let missed = system.cli.run("deliveries export --status missed --since 1h").lines();
    assert_eq!(each(&missed, "activity"), [json!({"text": "> bad"})]);
    let sheet = system.cli.run("deliveries export --status sent --status failed --format csv").ok();
    assert!(sheet.lines().count() == 3 && sheet.contains(",'=evt-2,"), "{sheet}");
    assert_says(&system.cli.run("deliveries list --message-id none").err, "matched no rule");
}
