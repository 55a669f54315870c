//! The retry policy: its defaults, its waits, and a channel's keys over the deployment's.

use std::time::Duration;

use doorstep_core::domain::{channel::Channel, policy::RetryPolicy, settings::Settings, time::DAY};
use serde_json::{Value, json};

fn channel(keys: Value) -> Result<Channel, String> {
    Channel::parse(&json!({"id": "orders", "retry_policy": keys})).map_err(|fault| fault.to_string())
}

fn merged(keys: Value, deployment: Value) -> RetryPolicy {
    let settings = Settings::default().with(&|name| (name == "DOORSTEP_RETRY_POLICY").then(|| deployment.to_string()));
    channel(keys).unwrap().retry_policy.over(&settings.unwrap().retry_policy)
}

fn policy(keys: Value) -> RetryPolicy {
    merged(keys, json!({}))
}

fn seconds(policy: RetryPolicy) -> Vec<f64> {
    policy.waits().iter().map(|wait| wait.0.as_secs_f64()).collect()
}

#[test]
fn the_defaults_make_five_attempts() {
    let default = policy(json!({}));
    assert_eq!((default.exhausted(4), default.exhausted(5)), (false, true));
    assert_eq!((default.timeout(), default.jitter), (Duration::from_secs(10), 0.1));
    assert_eq!(seconds(default), [30.0, 90.0, 270.0, 810.0]);
}

#[test]
fn each_key_shapes_the_waits() {
    for (keys, waits) in [
        (json!({"backoff": "linear"}), vec![10.0, 20.0, 30.0, 40.0]),
        (json!({"backoff": "fixed", "base_ms": 500, "max_attempts": 3}), vec![0.5, 0.5]),
        (json!({"base_backoff_seconds": 1.5, "max_attempts": 3}), vec![4.5, 13.5]),
        (json!({"base_backoff_seconds": 9, "base_ms": 1000, "max_attempts": 2}), vec![3.0]),
        (json!({"max_ms": 100_000}), vec![30.0, 90.0, 100.0, 100.0]),
        (json!({"schedule": ["5s", "5m", "2h", "10h"]}), vec![5.0, 300.0, 7200.0, 36000.0]),
        (json!({"max_attempts": 1}), vec![]),
    ] {
        assert_eq!(seconds(policy(keys.clone())), waits, "{keys}");
    }
    assert_eq!(seconds(policy(json!({"max_attempts": 100})))[5..], [3600.0; 94]);
}

#[test]
fn jitter_only_adds_and_stays_under_the_cap() {
    let wait = |keys, chance| policy(keys).wait(1, None, chance).as_millis();
    assert_eq!([0.0, 0.5].map(|chance| wait(json!({"jitter": 0.5}), chance)), [30_000, 37_500]);
    assert_eq!(wait(json!({"jitter": 1, "schedule": ["10s"]}), 0.5), 15_000);
    assert_eq!(wait(json!({"jitter": 1, "max_ms": 31_000}), 0.9), 31_000);
}

#[test]
fn retry_after_replaces_the_backoff_between_a_second_and_a_day() {
    let wait = |asked| policy(json!({"max_ms": 5000})).wait(1, Some(Duration::from_secs(asked)), 0.9);
    assert_eq!([0, 120, u64::MAX].map(wait), [Duration::from_secs(1), Duration::from_secs(120), DAY]);
}

#[test]
fn the_status_decides_what_is_retried() {
    let retried = |keys| {
        let policy = policy(keys);
        (300..600).filter(|status| policy.retries(*status)).collect::<Vec<u16>>()
    };
    assert_eq!(retried(json!({})), [408, 425, 429].into_iter().chain(500..600).collect::<Vec<_>>());
    assert_eq!(retried(json!({"retry_on": [404, "409"]}))[..4], [404, 408, 409, 425]);
    assert_eq!(retried(json!({"retry_on": ["4XX"]})), (400..600).collect::<Vec<_>>());
}

#[test]
fn a_channel_overrides_the_deployment_key_by_key() {
    let deployment = json!({"max_attempts": 3, "backoff": "fixed", "base_ms": 1000, "retry_on": [404]});
    let both = merged(json!({"base_backoff_seconds": 2, "retry_on": []}), deployment.clone());
    assert!(!both.retries(404));
    assert_eq!(seconds(both), [2.0, 2.0]);
    assert_eq!(seconds(merged(json!({"schedule": ["7s"]}), deployment)), [7.0]);
}

#[test]
fn the_deployments_schedule_yields_to_a_channels_backoff() {
    let over_schedule = |keys| seconds(merged(keys, json!({"schedule": ["1s", "5s"]})));
    assert_eq!(over_schedule(json!({"timeout_ms": 500})), [1.0, 5.0]);
    assert_eq!(over_schedule(json!({"max_attempts": 4})), [1.0, 5.0, 5.0]);
    assert_eq!(over_schedule(json!({"backoff": "fixed"})), [10.0, 10.0]);
}

#[test]
fn a_wrong_key_is_refused() {
    for (keys, refusal) in [
        (json!({"max_attempts": 0}), ".max_attempts: must be from 1 to 100"),
        (json!({"max_attempts": 101}), ".max_attempts: must be from 1 to 100"),
        (json!({"max_atempts": 3}), ".max_atempts: unknown key"),
        (json!({"backoff": "random"}), ".backoff: unknown variant `random`"),
        (json!({"max_ms": 604_800_001}), ".max_ms: must be from 0 to 604800000"),
        (json!({"timeout_ms": 30_001}), ".timeout_ms: must be from 1 to 30000"),
        (json!({"jitter": -0.1}), ".jitter: must be from 0 to 1"),
        (json!({"schedule": [5]}), ".schedule[0]: `5` is not a length of time"),
        (json!({"schedule": ["8d"]}), ".schedule: a wait can be at most 7d"),
        (json!({"schedule": ["5s"], "base_ms": 1}), ".schedule: takes the place of"),
        (json!({"retry_on": [200]}), ".retry_on[0]: `200` is not a status"),
        (json!([8]), ": found a list, expected a mapping"),
    ] {
        let error = channel(keys).unwrap_err();
        assert!(error.starts_with(&format!("retry_policy{refusal}")), "{error}");
    }
}

#[test]
fn a_schedule_holds_99_waits_and_agrees_with_max_attempts() {
    let accepted = |waits, most| channel(json!({"schedule": vec!["1s"; waits], "max_attempts": most})).is_ok();
    assert_eq!([accepted(99, None), accepted(100, None)], [true, false]);
    assert_eq!([2, 3, 4].map(|most| accepted(3, Some(most))), [false, false, true]);
}

#[test]
fn statuses_are_stored_as_they_were_written() {
    assert_eq!(json!(policy(json!({"retry_on": [404, "3xx"]})).retry_on), json!([404, "3xx"]));
}

#[test]
fn the_standard_preset_is_the_schedule_of_standard_webhooks_and_the_default_stays() {
    use doorstep_core::domain::policy::PolicyKeys;
    let keys = |keys| doorstep_core::Fault::parse::<PolicyKeys>(&keys).and_then(|it| it.check().map(|()| it));
    let (standard, none) = (keys(serde_json::json!({"preset": "standard"})).unwrap(), PolicyKeys::default());
    for policy in [standard.over(&none), none.over(&standard)] {
        let waits = Vec::from_iter(policy.waits().iter().map(ToString::to_string));
        assert_eq!(waits, ["5s", "5m", "30m", "2h", "5h", "10h", "14h", "20h", "1d"]);
    }
    assert_eq!(none.over(&none).max_attempts, 5);
    for (other, value) in [("schedule", serde_json::json!(["1s"])), ("max_attempts", 3.into()), ("base_ms", 5.into())] {
        assert_eq!(keys(serde_json::json!({"preset": "standard", other: value})).unwrap_err().key, "preset");
    }
}
