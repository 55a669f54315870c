//! What is delivered, and to which channels.

use anyhow::{Context, Result};
use doorstep_core::{
    admin::{
        Front, Principal,
        config::{self, Planning},
    },
    domain::config::Config,
    flow::Instance,
};
use serde_json::{Value, json};

const ITEM: &str = r#"{"sku":"A-10442","name":"Walnut desk organiser","quantity":2,"price":34.5}"#;

/// An order of a little under `bytes`, which begins with its number.
pub fn activity(number: usize, bytes: usize) -> String {
    let items = vec![ITEM; bytes.saturating_sub(70) / (ITEM.len() + 1)].join(",");
    format!(r#"{{"number":{number},"type":"order.paid","text":"Paid","items":[{items}]}}"#)
}

pub fn number_of(activity: &[u8]) -> Result<usize> {
    let rest = activity.strip_prefix(br#"{"number":"#).context("the body is not one of ours")?;
    Ok(str::from_utf8(rest.split(|byte| *byte == b',').next().unwrap_or_default())?.parse()?)
}

pub fn message(channel: &str, number: usize, bytes: usize) -> String {
    format!(r#"{{"id":"evt-{number}","channel":"{channel}","activity":{}}}"#, activity(number, bytes))
}

/// A webhook channel, with `settings` over the defaults.
pub fn channel(id: &str, url: &str, mut settings: Value) -> Value {
    settings["id"] = id.into();
    settings["config"] = json!({"url": url});
    settings
}

/// Waits of a second, so that a run with failures ends soon. They change no count.
pub fn quick_retries(tracking: &str) -> Value {
    json!({
        "tracking": tracking,
        "retry_policy": {"backoff": "fixed", "base_ms": 1000, "jitter": 0, "max_attempts": 10},
        "circuit_breaker": {"probe_after": "1s", "max_probe_after": "1s"},
    })
}

pub fn operator() -> Principal {
    Principal::admin(Front::Cli, async { "a benchmark".into() })
}

pub async fn apply(instance: &Instance, file: Value) -> Result<()> {
    let (who, file) = (&operator(), Config::parse(&file.to_string(), None, &|_| None)?);
    Ok(config::apply(who, instance, &config::plan(who, instance, &file, Planning::default()).await?).await?)
}
