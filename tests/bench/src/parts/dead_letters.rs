//! Whether listing and replaying dead letters cost more, for each of them, when there are many.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use doorstep_core::{
    domain::{
        ids::{ChannelKey, DEFAULT_TENANT, DeliveryId},
        record::{Filing, State},
    },
    store::{
        filter::Filter,
        listing::View,
        message_key::MessageKey,
        ports::{Need, Put, Text},
        stored::Stored,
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
        let page_ms = first_page(&directory, count).await?;
        let replay = directory.doorstep(setup, &["dead", "replay", "--all", "--yes"], "replay")?;
        let (replay_seconds, replay_peak) = replay.finish().await?;
        let tickets = directory.depth(doorstep_core::store::ports::Queue::Retry).await?;
        ensure!(tickets.ready == count as u64, "{} of {count} dead letters were replayed", tickets.ready);
        rows.push(vec![
            count.to_string(),
            page_ms,
            format!("{list_seconds:.1}"),
            format!("{list_peak:.0}"),
            format!("{replay_seconds:.1}"),
            format!("{replay_peak:.0}"),
        ]);
    }
    let header = ["dead letters", "first page ms", "list s", "list MiB", "replay s", "replay MiB"];
    report::table("Dead letters", &header, rows);
    Ok(())
}

/// `dev` makes one dead letter, and the rest are copies of it under other ids, which takes half of the writes.
async fn fill(setup: &Setup, directory: &Directory, count: usize) -> Result<()> {
    let (dev, store) = (directory.dev(setup, "log").await?, &directory.instance().ports.deliveries);
    directory.publish("orders", 0..1, 1024).await?;
    let (id, mut found) = (DeliveryId::of(&ChannelKey::new(DEFAULT_TENANT, "orders"), "evt-0"), None);
    until("a dead letter", async || {
        found = store.get(&id).await?;
        Ok(found.as_ref().is_some_and(|record| matches!(record.state(), State::Dead { filing: Filing::Announced, .. })))
    })
    .await?;
    drop(dev);
    let first = &found.context("the dead letter is gone")?;
    let (texts, name) = (&directory.instance().ports.activities, &MessageKey::of(first).to_string());
    let text = &texts.get(Text::at(name), first.activity.bytes).await?.context("the activity is gone")?;
    let copy = async |number| {
        let (message_id, mut copy) = (format!("evt-{number}"), Stored::of(first));
        copy.summary.id = DeliveryId::of(&first.address.key(), &message_id);
        // Its failure moves with this, and a replay leaves out what fails after it has begun.
        copy.summary.created_at.0 -= (count - number) as i64;
        copy.summary.message_id = message_id;
        let copy = copy.into_record()?;
        let (name, until) = (&MessageKey::of(&copy).to_string(), copy.activity.kept_until.unwrap_or_default());
        texts.keep(Text::at(name), text, until, Need::Records).await?;
        ensure!(store.put(&copy, &Default::default(), None).await? == Put::Written, "two copies have one id");
        Ok(())
    };
    stream::iter(1..count).map(Ok).try_for_each_concurrent(200, copy).await
}

/// The median time of the channel's first page.
async fn first_page(directory: &Directory, count: usize) -> Result<String> {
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
    Ok(median(ms, 1))
}
