//! `doorstep publish`, on files as people save them.

use serde_json::{Value, json};

use crate::{
    rig::{Cli, Endpoint, System, message},
    scenarios::{assert_says, each},
};

fn queued(cli: &Cli) -> Value {
    cli.one("status")["queues"][0]["ready"].take()
}

#[test]
fn every_way_of_saving_messages_delivers_them() {
    let (system, endpoint) = (System::embedded(), Endpoint::healthy());
    system.add_channel("orders", &endpoint, json!({}));
    let one = |n: u32| json!({"id": n, "channel": "orders", "activity": {"n": n, "text": "} ] \" \\ {"}});
    let files = [
        format!("\u{FEFF}{}", one(1)),
        format!("{}\r\n\r\n{}\r\n", one(2), one(3)),
        format!("{:#}\n{:#}\n", one(4), one(5)),
        json!([one(6), one(7)]).to_string(),
        format!("\u{FEFF}{:#}\n", json!([one(8), one(9)])).replace('\n', "\r\n"),
    ];
    for file in files {
        system.cli.write("messages.json", file);
        system.cli.run("publish messages.json").ok();
    }
    assert_says(&system.cli.feed("publish -", &format!("{}\n{}", one(10), one(11))).ok(), "Published 2 messages");

    let mut arrived: Vec<_> = endpoint.await_requests(11).iter().map(|request| request.json()).collect();
    arrived.sort_by_key(|activity| activity["n"].as_u64());
    assert_eq!(arrived, each(&(1..=11).map(one).collect::<Vec<_>>(), "activity"));
}

#[test]
fn a_bad_line_is_reported_with_what_was_published_and_skip_goes_on_from_it() {
    let good = |n: u32| message(&n.to_string(), "orders", "hello");
    for (bad, cause) in [
        (r#"{"channel": "orders", "activity": {"text": oops}}"#, "not JSON"),
        (r#"{"channel": "orders", "activity": {"text": "cut"#, "not JSON"),
        (r#"{"channel": "orders"}"#, "activity"),
        (r#"{"chanel": "orders", "activity": {}}"#, "chanel"),
        ("id,channel,text", "JSON object"),
    ] {
        let cli = Cli::new();
        let file = |third: &str| format!("{}\n\n{}\n{third}\n{}\n", good(1), good(2), good(4));
        cli.feed("publish", &file(bad)).fails_with(&["line 4:", cause, "the 2 messages before it", "--skip 2"]);
        assert_eq!(queued(&cli), 2, "with {bad}");

        assert_eq!(each(&cli.feed("--json publish --skip 2", &file(&good(3))).lines(), "id"), ["3", "4"]);
        assert_eq!(queued(&cli), 4);
    }
}

#[test]
fn skip_passes_a_bad_message_but_not_a_line_that_is_not_json() {
    let (cli, good) = (Cli::new(), message("1", "orders", "hello"));
    cli.feed("publish --skip 1", &format!("{{bad}}\n{good}")).fails_with(&["line 1:", "--skip cannot pass"]);
    assert_eq!(queued(&cli), 0);
    cli.feed("publish --skip 1", &format!("{{\"channel\": 1}}\n{good}")).ok();
    assert_eq!(queued(&cli), 1);
}

#[test]
fn a_message_over_the_limit_is_refused_with_the_limit_named() {
    let cli = Cli::new();
    let of_size = |bytes: usize| {
        let empty = r#"{"channel":"orders","activity":{"text":""}}"#;
        empty.replace(r#""""#, &format!(r#""{}""#, "x".repeat(bytes - empty.len())))
    };
    // The first fits only until it is given an id.
    for bytes in [1024 * 1024, 1024 * 1024 + 1, 5_000_000] {
        cli.feed("publish", &of_size(bytes)).fails_with(&["line 1:", "1 MiB", "Nothing before it was published"]);
    }
    assert_eq!(queued(&cli), 0);
}

#[test]
fn a_message_without_an_id_gets_a_new_one_and_another_tenants_is_refused() {
    let (cli, body) = (Cli::new(), r#"{"tenant": "acme", "channel": "orders", "activity": {}}"#);
    let ids = each(&cli.feed("--json publish", &body.repeat(2)).lines(), "id");
    assert!(ids[0].is_string() && ids[0] != ids[1], "{ids:?}");

    cli.feed("--tenant other publish", body).fails_with(&["acme", "other"]);
    assert_eq!(queued(&cli), 2);
}
