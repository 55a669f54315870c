//! Finding records and messages by a mark, such as a tag's. Each has a small entry, which is written before what it leads to
//! and outlives it. The records have the last word: an entry whose record is gone, or is another's, is passed over.

use super::{
    concurrency::concurrently,
    documents::MOST_RACES,
    index::{self, IndexQuery},
    message_key::MessageKey,
    ports::{Entry, Lasting, Ports, Put, Slice},
    spread::{self, Load},
    summary::Summary,
};
use crate::{
    Error, Result,
    domain::{DeliveryId, Record, Time, Token},
};

/// How many entries are read at a time to learn which tenants use a mark.
const LEAP: usize = 100;

/// One partition of the entries of a mark, or of one tenant's use of it. Their keys go on with their records' positions,
/// and each holds the key of its message.
#[derive(Debug, Clone)]
pub struct Marked {
    mark: String,
    kind: String,
    prefix: String,
}

impl Marked {
    pub fn new(mark: &str, tenant: Option<&str>, shard: u8) -> Self {
        let first = spread::dice(mark).shard(u8::MAX);
        let tenant = tenant.map(|name| format!("{name}/")).unwrap_or_default();
        Self {
            mark: mark.into(),
            kind: format!("mark#{:02x}", first.wrapping_add(shard)),
            prefix: format!("{mark}/{tenant}"),
        }
    }

    /// Those of the tenant, or of each that uses the mark.
    pub(super) async fn find(ports: &Ports, mark: &str, tenant: Option<&str>) -> Result<Vec<Self>> {
        let mut found = Vec::<Self>::new();
        for shard in 0..spread::read_width(ports, Load::All).await? {
            let (all, mut after) = (Self::new(mark, tenant, shard), None::<String>);
            found.extend(tenant.map(|_| all.clone()));
            while tenant.is_none() {
                let page =
                    Slice::under(&all.prefix, after.as_deref(), false, LEAP).read(&*ports.config, &all.kind).await?;
                found.extend(page.iter().map(|entry| Self::new(mark, entry.key.split('/').nth(1), shard)));
                found.dedup_by(|a, b| (&a.kind, &a.prefix) == (&b.kind, &b.prefix));
                let Some(last) = found.last().filter(|_| page.len() == LEAP) else { break };
                after = Some(format!("{}~~", last.prefix));
            }
        }
        Ok(found)
    }

    fn delivery(&self, entry: &Entry) -> Option<DeliveryId> {
        Some(DeliveryId(entry.key[self.prefix.len()..].rsplit_once(' ')?.1.into()))
    }

    /// The positions that `query` covers, each with its record if that still has the mark.
    pub(super) async fn page(&self, ports: &Ports, query: &IndexQuery) -> Result<Vec<(String, Option<Summary>)>> {
        let (low, high) = (format!("{}{}", self.prefix, query.low), format!("{}{}", self.prefix, query.high));
        let entries = ports.config.between(&self.kind, (&low, &high), query.newest_first, query.limit).await?;
        let follow = async |entry: &Entry| {
            let position = entry.key[self.prefix.len()..].to_string();
            let stands = |record: &Record| {
                !record.is_gone(ports.clock.now())
                    && record.entry_marks().contains(&self.mark)
                    // A status event has the marks of its message only to be erased with that.
                    && !record.about.contains(&self.mark)
                    && index::position(record.created_at, &record.id) == position
            };
            let found = ports.deliveries.get(&self.delivery(entry).unwrap_or_default()).await?;
            let summary = found.filter(stands).as_ref().map(Summary::of);
            Ok((position, summary))
        };
        concurrently(entries.iter().map(&follow).collect()).await.into_iter().collect()
    }

    /// What the entries after the key `after` lead to, newest first, each with its own key.
    pub async fn leads(&self, ports: &Ports, after: Option<&str>, limit: usize) -> Result<Vec<Lead>> {
        let page = Slice::under(&self.prefix, after, true, limit).read(&*ports.config, &self.kind).await?;
        let lead = |entry: Entry| Ok(Lead { delivery: self.delivery(&entry), message: entry.parse()?, key: entry.key });
        page.into_iter().map(lead).collect()
    }
}

pub struct Lead {
    pub key: String,
    pub delivery: Option<DeliveryId>,
    pub message: MessageKey,
}

/// `before` is the caller's guess at how long it is stored already.
pub async fn keep(ports: &Ports, Lasting { kind, entry }: &Lasting, before: Option<Time>) -> Result<()> {
    let mut over = before.map(|before| Token(before.to_string()));
    for _ in 0..MOST_RACES {
        match ports.config.put_ahead(kind, entry, over.as_ref()).await? {
            Put::Found(found) if found.as_ref().is_none_or(|found| found.token < entry.token) => {
                over = found.map(|found| found.token)
            }
            _ => return Ok(()),
        }
    }
    Err(Error::Conflict("an entry keeps changing".into()))
}

pub async fn keep_all(ports: &Ports, entries: &[Lasting], before: Option<Time>) -> Result<()> {
    concurrently(entries.iter().map(|entry| keep(ports, entry, before)).collect()).await.into_iter().collect()
}

async fn leads(ports: &Ports, marks: &[String], message: &MessageKey, to: &str, until: Time) -> Result<Vec<Lasting>> {
    let shard = spread::dice(to).shard(spread::width(ports, Load::All).await?);
    let lead = |mark: &String| {
        let Marked { kind, prefix, .. } = Marked::new(mark, Some(&message.tenant), shard);
        Lasting::new(kind, format!("{prefix}{to}"), serde_json::json!(message).to_string(), until)
    };
    Ok(marks.iter().map(lead).collect())
}

/// Has each of the record's marks lead to it until at least `until`.
pub async fn lead_to_record(ports: &Ports, record: &Record, until: Time) -> Result<()> {
    let position = index::position(record.created_at, &record.id);
    let leads = leads(ports, &record.entry_marks(), &MessageKey::of(record), &position, until).await?;
    keep_all(ports, &leads, record.tagged_until).await
}

/// The entries for a message that may have no delivery. They come after every position, so no listing meets them.
pub async fn of_message(ports: &Ports, marks: &[String], message: &MessageKey, until: Time) -> Result<Vec<Lasting>> {
    if marks.is_empty() {
        return Ok(Vec::new());
    }
    leads(ports, marks, message, &format!("~{}", message.hash()), until).await
}
