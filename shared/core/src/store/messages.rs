//! Which messages a tenant has stored. A text outlives its records, so each has an entry here by which an erasure finds it.
//! The entry is written before the text, and outlives it.

use serde::{Deserialize, Serialize};

use super::{
    entries,
    message_key::MessageKey,
    ports::{Entry, Lasting, Ports, Slice},
    spread,
};
use crate::{
    Result,
    domain::{Labels, Time, json::is_default, marks},
};

/// Nobody pages through these, so they are spread from the start.
pub const SHARDS: u8 = 32;

/// A message that is kept for its own sake, whatever becomes of its deliveries.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct KeptMessage {
    pub id: String,
    pub tenant: String,
    /// The producer's own id, which no second message of the tenant may have.
    pub event_id: Option<String>,
    pub labels: Labels,
    pub deliver_at: Option<Time>,
    pub at: Time,
    pub kept_until: Time,
    pub(crate) digest: String,
    pub(crate) bytes: usize,
    /// Messages that an earlier release kept have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sent_as: Option<SentAs>,
}

/// What it takes to send a kept message once more.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SentAs {
    /// The channels that it named.
    #[serde(skip_serializing_if = "is_default")]
    pub channels: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub order_key: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub expires_at: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    pub version: Option<String>,
    /// It had attributes for rules to match on. Those are not kept.
    #[serde(skip_serializing_if = "is_default")]
    pub had_attributes: bool,
    /// The Svix routes keep a message before it is routed, and intake afterwards.
    #[serde(skip_serializing_if = "is_default")]
    pub routed: Option<Routed>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Routed {
    pub reached: Reached,
    /// Orders the messages of one millisecond.
    pub rank: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reached {
    Nothing,
    OnlyInternal,
    Channels,
}

impl KeptMessage {
    /// `None` for one of the Svix routes, whose id sorts by time and whose entry outlasts an erasure.
    pub fn routed(&self) -> Option<&Routed> {
        self.sent_as.as_ref()?.routed.as_ref()
    }

    pub fn named(&self) -> &[String] {
        self.sent_as.as_ref().map_or(&[], |sent| &sent.channels)
    }

    pub fn key(&self) -> MessageKey {
        MessageKey { tenant: self.tenant.clone(), id: self.id.clone(), queued_at: self.at, digest: self.digest.clone() }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "a page of them is the most that is held")]
pub enum StoredMessage {
    /// For as long as a delivery may need it.
    Needed(MessageKey),
    /// This entry outlasts an erasure of the text.
    Kept(KeptMessage),
}

fn kind(shard: u8) -> String {
    format!("stored#{shard:02x}")
}

fn place(key: &MessageKey, word: &str) -> (String, String) {
    let own = format!("{}/{}/{word}/{}", key.tenant, marks::of_message(&key.id), key.hash());
    (kind(shard_of(&key.tenant, &key.id)), own)
}

pub fn shard_of(tenant: &str, id: &str) -> u8 {
    spread::dice(&format!("{tenant}/{id}")).shard(SHARDS)
}

impl StoredMessage {
    pub fn key(&self) -> MessageKey {
        match self {
            Self::Needed(key) => key.clone(),
            Self::Kept(kept) => kept.key(),
        }
    }

    /// The kind and the key of its entry.
    pub fn place(&self) -> (String, String) {
        place(&self.key(), if let Self::Kept(_) = self { "kept" } else { "needed" })
    }

    pub fn entry(&self, until: Time) -> Lasting {
        let (kind, key) = self.place();
        Lasting::new(kind, key, serde_json::to_string(self).expect("it is plain data"), until)
    }

    /// `before` is how long it may be noted already.
    pub async fn note(&self, ports: &Ports, before: Option<Time>, until: Time) -> Result<()> {
        entries::keep(ports, &self.entry(until), before).await
    }

    pub async fn forget(&self, ports: &Ports) -> Result<()> {
        let (kind, key) = self.place();
        forget(ports, &kind, &key).await
    }
}

pub(super) async fn forget(ports: &Ports, kind: &str, key: &str) -> Result<()> {
    match ports.config.get(kind, key).await? {
        // One that has just been raised stays, for whoever raised it.
        Some(entry) => ports.config.delete(kind, key, &entry.token).await.map(drop),
        None => Ok(()),
    }
}

/// The kept message that has this key.
pub async fn kept(ports: &Ports, key: &MessageKey) -> Result<Option<KeptMessage>> {
    let (kind, place) = place(key, "kept");
    let found = ports.config.get(&kind, &place).await?;
    Ok(match found.as_ref().map(Entry::parse).transpose()? {
        Some(StoredMessage::Kept(kept)) => Some(kept),
        _ => None,
    })
}

/// A tenant's in one shard, or those with one id, from after the entry with the key `after`.
pub async fn page(
    ports: &Ports,
    (tenant, id): (&str, Option<&str>),
    shard: u8,
    after: Option<&str>,
    limit: usize,
) -> Result<Vec<StoredMessage>> {
    let prefix = format!("{tenant}/{}", id.map(marks::of_message).unwrap_or_default());
    Slice::under(&prefix, after, false, limit)
        .read(&*ports.config, &kind(shard))
        .await?
        .iter()
        .map(Entry::parse)
        .collect()
}

/// Deletes a message's text and its kept requests. Answers how many those were.
pub async fn remove(ports: &Ports, key: &MessageKey) -> Result<u64> {
    ports.activities.remove(&key.to_string()).await
}
