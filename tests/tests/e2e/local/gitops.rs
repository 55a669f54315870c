//! A file in a repository, beside what customers make through the API.

use serde_json::json;

use crate::{
    rig::{Cli, System, call, text},
    scenarios::{assert_says, each},
};

fn file(owner: &str, ids: &[&str]) -> String {
    let channels = ids.iter().map(|id| json!({"id": id, "config": {"url": "https://example.com"}}));
    format!("{owner}\nchannels: {}", json!(Vec::from_iter(channels)))
}

#[test]
fn a_file_with_an_owner_prunes_only_its_own_and_one_without_nothing_of_theirs() {
    let system = System::stopped();
    let (cli, dev) = (&system.operator, system.dev());
    let (key, theirs) =
        (text(&cli.one("keys create")["key"]), r#"{"id":"theirs","config":{"url":"https://example.com"}}"#);
    assert_eq!(call(&dev.url(), "POST /v1/channels", &key, theirs).0, 201);
    assert_eq!(call(&dev.url(), "PUT /v1/rules/all", &key, r#"{"channels":["theirs"]}"#).0, 200);
    cli.feed("apply -", &file("owner: shop", &["kept", "dropped"])).ok();
    cli.feed("apply -", &file("owner: billing", &["invoices"])).ok();

    assert_says(&cli.feed("apply - --prune --dry-run", &file("", &["kept"])).ok(), "0 to delete");
    cli.feed("apply - --prune --yes", &file("owner: ''", &["kept"])).fails_with(&["owner"]);
    cli.feed("apply - --prune --yes", &file("owner: shop", &["kept"])).ok();
    assert_eq!(each(&cli.json("channels list"), "id"), ["invoices", "kept", "theirs"]);
    assert_eq!(cli.json("rules list").len(), 1);
    assert_says(&cli.feed("apply - --dry-run", &file("owner: shop", &["theirs"])).err, "takes it over from the API");

    cli.run("init").ok();
    assert_says(&std::fs::read_to_string(cli.path("doorstep.yaml")).unwrap(), "\nowner: ");
}

const AWKWARD: &str = r#"
channels:
  - id: orders
    name: "007"
    config: {url: "https://example.com/hush?a=$${b}", headers: {X-Key: "it's hush", X-Count: "12"}}
    rate_limit: 600/m
    retry_policy: {schedule: [5s, 2h], jitter: 0}
    circuit_breaker: false
    transformations:
      - {type: add_prefix, prefix: "$${not a variable}: "}
      - {type: set_metadata, values: {yes: "no", n: null, f: 1.5, e: {}}}
      - type: script
        source: |
          function transform(a) {
            a.text = `${a.text}!`;
            return a;
          }
  - {id: chat, tenant: acme, type: slack, config: {url: "https://hooks.slack.com/services/hush"}}
rules:
  - {id: z, channels: [orders], when: {field: n, op: eq, value: "1.10"}}
  - {id: a, tenant: acme, channels: [chat]}
  - {id: b, channels: [orders], when: {field: n, op: eq, value: null}, stop_processing: true}
tenants:
  - {id: acme, events_channel: chat}
"#;

#[test]
fn an_export_holds_no_secret_and_applying_it_changes_nothing() {
    let cli = Cli::new();
    cli.feed("apply -", AWKWARD).ok();
    cli.run("channels rotate-secret orders").ok();
    let exported = cli.run("export --secrets secrets.env").ok();
    assert!(!exported.contains("hush") && !exported.contains("whsec_"), "{exported}");
    cli.feed("apply -", &exported).fails_with(&["DS_"]);

    let shell =
        std::process::Command::new("/bin/sh").args(["-c", ". ./secrets.env; env"]).current_dir(cli.path("")).output();
    let variables = String::from_utf8(shell.unwrap().stdout).unwrap();
    let variables = variables.lines().filter(|line| line.starts_with("DS_")).filter_map(|line| line.split_once('='));
    let cli = variables.fold(cli, |cli, (name, value)| cli.with_variable(name, value));
    assert_eq!(each(&cli.feed("--json apply - --prune", &exported).lines(), "action"), ["unchanged"; 6]);

    let elsewhere = cli.with("--data-dir elsewhere");
    elsewhere.feed("apply -", &exported).ok();
    for command in ["export", "rules list", "channels secret orders", "channels show acme/chat --reveal"] {
        let command = command.replace("channels show acme/", "--tenant acme channels show ");
        assert_eq!(elsewhere.run(&command).ok(), cli.run(&command).ok());
    }
}

#[test]
fn a_dry_run_shows_a_scripts_lines_and_tells_two_masked_urls_apart() {
    let (cli, changed) = (Cli::new(), AWKWARD.replace("}!`", "}?`").replace("/hush?", "/hush2?"));
    cli.feed("apply -", AWKWARD).ok();
    let diff = cli.feed("apply - --dry-run", &changed).ok();
    assert_says(&diff, "-  a.text = `${a.text}!`;");
    assert_says(&diff, "+  a.text = `${a.text}?`;");
    let (before, after) = diff.lines().find_map(|line| line.split_once("config.url: ")?.1.split_once(" -> ")).unwrap();
    assert!(before != after && !diff.contains("hush"), "{diff}");
    assert_says(&cli.feed("apply - --dry-run --reveal", &changed).ok(), "https://example.com/hush2?");
}

#[test]
fn a_dry_run_warns_of_a_secret_that_was_rotated_away() {
    let (cli, secret) = (Cli::new(), format!("whsec_{}", "B".repeat(32)));
    let config = format!("channels: [{{id: orders, secret: {secret}, config: {{url: 'https://example.com'}}}}]");
    assert_eq!(cli.feed("apply -", &config).err, "");
    assert_says(&cli.run("channels rotate-secret orders --grace 0s").err, "revoked");
    assert_says(&cli.run("channels rotate-secret orders --grace 1h").err, "also signs until");
    assert_says(&cli.feed("apply - --dry-run", &config).err, "rotated away, so the current one stays");
}

#[test]
fn a_file_is_tried_before_it_is_applied_and_a_crash_fails_the_check() {
    let (cli, sample) = (Cli::new(), r#"{"activity": {"n": "1.10", "text": "hi"}}"#);
    cli.write("good.yaml", AWKWARD);
    cli.write("halts.yaml", AWKWARD.replace("return a;", "halt('on purpose');"));
    cli.write("crashes.yaml", AWKWARD.replace("return a;", "return a.b.c;"));
    assert_says(&cli.feed("rules test --config good.yaml --check", sample).ok(), "${not a variable}: hi!");
    assert_says(&cli.feed("rules test --config halts.yaml --check", sample).ok(), "on purpose");
    cli.feed("rules test --config crashes.yaml", sample).ok();
    cli.feed("rules test --config crashes.yaml --check", sample).fails_with(&["crashed", "line 1: channel orders"]);
    assert!(!cli.path(".doorstep").exists());
}
