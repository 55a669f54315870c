//! `sweep`: finds what should have moved on by now, and hands it off again. This is why losing the retry queue loses
//! nothing. Each run is bounded, and each record's checks grow further apart, so a backlog is not multiplied.

use std::time::Duration;

use futures_util::future::{join_all, join3};
use serde::Serialize;

use super::{batch::Batch, jobs};
use crate::{
    Result,
    domain::{DeliveryId, Event, State, Time, with_causes},
    flow::{Fresh, Gate, Instance, Run, backlog, shell, visits},
    store::{Count, DUE_SHARDS, concurrently},
};

const PER_SHARD: usize = 500;
/// One ticket stands for a whole backlog, so a gate is given less grace than a record.
const GATE_GRACE: Duration = Duration::from_secs(30);
/// How long an open gate is still checked for deliveries that a lagging index hid from its last visit.
const GATE_WATCH: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Swept {
    /// Records, gates and jobs that were overdue.
    pub woken: usize,
}

/// Does all that it can, and then reports the first failure.
pub async fn sweep(instance: &Instance, deadline: Time) -> Result<Swept> {
    let (batch, mut results) = (&Batch::new(instance, Run::new(instance), deadline), Vec::new());
    let work = async {
        let shards = join_all((0..DUE_SHARDS).map(|shard| sweep_shard(batch, shard)).collect::<Vec<_>>());
        let (shards, gates, jobs) = join3(shards, sweep_gates(&batch.run), jobs::sweep(&batch.run)).await;
        results.extend(shards.into_iter().chain([gates, jobs]));
    };
    batch.handle(&[], work).await;
    let woken = results.into_iter().sum::<Result<usize>>();
    woken
        .map(|woken| Swept { woken })
        .inspect_err(|error| tracing::error!(event = "sweep.failed", error = with_causes(error)))
}

fn count_true(results: Vec<Result<bool>>) -> Result<usize> {
    results.into_iter().map(|result| result.map(usize::from)).sum()
}

async fn sweep_shard(batch: &Batch<'_>, shard: u8) -> Result<usize> {
    let due = batch.run.ports.deliveries.due(shard, batch.run.now(), PER_SHARD).await?;
    count_true(join_all(due.into_iter().map(|id| sweep_record(batch, id)).collect::<Vec<_>>()).await)
}

async fn sweep_record(batch: &Batch<'_>, id: DeliveryId) -> Result<bool> {
    let (_turn, run) = (batch.turns.acquire().await, &batch.run);
    let (found, now) = (shell::read(run.ports, &id).await?, run.now());
    let Some(record) = found.filter(|record| record.check_at.is_some_and(|at| at <= now)) else { return Ok(false) };
    run.count(Count::Swept);
    let why;
    let event = match record.state() {
        State::Held { .. } => {
            let health = run.cached.gate(&record.address.key(), Fresh::ThisBatch).await?.health(now);
            why = health.why.map(|why| format!("held for longer than the channel's max_hold: {why}"));
            why.as_deref().map_or(Event::Release { slot: None }, |why| Event::Expire { why })
        }
        _ => Event::Check,
    };
    Ok(Box::pin(shell::apply(run, Some(record), event)).await?.is_ok())
}

/// Only channels that are or lately were in trouble have a gate.
async fn sweep_gates(run: &Run<'_>) -> Result<usize> {
    let gates = run.documents.read_all::<Gate>("").await?;
    count_true(concurrently(gates.into_iter().map(|gate| sweep_gate(run, gate)).collect()).await)
}

async fn sweep_gate(run: &Run<'_>, gate: Gate) -> Result<bool> {
    let (key, now) = (&gate.channel, run.now());
    let neglected = match &gate.visit {
        Some(visit) => visit.at + GATE_GRACE.min(run.settings.sweep_grace) < now,
        None => gate.pause.is_none() && !backlog::held(run.ports, key, None, 1).await?.is_empty(),
    };
    if neglected {
        return visits::change_gate(run, key, |stored| stored.visit == gate.visit).await;
    }
    // Nothing else visits a paused gate, and a visit is what finds that its channel was deleted.
    if let (Some(pause), None) = (&gate.pause, &gate.visit)
        && gate.changed_at + gate.changed_at.since(pause.since).min(GATE_WATCH).max(run.settings.sweep_grace) < now
    {
        visits::change_gate(run, key, |stored| *stored == gate).await?;
    }
    if gate.visit.is_none() && !gate.is_shut(now) && gate.changed_at + GATE_WATCH < now {
        run.documents.remove(&key.to_string(), |stored: &Gate| *stored == gate).await?;
    }
    Ok(false)
}
