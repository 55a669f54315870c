//! The command line among pipes, spreadsheets, and an environment that was not made for it.

use serde_json::json;

use crate::{
    rig::{Endpoint, Reply, System},
    scenarios::assert_says,
};

#[test]
fn an_export_ends_quietly_when_its_reader_goes_and_can_be_opened_in_excel() {
    let (system, endpoint) = (System::embedded(), Endpoint::answering(|_| Reply::status(400)));
    system.add_channel("orders", &endpoint, json!({}));
    let id = system.publish_one("m", "orders", &"é".repeat(100_000));
    system.await_list("dead list", 1);
    let show = format!("dead show {id}");
    for command in [
        "dead export --format csv",
        "dead export --format excel",
        "dead export",
        "dead list",
        &show,
        "--json status",
        "completions bash",
    ] {
        assert_eq!(system.cli.errors_with_no_reader(command), "", "{command}");
    }
    let csv = system.cli.run("dead export --format csv").ok();
    assert!(csv.starts_with("id,") && system.cli.run("dead export --format Excel").ok() == format!("\u{FEFF}{csv}"));
}

#[test]
fn only_the_named_variable_sets_a_proxy() {
    let (endpoint, proxy, system) = (Endpoint::healthy(), Endpoint::healthy(), System::stopped());
    system.add_channel("orders", &endpoint, json!({}));
    for name in ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "DOORSTEP_EGRESS_PROXY"] {
        assert_eq!(proxy.requests().len(), 0);
        system.cli.with_variable(name, &proxy.url("")).run("channels test orders").ok();
    }
    assert_eq!((endpoint.requests().len(), &proxy.requests()[0].target), (3, &endpoint.url("/orders")));
}

#[test]
fn a_file_is_sent_as_typed_and_an_empty_variable_is_named() {
    let (endpoint, system) = (Endpoint::healthy(), System::stopped());
    let file = format!(
        "channels:\n- id: orders\n  name: Shop${{STAGE}}\n  retry_policy:\n    max_attempts: ${{ATTEMPTS:-8}}\n  config:\n    url: {}\n    \
         headers:\n      X-Api-Version: 1.10\n      Authorization: Bearer ${{TOKEN}}\n",
        endpoint.url("/")
    );
    let apply = |token| system.cli.with_variable("STAGE", "").with_variable("TOKEN", token).feed("apply -", &file);
    apply("").fails_with(&["line 10", "TOKEN is empty"]);
    assert_says(&apply("t").err, "warning: line 3: channel `orders`: name: the environment variable STAGE is empty");
    system.cli.run("channels test orders").ok();
    assert_eq!(endpoint.requests()[0].headers["x-api-version"], "1.10");
    assert_eq!(system.cli.one("channels show orders")["retry_policy"]["max_attempts"], 8);
}
