//! Finding records by tag. Each tag of a record has a small entry, which is written before the record and outlives it.
//! The records have the last word: an entry whose record is gone, or is another's, is passed over.

use super::{
    concurrency::concurrently,
    delivery::{Delivery, Summary},
    documents::MOST_RACES,
    index::{self, IndexQuery},
    ports::{Entry, Ports, Put, Slice},
};
use crate::{
    Error, Result,
    domain::{DeliveryId, Record, Time, Token, ids},
};

/// How many entries are read at a time to learn which tenants use a tag.
const LEAP: usize = 100;

/// The entries of one tag, or of one tenant's use of it. Their keys go on with their records' positions.
#[derive(Debug, Clone)]
pub struct Tagged {
    tag: String,
    kind: String,
    prefix: String,
}

impl Tagged {
    fn new(tag: &str, tenant: Option<&str>) -> Self {
        let (hash, tenant) = (ids::hash(&[tag], 16), tenant.map(|name| format!("{name}/")).unwrap_or_default());
        Self { tag: tag.into(), kind: format!("tag#{}", &hash[..2]), prefix: format!("{hash}/{tenant}") }
    }

    /// One for the tenant, or for each that uses the tag.
    pub(super) async fn find(ports: &Ports, tag: &str, tenant: Option<&str>) -> Result<Vec<Self>> {
        let (all, mut found, mut after) = (Self::new(tag, tenant), Vec::<Self>::new(), None::<String>);
        if tenant.is_some() {
            return Ok(vec![all]);
        }
        loop {
            let page = Slice::under(&all.prefix, after.as_deref(), false, LEAP).read(&*ports.config, &all.kind).await?;
            found.extend(page.iter().map(|entry| Self::new(tag, entry.key.split('/').nth(1))));
            found.dedup_by(|a, b| a.prefix == b.prefix);
            let Some(last) = found.last().filter(|_| page.len() == LEAP) else { return Ok(found) };
            after = Some(format!("{}~", last.prefix));
        }
    }

    /// The positions that `query` covers, each with its record if that still has the tag.
    pub(super) async fn page(&self, ports: &Ports, query: &IndexQuery) -> Result<Vec<(String, Option<Summary>)>> {
        let (low, high) = (format!("{}{}", self.prefix, query.low), format!("{}{}", self.prefix, query.high));
        let entries = ports.config.between(&self.kind, (&low, &high), query.newest_first, query.limit).await?;
        let follow = async |entry: &Entry| {
            let position = entry.key[self.prefix.len()..].to_string();
            let id = DeliveryId(position.rsplit(' ').next().unwrap_or_default().into());
            let stands = |record: &Delivery| {
                !record.is_gone(ports.clock.now())
                    && record.detail.labels.tags.contains(&self.tag)
                    && index::position(record.created_at, &record.id) == position
            };
            let summary = ports.deliveries.get(&id).await?.filter(stands).map(|record| record.summary());
            Ok((position, summary))
        };
        concurrently(entries.iter().map(&follow).collect()).await.into_iter().collect()
    }
}

/// Has each of the record's tags lead to it until at least `until`.
pub async fn keep(ports: &Ports, record: &Record, until: Time) -> Result<()> {
    let keep_one = async |tag: &String| {
        let Tagged { kind, prefix, .. } = Tagged::new(tag, Some(&record.address.key().tenant));
        let key = format!("{prefix}{}", index::position(record.created_at, &record.id));
        // The token is the expiry, so that none is ever lowered.
        let entry = Entry { key, json: "{}".into(), token: Token(until.to_string()), expires_at: Some(until) };
        let mut over = record.tagged_until.map(|before| Token(before.to_string()));
        for _ in 0..MOST_RACES {
            match ports.config.put(&kind, &entry, over.as_ref()).await? {
                Put::Found(found) if found.as_ref().is_none_or(|found| found.token < entry.token) => {
                    over = found.map(|found| found.token)
                }
                _ => return Ok(()),
            }
        }
        Err(Error::Conflict("the entry of a tag keeps changing".into()))
    };
    concurrently(record.labels.tags.iter().map(&keep_one).collect()).await.into_iter().collect()
}
