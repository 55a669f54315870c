//! What a new user runs first, and what a script sees of the command.

use serde_json::{Value, json};

use crate::{
    rig::{Cli, Process, until},
    scenarios::{assert_has, assert_says, each},
};

#[test]
fn the_demo_tells_its_story_and_leaves_nothing_behind() {
    let cli = Cli::new();
    let story = cli.run("demo").ok();
    for part in ["signature verified", "exhausted", "halted: content blocked by filter", "dead replay"] {
        assert_says(&story, part);
    }
    assert_eq!(std::fs::read_dir(cli.path("")).unwrap().count(), 0);

    let ended = cli.json("--data-dir kept demo");
    assert_eq!(each(&ended, "status"), ["sent", "sent", "failed", "sent"]);
    assert_eq!(each(&ended, "attempts"), [1, 3, 1, 1]);
    assert_eq!(each(&ended, "replays"), [0, 0, 0, 1]);
    cli.run("--data-dir kept demo").fails_with(&["empty data directory"]);
}

fn await_printed(listen: &Process, count: usize) -> Vec<Value> {
    let look = || listen.output().lines().filter_map(|line| serde_json::from_str(line).ok()).collect::<Vec<_>>();
    until("requests at the receiver", look, |requests| requests.len() >= count)
}

#[test]
fn init_apply_listen_dev_and_publish_make_a_first_delivery() {
    let cli = Cli::new();
    cli.run("init").ok();
    cli.run("init").fails_with(&["doorstep.yaml"]);
    assert_says(&cli.run("apply doorstep.yaml").ok(), "2 created");
    let listen = cli.start("--json listen --listen 0 --channel orders --fail 1 --status 503 --retry-after 1");
    let file = std::fs::read_to_string(cli.path("doorstep.yaml")).unwrap();
    cli.write("doorstep.yaml", file.replace("http://127.0.0.1:4000", &listen.url()));
    assert_says(&cli.run("apply doorstep.yaml").ok(), "1 updated");
    let dev = cli.start("dev --listen 0");
    dev.url();

    cli.feed("publish", r#"{"activity": {"type": "order.paid"}}"#).ok();
    let requests = await_printed(&listen, 2);
    assert_eq!(each(&requests, "status"), [503, 200]);
    assert_has(&requests[1], json!({"path": "/hooks", "verified": true, "body": r#"{"type": "order.paid"}"#}));
    assert!(cli.path(".doorstep").is_dir());
}

#[test]
fn listen_refuses_a_request_signed_with_another_secret() {
    let cli = Cli::new();
    let listen = cli.start(&format!("--json listen --listen 0 --secret whsec_{}", "A".repeat(32)));
    cli.feed("apply -", &json!({"channels": [{"id": "orders", "config": {"url": listen.url()}}]}).to_string()).ok();

    cli.run("channels test orders").fails_with(&["HTTP 401"]);
    assert_has(&await_printed(&listen, 1)[0], json!({"verified": false, "status": 401}));
}

#[test]
fn a_failure_exits_with_1_and_names_its_cause_and_a_wrong_usage_with_2() {
    let (cli, absent) = (Cli::new(), doorstep_core::domain::ids::DeliveryId::of(&Default::default(), "absent"));
    for (command, cause) in [
        ("apply missing.yaml", "missing.yaml"),
        ("publish missing.jsonl", "missing.jsonl"),
        ("publish", "empty"),
        ("channels show orders", "no channel `orders`"),
        ("channels pause orders", "no channel `orders`"),
        (&format!("deliveries show {absent}"), "no delivery"),
        (&format!("dead replay {absent}"), "no delivery"),
        ("dead list --since yesterdayish", "yesterdayish"),
        ("dead list --reason bored", "bored"),
        ("dead list --cursor nonsense", "cursor"),
        ("dead discard --all --yes --channel=", "empty value"),
        ("--stack prod dev", "--stack"),
    ] {
        assert_eq!(cli.run(command).fails_with(&[cause]).out, "", "`{command}` wrote to standard output");
    }
    cli.with_variable("DOORSTEP_RETRY_POLICY", "{\"max_attempts\": 0}").run("status").fails_with(&["max_attempts"]);
    for command in ["", "deliver", "dead replay", "deliveries show 7", "--stack a --data-dir b status"] {
        assert_eq!(cli.run(command).code, Some(2), "`{command}`");
    }
    for command in ["--help", "--version", "status", "dead list", "dead replay --all", "completions bash"] {
        assert_ne!(cli.run(command).ok(), "", "`{command}`");
    }
}
