//! Doorstep beside the bare loop and the floor. All of them run in each round, and a ratio is taken within its round.

use std::{sync::Arc, time::Instant};

use anyhow::Result;
use axum::Router;
use doorstep_core::store::ports::Queue;
use tokio::sync::Mutex;

use crate::{
    Setup,
    cloud::{Cloud, Messaging},
    endpoint::{Behaviour, Endpoint, Server},
    functions::{Functions, INTAKE_BATCH},
    local::Directory,
    process::{self, NO_AWS, Process, until},
    report::{self, median, spread},
    workload,
};

pub(super) const SMALL: usize = 1024;
pub(super) const LARGE: usize = 100 * 1024;

#[derive(Clone, Copy)]
pub(super) struct Case {
    pub behaviour: Behaviour,
    pub count: usize,
    pub bytes: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub seconds: f64,
    pub cpu: f64,
    pub peak: f64,
    pub requests: usize,
}

/// A row's name and sample, and the names and samples that it is compared with.
struct Row(&'static str, Sample, Option<(&'static str, Sample)>);

pub async fn healthy(setup: &Setup) -> Result<()> {
    compare(setup, "Healthy", Behaviour::Healthy, [(1500, SMALL), (300, LARGE)]).await
}

pub async fn failures(setup: &Setup) -> Result<()> {
    compare(setup, "10% fail once", Behaviour::Flaky, [(500, SMALL), (200, LARGE)]).await
}

pub async fn outage(setup: &Setup) -> Result<()> {
    compare(setup, "An outage of 2 s", Behaviour::Outage, [(300, SMALL), (100, LARGE)]).await
}

/// Each size runs at its count, and at ten times that.
async fn compare(setup: &Setup, title: &str, behaviour: Behaviour, sizes: [(usize, usize); 2]) -> Result<()> {
    for (count, bytes) in sizes.into_iter().flat_map(|(count, bytes)| [(count, bytes), (count * 10, bytes)]) {
        let (case, mut rounds) = (Case { behaviour, count: setup.count(count), bytes }, Vec::new());
        for _ in 0..setup.rounds {
            rounds.push(round(setup, case).await?);
        }
        let rows = rounds[0].iter().enumerate().map(|(n, Row(name, _, base))| {
            let (samples, count) = (|| rounds.iter().map(|round| round[n].1), case.count as f64);
            let pairs = || rounds.iter().filter_map(|round| Some((round[n].1, round[n].2?.1)));
            let mut cells = vec![
                name.to_string(),
                median(samples().map(|sample| count / sample.seconds), 0),
                median(samples().map(|sample| sample.cpu * 1000.0 / count), 3),
                median(samples().map(|sample| sample.peak), 0),
                median(samples().map(|sample| sample.requests as f64), 0),
            ];
            if let Some((base, _)) = base {
                cells.push(base.to_string());
                cells.push(spread(pairs().map(|(ours, base)| ours.cpu / base.cpu), 2));
                cells.push(spread(pairs().map(|(ours, base)| base.seconds / ours.seconds), 2));
            }
            cells
        });
        let header = ["", "a second", "CPU ms each", "MiB", "requests", "against", "CPU ratio", "rate ratio"];
        report::table(&format!("{title}: {} deliveries of {} KB", case.count, bytes / 1024), &header, rows);
    }
    Ok(())
}

async fn round(setup: &Setup, case: Case) -> Result<Vec<Row>> {
    let bare = baseline(case, None, None).await?;
    let (floor, whole) = on_dynoxide(case, None).await?;
    let mut rows =
        vec![Row("bare loop", bare, None), Row("floor", floor, None), Row("floor with dynoxide", whole, None)];
    let tracked = functions(setup, case, "status").await?;
    rows.push(Row("functions", tracked, Some(("floor", floor))));
    if case.behaviour == Behaviour::Healthy {
        let (reading, _) = on_dynoxide(case, Some(&serve_events(case).await?.url())).await?;
        rows.extend([Row("reading floor", reading, None), Row("functions", tracked, Some(("reading floor", reading)))]);
    }
    // In an outage everything is held, whatever the tracking.
    if case.behaviour != Behaviour::Outage {
        let untracked = functions(setup, case, "failures").await?;
        rows.push(Row("functions, tracking: failures", untracked, Some(("bare loop", bare))));
    }
    rows.push(Row("embedded", embedded(setup, case).await?, Some(("floor with dynoxide", whole))));
    Ok(rows)
}

fn sample(case: Case, endpoint: &Endpoint, began: Instant, cpu: f64, peak: f64) -> Result<Sample> {
    endpoint.check_each_came_once(case.count)?;
    Ok(Sample { seconds: began.elapsed().as_secs_f64(), cpu, peak, requests: endpoint.seen().requests })
}

/// The events that the functions would get, one for each request, and then none.
async fn serve_events(case: Case) -> Result<Server> {
    let mut messaging = Messaging::default();
    messaging.produce(&bodies(case), 10);
    let messaging = Arc::new(Mutex::new(messaging));
    let next = async move || messaging.lock().await.take(Queue::Intake, INTAKE_BATCH).unwrap_or_default();
    Server::start(Router::new().fallback(next)).await
}

fn bodies(case: Case) -> Vec<String> {
    (0..case.count).map(|number| workload::message("orders", number, case.bytes)).collect()
}

/// The floor alone, and together with its table.
async fn on_dynoxide(case: Case, events: Option<&str>) -> Result<(Sample, Sample)> {
    let mut dynoxide = Process::start(process::command(&std::env::current_exe()?, NO_AWS).arg("dynoxide"))?;
    let (url, idle) = (dynoxide.line().await?, dynoxide.cpu()?);
    let floor = baseline(case, Some(&url), events).await?;
    Ok((floor, Sample { cpu: floor.cpu + dynoxide.cpu()? - idle, peak: floor.peak + dynoxide.peak()?, ..floor }))
}

async fn baseline(case: Case, dynoxide: Option<&str>, events: Option<&str>) -> Result<Sample> {
    let endpoint = Endpoint::start(case.behaviour).await?;
    let mut command = process::command(&std::env::current_exe()?, dynoxide.unwrap_or(NO_AWS));
    command.args(["loop", &endpoint.url, &case.count.to_string(), &case.bytes.to_string()]);
    command.args(dynoxide.map(|_| "--tracked")).args(events.map(|url| format!("--events={url}")));
    let mut child = Process::start(&mut command)?;
    child.line().await?;
    let (idle, began) = (child.cpu()?, Instant::now());
    child.tell("go").await?;
    child.line().await?;
    sample(case, &endpoint, began, child.cpu()? - idle, child.peak()?)
}

pub(super) async fn functions(setup: &Setup, case: Case, tracking: &str) -> Result<Sample> {
    let endpoint = Endpoint::over(setup.tls, case.behaviour).await?;
    let cloud = Cloud::start(&[workload::channel("orders", &endpoint.url, workload::quick_retries(tracking))]).await?;
    cloud.messaging().produce(&bodies(case), 10);
    let mut functions = Functions::start(setup, &cloud, INTAKE_BATCH).await?;
    let began = Instant::now();
    functions.run(&cloud, || endpoint.seen().accepted.len() == case.count).await?;
    sample(case, &endpoint, began, functions.used()?.cpu, functions.peak()?)
}

/// The backlog is there before `dev` starts, so its start counts and publishing does not.
pub(super) async fn embedded(setup: &Setup, case: Case) -> Result<Sample> {
    let endpoint = Endpoint::over(setup.tls, case.behaviour).await?;
    let directory =
        Directory::with(&[workload::channel("orders", &endpoint.url, workload::quick_retries("status"))]).await?;
    directory.publish("orders", 0..case.count, case.bytes).await?;
    let began = Instant::now();
    let mut dev = directory.dev(setup, "log").await?;
    until("the deliveries", async || {
        dev.check_alive()?;
        let arrived = endpoint.seen().accepted.len() == case.count;
        Ok(arrived && directory.is_at_rest().await?)
    })
    .await?;
    sample(case, &endpoint, began, dev.cpu()?, dev.peak()?)
}
