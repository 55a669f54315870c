//! A customer who gets few events is retried for as long, and noticed as soon, as the manual says.

use serde_json::{Value, json};

use crate::{
    rig::{Client, Endpoint, Reply, Served, System, channel, message, text, until},
    scenarios::assert_has,
};

/// `preset: standard`, which lasts three days, and the default, which lasts 20 minutes.
const STANDARD: u64 = 10;
const DEFAULT: u64 = 5;

fn url() -> String {
    Endpoint::healthy().url("/hooks")
}

fn attempts(served: &Served, id: &str) -> Value {
    served.cli.one(&format!("channels show {id}"))["retry_policy"]["max_attempts"].clone()
}

/// Makes a channel through `/v1`, and answers how many attempts it gets.
fn made(served: &Served, id: &str, mut settings: Value) -> Value {
    (settings["tenant"], settings["id"], settings["config"]) = (json!(served.tenant), json!(id), json!({"url": url()}));
    served.admin.post("/v1/channels", settings).is(201);
    attempts(served, id)
}

fn made_in_the_portal(served: &Served) -> Value {
    served.admin.post("/v1/tenants", json!({"id": served.tenant})).is(201);
    served.portal().submit("/new", &[("url", &url())]).is(200);
    attempts(served, &text(&served.cli.one("channels list")["id"]))
}

#[test]
fn a_subscribed_channel_made_through_the_api_is_retried_for_three_days_unless_a_policy_is_set() {
    let (served, subscribed) = (Served::start(), json!({"event_types": ["*"]}));
    assert_eq!(made(&served, "unsubscribed", json!({})), DEFAULT);
    assert_eq!(made(&served, "own", json!({"event_types": ["*"], "retry_policy": {"max_attempts": 2}})), 2);
    served.add_channel("applied", &Endpoint::healthy(), subscribed.clone());
    assert_eq!(attempts(&served, "applied"), DEFAULT);

    let policy = json!({"max_attempts": 3}).to_string();
    let configured = Served::on(System::stopped().with_variable("DOORSTEP_RETRY_POLICY", &policy));
    assert_eq!(made_in_the_portal(&configured), 3);
    assert_eq!(made(&configured, "shop", subscribed.clone()), 3);

    assert_eq!(made(&served, "shop", subscribed), STANDARD);
    made(&served, "standard", json!({"retry_policy": {"preset": "standard"}}));
    let waits = |id| served.cli.one(&format!("channels show {id}"))["retry_waits"].clone();
    assert_eq!(waits("shop"), waits("standard"));
}

#[test]
fn an_endpoint_made_in_the_portal_is_retried_for_three_days() {
    assert_eq!(made_in_the_portal(&Served::start()), STANDARD);
}

#[test]
fn a_subscribed_channel_made_in_the_console_is_retried_for_three_days() {
    let served = Served::start();
    let key = text(&served.cli.one("keys create")["key"]);
    let console = Client::at(&served.dev.url()).browse("/console/sign-in", &[("key", &key)]).1;
    let page = console.get("/console/edit/channel").body;
    let form = page.split("<form").find(|form| form.contains("field.config.url")).expect("the channel's form");
    let hidden = form.split(r#"<input type="hidden" name=""#).skip(1).filter_map(|input| {
        let (name, rest) = input.split_once(r#"" value=""#)?;
        Some((name, rest.split_once('"')?.0))
    });
    let url = url();
    let typed = [("field.id", "shop"), ("field.config.url", &*url), ("field.event_types", "*")];
    console.submit("/console/edit/channel", &Vec::from_iter(hidden.chain(typed))).is(200);
    assert_eq!(attempts(&served, "shop"), STANDARD);
}

#[test]
fn a_410_pauses_a_svix_endpoint_until_its_customer_enables_it() {
    let endpoint = Endpoint::answering(|_| Reply::status(410));
    let (served, shop) = Served::svix(&endpoint);
    served.send_as_svix("evt-1");
    served.await_state(&shop, "paused");
    let path = served.app(&format!("/endpoint/{shop}"));
    assert_eq!(served.admin.get(&path).is(200)["disabled"], true);

    endpoint.mend();
    assert_eq!(served.admin.call("PATCH", &path, json!({"disabled": false})).is(200)["disabled"], false);
    served.settle(&shop);
}

/// The channel `shop`, which answers `status`, and the endpoint of its tenant's alerts.
fn watched(status: u16) -> (System, Endpoint) {
    let (system, alerts) = (System::stopped(), Endpoint::healthy());
    let failing = Endpoint::answering(move |_| Reply::status(status));
    system.apply(json!({
        "channels": [
            channel("shop", &failing, json!({"retry_policy": {"schedule": ["2h"]}})),
            channel("alerts", &alerts, json!({"event_types": ["channel.failing"]})),
        ],
        "tenants": [{"id": system.tenant, "events_channel": "alerts"}],
    }));
    (system, alerts)
}

fn await_failure(system: &System, id: &str) {
    system.await_delivery(id, "tried", |shown| shown["last_error"].is_string());
}

#[track_caller]
fn assert_announced(system: &System, alerts: &Endpoint) {
    let look = || system.cli.one("channels show shop")["failing_since"].clone();
    until("the channel to count as failing", look, Value::is_string);
    assert_has(&alerts.await_requests(1)[0].json(), json!({"type": "channel.failing", "channel": "shop"}));
}

fn five_failures_across_a_restart_are_announced(status: u16) {
    let (system, alerts) = watched(status);
    let fail = |n| await_failure(&system, &system.publish_one(&format!("evt-{n}"), "shop", "hi"));
    let dev = system.dev();
    (0..3).for_each(fail);
    dev.terminate();
    until("dev to end", || dev.ended(), Option::is_some);
    assert_eq!(system.cli.one("channels show shop")["failing_since"], Value::Null);

    let _dev = system.dev();
    (3..5).for_each(fail);
    assert_announced(&system, &alerts);
}

#[test]
fn a_restart_does_not_forget_failures_that_wait_for_a_retry() {
    five_failures_across_a_restart_are_announced(503);
}

#[test]
fn a_restart_does_not_forget_rejections() {
    five_failures_across_a_restart_are_announced(404);
}

#[test]
fn two_instances_count_failures_together() {
    let (system, alerts) = watched(503);
    let (key, devs) = (text(&system.cli.one("keys create")["key"]), [system.dev(), system.dev()]);
    // The instance that takes a message in is usually the one that tries it.
    for (n, dev) in devs.iter().cycle().take(5).enumerate() {
        let published =
            Client::at(&dev.url()).bearing(&key).post("/v1/messages", message(&n.to_string(), "shop", "hi"));
        await_failure(&system, &text(&published.is(202)["deliveries"][0]));
    }
    assert_announced(&system, &alerts);
}
