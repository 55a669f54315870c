//! What a lone message costs `dev` when its tenant has many rules.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use tokio::time::sleep;

use super::{compare::SMALL, pairs::builds_in_turns};
use crate::{
    Setup,
    endpoint::{Behaviour, Endpoint},
    local::Directory,
    process::until,
    workload,
};

const MESSAGES: usize = 20;
const HISTORY: &str = "former-rule";

pub async fn run(setup: &Setup) -> Result<()> {
    let once = async |setup: &Setup| {
        let ([_, few], [changed, many]) = (cpu_ms(setup, 100).await?, cpu_ms(setup, setup.count(10_000)).await?);
        Ok([few, many, many / few, changed])
    };
    let figures = ["100 rules", "10,000 rules", "the second, over the first", "10,000 rules, just changed"];
    builds_in_turns(setup, "CPU ms for a lone message", figures, once).await
}

/// Just after the rules were stored, and once that change is old. Only the last rule matches.
async fn cpu_ms(setup: &Setup, count: usize) -> Result<[f64; 2]> {
    let endpoint = Endpoint::start(Behaviour::Healthy).await?;
    let directory = Directory::with(&[workload::channel("orders", &endpoint.url, json!({}))]).await?;
    let rule = |n: usize| {
        let value = if n == count { "order.paid".into() } else { format!("order.other-{n}") };
        json!({"id": format!("r{n}"), "when": {"field": "type", "op": "eq", "value": value}, "channels": ["orders"]})
    };
    let instance = directory.instance();
    workload::apply(instance, json!({"rules": Vec::from_iter((1..=count).map(rule))})).await?;
    let dev = directory.dev(setup, "log").await?;
    let measure = async |messages: usize| {
        let (first, idle) = (endpoint.seen().accepted.len(), dev.cpu()?);
        for number in first..first + messages {
            let message = |number| format!(r#"{{"activity":{}}}"#, workload::activity(number, SMALL));
            directory.publish_each(number..number + 1, message).await?;
            until("the delivery", async || Ok(endpoint.seen().accepted.len() > number)).await?;
            sleep(Duration::from_millis(30)).await;
        }
        anyhow::Ok((dev.cpu()? - idle) * 1000.0 / messages as f64)
    };
    measure(1).await?;
    let changed = measure(MESSAGES / 4).await?;
    // Without the note of the change, the tenant is as it would be five minutes later.
    if let Some(note) = instance.ports.config.get(HISTORY, "default").await? {
        instance.ports.config.delete(HISTORY, "default", &note.token).await?;
    }
    measure(1).await?;
    Ok([changed, measure(MESSAGES).await?])
}
