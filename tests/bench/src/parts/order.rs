//! What order costs on the embedded runtime, what a long line does to other keys, and how punctual a schedule is.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use doorstep_core::{
    admin::{
        actions::{self, RunOptions},
        deliveries,
    },
    domain::ids::{ChannelKey, DeliveryId},
    flow::Action,
    store::ports::Queue,
};
use serde_json::{Value, json};
use tokio::time::{interval, sleep};

use crate::{
    Setup,
    endpoint::{Behaviour, Endpoint},
    local::Directory,
    process::until,
    report::{self, percentile, spread},
    workload,
};

const KEYS: usize = 1000;
const QUIET: Duration = Duration::from_secs(5);
const EVERY: Duration = Duration::from_millis(20);

/// A message with one more key.
fn message(channel: &str, number: usize, key: &str, value: Value) -> String {
    workload::message(channel, number, 1024).replacen('{', &format!(r#"{{"{key}":{value},"#), 1)
}

pub async fn run(setup: &Setup) -> Result<()> {
    let mut rates = Vec::new();
    for _ in 0..setup.rounds {
        rates.push((rate(setup, false).await?, rate(setup, true).await?));
    }
    let column = |of: fn(&(f64, f64)) -> f64, decimals| spread(rates.iter().map(of), decimals);
    let row = vec![column(|it| it.0, 0), column(|it| it.1, 0), column(|it| it.1 / it.0, 2)];
    report::table(&format!("Healthy deliveries a second, with {KEYS} keys"), &["unordered", "ordered", "×"], [row]);
    let rows = [line(setup, setup.count(1000)).await?, line(setup, setup.count(10_000)).await?];
    let header = [
        "line",
        "others' p95 ms: quiet",
        "while it forms",
        "while it waits",
        "while it drains",
        "drained in s",
        "ms each",
    ];
    report::table("A line behind one failing head", &header, rows);
    Ok(())
}

async fn rate(setup: &Setup, ordered: bool) -> Result<f64> {
    let (endpoint, count) = (Endpoint::start(Behaviour::Healthy).await?, setup.count(10 * KEYS));
    let directory = Directory::with(&[workload::channel("orders", &endpoint.url, json!({}))]).await?;
    directory.publish_each(0..count, |n| message("orders", n, "order_key", json!(ordered.then_some(n % KEYS)))).await?;
    let _dev = directory.dev(setup, "dev").await?;
    until("every delivery", async || Ok(endpoint.seen().accepted.len() == count)).await?;
    endpoint.check_each_came_once(count)?;
    let came = Vec::from_iter(endpoint.seen().accepted.values().copied());
    ensure!(
        !ordered || came.iter().zip(&came[KEYS.min(count)..]).all(|(earlier, later)| earlier < later),
        "a key was out of order"
    );
    Ok(count as f64
        / came.iter().max().zip(came.iter().min()).map_or(0.0, |(last, first)| (*last - *first).as_secs_f64()))
}

/// The other keys are the same channel's. Its endpoint refuses the head once, and an operator then hurries that.
async fn line(setup: &Setup, length: usize) -> Result<Vec<String>> {
    let (endpoint, finished) = (Endpoint::start(Behaviour::RefusesTheFirst).await?, Cell::new(false));
    let waits = json!({"retry_policy": {"backoff": "fixed", "base_ms": 3_000_000}});
    let directory = Directory::with(&[workload::channel("orders", &endpoint.url, waits)]).await?;
    let _dev = directory.dev(setup, "dev").await?;
    let others = async {
        let (mut ticks, mut due) = (interval(EVERY), Vec::new());
        while !finished.get() {
            let number = length + due.len();
            due.push(ticks.tick().await.into_std());
            directory.publish_each(number..number + 1, |n| message("orders", n, "order_key", json!(n % KEYS))).await?;
        }
        anyhow::Ok(due)
    };
    let trouble = async {
        let mut marks = vec![Instant::now()];
        sleep(QUIET).await;
        marks.push(Instant::now());
        directory.publish_each(0..length, |n| message("orders", n, "order_key", json!("long"))).await?;
        let last = DeliveryId::of(&ChannelKey::new("default", "orders"), &format!("evt-{}", length - 1));
        until("the line to form", async || {
            Ok(deliveries::show(&workload::operator(), directory.instance(), &last).await.is_ok())
        })
        .await?;
        marks.push(Instant::now());
        sleep(QUIET).await;
        marks.push(Instant::now());
        let head = DeliveryId::of(&ChannelKey::new("default", "orders"), "evt-0");
        actions::act(
            &workload::operator(),
            directory.instance(),
            Action::SendNow,
            &head.clone().into(),
            RunOptions::default(),
        )
        .await?;
        until("the line to drain", async || Ok(endpoint.seen().accepted.contains_key(&(length - 1)))).await?;
        marks.push(Instant::now());
        finished.set(true);
        anyhow::Ok(marks)
    };
    let (due, marks) = tokio::try_join!(others, trouble)?;
    until("the other keys", async || Ok(directory.depth(Queue::Ordered).await? == Default::default())).await?;
    endpoint.check_each_came_once(length + due.len())?;
    let came = Vec::from_iter(endpoint.seen().accepted.values().copied());
    ensure!(came[..length].is_sorted(), "the line was out of order");
    let p95 = |phase: &[Instant]| {
        let within = due.iter().zip(&came[length..]).filter(|(due, _)| (phase[0]..phase[1]).contains(*due));
        format!("{:.1}", percentile(within.map(|(due, came)| (*came - *due).as_secs_f64() * 1000.0), 95))
    };
    let drained = (marks[4] - marks[3]).as_secs_f64();
    let times = [format!("{drained:.1}"), format!("{:.1}", drained * 1000.0 / length as f64)];
    Ok([length.to_string()].into_iter().chain(marks.windows(2).map(p95)).chain(times).collect())
}

pub async fn schedule(setup: &Setup) -> Result<()> {
    let (endpoint, count) = (Endpoint::start(Behaviour::Healthy).await?, setup.count(1000));
    let directory = Directory::with(&[workload::channel("orders", &endpoint.url, json!({}))]).await?;
    let _dev = directory.dev(setup, "dev").await?;
    let (after, began, now) =
        (|n: usize| QUIET + Duration::from_millis(7) * n as u32, Instant::now(), directory.instance().now());
    directory.publish_each(0..count, |n| message("orders", n, "deliver_at", json!(now + after(n)))).await?;
    until("every delivery", async || Ok(endpoint.seen().accepted.len() == count)).await?;
    let late = |(&n, &came): (&usize, &Instant)| ((came - began).as_secs_f64() - after(n).as_secs_f64()) * 1000.0;
    let late = Vec::from_iter(endpoint.seen().accepted.iter().map(late));
    let row = [0, 50, 95, 100].map(|percent| format!("{:.0}", percentile(late.iter().copied(), percent)));
    report::table(
        &format!("How late {count} scheduled deliveries came, in ms"),
        &["least", "p50", "p95", "most"],
        [row.into()],
    );
    Ok(())
}
