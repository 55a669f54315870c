//! A bulk replay or discard that outlives the request that began it. `retry` does a page for each of its tickets.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    Error, Result,
    domain::{DAY, Time},
    flow::{Bulk, Instance, Remedy, Run, Tally, remedy},
    store::{Document, Filter, Wakes},
};

const PAGE: usize = 500;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub id: String,
    pub remedy: Remedy,
    pub filter: Filter,
    /// At most this many a second.
    pub rate: Option<u32>,
    /// How many matched at the start, if the caller counted them.
    pub expected: Option<u64>,
    pub tally: Tally,
    pub finished: bool,
    pub created_at: Time,
    pub updated_at: Time,
    step: u64,
    cursor: Option<String>,
}

impl Document for Job {
    const KIND: &str = "job";

    fn expires_at(&self) -> Option<Time> {
        self.finished.then(|| self.updated_at + DAY * 7)
    }
}

pub async fn start(
    run: &Run<'_>,
    remedy: Remedy,
    filter: &Filter,
    rate: Option<u32>,
    expected: Option<u64>,
) -> Result<Job> {
    if rate == Some(0) {
        return Err(Error::Invalid("rate: must be at least 1 a second".into()));
    }
    let (id, now, filter) =
        (format!("job_{}", run.ports.clock.token()), run.now(), remedy::for_bulk(filter, run.now())?);
    let (tally, cursor) = (Tally::default(), None);
    let job = Job {
        id,
        remedy,
        filter,
        rate,
        expected,
        tally,
        finished: false,
        created_at: now,
        updated_at: now,
        step: 0,
        cursor,
    };
    run.documents.update(&job.id, |old| Ok(old.is_none().then(|| job.clone()))).await?;
    schedule(run, &job, now).await?;
    Ok(job)
}

pub(super) async fn step(instance: &Instance, run: &Run<'_>, id: &str, step: u64) -> Result<()> {
    let Some(job) = run.documents.read::<Job>(id).await?.filter(|job| !job.finished) else { return Ok(()) };
    if job.step != step {
        // The step before may have been recorded and its ticket not sent.
        return if job.step == step + 1 { schedule(run, &job, run.now()).await } else { Ok(()) };
    }
    let mut bulk = Bulk::new(instance, job.remedy.clone(), &job.filter, job.cursor.as_deref()).await?;
    bulk.tally = job.tally.clone();
    let cursor = bulk.step(job.rate.map_or(PAGE, |rate| PAGE.min(rate as usize))).await?;
    let next =
        Job { tally: bulk.tally, finished: cursor.is_none(), updated_at: run.now(), step: step + 1, cursor, ..job };
    let record = |old: Option<Job>| Ok(old.filter(|old| old.step == step).map(|_| next.clone()));
    match run.documents.update(id, record).await? {
        Some(next) => schedule(run, &next, run.now() + Duration::from_secs(next.rate.is_some().into())).await,
        None => Ok(()),
    }
}

pub(super) async fn wake(run: &Run<'_>, id: &str) -> Result<()> {
    let touch = |old: Option<Job>| Ok(old.filter(|job| !job.finished).map(|job| Job { updated_at: run.now(), ..job }));
    match run.documents.update(id, touch).await? {
        Some(job) => schedule(run, &job, run.now()).await,
        None => Ok(()),
    }
}

pub(super) async fn sweep(run: &Run<'_>) -> Result<usize> {
    let mut stalled = run.documents.read_all::<Job>("").await?;
    stalled.retain(|job| !job.finished && job.updated_at + run.settings.sweep_grace < run.now());
    for job in &stalled {
        wake(run, &job.id).await?;
    }
    Ok(stalled.len())
}

async fn schedule(run: &Run<'_>, job: &Job, at: Time) -> Result<()> {
    if job.finished {
        return Ok(());
    }
    run.outbox.wake_at(Wakes::Job { id: job.id.clone(), step: job.step }, job.id.clone(), at).await
}
