//! Whether routing a message, a first page and `status` take longer when there are many tenants.

use std::{
    iter::repeat_n,
    ops::Range,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use doorstep_core::{
    admin::{audit, channels, status, tenants},
    domain::{tenant::Tenant, time::DAY},
    flow::Instance,
    store::{
        filter::Filter,
        listing::View,
        ports::{Incoming, Queue},
    },
    worker,
};
use futures_util::{StreamExt, TryStreamExt, future::try_join_all, stream};
use serde_json::json;

use crate::{
    Setup,
    endpoint::{Behaviour, Endpoint},
    local::{Directory, newest},
    report::{self, percentile},
    workload,
};

const CHANNELS: usize = 5;
const FEW: usize = 10;
/// The few fill each page too, so that both sides answer as much.
const PAGE: usize = 10;
const SAMPLES: usize = 41;
const MINUTE: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy)]
enum Work {
    Route,
    Tenants,
    Channels { own: bool },
    List { view: View, own: bool },
    Audit { own: bool },
    Status { own: bool },
}

pub async fn run(setup: &Setup) -> Result<()> {
    let (endpoint, counts) = (Endpoint::start(Behaviour::Healthy).await?, [FEW, setup.count(10_000)]);
    let directories = [fill(counts[0], &endpoint.url).await?, fill(counts[1], &endpoint.url).await?];
    let mut works = vec![("route and send a message".to_string(), Work::Route), ("tenants".into(), Work::Tenants)];
    for (own, whose) in [(true, "one tenant's"), (false, "all")] {
        let each = [
            ("channels", Work::Channels { own }),
            ("deliveries", Work::List { view: View::Deliveries, own }),
            ("dead letters", Work::List { view: View::DeadLetters, own }),
            ("audit entries", Work::Audit { own }),
            ("status", Work::Status { own }),
        ];
        works.extend(each.map(|(name, work)| (format!("{whose} {name}"), work)));
    }
    let mut rows: Vec<_> = works.iter().map(|(name, _)| vec![name.clone()]).collect();
    for others_fail in [false, true] {
        if others_fail {
            lose_messages(directories[1].instance(), 0..counts[1] - FEW, 1).await?;
        }
        for (row, (_, work)) in rows.iter_mut().zip(&works) {
            let mut ms = [Vec::new(), Vec::new()];
            // In turns, so that a busy moment slows both sides.
            for (sample, side) in (0..SAMPLES).flat_map(|sample| [(sample, 0), (sample, 1)]) {
                let (tenant, began) = (format!("t{}", counts[side] - 1 - sample % FEW), Instant::now());
                once(directories[side].instance(), *work, &tenant).await?;
                ms[side].push(began.elapsed().as_secs_f64() * 1000.0);
            }
            let [few, many] = ms.map(|samples| percentile(samples, 50));
            row.extend([few, many, many / few].map(|figure| format!("{figure:.2}")));
        }
    }
    let [few, many] = counts.map(|count| format!("ms with {count}"));
    let again = format!("once every tenant has a dead letter: {few}");
    report::table("Tenants", &["", &few, &many, "ratio", &again, &many, "ratio"], rows);
    Ok(())
}

/// Each tenant is made as the API makes it, and has had an event on each of its channels. Those that are timed have a
/// page of dead letters.
async fn fill(count: usize, url: &str) -> Result<Directory> {
    let directory = Directory::with(&[]).await?;
    let (who, instance) = (&workload::operator(), directory.instance());
    let onboard = async |number: usize| {
        let tenant = format!("t{number}");
        tenants::create(who, instance, Tenant::of(&tenant)).await?;
        for n in 0..CHANNELS {
            let channel =
                json!({"id": format!("c{n}"), "tenant": tenant, "config": {"url": url}, "event_types": ["order.*"]});
            channels::create(who, instance, channel).await?;
        }
        once(instance, Work::Route, &tenant).await
    };
    stream::iter(0..count).map(Ok).try_for_each_concurrent(FEW, onboard).await?;
    lose_messages(instance, count - FEW..count, PAGE).await?;
    Ok(directory)
}

/// Gives these tenants dead letters, for a channel that does not exist.
async fn lose_messages(instance: &Instance, tenants: Range<usize>, each: usize) -> Result<()> {
    let lose = |number| send(instance, format!(r#"{{"tenant":"t{number}","channel":"gone","activity":{{}}}}"#));
    stream::iter(repeat_n(tenants, each).flatten()).map(Ok).try_for_each_concurrent(FEW, lose).await?;
    let queues = &instance.ports.queues;
    while let (notices, attributes) = queues.receive(Queue::DeadLetter, DAY).await?
        && !notices.is_empty()
    {
        ensure!(
            worker::dead_letter(instance, &notices, &attributes, instance.now() + MINUTE).await.is_empty(),
            "a dead letter was not filed"
        );
        try_join_all(notices.iter().map(|notice| queues.delete(Queue::DeadLetter, &notice.handle))).await?;
    }
    Ok(())
}

async fn send(instance: &Instance, body: String) -> Result<()> {
    let message =
        Incoming { id: instance.mint_message_id(), body, sent_at: Some(instance.now()), handle: String::new() };
    ensure!(
        worker::first_attempt(instance, &[message], &Default::default(), instance.now() + MINUTE).await.is_empty(),
        "a message was handed back"
    );
    Ok(())
}

async fn once(instance: &Instance, work: Work, tenant: &str) -> Result<()> {
    let who = async |own: bool| tenants::narrow(&workload::operator(), instance, own.then_some(tenant)).await;
    let full = |found: usize, least: usize| {
        ensure!(found >= least, "{work:?} found {found} of {least}");
        Ok(())
    };
    match work {
        Work::Route => {
            send(instance, format!(r#"{{"tenant":"{tenant}","activity":{}}}"#, workload::activity(0, 1024))).await
        }
        Work::Tenants => full(tenants::list(&workload::operator(), instance, None, false, PAGE).await?.len(), PAGE),
        Work::Channels { own } => full(channels::list(&who(own).await?, instance, None, PAGE).await?.len(), CHANNELS),
        Work::List { view, own } => {
            let filter = Filter { tenant: own.then(|| tenant.into()), ..Filter::default() };
            full(newest(instance, view, &filter, PAGE).await?.len(), PAGE)
        }
        Work::Audit { own } => full(audit::list(&who(own).await?, instance, None, PAGE).await?.len(), CHANNELS),
        Work::Status { own } => Ok(status::overview(&who(own).await?, instance).await.map(drop)?),
    }
}
