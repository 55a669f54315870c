//! What the tables and the queues hold.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use doorstep_core::{
    domain::{ids::DeliveryId, time::Time},
    store::{
        delivery::{self, Delivery, Summary},
        index::{self, DUE_SHARDS, Partition},
        origin::Origin,
        ports::{Entry, Outgoing, Queue},
    },
};
use tokio::sync::Notify;

#[derive(Default)]
pub(super) struct Tables {
    pub records: BTreeMap<DeliveryId, Delivery>,
    /// Each text with its expiry.
    pub activities: BTreeMap<String, (String, Time)>,
    pub origins: BTreeMap<String, Origin>,
    pub config: BTreeMap<String, BTreeMap<String, Entry>>,
    pub timelines: BTreeMap<String, i64>,
    pub listed: BTreeMap<Partition, BTreeMap<String, Summary>>,
    pub due: [BTreeSet<(Time, DeliveryId)>; 2 * DUE_SHARDS as usize],
    /// Changes from one record to another that the indexes have yet to show, each with the time from which they do.
    pub unindexed: VecDeque<(Time, Option<Delivery>, Option<Delivery>)>,
}

pub(super) fn is_reservation(record: &Delivery) -> bool {
    record.detail.state == delivery::State::Vacant && record.detail.activity.bytes > 0 && record.message_id.is_empty()
}

impl Tables {
    pub fn live(&self) -> impl Iterator<Item = &Delivery> {
        self.records.values().filter(|record| record.detail.state != delivery::State::Vacant)
    }

    pub fn catch_up(&mut self, now: Time) {
        while let Some((_, old, new)) = self.unindexed.pop_front_if(|(from, ..)| *from <= now) {
            if let Some(old) = old {
                for (partition, position) in index::entries(&old, old.summary().status) {
                    self.listed.entry(partition).or_default().remove(&position);
                }
                if let Some(at) = old.check_at {
                    self.due[usize::from(index::due_shard(&old))].remove(&(at, old.id));
                }
            }
            if let Some(new) = new {
                let summary = new.summary();
                for (partition, position) in index::entries(&new, summary.status) {
                    self.listed.entry(partition).or_default().insert(position, summary.clone());
                }
                self.due[usize::from(index::due_shard(&new))].extend(new.check_at.map(|at| (at, new.id)));
            }
        }
    }

    /// Whether the indexes show every write.
    pub fn indexed_by(&self, now: Time) -> bool {
        self.unindexed.iter().all(|(from, ..)| *from <= now)
    }

    pub fn keep(&mut self, key: &str, text: &str, until: Time) {
        let (_, expiry) = self.activities.entry(key.into()).or_insert_with(|| (text.into(), until));
        *expiry = until.max(*expiry);
    }

    /// An activity goes the moment that it may, so an expiry that is too early shows.
    pub fn activity(&mut self, key: &str, now: Time) -> Option<&mut (String, Time)> {
        self.activities.get_mut(key).filter(|(_, until)| now <= *until)
    }
}

/// A message that the engine put on a queue.
#[derive(Debug, Clone)]
pub struct Posted {
    pub queue: Queue,
    pub at: Time,
    pub message: Outgoing,
}

#[derive(Clone)]
pub(super) struct Stored {
    pub body: String,
    pub sent_at: Time,
    pub visible_at: Time,
    pub receives: u32,
    /// On a FIFO queue.
    pub group: Option<String>,
}

#[derive(Default)]
pub(super) struct Line {
    pub messages: BTreeMap<u64, Stored>,
    pub by_visibility: BTreeSet<(Time, u64)>,
    pub changed: Arc<Notify>,
}

#[derive(Default)]
pub(super) struct MemoryQueues {
    pub lines: [Line; 6],
    pub last_number: u64,
    pub posted: Vec<Posted>,
}

impl MemoryQueues {
    pub fn line(&mut self, queue: Queue) -> &mut Line {
        &mut self.lines[queue as usize]
    }
}

impl Line {
    pub fn next_visible(&self) -> Option<Time> {
        self.next(&BTreeSet::new()).map(|(at, _)| at)
    }

    /// The message that can be received first. On a FIFO queue it is the first of its group, but for those `taken`.
    pub fn next(&self, taken: &BTreeSet<u64>) -> Option<(Time, u64)> {
        if self.messages.first_key_value()?.1.group.is_none() {
            return self.by_visibility.first().copied();
        }
        let mut groups = BTreeSet::new();
        let heads = self.messages.iter().filter(|(number, it)| !taken.contains(number) && groups.insert(&it.group));
        heads.map(|(number, message)| (message.visible_at, *number)).min()
    }

    pub fn purge(&mut self) {
        self.messages.clear();
        self.by_visibility.clear();
    }

    pub fn insert(&mut self, number: u64, message: Stored) {
        self.remove(number);
        if message.group.is_some() || self.next_visible().is_none_or(|next| message.visible_at < next) {
            self.changed.notify_waiters();
        }
        self.by_visibility.insert((message.visible_at, number));
        self.messages.insert(number, message);
    }

    pub fn remove(&mut self, number: u64) -> Option<Stored> {
        let message = self.messages.remove(&number)?;
        self.by_visibility.remove(&(message.visible_at, number));
        if message.group.is_some() {
            self.changed.notify_waiters();
        }
        Some(message)
    }
}
