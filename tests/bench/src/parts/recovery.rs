//! How soon `dev` has sent everything after a kill, and after a pause with a long backlog.

use std::time::Instant;

use anyhow::Result;
use doorstep_core::admin::channels;
use serde_json::json;

use super::{
    compare::{Case, SMALL, embedded},
    pairs::builds_in_turns,
};
use crate::{
    Setup,
    endpoint::{Behaviour, Endpoint},
    local::Directory,
    process::until,
    report, workload,
};

async fn directory_for(endpoint: &Endpoint) -> Result<Directory> {
    Directory::with(&[workload::channel("orders", &endpoint.url, json!({}))]).await
}

pub async fn restart(setup: &Setup) -> Result<()> {
    let once = async |setup: &Setup| {
        let (count, endpoint) = (setup.count(1000), Endpoint::start(Behaviour::Healthy).await?);
        let undisturbed = embedded(setup, Case { behaviour: Behaviour::Healthy, count, bytes: SMALL }).await?.seconds;
        let directory = directory_for(&endpoint).await?;
        directory.publish("orders", 0..count, SMALL).await?;
        let (began, killed) = (Instant::now(), directory.dev(setup, "first").await?);
        until("half of the deliveries", async || Ok(endpoint.seen().requests >= count / 2)).await?;
        drop(killed);
        let _dev = directory.dev(setup, "second").await?;
        until("the rest", async || {
            let arrived = endpoint.seen().accepted.len() == count;
            Ok(arrived && directory.is_at_rest().await?)
        })
        .await?;
        let (seconds, repeats) = (began.elapsed().as_secs_f64(), endpoint.seen().requests - count);
        Ok([undisturbed, seconds, seconds - undisturbed, repeats as f64])
    };
    let figures = ["seconds without a kill", "seconds with one", "the difference", "requests repeated"];
    builds_in_turns(setup, "SIGKILL halfway through a backlog, and a restart", figures, once).await
}

pub async fn backlog(setup: &Setup) -> Result<()> {
    let case = Case { behaviour: Behaviour::Healthy, count: setup.count(15_000), bytes: SMALL };
    let healthy = case.count as f64 / embedded(setup, case).await?.seconds;
    let (count, endpoint) = (setup.count(100_000), Endpoint::start(Behaviour::Healthy).await?);
    let (directory, who) = (directory_for(&endpoint).await?, workload::operator());
    channels::pause(&who, directory.instance(), "orders", None).await?;
    directory.publish("orders", 0..count, SMALL).await?;
    let dev = directory.dev(setup, "log").await?;
    until("all to be held", async || {
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        directory.is_at_rest().await
    })
    .await?;
    let (idle, began) = (dev.cpu()?, Instant::now());
    channels::resume(&who, directory.instance(), "orders", None).await?;
    until("the backlog", async || Ok(endpoint.seen().accepted.len() == count)).await?;
    endpoint.check_each_came_once(count)?;
    let (rate, cpu) = (count as f64 / began.elapsed().as_secs_f64(), (dev.cpu()? - idle) * 1000.0 / count as f64);
    let row =
        vec![format!("{rate:.0}"), format!("{healthy:.0}"), format!("{:.2}", rate / healthy), format!("{cpu:.2}")];
    let header = ["a second", "healthy, a second", "ratio", "CPU ms each"];
    report::table(&format!("{count} held deliveries, from the resume until the last has come"), &header, [row]);
    Ok(())
}
