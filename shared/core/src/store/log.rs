//! The message log: a tenant's kept messages by time, and their claims to their event ids.

use serde::{Deserialize, Serialize};

use super::{
    concurrency::concurrently,
    documents::{Document, Documents},
    messages::{self, KeptMessage, StoredMessage},
    ports::{Entry, Lasting, Ports, Slice},
    spread::{self, Load},
};
use crate::{
    Result,
    domain::{Tenant, Time},
};

/// A claim is written before its message is queued, and names the message's id for good. So whoever takes over one that
/// was cut short sends under that id.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct EventId {
    pub message_id: String,
    pub digest: String,
    pub at: Time,
    /// Until then its request may still be at work.
    pub busy_until: Time,
    pub until: Time,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<KeyedRequest>,
}

/// A request that had an `Idempotency-Key`. Without an event id, it makes a claim under that key.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct KeyedRequest {
    /// A hash of that key and the caller's own.
    pub key: String,
    /// A hash of all that it asks for.
    pub fingerprint: String,
}

impl Document for EventId {
    const KIND: &str = "event-id";

    fn expires_at(&self) -> Option<Time> {
        Some(self.until)
    }
}

impl EventId {
    pub fn key(tenant: &str, event_id: &str) -> String {
        format!("{tenant}/{event_id}")
    }
}

fn kind(tenant: &str, shard: u8) -> String {
    format!("log#{:02x}", spread::dice(tenant).shard(u8::MAX).wrapping_add(shard))
}

/// Where it is in its tenant's log, which also serves as a cursor.
pub fn place(kept: &KeptMessage) -> String {
    kept.routed().map_or_else(|| kept.id.clone(), |routed| format!("{}-{}", place_at(kept.at), routed.rank))
}

fn key(kept: &KeptMessage) -> String {
    format!("{}/{}", kept.tenant, place(kept))
}

/// This is the last of a kept message to be written.
pub async fn entry(ports: &Ports, kept: &KeptMessage) -> Result<Lasting> {
    let dice = spread::dice(&kept.id);
    let shard = dice.shard(spread::count(ports, Load::Log(&kept.tenant), dice).await?);
    let json = serde_json::to_string(kept).expect("it is plain data");
    Ok(Lasting::new(kind(&kept.tenant, shard), key(kept), json, kept.kept_until))
}

/// It may say no of one that was entered before the log had spread so far.
pub async fn has(ports: &Ports, kept: &KeptMessage) -> Result<bool> {
    let shard = spread::dice(&kept.id).shard(spread::width(ports, Load::Log(&kept.tenant)).await?);
    let found = ports.config.get(&kind(&kept.tenant, shard), &key(kept)).await?;
    Ok(found.map(|entry| entry.parse::<KeptMessage>()).transpose()?.is_some_and(|found| found.key() == kept.key()))
}

pub async fn get(ports: &Ports, tenant: &str, id: &str) -> Result<Option<KeptMessage>> {
    // An id can be used again, for another activity or after an erasure.
    let stored = messages::page(ports, (tenant, Some(id)), messages::shard_of(tenant, id), None, 8).await?.into_iter();
    let kept = stored.filter_map(|stored| if let StoredMessage::Kept(kept) = stored { Some(kept) } else { None });
    Ok(kept.min_by_key(|kept| (kept.kept_until <= ports.clock.now(), kept.at)))
}

/// How the place of a message that came at this time begins.
fn place_at(at: Time) -> String {
    format!("msg_{:011x}", at.0.clamp(0, 0xfff_ffff_ffff))
}

/// Up to `limit` of about those times, from after a place. Some may have expired.
pub async fn list(
    ports: &Ports,
    tenant: &str,
    (direction, after): (super::listing::Direction, Option<&str>),
    times: std::ops::RangeInclusive<Time>,
    limit: usize,
) -> Result<Vec<KeptMessage>> {
    let (prefix, newest_first) = (Tenant::key(tenant), direction == super::listing::Direction::NewestFirst);
    let mut slice = Slice::under(&prefix, after.map(|id| format!("{prefix}{id}")).as_deref(), newest_first, limit);
    slice.low = slice.low.max(format!("{prefix}{}", place_at(*times.start())));
    // An id is made a moment after its message came.
    slice.high = slice.high.min(format!("{prefix}{}~", place_at(*times.end() + std::time::Duration::from_secs(1))));
    let kinds =
        Vec::from_iter((0..spread::read_width(ports, Load::Log(tenant)).await?).map(|shard| kind(tenant, shard)));
    let mut entries = Vec::new();
    for page in concurrently(kinds.iter().map(|kind| slice.read(&*ports.config, kind)).collect()).await {
        entries.extend(page?);
    }
    entries.sort_by(|a, b| if newest_first { b.key.cmp(&a.key) } else { a.key.cmp(&b.key) });
    entries.dedup_by(|a, b| a.key == b.key);
    entries.iter().take(limit).map(Entry::parse).collect()
}

/// Takes a message out of the log, and frees its event id.
pub async fn remove(ports: &Ports, kept: &KeptMessage) -> Result<()> {
    for shard in spread::dice(&kept.id).shards_up_to(spread::read_width(ports, Load::Log(&kept.tenant)).await?) {
        messages::forget(ports, &kind(&kept.tenant, shard), &key(kept)).await?;
    }
    if let Some(event_id) = &kept.event_id {
        let is_own = |claim: &EventId| claim.message_id == kept.id;
        Documents::new(ports).remove(&EventId::key(&kept.tenant, event_id), is_own).await?;
    }
    Ok(())
}
