//! A healthy channel's latency while another channel's endpoint hangs, with two `dev` processes on one directory.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use doorstep_core::store::ports::Queue;
use serde_json::json;
use tokio::time::{interval, sleep};

use crate::{
    Setup,
    endpoint::{Behaviour, Endpoint},
    local::Directory,
    process::until,
    report::{self, percentile},
    workload,
};

const QUIET: Duration = Duration::from_secs(5);
const EVERY: Duration = Duration::from_millis(40);

pub async fn run(setup: &Setup) -> Result<()> {
    let (healthy, hanging) = (Endpoint::start(Behaviour::Healthy).await?, Endpoint::start(Behaviour::Hangs).await?);
    let channels = [("healthy", &healthy), ("hanging", &hanging)];
    let directory = Directory::with(&channels.map(|(id, to)| workload::channel(id, &to.url, json!({})))).await?;
    let _workers = (directory.dev(setup, "one").await?, directory.dev(setup, "two").await?);
    let (backlog, finished) = (setup.count(10_000), Cell::new(false));

    // Each message is timed from when it was due, so a publisher that is held up does not hide the delay.
    let steady = async {
        let (mut ticks, mut due) = (interval(EVERY), Vec::new());
        while !finished.get() {
            due.push(ticks.tick().await.into_std());
            directory.publish("healthy", due.len() - 1..due.len(), 1024).await?;
        }
        anyhow::Ok(due)
    };
    let trouble = async {
        sleep(QUIET).await;
        let queued = Instant::now();
        std::fs::write(
            directory.path("backlog"),
            (0..backlog).map(|number| workload::message("hanging", number, 1024) + "\n").collect::<String>(),
        )?;
        directory.doorstep(setup, &["publish", "backlog"], "published")?.finish().await?;
        let (mut moving, waiting) = (None, async || anyhow::Ok(directory.depth(Queue::Intake).await?.ready as usize));
        until("the backlog to be held", async || {
            sleep(Duration::from_millis(200)).await;
            let ready = waiting().await?;
            if ready + hanging.seen().requests + 50 < backlog {
                moving.get_or_insert_with(Instant::now);
            }
            Ok(ready == 0 && moving.is_some())
        })
        .await?;
        finished.set(true);
        anyhow::Ok((queued, moving.unwrap_or(queued), Instant::now()))
    };
    let (due, (queued, moving, held)) = tokio::try_join!(steady, trouble)?;
    until("the healthy deliveries", async || Ok(healthy.seen().accepted.len() == due.len())).await?;
    healthy.check_each_came_once(due.len())?;

    let mut rows = Vec::new();
    for (phase, from, to) in [
        ("quiet", due[0], queued),
        ("from queuing the backlog until all of it is held", queued, held),
        ("the busiest part: the circuit is open and the backlog is being stored", moving, held),
    ] {
        let arrivals = healthy.seen().accepted.clone();
        let within = due.iter().zip(arrivals.values()).filter(|(due, _)| (from..to).contains(*due));
        let ms: Vec<_> = within.map(|(due, came)| (*came - *due).as_secs_f64() * 1000.0).collect();
        ensure!(!ms.is_empty(), "no message fell in the phase `{phase}`");
        let mut row = vec![phase.into(), format!("{:.1}", (to - from).as_secs_f64()), ms.len().to_string()];
        row.extend([50, 95, 100].map(|percent| format!("{:.0}", percentile(ms.iter().copied(), percent))));
        rows.push(row);
    }
    let title =
        format!("A healthy channel, from publish to arrival, beside {backlog} deliveries for an endpoint that hangs");
    report::table(&title, &["", "seconds", "messages", "p50 ms", "p95 ms", "most ms"], rows);
    println!("\n{} requests reached the endpoint that hangs.", hanging.seen().requests);
    Ok(())
}
