//! Each bootstrap's start beside the minimal function's, and what `first-attempt` leaves for its first invocation.

use anyhow::{Context, Result};
use doorstep_core::store::ports::Queue;
use serde_json::json;

use crate::{
    Setup,
    cloud::Cloud,
    endpoint::{Behaviour, Endpoint},
    lambda::{FunctionInstance, TIMEOUT},
    report::{self, median, spread},
    workload,
};

const FUNCTIONS: [&str; 6] = ["minimal", "first-attempt", "retry", "dead-letter", "sweep", "api"];

struct Start {
    ms: f64,
    cpu_ms: f64,
    peak: f64,
}

pub async fn run(setup: &Setup) -> Result<()> {
    let endpoint = Endpoint::start(Behaviour::Healthy).await?;
    let cloud = Cloud::start(&[workload::channel("orders", &endpoint.url, json!({}))]).await?;
    let (mut starts, mut invocations, mut sent) = (FUNCTIONS.map(|_| Vec::new()), [Vec::new(), Vec::new()], 0);
    // The first round only reads the binaries into the page cache.
    for _ in 0..=setup.rounds * 7 {
        for (function, starts) in FUNCTIONS.into_iter().zip(&mut starts) {
            let mut instance = FunctionInstance::start(setup, function, &cloud).await?;
            let (ms, cpu_ms) = (instance.start.as_secs_f64() * 1000.0, instance.start_cpu * 1000.0);
            starts.push(Start { ms, cpu_ms, peak: instance.process.peak()? });
            for cpu_ms in invocations.iter_mut().filter(|_| function == "first-attempt") {
                cloud.messaging().produce(&[workload::message("orders", sent, 1024)], 1);
                let (event, before) = (cloud.messaging().take(Queue::Intake, 1), instance.used()?.cpu);
                instance.invoke(event.context("the message is gone")?, TIMEOUT).await?;
                cpu_ms.push((instance.used()?.cpu - before) * 1000.0);
                sent += 1;
            }
        }
    }
    endpoint.check_each_came_once(sent)?;
    let minimal = &starts[0][1..];
    let rows = FUNCTIONS.into_iter().zip(&starts).map(|(function, starts)| {
        let starts = &starts[1..];
        vec![
            function.into(),
            spread(starts.iter().map(|start| start.ms), 1),
            spread(starts.iter().zip(minimal).map(|(start, minimal)| start.ms / minimal.ms), 2),
            median(starts.iter().map(|start| start.cpu_ms), 1),
            median(starts.iter().map(|start| start.peak), 1),
        ]
    });
    report::table("Cold start, to the first poll", &["function", "ms", "× minimal", "CPU ms", "MiB"], rows);
    let [first, second] = invocations.map(|cpu_ms| median(cpu_ms, 1));
    println!("\nfirst-attempt's first delivery takes {first} ms of CPU, and its second {second} ms.");
    Ok(())
}
