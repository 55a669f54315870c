//! A bulk action that outlives the request that began it. `retry` does a page for each of its tickets.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::erasure::{self, Progress};
use crate::{
    Error, Result,
    domain::{Carrier, DAY, Time, ids, one_line},
    flow::{Action, Bulk, Command, Instance, Run, Tally, action::Options, erase::Erased},
    store::{Direction, Document, Filter, MOST_RACES, Wakes, documents::busy},
};

const PAGE: usize = 500;
/// How often a job looks whether the one before it has ended.
const WAIT: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub id: String,
    #[serde(rename = "remedy")]
    pub command: Command,
    pub filter: Filter,
    /// At most this many a second.
    pub rate: Option<u32>,
    /// How many matched at the start, if the caller counted them.
    pub expected: Option<u64>,
    pub tally: Tally,
    pub finished: bool,
    pub created_at: Time,
    pub updated_at: Time,
    pub started_by: Option<String>,
    pub cancelled_by: Option<String>,
    /// An earlier job on the same dead letters. This one waits for it, so that their rates do not add up.
    pub after: Option<String>,
    /// A command does the work and reports on it, and the job ends with that command.
    #[serde(default)]
    pub attended: bool,
    /// What an erasure has removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub erased: Option<Erased>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    erasure: Option<Progress>,
    /// How many of an erasure's filters are done.
    #[serde(default)]
    round: usize,
    step: u64,
    /// The ticket that took the last step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    carrier: Option<Carrier>,
    cursor: Option<String>,
    /// Without it, a job goes from the newest.
    #[serde(default)]
    oldest_first: bool,
}

impl Job {
    pub async fn bulk<'a>(&self, instance: &'a Instance) -> Result<Bulk<'a>> {
        let oldest_first = self.oldest_first || self.command.action == Action::Backfill;
        let direction = if oldest_first { Direction::OldestFirst } else { Direction::NewestFirst };
        Bulk::new(instance, self.command.clone(), self.filter.clone(), direction, self.cursor.as_deref()).await
    }

    /// `running`, `waiting`, `cancelled` or `finished`.
    pub fn state(&self) -> &'static str {
        match (self.finished, &self.cancelled_by, &self.after) {
            (true, Some(_), _) => "cancelled",
            (true, None, _) => "finished",
            (false, _, Some(_)) => "waiting",
            (false, _, None) => "running",
        }
    }

    pub fn next_step_at(&self) -> Time {
        let pause = if self.after.is_some() { WAIT } else { Duration::from_secs(self.rate.is_some().into()) };
        (self.updated_at + pause).max(self.erasure.as_ref().map(|erasure| erasure.not_before).unwrap_or_default())
    }

    /// What it does, and to which dead letters, whatever their times.
    fn task(&self) -> String {
        let filter = Filter { since: None, until: None, status: Default::default(), ..self.filter.clone() };
        let (name, to) = (self.command.action.row().name, self.command.options.to.as_deref().unwrap_or_default());
        format!("{name}{to} {}", serde_json::json!(filter))
    }

    /// Whether it does all that the other would.
    fn covers(&self, other: &Job) -> bool {
        let kind = |job: &Job| {
            let options = &job.command.options;
            (options.authority, options.scheduled, options.hidden.clone(), job.filter.status.clone())
        };
        self.filter.since <= other.filter.since && other.filter.until <= self.filter.until && kind(self) == kind(other)
    }

    fn overlaps(&self, other: &Job) -> bool {
        let (own, theirs) = (&self.filter, &other.filter);
        own.since.max(theirs.since) <= own.until.min(theirs.until) && self.task() == other.task()
    }
}

/// What a job is to do. The fields are those of [`Job`].
#[derive(Debug, Clone)]
pub struct JobRequest {
    pub command: Command,
    pub filter: Filter,
    pub rate: Option<u32>,
    pub expected: Option<u64>,
    pub attended: bool,
}

impl Document for Job {
    const KIND: &str = "job";

    fn expires_at(&self) -> Option<Time> {
        self.finished.then(|| self.updated_at + DAY * 7)
    }
}

/// If a job is already at work on all that the request names, answers that one.
pub async fn submit(run: &Run<'_>, request: JobRequest) -> Result<Job> {
    let (JobRequest { command, filter, rate, expected, attended }, now) = (request, run.now());
    if rate == Some(0) {
        return Err(Error::at("rate", "must be at least 1 a second"));
    }
    let mut job = Job {
        id: String::new(),
        filter: filter.as_of(now),
        // A line is cancelled from its end, or each cancel would give the next its turn.
        oldest_first: command.action != Action::Cancel,
        started_by: Some(one_line(&command.options.by, 200)),
        erased: (command.action == Action::Erase).then(Erased::default),
        erasure: None,
        round: 0,
        carrier: None,
        command,
        rate,
        expected,
        tally: Tally::default(),
        finished: false,
        created_at: now,
        updated_at: now,
        cancelled_by: None,
        after: None,
        attended,
        step: 0,
        cursor: None,
    };
    for _ in 0..MOST_RACES {
        let all = run.documents.read_all::<Job>("").await?;
        let rivals = Vec::from_iter(all.iter().filter(|other| !other.finished && other.overlaps(&job)));
        if let Some(&same) = rivals.iter().find(|other| !attended && !other.attended && other.covers(&job)) {
            // Its own start may have been cut short before its ticket was sent.
            if same.step == 0 && now.since(same.created_at) > WAIT {
                schedule(run, same, now).await?;
            }
            return Ok(same.clone());
        }
        job.after = rivals.iter().max_by_key(|other| other.created_at).map(|other| other.id.clone());
        job.id = next_id(&job, &all);
        if run.documents.update(&job.id, |old| Ok(old.is_none().then(|| job.clone()))).await?.is_some() {
            return schedule(run, &job, now).await.map(|()| job);
        }
    }
    Err(busy::<Job>(&job.id))
}

/// Two who order the same at once draw the same id, so that one of them finds the other's job.
fn next_id(job: &Job, all: &[Job]) -> String {
    let taken: std::collections::BTreeSet<_> = all.iter().map(|other| &other.id).collect();
    let seed = format!("{} {}", job.task(), job.created_at.seconds() / DAY.as_secs() as i64);
    let mut drawn = (0u64..).map(|n| format!("job_{}", ids::hash(&[&seed, &n.to_string()], 8)));
    drawn.find(|id| !taken.contains(id)).expect("the numbers do not run out")
}

/// The page that is under way still ends, and is counted. A job that has ended stays as it is.
pub async fn cancel(run: &Run<'_>, id: &str, by: &str) -> Result<()> {
    let (cancelled_by, updated_at) = (Some(one_line(by, 200)), run.now());
    let end = |job| Job { finished: true, cancelled_by: cancelled_by.clone(), updated_at, ..job };
    run.documents.update(id, |old: Option<Job>| Ok(old.filter(|job| !job.finished).map(end))).await.map(drop)
}

/// The job that this one must still wait for.
async fn still_after(run: &Run<'_>, job: &Job) -> Result<Option<String>> {
    let Some(earlier) = &job.after else { return Ok(None) };
    Ok(run.documents.read::<Job>(earlier).await?.filter(|earlier| !earlier.finished).map(|earlier| earlier.id))
}

/// An attended job's command says how far it has come, and learns whether it may go on.
pub async fn report(run: &Run<'_>, job: &Job, tally: &Tally, finished: bool) -> Result<Job> {
    let (after, updated_at) = (still_after(run, job).await?, run.now());
    let note = |old: Job| Job {
        tally: tally.clone(),
        finished: finished || old.finished,
        after: after.clone(),
        updated_at,
        ..old
    };
    Ok(run.documents.update(&job.id, |old| Ok(old.map(note))).await?.unwrap_or_else(|| job.clone()))
}

/// Takes the job's next step here, for a command that cannot count on a worker.
pub async fn advance(instance: &Instance, job: &Job) -> Result<()> {
    step(instance, &Run::new(instance), &job.id, job.step, None).await
}

pub(super) async fn step(
    instance: &Instance,
    run: &Run<'_>,
    id: &str,
    step: u64,
    carrier: Option<Carrier>,
) -> Result<()> {
    let Some(job) = run.documents.read::<Job>(id).await?.filter(|job| !job.finished) else { return Ok(()) };
    if job.step != step {
        // The step before may have been recorded and its ticket not sent. Only the ticket that took it answers for
        // that, or each copy would beget a copy at every step.
        let owes = job.step == step + 1 && (job.carrier.is_none() || job.carrier == carrier);
        return if owes { schedule(run, &job, job.next_step_at()).await } else { Ok(()) };
    }
    let (mut next, mut page, mut removed) = (job.clone(), Tally::default(), Erased::default());
    if still_after(run, &job).await?.is_some() {
        // It only notes that it has looked.
    } else if job.command.action == Action::Erase {
        let Options { by, further, .. } = &job.command.options;
        let filter = job.round.checked_sub(1).map_or(&job.filter, |n| &further[n]);
        let (erased, erasure) =
            Box::pin(erasure::step(run, filter, by, job.erasure.clone().unwrap_or_default())).await?;
        let round = job.round + usize::from(erasure.is_none());
        next = Job { finished: round > further.len(), round, erasure, after: None, ..job };
        (removed, page.done) = (erased, erased.deliveries);
    } else {
        let mut bulk = job.bulk(instance).await?;
        let cursor = bulk.step(job.rate.map_or(PAGE, |rate| PAGE.min(rate as usize))).await?;
        (next, page) = (Job { finished: cursor.is_none(), cursor, after: None, ..job }, bulk.tally);
    }
    let (updated_at, mut first) = (run.now(), false);
    let mut record = |mut old: Job| {
        first = old.step == step;
        old.erased.iter_mut().for_each(|erased| *erased += removed);
        if !first {
            // A copy of the ticket took the same step, and counted what this one did as taken by others.
            let (done, taken) = (old.tally.done + page.done, old.tally.taken.saturating_sub(page.done));
            return (page.done > 0 || removed != Erased::default())
                .then(|| Job { tally: Tally { done, taken, ..old.tally.clone() }, ..old });
        }
        let (finished, tally) = (old.finished || next.finished, old.tally.and(&page));
        Some(Job {
            finished,
            tally,
            erased: old.erased,
            cancelled_by: old.cancelled_by,
            updated_at,
            step: step + 1,
            carrier: carrier.clone(),
            ..next.clone()
        })
    };
    match run.documents.update(id, |old: Option<Job>| Ok(old.and_then(&mut record))).await?.filter(|_| first) {
        Some(next) => schedule(run, &next, next.next_step_at()).await,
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
        if job.attended {
            cancel(run, &job.id, "the sweep, as its command had ended").await
        } else {
            wake(run, &job.id).await
        }?;
    }
    Ok(stalled.len())
}

async fn schedule(run: &Run<'_>, job: &Job, at: Time) -> Result<()> {
    if job.finished || job.attended {
        return Ok(());
    }
    run.outbox.wake_at(Wakes::Job { id: job.id.clone(), step: job.step }, job.id.clone(), at).await
}
