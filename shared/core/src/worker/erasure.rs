//! The steps of an erasure's job. Its tombstone already keeps its messages from being sent or stored, so these only find
//! what was stored before. Each step can be repeated.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Result,
    domain::{ChannelKey, DeliveryId, Event, Record, Refusal, State, Status, Subject, Time, marks},
    flow::{Run, clearing, shell},
    store::{
        Listing, MessageKey, Roster, Summary, concurrently, directory,
        entries::Marked,
        log,
        messages::{self, StoredMessage},
        roster::DeletionStage,
        spread::{self, Load},
        tombstones::Erasure,
        withdrawal::ErasureTarget,
    },
};

const PAGE: usize = 200;
/// What clocks may differ by.
const SKEW: Duration = Duration::from_secs(2);
const LOOK_AGAIN: Duration = Duration::from_millis(500);
/// A tenant's records are found by an index. On DynamoDB that lags, and nothing tells by how much.
const INDEX_LAG: Duration = Duration::from_secs(30);
/// DynamoDB can still make a write after its writer has given up on it. A function lasts a minute at most.
const LATE_WRITES: Duration = Duration::from_secs(180);

/// What an erasure has removed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Erased {
    /// Records that lost their activity, their tags and the excerpts of their answers.
    pub deliveries: u64,
    /// Those of them that were still to be sent.
    pub cancelled: u64,
    /// Stored activities, malformed bodies and requests as they were sent.
    pub texts: u64,
    /// Messages that were still on a queue of the embedded runtime.
    pub queued: u64,
}

impl std::ops::AddAssign for Erased {
    fn add_assign(&mut self, more: Self) {
        self.deliveries += more.deliveries;
        self.cancelled += more.cancelled;
        self.texts += more.texts;
        self.queued += more.queued;
    }
}

/// A first pass takes what it can at once. If anything may have been under way, a last one follows once that has ended.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// The part of the pass that is next, once the queues are done.
    part: Option<usize>,
    cursor: Option<String>,
    /// How far the entries of marks had spread when the pass began.
    width: u8,
    is_last: bool,
    /// The erasure is done. On a stack, one more pass takes any text whose write has landed since.
    pub is_done: bool,
    /// From when a last pass is needed.
    again_at: Option<Time>,
    /// The next step waits for this.
    pub not_before: Time,
    /// A record that was erased after this was erased by a step that was cut off, and is still to be counted.
    #[serde(default)]
    pub counted_to: Time,
}

impl Progress {
    pub fn counted(self, counted_to: Time) -> Self {
        Self { counted_to, ..self }
    }
}

/// One place to look.
enum Part<'a> {
    /// The records whose ids follow from a message's.
    Derived(&'a str),
    Listed,
    Marked(String, u8),
    Stored(Option<&'a str>, u8),
    Usage,
}

/// What came of a page of one part.
#[derive(Default)]
struct Done {
    erased: Erased,
    under_way: bool,
    looked_at: usize,
    next: Option<String>,
}

pub struct Eraser<'a> {
    pub run: &'a Run<'a>,
    pub erasure: &'a Erasure,
    pub until: Time,
    pub by: &'a str,
    pub counted_to: Time,
    /// In this step.
    pub counted: std::sync::Mutex<std::collections::BTreeSet<DeliveryId>>,
}

impl<'a> Eraser<'a> {
    fn parts(&self, width: u8) -> Vec<(&'a str, Part<'a>)> {
        let of = |tenant: &str, subject: &'a Subject| -> Vec<Part<'a>> {
            let marked = (0..width).map(|shard| Part::Marked(subject.mark(), shard));
            match subject {
                Subject::Message(id) => {
                    let stored = Part::Stored(Some(id), messages::shard_of(tenant, id));
                    [Part::Derived(id)].into_iter().chain(marked).chain([stored]).collect()
                }
                Subject::Tag(_) => marked.collect(),
                Subject::All => {
                    let stored = (0..messages::SHARDS).map(|n| Part::Stored(None, n));
                    [Part::Listed]
                        .into_iter()
                        .chain(stored)
                        .chain(self.erasure.deletes.then_some(Part::Usage))
                        .collect()
                }
            }
        };
        let Erasure { tenants, subjects, .. } = self.erasure;
        let pairs = tenants.iter().flat_map(|tenant| subjects.iter().map(move |subject| (tenant.as_str(), subject)));
        pairs.flat_map(|(tenant, subject)| of(tenant, subject).into_iter().map(move |part| (tenant, part))).collect()
    }

    /// Answers what this step has removed, and how to go on. `None` at the end.
    pub async fn step(&self, mut progress: Progress) -> Result<(Erased, Option<Progress>)> {
        let (run, mut erased) = (self.run, Erased::default());
        if run.now() < progress.not_before {
            return Ok((erased, Some(progress)));
        }
        if progress.part.is_none() && !self.begin_pass(&mut progress, &mut erased).await? {
            return Ok((erased, Some(progress)));
        }
        let (parts, mut looked_at) = (self.parts(progress.width), 0);
        while let Some((tenant, part)) = progress.part.and_then(|n| parts.get(n)) {
            if looked_at >= PAGE {
                return Ok((erased, Some(progress)));
            }
            let done = Box::pin(self.page(tenant, part, &progress)).await?;
            erased += done.erased;
            looked_at += done.looked_at;
            if done.under_way && progress.is_last {
                return Ok((erased, Some(Progress { not_before: run.now() + LOOK_AGAIN, ..progress })));
            }
            progress.again_at = progress.again_at.or(done.under_way.then(|| run.now()));
            progress.part = progress.part.map(|n| n + usize::from(done.next.is_none()));
            progress.cursor = done.next;
        }
        if let Some(not_before) = progress.again_at {
            return Ok((erased, Some(Progress { is_last: true, not_before, ..Progress::default() })));
        }
        if !progress.is_done {
            self.end().await?;
        }
        let once_more =
            Progress { is_last: true, is_done: true, not_before: run.now() + LATE_WRITES, ..Progress::default() };
        Ok((erased, Some(once_more).filter(|_| !self.is_final(&progress))))
    }

    /// Whether no pass follows this one, once nothing is under way.
    fn is_final(&self, progress: &Progress) -> bool {
        progress.is_done || !self.run.ports.spreads.are_keyed()
    }

    /// False if the pass cannot begin yet.
    async fn begin_pass(&self, progress: &mut Progress, erased: &mut Erased) -> Result<bool> {
        let (run, Erasure { tenants, subjects, deletes }) = (self.run, self.erasure.clone());
        if deletes && !Box::pin(clearing::clear(run, &tenants[0], PAGE)).await? {
            return Ok(false);
        }
        if !progress.is_last {
            run.ports.clock.sleep(run.settings.tombstones_for).await;
        }
        let lags = run.ports.spreads.are_keyed() && subjects.contains(&Subject::All);
        let marks = subjects.iter().map(Subject::mark).collect();
        let withdrawn = run.ports.queues.withdraw(&ErasureTarget { tenants, marks, until: self.until }).await?;
        let (in_flight, now) = (withdrawn.is_some_and(|withdrawn| withdrawn.in_flight), run.now());
        erased.queued += withdrawn.unwrap_or_default().messages;
        if progress.is_last && in_flight {
            progress.not_before = now + LOOK_AGAIN;
            return Ok(false);
        }
        progress.again_at = lags.then_some(now + INDEX_LAG).or(in_flight.then_some(now)).filter(|_| !progress.is_last);
        (progress.part, progress.width) = (Some(0), spread::read_width(run.ports, Load::All).await?);
        Ok(true)
    }

    async fn end(&self) -> Result<()> {
        let done = |roster: &mut Roster| {
            let own = roster.deleted.as_mut().filter(|it| it.stage == DeletionStage::Purging && it.at <= self.until);
            own.map(|deletion| deletion.stage = DeletionStage::Done).is_some()
        };
        for tenant in self.erasure.tenants.iter().filter(|_| self.erasure.deletes) {
            Roster::change(self.run.documents, tenant, done).await?;
        }
        self.run.ports.activities.scrub().await
    }

    async fn page(&self, tenant: &str, part: &Part<'_>, progress: &Progress) -> Result<Done> {
        let after = progress.cursor.as_deref();
        let (ports, mut ids, mut texts) = (self.run.ports, Vec::new(), Vec::new());
        let next;
        let mut mark = None;
        match part {
            Part::Derived(_) | Part::Listed if progress.is_done => return Ok(Done::default()),
            Part::Derived(id) => {
                let after = after.map(|channel| ChannelKey::new(tenant, channel));
                let names = directory::page(self.run.documents, (Some(tenant), None), after.as_ref(), PAGE).await?;
                ids.extend(names.iter().map(|name| DeliveryId::of(&name.channel, id)));
                next = names.get(PAGE - 1).map(|last| last.channel.channel.clone());
            }
            Part::Listed => {
                let page = Listing::everything(ports, tenant, after).await?.page(PAGE).await?;
                // Its gate is gone, so one that came just after the deletion would be held for nothing.
                let may_be_later = |it: &&Summary| {
                    self.erasure.deletes && it.status == Status::Paused && self.until < it.updated_at + SKEW
                };
                for held in page.items.iter().filter(may_be_later) {
                    let is_later = |record: &Record| self.until < record.queued_at;
                    shell::apply_if(self.run, &held.id, Event::Release { slot: None }, is_later).await?.ok();
                }
                (ids, next) = (page.items.into_iter().map(|listed| listed.id).collect(), page.next_cursor);
            }
            Part::Marked(own, shard) => {
                let leads = Marked::new(own, Some(tenant), *shard).leads(ports, after, PAGE).await?;
                (next, mark) = (leads.get(PAGE - 1).map(|last| last.key.clone()), Some(own.as_str()));
                for lead in leads {
                    ids.extend(lead.delivery.filter(|_| !progress.is_done));
                    if lead.key.contains("/~") {
                        let kept = messages::kept(ports, &lead.message).await?;
                        texts.extend(kept.map(StoredMessage::Kept));
                    }
                    texts.push(StoredMessage::Needed(lead.message));
                }
            }
            Part::Usage => {
                let next = Box::pin(crate::store::counts::forget(ports, tenant, self.until, after, PAGE)).await?;
                return Ok(Done { looked_at: next.as_ref().map_or(0, |_| PAGE), next, ..Done::default() });
            }
            Part::Stored(id, shard) => {
                texts = messages::page(ports, (tenant, *id), *shard, after, PAGE).await?;
                next = texts.get(PAGE - 1).map(|last| last.place().1);
            }
        }
        let mut done = Done { looked_at: ids.len().max(texts.len()), next, ..Done::default() };
        for result in concurrently(ids.iter().map(|id| self.erase_record(id, mark)).collect()).await {
            match result? {
                Ok(cancelled) => {
                    done.erased += Erased { deliveries: 1, cancelled: cancelled.into(), ..Erased::default() }
                }
                Err(refusal) => done.under_way |= refusal == Refusal::UnderWay,
            }
        }
        done.erased.texts = self.remove_texts(texts, self.is_final(progress)).await?;
        Ok(done)
    }

    /// Answers whether it was still to be sent. With a `mark`, only a record that has that is taken.
    async fn erase_record(&self, id: &DeliveryId, mark: Option<&str>) -> Result<Result<bool, Refusal>> {
        let event = if self.erasure.deletes { Event::Delete } else { Event::Erase { by: self.by } };
        let uncounted = std::sync::OnceLock::new();
        let is_taken = |record: &Record| {
            let has = |mark: &str| {
                marks::of(&record.message_id, &record.labels.tags, &record.about).iter().any(|own| own == mark)
            };
            if record.erased && record.updated_at > self.counted_to {
                uncounted.get_or_init(|| matches!(record.state(), State::Dead { at, .. } if *at > self.counted_to));
            }
            record.queued_at <= self.until && mark.is_none_or(has)
        };
        let erased = shell::apply_if(self.run, id, event, is_taken).await?;
        let erased = erased.map(|old| !matches!(old.state(), State::Sent { .. } | State::Dead { .. }));
        let erased = erased.or_else(|why| uncounted.get().copied().filter(|_| why != Refusal::UnderWay).ok_or(why));
        let is_new = |cancelled| crate::store::concurrency::lock(&self.counted).insert(id.clone()).then_some(cancelled);
        Ok(erased.and_then(|cancelled| is_new(cancelled).ok_or(Refusal::MovedOn)))
    }

    async fn remove_texts(&self, mut stored: Vec<StoredMessage>, is_final: bool) -> Result<u64> {
        let ports = self.run.ports;
        stored.retain(|message| message.key().queued_at <= self.until);
        let mut keys: Vec<MessageKey> = stored.iter().map(StoredMessage::key).collect();
        keys.sort();
        keys.dedup();
        let removed = concurrently(keys.iter().map(|key| messages::remove(ports, key)).collect()).await;
        let removed = removed.into_iter().sum::<Result<u64>>()?;
        // What leads to the rest goes last. A Svix message's entry outlasts its text, but not its tenant.
        let forget = async |message: &StoredMessage| {
            match message {
                StoredMessage::Kept(kept) if !self.erasure.deletes && kept.routed().is_none() => return Ok(()),
                StoredMessage::Kept(kept) => log::remove(ports, kept).await?,
                StoredMessage::Needed(_) => {}
            }
            if is_final { message.forget(ports).await } else { Ok(()) }
        };
        concurrently(stored.iter().map(&forget).collect()).await.into_iter().collect::<Result<()>>().map(|()| removed)
    }
}
