//! `doorstep apply`. No runtime is started, so nothing is sent to the URLs here.

use serde_json::Value;

use crate::{
    rig::Cli,
    scenarios::{assert_says, each},
};

const ORDERS: &str = "channels:
  - id: orders
    config: {url: 'https://example.com/orders'}
    retry_policy: {max_attempts: 3}
";
const REFUNDS: &str = "  - {id: refunds, config: {url: 'https://example.com/refunds'}}\n";

fn applied(config: &str) -> Cli {
    let cli = Cli::new();
    cli.feed("apply -", config).ok();
    cli
}

fn channels(cli: &Cli) -> Vec<Value> {
    each(&cli.json("channels list"), "id")
}

#[test]
fn a_dry_run_shows_the_difference_and_changes_nothing() {
    let cli = applied(ORDERS);
    let diff = cli.feed("apply - --dry-run", &(ORDERS.replace(": 3", ": 8") + REFUNDS)).ok();
    for part in
        ["~ channel orders", "~ retry_policy.max_attempts: 3 -> 8", "+ channel refunds", "1 to create, 1 to update"]
    {
        assert_says(&diff, part);
    }
    assert_eq!(channels(&cli), ["orders"]);
    assert_eq!(cli.one("channels show orders")["retry_policy"]["max_attempts"], 3);
}

#[test]
fn applying_twice_changes_nothing_and_a_generated_secret_stays() {
    let cli = applied(ORDERS);
    let secret = cli.run("channels secret orders").ok();
    assert!(secret.starts_with("whsec_"));

    assert_eq!(each(&cli.feed("--json apply -", ORDERS).lines(), "action"), ["unchanged"]);
    assert_eq!(each(&cli.feed("--json apply -", &ORDERS.replace(": 3", ": 8")).lines(), "action"), ["update"]);
    assert_eq!(cli.run("channels secret orders").ok(), secret);
}

#[test]
fn only_a_confirmed_prune_deletes() {
    let both = format!("{ORDERS}{REFUNDS}");
    let cli = applied(&both);
    cli.write("less.yaml", ORDERS);

    cli.run("apply less.yaml").ok();
    assert_says(&cli.run("apply less.yaml --prune --dry-run").ok(), "- channel refunds");
    for answer in ["", "\n", "no\n"] {
        cli.feed("apply less.yaml --prune", answer).fails_with(&["Delete channel refunds?", "--yes"]);
    }
    assert_eq!(channels(&cli), ["orders", "refunds"]);

    for (arguments, answer) in [("", "y\n"), ("--yes", "")] {
        cli.feed("apply -", &both).ok();
        cli.feed(&format!("apply less.yaml --prune {arguments}"), answer).ok();
        assert_eq!(channels(&cli), ["orders"]);
    }
}

#[test]
fn a_tenants_prune_leaves_other_tenants_alone() {
    let cli = applied(ORDERS);
    cli.feed("--tenant acme apply - --prune --yes", &format!("channels:\n{REFUNDS}")).ok();

    assert_eq!(each(&cli.json("channels list"), "tenant"), ["acme", "default"]);
    cli.run("channels show refunds").fails_with(&["--tenant acme"]);
}

#[test]
fn one_fault_keeps_the_whole_file_out() {
    let cli = Cli::new();
    let mistyped = format!("{ORDERS}{}", REFUNDS.replace("config:", "retry_polcy: {}, config:"));
    cli.feed("apply -", &mistyped).fails_with(&["standard input", "refunds", "retry_polcy", "nothing was changed"]);
    assert_eq!(channels(&cli).len(), 0);
}

#[test]
fn a_file_saved_on_windows_reads_its_secret_from_the_environment() {
    let (cli, secret) = (Cli::new(), format!("whsec_{}", "B".repeat(32)));
    cli.write("saved.yaml", format!("\u{FEFF}{ORDERS}\n    secret: ${{ORDERS_SECRET}}\n").replace('\n', "\r\n"));

    cli.run("apply saved.yaml").fails_with(&["ORDERS_SECRET"]);
    cli.with_variable("ORDERS_SECRET", &secret).run("apply saved.yaml").ok();
    assert_eq!(cli.run("channels secret orders").ok().trim(), secret);
}
