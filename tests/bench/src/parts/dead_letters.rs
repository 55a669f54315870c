//! Whether listing and replaying dead letters cost more, for each of them, when there are many.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use doorstep_core::{
    domain::{
        ids::{ChannelKey, DEFAULT_TENANT, DeliveryId},
        record::Filing,
    },
    store::{
        delivery::{Delivery, State},
        filter::Filter,
        listing::View,
        ports::Put,
    },
};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use crate::{
    Setup,
    endpoint::{Behaviour, Endpoint},
    local::{Directory, newest},
    process::until,
    report::{self, median},
    workload,
};

const PAGE: usize = 50;

pub async fn run(setup: &Setup) -> Result<()> {
    let mut rows = Vec::new();
    for count in [100, setup.count(10_000), setup.count(100_000)] {
        let endpoint = Endpoint::start(Behaviour::Down).await?;
        let channel = workload::channel("orders", &endpoint.url, json!({"retry_policy": {"max_attempts": 1}}));
        let directory = Directory::with(&[channel]).await?;
        fill(setup, &directory, count).await?;

        let (list_seconds, list_peak) =
            directory.doorstep(setup, &["--json", "dead", "list"], "list")?.finish().await?;
        let listed = std::fs::read_to_string(directory.path("list"))?.lines().count();
        ensure!(listed == count, "{listed} of {count} dead letters were listed");
        let [page_ms, page_units] = first_page(&directory, count).await?;
        let replay = directory.doorstep(setup, &["dead", "replay", "--all", "--yes"], "replay")?;
        let (replay_seconds, replay_peak) = replay.finish().await?;
        let tickets = directory.depth(doorstep_core::store::ports::Queue::Retry).await?;
        ensure!(tickets.ready == count as u64, "{} of {count} dead letters were replayed", tickets.ready);
        rows.push(vec![
            count.to_string(),
            page_ms,
            page_units,
            format!("{list_seconds:.1}"),
            format!("{list_peak:.0}"),
            format!("{replay_seconds:.1}"),
            format!("{replay_peak:.0}"),
        ]);
    }
    let header = ["dead letters", "first page ms", "its read units", "list s", "list MiB", "replay s", "replay MiB"];
    report::table("Dead letters", &header, rows);
    Ok(())
}

/// `dev` makes one dead letter, and the rest are copies of it under other ids, which takes a quarter of the writes.
async fn fill(setup: &Setup, directory: &Directory, count: usize) -> Result<()> {
    let (dev, store) = (directory.dev(setup, "log").await?, &directory.instance().ports.deliveries);
    directory.publish("orders", 0..1, 1024).await?;
    let (id, mut found) = (DeliveryId::of(&ChannelKey::new(DEFAULT_TENANT, "orders"), "evt-0"), None);
    until("a dead letter", async || {
        found = store.get(&id).await?;
        Ok(found
            .as_ref()
            .is_some_and(|record| matches!(record.detail.state, State::Dead { filing: Filing::Announced, .. })))
    })
    .await?;
    drop(dev);
    let first = &found.context("the dead letter is gone")?;
    let copy = async |number| {
        let message_id = format!("evt-{number}");
        let mut copy = Delivery { id: DeliveryId::of(&first.key, &message_id), message_id, ..first.clone() };
        copy.created_at = directory.instance().now();
        if let State::Dead { at, .. } = &mut copy.detail.state {
            *at = copy.created_at;
        }
        ensure!(store.put(&copy, None).await? == Put::Written, "two copies have one id");
        Ok(())
    };
    stream::iter(1..count).map(Ok).try_for_each_concurrent(200, copy).await
}

/// The median time of the channel's first page, and the read units of one.
async fn first_page(directory: &Directory, count: usize) -> Result<[String; 2]> {
    let filter = Filter { tenant: Some(DEFAULT_TENANT.into()), channel: Some("orders".into()), ..Filter::default() };
    let timed = async || {
        let began = Instant::now();
        let page = newest(directory.instance(), View::DeadLetters, &filter, PAGE).await?;
        ensure!(page.len() == PAGE.min(count), "the first page has {} entries", page.len());
        Ok(began.elapsed().as_secs_f64() * 1000.0)
    };
    let mut ms = Vec::new();
    for _ in 0..21 {
        ms.push(timed().await?);
    }
    directory.runtime.tables.take_usage();
    timed().await?;
    let units: f64 = directory.runtime.tables.take_usage().values().map(|(_, units)| units).sum();
    Ok([median(ms, 1), units.to_string()])
}
