//! Which index entries a record has. Every store derives them here, so listings mean the same everywhere.

use crate::{
    domain::{Channel, ChannelKey, DeliveryId, Filing, Status, Time, ids, record::FAR},
    store::delivery::{Delivery, State, Summary},
};

/// Partitions of the `due` index. Changing it would hide stored records from the sweep.
pub const DUE_SHARDS: u8 = 16;
/// Partitions of the `dead-by-time` index. Strays that failed after they were created have one more.
pub const DEAD_SHARDS: u8 = 8;
/// A record's shard below this is one of its channel's own. From here on it is a pool that many channels share.
pub const FIRST_POOL: u8 = 128;
pub const POOLS: u8 = 16;
/// The pool of the records that were made for no channel, or for one that did not exist.
pub const STRAYS: u8 = FIRST_POOL + POOLS;
/// A shard from here on is that much above a pool. Its records are also listed by tenant.
const APART: u8 = STRAYS + 1;
/// Few records are pending or failed, so for those statuses the pools share this many partitions.
const SMALL_POOLS: u8 = 4;
/// A longer `tenant/channel` is hashed in a partition's key, so that a sent record stays within one write unit.
pub(crate) const KEY_NAME_BYTES: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Index {
    /// One channel's records of one status, by the time they were created.
    ByChannel,
    /// One channel's dead letters, by the time they failed.
    DeadLetters,
    /// All dead letters, by the time they failed. A stray that began as one is in its tenant's partition.
    DeadByTime,
    /// One tenant's records of one status, by the time they were created. It has only those of channels that are
    /// listed apart.
    ByTenant,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Partition {
    pub index: Index,
    pub key: String,
}

/// The shard of a new record.
pub fn shard(id: &DeliveryId, channel: Option<&Channel>) -> u8 {
    match channel {
        Some(channel) if channel.notes.apart => pool(&channel.key()) - FIRST_POOL + APART,
        Some(channel) if channel.notes.pooled => pool(&channel.key()),
        Some(channel) => id.shard(channel.index_shards),
        None => STRAYS,
    }
}

/// The partition of the `due` index. Long waits have as many again of their own, so that a crowd of them hides nothing.
pub fn due_shard(record: &Delivery) -> u8 {
    let far = matches!(record.detail.state, State::Waiting { due_at, .. } if due_at > record.updated_at + FAR);
    record.id.shard(DUE_SHARDS) + if far { DUE_SHARDS } else { 0 }
}

pub(super) fn pool(channel: &ChannelKey) -> u8 {
    FIRST_POOL + DeliveryId::of(channel, "").shard(POOLS)
}

/// Receipts do not move a record: `delivered` and `read` share the partition of `sent`.
fn listed_as(status: Status) -> Status {
    if matches!(status, Status::Delivered | Status::Read) { Status::Sent } else { status }
}

impl Partition {
    pub fn by_tenant(tenant: &str, status: Status) -> Self {
        Self { index: Index::ByTenant, key: format!("{tenant}#{}", listed_as(status)) }
    }

    pub fn by_channel(channel: &ChannelKey, status: Status, shard: u8) -> Self {
        let (status, shard) = (listed_as(status), if shard >= APART { shard - APART + FIRST_POOL } else { shard });
        let shared = |pool: u8| Self { index: Index::ByChannel, key: format!("#{status}#{pool}") };
        let shard = match (shard, status) {
            (..FIRST_POOL, _) => shard,
            // A backlog is always its channel's own, since each visit of the gate reads it.
            (_, Status::Paused) => 0,
            (STRAYS, _) | (_, Status::Sent) => return shared(shard),
            _ => return shared(FIRST_POOL + shard % SMALL_POOLS),
        };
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

    /// The strays that began as dead letters, of one tenant or of all. They were created when they failed, so either
    /// index has them in both orders.
    pub fn dead_on_arrival(tenant: Option<&str>) -> Self {
        match tenant {
            Some(tenant) => Self { index: Index::DeadByTime, key: format!("{tenant}#stray") },
            None => Self { index: Index::ByChannel, key: "#stray".into() },
        }
    }
}

impl Index {
    /// The sort key of a record in this index. It is unique, so it also serves as a cursor.
    pub fn position(self, summary: &Summary) -> String {
        let at = if matches!(self, Index::ByChannel | Index::ByTenant) { None } else { summary.failed_at };
        position(at.unwrap_or(summary.created_at), &summary.id)
    }
}

pub(crate) fn position(at: Time, id: &DeliveryId) -> String {
    format!("{at} {id}")
}

/// The partitions that list `record`, each with its position there.
pub fn entries(record: &Delivery, status: Status) -> Vec<(Partition, String)> {
    let by_channel =
        || (Partition::by_channel(&record.key, status, record.detail.shard), position(record.created_at, &record.id));
    let dead_shard = if record.detail.shard == STRAYS { DEAD_SHARDS } else { record.id.shard(DEAD_SHARDS) };
    let mut entries = match record.detail.state {
        State::Dead { filing: Filing::Unfiled, .. } | State::Vacant => Vec::new(),
        State::Dead { at, .. } if record.detail.shard == STRAYS && at == record.created_at => {
            let [all, own] = [None, Some(&*record.key.tenant)].map(Partition::dead_on_arrival);
            [all, Partition::dead_in(&record.key), own].map(|partition| (partition, position(at, &record.id))).into()
        }
        State::Dead { at, .. } => vec![
            by_channel(),
            (Partition::dead_in(&record.key), position(at, &record.id)),
            (Partition::dead_shard(dead_shard), position(at, &record.id)),
        ],
        _ if record.is_first_claim() => Vec::new(),
        _ => vec![by_channel()],
    };
    // A backlog is in a partition of its channel's already.
    if record.detail.shard >= APART && status != Status::Paused && !entries.is_empty() {
        entries.push((Partition::by_tenant(&record.key.tenant, status), position(record.created_at, &record.id)));
    }
    entries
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
