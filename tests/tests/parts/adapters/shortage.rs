//! A process that runs out of descriptors blames itself.

use std::{fs::File, process::Command};

use doorstep_adapters::{Adapters, DefaultTargets, DescriptorBudget, IDLE_CONNECTIONS, request_limit};
use doorstep_core::domain::outcome::{Outcome, Trouble};
use futures_util::{StreamExt, stream};
use serde_json::json;

use super::{endpoint::*, oauth, sender::*, sqs};
use crate::steps;

const NO_FILES: &str = "Doorstep reached its own limit on open files";

/// Runs the calling test again in a process of its own, with a soft limit of 100 descriptors and that hard one.
/// True in that process.
fn in_a_process_of(descriptors: usize) -> bool {
    const MARK: &str = "DOORSTEP_TEST_SMALL_PROCESS";
    if std::env::var_os(MARK).is_some() {
        return true;
    }
    let mut command = Command::new("sh");
    command
        .args(["-c", &format!(r#"ulimit -Sn 100 && ulimit -Hn {descriptors} && exec "$0" --exact "$1""#)])
        .env(MARK, "1");
    let ran =
        command.arg(std::env::current_exe().unwrap()).arg(std::thread::current().name().unwrap()).output().unwrap();
    let said = String::from_utf8_lossy(&ran.stdout);
    assert!(ran.status.success() && said.contains("1 passed"), "{said}{}", String::from_utf8_lossy(&ran.stderr));
    false
}

fn every_descriptor() -> Vec<File> {
    std::iter::from_fn(|| File::open("/dev/null").ok()).collect()
}

fn local(why: &str) -> Outcome {
    Outcome::unavailable(why, Trouble::Local)
}

#[test]
fn the_budget_fits_the_limit() {
    let budget = |descriptors| {
        let budget = DescriptorBudget::of(descriptors);
        (budget.requests, budget.idle_connections)
    };
    assert_eq!([0, 64, 256, 1024].map(budget), [(1, 0), (2, 16), (36, 64), (378, IDLE_CONNECTIONS)]);
    assert_eq!([65_536, usize::MAX].map(budget), [(4096, IDLE_CONNECTIONS); 2]);
    for descriptors in 256..10_000 {
        let (requests, idle) = budget(descriptors);
        assert!(requests + idle + 140 < descriptors, "{descriptors}");
    }
}

#[tokio::test]
async fn the_soft_limit_is_raised_and_idle_connections_shrink_with_the_hard_one() {
    if !in_a_process_of(256) {
        return;
    }
    assert_eq!(request_limit(), 36);
    assert!(every_descriptor().len() > 200);
    let (endpoint, sender) = (Endpoint::always(reply(200, "")).await, Sender::new());
    for host in 0..150 {
        let channel = webhook(format!("http://host-{host}.test:{}", endpoint.address.port()));
        assert_eq!(sender.send(&channel).await.outcome, SENT);
    }
    endpoint.until_open(64).await;
}

#[tokio::test]
async fn a_request_that_finds_no_descriptor_is_our_trouble() {
    if !in_a_process_of(256) {
        return;
    }
    let (endpoint, issuer) = (Endpoint::always(reply(200, "{}")).await, oauth::issuer(json!(60)).await);
    let adapters = Adapters::new(&|_| None, DefaultTargets::Loopback, no_aws()).unwrap();
    let (sender, to_sqs) = (Sender { adapters, ..Sender::new() }, sqs::sender_to(&endpoint));
    let cases = [
        (&sender, webhook(endpoint.url("/")), NO_FILES.to_string()),
        (&sender, webhook(format!("http://localhost:{}/", endpoint.address.port())), NO_FILES.into()),
        (&sender, oauth::protected(&endpoint, &issuer), format!("OAuth token: {NO_FILES}")),
        (&to_sqs, sqs::queue(sqs::ORDERS), NO_FILES.into()),
    ];
    request_limit();
    let held = every_descriptor();
    for (sender, channel, why) in &cases {
        assert_eq!(sender.send(channel).await.outcome, local(why), "{:?}", channel.config);
    }
    assert_eq!(endpoint.connections() + issuer.connections(), 0);
    drop(held);
    for (sender, channel, _) in &cases {
        assert_eq!(sender.send(channel).await.outcome, SENT);
    }
}

#[tokio::test]
async fn a_script_that_finds_no_descriptor_is_our_trouble() {
    if !in_a_process_of(256) {
        return;
    }
    let (registry, chain) =
        (doorstep_extensions::middleware(), json!([{"type": "script", "source": "const transform = a => a"}]));
    let held = every_descriptor();
    let why = "script: Doorstep could not start a process for the script: Too many open files (os error 24)";
    assert_eq!(steps::run_async(&registry, chain.clone(), "{}").await.result, Err(local(why)));
    assert!(steps::check(chain.clone()).unwrap_err().contains("could not be checked, so try again"));
    drop(held);
    assert!(steps::run_async(&registry, chain, "{}").await.result.is_ok());
}

#[tokio::test]
async fn a_lookup_that_finds_no_descriptor_is_our_trouble() {
    let (endpoint, sender) = (Endpoint::always(reply(200, "")).await, Sender::new());
    *sender.names.good_lookups.lock().unwrap() = Some(0);
    let channel = webhook(format!("http://shop.test:{}/", endpoint.address.port()));
    assert_eq!(sender.send(&channel).await.outcome, local(NO_FILES));
}

/// The endpoint's side of each connection counts against the limit too.
#[tokio::test]
async fn two_thousand_origins_fit_in_512_descriptors() {
    if !in_a_process_of(512) {
        return;
    }
    let (endpoint, sender) = (Endpoint::always(reply(200, "")).await, Sender::new());
    let send = async |host| sender.send(&webhook(format!("http://host-{host}.test:{}", endpoint.address.port()))).await;
    let answers: Vec<_> = stream::iter(0..2000).map(send).buffer_unordered(32).collect().await;
    assert_eq!(answers.iter().find(|answer| answer.outcome != SENT), None);
    assert_eq!(endpoint.connections(), 2000);
}
