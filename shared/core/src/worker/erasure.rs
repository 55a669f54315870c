//! The steps of an erasure's job: the queues, the records that are listed, those that are not, and then the texts that no
//! record names. Each step can be repeated.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    Result,
    domain::{DeliveryId, Record, Refusal, Tenant, Time},
    flow::{
        Run,
        erase::{Erased, erase},
        shell,
    },
    store::{
        Direction, Filter, Listing, View, concurrently,
        origin::{ErasureTarget, Subject},
    },
};

const PAGE: usize = 200;
/// No index has a first attempt that is under way. After this long, each has ended and the indexes show it.
const LONGEST_ATTEMPT: Duration = Duration::from_secs(45);
const BETWEEN_PASSES: Duration = Duration::from_secs(2);
/// A worker that was overtaken may store a text until its invocation ends, and that write may land a minute late.
const LAST_WRITE: Duration = Duration::from_secs(125);

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    stage: Stage,
    cursor: Option<String>,
    /// A pass that began before this may have missed a record, so another follows. In the last stage, when the last ended.
    settled_at: Time,
    /// The next step waits for this.
    pub not_before: Time,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    #[default]
    Queues,
    Records {
        began: Time,
    },
    /// An index lags, and a record can move between two of its partitions while they are read. A tag needs no index.
    Unlisted,
    Texts,
}

fn target(filter: &Filter) -> ErasureTarget {
    let subject = filter.message_id.clone().map(Subject::Message).or(filter.tag.clone().map(Subject::Tag));
    let (tenant, until) = (filter.tenant.clone().unwrap_or_default(), filter.until.unwrap_or_default());
    ErasureTarget { tenant, uid: None, subject: subject.unwrap_or(Subject::All), until }
}

/// Answers what this step has removed, and how to go on. `None` at the end.
pub async fn step(run: &Run<'_>, filter: &Filter, by: &str, progress: Progress) -> Result<(Erased, Option<Progress>)> {
    let now = run.now();
    // Whatever arrives under a message's id while its records are being erased is that message.
    let latest = if progress.stage == Stage::Texts { progress.settled_at } else { now };
    let filter = &Filter { until: filter.message_id.as_ref().map_or(filter.until, |_| Some(latest)), ..filter.clone() };
    let target = target(filter);
    match progress.stage {
        _ if now < progress.not_before => Ok((Erased::default(), Some(progress))),
        Stage::Queues => {
            let uid = run.documents.read::<Tenant>(&Tenant::key(&target.tenant)).await?.and_then(|tenant| tenant.uid);
            let withdrawn = run.ports.queues.withdraw(&ErasureTarget { uid, ..target.clone() }).await?;
            // A message's own first attempts are found by their ids or their tags, once they have begun.
            let wait = match (withdrawn.map(|withdrawn| withdrawn.in_flight), &target.subject) {
                (Some(false), _) => Duration::ZERO,
                (_, Subject::All) => LONGEST_ATTEMPT,
                _ => BETWEEN_PASSES,
            };
            let next = Progress { stage: Stage::Records { began: now }, settled_at: now + wait, ..progress };
            Ok((Erased { queued: withdrawn.unwrap_or_default().messages, ..Erased::default() }, Some(next)))
        }
        Stage::Records { began } => {
            let (cursor, direction) = (progress.cursor.as_deref(), Direction::NewestFirst);
            let page = Listing::open(run.ports, View::Deliveries, filter, direction, cursor).await?.page(PAGE).await?;
            let ids = Vec::from_iter(page.items.into_iter().map(|listed| listed.id));
            let (erased, under_way) = erase_all(run, &ids, &target, by).await?;
            let settled_at =
                if under_way { progress.settled_at.max(now + BETWEEN_PASSES) } else { progress.settled_at };
            let next = match page.next_cursor {
                Some(cursor) => Progress { cursor: Some(cursor), settled_at, ..progress },
                None if began < settled_at => {
                    let stage = Stage::Records { began: settled_at.max(now) };
                    Progress { stage, cursor: None, settled_at, not_before: settled_at }
                }
                None if filter.tag.is_some() => on_to_texts(run),
                None => Progress { stage: Stage::Unlisted, cursor: None, ..progress },
            };
            Ok((erased, Some(next)))
        }
        Stage::Unlisted => {
            let (ids, cursor) = run.ports.deliveries.scan(&target, progress.cursor.as_deref()).await?;
            let (erased, under_way) = erase_all(run, &ids, &target, by).await?;
            let next = match cursor {
                _ if under_way => Progress { not_before: now + BETWEEN_PASSES, ..progress },
                Some(_) => Progress { cursor, ..progress },
                None => on_to_texts(run),
            };
            Ok((erased, Some(next)))
        }
        Stage::Texts => {
            let (texts, cursor) = run.ports.activities.purge(&target, progress.cursor.as_deref()).await?;
            Ok((Erased { texts, ..Erased::default() }, cursor.is_some().then_some(Progress { cursor, ..progress })))
        }
    }
}

/// The embedded runtime need not wait: its writes are never late, and it deletes any text that no record needs.
fn on_to_texts(run: &Run<'_>) -> Progress {
    let wait = if run.ports.activities.purges_unused() { Duration::ZERO } else { LAST_WRITE };
    Progress { stage: Stage::Texts, cursor: None, settled_at: run.now(), not_before: run.now() + wait }
}

fn takes(target: &ErasureTarget, record: &Record) -> bool {
    record.address.key().tenant == target.tenant
        && record.created_at <= target.until
        && match &target.subject {
            Subject::Message(id) => record.message_id == *id,
            Subject::Tag(tag) => record.labels.tags.contains(tag),
            Subject::All => true,
        }
}

/// The flag says that one of them is being sent, and is left for the next pass.
async fn erase_all(run: &Run<'_>, ids: &[DeliveryId], target: &ErasureTarget, by: &str) -> Result<(Erased, bool)> {
    let one = async |id: &DeliveryId| match shell::read(run.ports, id).await?.filter(|record| takes(target, record)) {
        Some(record) => Box::pin(erase(run, record, by)).await,
        None => Ok(Err(Refusal::Missing)),
    };
    let (mut total, mut under_way) = (Erased::default(), false);
    for result in concurrently(ids.iter().map(&one).collect()).await {
        match result? {
            Ok(erased) => total += erased,
            Err(refusal) => under_way |= refusal == Refusal::UnderWay,
        }
    }
    if target.subject == Subject::All {
        // The last stage takes those too.
        total.shared = 0;
    }
    Ok((total, under_way))
}
