//! Which index entries a record has. Every store derives them here, so listings mean the same everywhere.

use crate::{
    domain::{ChannelKey, DeliveryId, Filing, Status, Time, ids},
    store::delivery::{Delivery, State, Summary},
};

/// Partitions of the `due` index. Changing it would hide stored records from the sweep.
pub const DUE_SHARDS: u8 = 16;
/// Partitions of the `dead-by-time` index.
pub const DEAD_SHARDS: u8 = 8;
/// A longer `tenant/channel` is hashed in a partition's key, so that a sent record stays within one write unit.
pub(crate) const KEY_NAME_BYTES: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Index {
    /// One channel's records of one status, by the time they were created.
    ByChannel,
    /// One channel's dead letters, by the time they failed.
    DeadLetters,
    /// All dead letters, by the time they failed.
    DeadByTime,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Partition {
    pub index: Index,
    pub key: String,
}

impl Partition {
    /// Receipts do not move a record: `delivered` and `read` share the partition of `sent`.
    pub fn by_channel(channel: &ChannelKey, status: Status, shard: u8) -> Self {
        let status = if matches!(status, Status::Delivered | Status::Read) { Status::Sent } else { status };
        // A hash has no slash, so it is never another channel's name.
        let name = match channel.to_string() {
            long if long.len() > KEY_NAME_BYTES => ids::hash(&[&long], KEY_NAME_BYTES / 2),
            short => short,
        };
        Self { index: Index::ByChannel, key: format!("{name}#{status}#{shard}") }
    }

    pub fn dead_in(channel: &ChannelKey) -> Self {
        Self { index: Index::DeadLetters, key: channel.to_string() }
    }

    pub fn dead_shard(shard: u8) -> Self {
        Self { index: Index::DeadByTime, key: shard.to_string() }
    }
}

impl Index {
    /// The sort key of a record in this index. It is unique, so it also serves as a cursor.
    pub fn position(self, summary: &Summary) -> String {
        let at = if self == Index::ByChannel { None } else { summary.failed_at };
        position(at.unwrap_or(summary.created_at), &summary.id)
    }
}

fn position(at: Time, id: &DeliveryId) -> String {
    format!("{at} {id}")
}

/// The partitions that list `record`, each with its position there.
pub fn entries(record: &Delivery, status: Status) -> Vec<(Partition, String)> {
    let by_channel =
        || (Partition::by_channel(&record.key, status, record.detail.shard), position(record.created_at, &record.id));
    match record.detail.state {
        State::Dead { filing: Filing::Unfiled, .. } => Vec::new(),
        State::Dead { at, .. } => vec![
            by_channel(),
            (Partition::dead_in(&record.key), position(at, &record.id)),
            (Partition::dead_shard(record.id.shard(DEAD_SHARDS)), position(at, &record.id)),
        ],
        _ if record.is_first_claim() => Vec::new(),
        _ => vec![by_channel()],
    }
}

/// A read of one partition between two positions, both included, with `low <= high`.
#[derive(Debug, Clone)]
pub struct IndexQuery {
    pub partition: Partition,
    pub low: String,
    pub high: String,
    pub newest_first: bool,
    pub limit: usize,
}
