//! The peak memory of `first-attempt` on the largest events that Lambda can give it.

use std::time::Duration;

use anyhow::{Context, Result};
use doorstep_core::{domain::limits, store::ports::Queue};
use serde_json::{Value, json};

use crate::{
    Setup,
    cloud::Cloud,
    endpoint::{Behaviour, Endpoint},
    functions::INTAKE_BATCH,
    lambda::FunctionInstance,
    report, workload,
};

/// As large as a message to 2,000 channels can be, with five of them in an event once their quotes are escaped.
const LARGEST: usize = limits::MESSAGE_BYTES - 24 * 1024;
/// The widest fan-outs would not finish in any time limit on these tables. Their peak comes early.
const TIME_LIMIT: Duration = Duration::from_secs(8);
/// Holds most of a script's 32 MiB for long enough that all the scripts which may run at once do.
const GREEDY: &str = "function transform(activity) {
    const held = new Uint8Array(24 << 20).fill(1), until = Date.now() + 200;
    while (Date.now() < until) {}
    return {...activity, held: held.length};
}";

struct Case {
    name: &'static str,
    behaviour: Behaviour,
    bytes: usize,
    channels: usize,
    steps: Value,
}

pub async fn run(setup: &Setup) -> Result<()> {
    let setup = &Setup { few_descriptors: true, ..setup.clone() };
    let (none, prefix) = (json!([]), json!([{"type": "add_prefix", "prefix": "[shop] "}]));
    let (script, widest) = (json!([{"type": "script", "source": GREEDY}]), setup.count(limits::CHANNELS_PER_MESSAGE));
    let case = |name, behaviour, bytes, channels, steps: &Value| Case {
        name,
        behaviour,
        bytes,
        channels,
        steps: steps.clone(),
    };
    let mut rows = Vec::new();
    for case in [
        case("1 KB messages", Behaviour::Healthy, 1024, 1, &none),
        case("1 MiB messages", Behaviour::Healthy, LARGEST, 1, &none),
        case("1 MiB messages that fail and are stored", Behaviour::Down, LARGEST, 1, &none),
        case("1 MiB messages, each rewritten for many channels", Behaviour::Healthy, LARGEST, 100, &prefix),
        case("1 MiB messages through greedy scripts", Behaviour::Healthy, LARGEST, 10, &script),
        case("the widest fan-out", Behaviour::Healthy, 1024, widest, &none),
        case("the widest fan-out, a full event, greedy scripts", Behaviour::Healthy, 75 * 1024, widest, &script),
    ] {
        rows.push(measure(setup, case).await?);
    }
    let header = ["", "event MB", "channels each", "requests made", "peak MiB"];
    report::table("Peak memory of first-attempt over two full batches", &header, rows);
    Ok(())
}

async fn measure(setup: &Setup, case: Case) -> Result<Vec<String>> {
    let endpoint = Endpoint::start(case.behaviour).await?;
    let names: Vec<_> = (0..case.channels).map(|n| format!("c{n}")).collect();
    let settings = json!({"transformations": case.steps, "retry_policy": {"timeout_ms": 2000}});
    let channels: Vec<_> = names.iter().map(|name| workload::channel(name, &endpoint.url, settings.clone())).collect();
    let cloud = Cloud::start(&channels).await?;
    let message = |n| format!(r#"{{"channels":{},"activity":{}}}"#, json!(names), workload::activity(n, case.bytes));
    let messages = (2 * INTAKE_BATCH).min(16 * limits::MESSAGE_BYTES / case.bytes);
    cloud.messaging().produce(&(0..messages).map(message).collect::<Vec<_>>(), 1);
    let (mut instance, mut event_bytes) = (FunctionInstance::start(setup, "first-attempt", &cloud).await?, 0);
    for _ in 0..2 {
        let event = cloud.messaging().take(Queue::Intake, INTAKE_BATCH).context("the messages are gone")?;
        event_bytes = event.len();
        instance.invoke(event, TIME_LIMIT).await?;
    }
    let requests = endpoint.seen().requests;
    Ok(vec![
        case.name.into(),
        format!("{:.1}", event_bytes as f64 / 1e6),
        case.channels.to_string(),
        requests.to_string(),
        format!("{:.0}", instance.process.peak()?),
    ])
}
