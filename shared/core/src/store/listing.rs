//! Listings: a merge of index partitions, each read in order and only as far as is needed. No table is scanned.

use std::collections::{BTreeSet, VecDeque};

use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::Serialize;
use utoipa::ToSchema;

use super::{
    concurrency::concurrently,
    delivery::Summary,
    directory::Partitioned,
    documents::Documents,
    filter::Filter,
    index::{DEAD_SHARDS, Index, IndexQuery, Partition},
    ports::Ports,
};
use crate::{
    Error, Result,
    domain::{ChannelKey, DeliveryId, Status, Time, limits},
};

/// Entries held in memory across all partitions, roughly.
const BUFFERED: usize = 8000;
/// Entries that one page looks at before it answers with what it has.
const EXAMINED_PER_PAGE: usize = 20_000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum View {
    /// By the time of creation.
    Deliveries,
    /// By the time of failure.
    DeadLetters,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Page {
    pub items: Vec<Summary>,
    /// Present if there may be more, even where this page is short or empty.
    pub next_cursor: Option<String>,
}

pub struct Listing<'e> {
    ports: &'e Ports,
    filter: Filter,
    newest_first: bool,
    sources: Vec<Source>,
    /// The position of each source's next entry.
    heads: BTreeSet<(String, usize)>,
    /// Sources whose buffer must be filled before the next entry is known.
    empty: Vec<usize>,
    last: Option<String>,
}

struct Source {
    /// What is left to read; `None` once it is all in the buffer.
    rest: Option<IndexQuery>,
    buffer: VecDeque<(String, Summary)>,
}

async fn channels(documents: Documents<'_>, filter: &Filter) -> Result<Vec<Partitioned>> {
    match (&filter.tenant, &filter.channel) {
        (Some(tenant), Some(channel)) if channel.len() <= limits::NAME_BYTES => {
            Ok(documents.read(&ChannelKey::new(tenant, channel).to_string()).await?.into_iter().collect())
        }
        (tenant, channel) => {
            let mut all: Vec<Partitioned> = documents.read_in(tenant.as_deref().into()).await?;
            all.retain(|one| channel.as_ref().is_none_or(|channel| *channel == one.channel.channel));
            Ok(all)
        }
    }
}

fn position_of(cursor: &str) -> Result<String> {
    let position = URL_SAFE_NO_PAD.decode(cursor.trim()).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let valid = |position: &String| {
        position.split_once(' ').is_some_and(|(at, id)| {
            Time::try_from(at.to_string()).is_ok_and(|time| time.to_string() == at)
                && id.parse::<DeliveryId>().is_ok_and(|parsed| parsed.0 == id)
        })
    };
    position.filter(valid).ok_or_else(|| Error::Invalid("cursor: this is not one that a listing gave out".into()))
}

/// The lowest and highest position that the filter's times allow.
fn bounds(filter: &Filter) -> (String, String) {
    (filter.since.unwrap_or_default().to_string(), filter.until.map_or("~".into(), |until| format!("{until}~")))
}

/// What is left of a query once `position` is passed. Positions are ASCII and all of one length.
fn past(mut query: IndexQuery, position: &str) -> Option<IndexQuery> {
    if query.newest_first {
        let (head, last) = position.split_at(position.len() - 1);
        query.high = query.high.min(format!("{head}{}~", char::from(last.as_bytes()[0] - 1)));
    } else {
        query.low = query.low.max(format!("{position}~"));
    }
    (query.low <= query.high).then_some(query)
}

impl<'e> Listing<'e> {
    /// Newest first, from after `cursor`.
    pub async fn open(ports: &'e Ports, view: View, filter: &Filter, cursor: Option<&str>) -> Result<Self> {
        let after = cursor.map(position_of).transpose()?;
        let (mut partitions, mut by_id) = (Vec::new(), Vec::new());
        if view == View::DeadLetters && filter.tenant.is_none() && filter.channel.is_none() {
            partitions.extend((0..DEAD_SHARDS).map(Partition::dead_shard));
        } else {
            for Partitioned { channel, shards } in channels(Documents::new(ports), filter).await? {
                if view == View::DeadLetters {
                    partitions.push(Partition::dead_in(&channel));
                    continue;
                }
                // A message's deliveries have ids that can be worked out, but for a conflict or a malformed body.
                by_id.extend(filter.message_id.as_ref().map(|id| DeliveryId::of(&channel, id)));
                let statuses = match filter.status {
                    _ if filter.message_id.is_some() || filter.reason.is_some() => vec![Status::Failed],
                    Some(status) => vec![status],
                    None => vec![Status::Pending, Status::Paused, Status::Sent, Status::Failed],
                };
                for status in statuses {
                    partitions.extend((0..shards).map(|shard| Partition::by_channel(&channel, status, shard)));
                }
            }
        }
        let mut listing = Self::new(ports, partitions, filter.clone(), true, after.as_deref());
        for found in concurrently(by_id.iter().map(|id| ports.deliveries.get(id)).collect()).await {
            if let Some(summary) = found?.map(|record| record.summary()) {
                listing.add(summary, after.as_deref());
            }
        }
        Ok(listing)
    }

    /// One channel's records of one status, from after a position.
    pub(crate) async fn of_channel(
        ports: &'e Ports,
        key: &ChannelKey,
        status: Status,
        newest_first: bool,
        after: Option<&str>,
    ) -> Result<Self> {
        let shards = Documents::new(ports).read(&key.to_string()).await?.map_or(1, |own: Partitioned| own.shards);
        let partitions = (0..shards).map(|shard| Partition::by_channel(key, status, shard)).collect();
        Ok(Self::new(ports, partitions, Filter::default(), newest_first, after))
    }

    fn new(
        ports: &'e Ports,
        partitions: Vec<Partition>,
        filter: Filter,
        newest_first: bool,
        after: Option<&str>,
    ) -> Self {
        let ((low, high), limit) = (bounds(&filter), (256 / partitions.len().max(1)).clamp(4, 64));
        let source = |partition| {
            let query = IndexQuery { partition, low: low.clone(), high: high.clone(), newest_first, limit };
            let rest = after.map_or_else(|| Some(query.clone()), |after| past(query.clone(), after));
            Source { rest: rest.filter(|rest| rest.low <= rest.high), buffer: VecDeque::new() }
        };
        let sources: Vec<_> = partitions.into_iter().map(source).collect();
        let empty = (0..sources.len()).collect();
        Self { ports, filter, newest_first, sources, heads: BTreeSet::new(), empty, last: after.map(Into::into) }
    }

    /// Adds a record that was read by its id.
    fn add(&mut self, summary: Summary, after: Option<&str>) {
        let (position, (low, high)) = (Index::ByChannel.position(&summary), bounds(&self.filter));
        if (&low..=&high).contains(&&position) && after.is_none_or(|after| position.as_str() < after) {
            self.heads.insert((position.clone(), self.sources.len()));
            self.sources.push(Source { rest: None, buffer: [(position, summary)].into() });
        }
    }

    async fn refill(&mut self) -> Result<()> {
        let queries: Vec<_> = self.empty.iter().filter_map(|&n| Some((n, self.sources[n].rest.clone()?))).collect();
        let (ports, most) = (self.ports, (BUFFERED / self.sources.len().max(1)).clamp(8, 500));
        let pages = concurrently(queries.iter().map(|(_, query)| ports.deliveries.page(query)).collect()).await;
        // Nothing changes unless every read worked, so that a caller who tries again misses no entry.
        let pages = pages.into_iter().collect::<Result<Vec<_>>>()?;
        self.empty.clear();
        for ((n, query), page) in queries.into_iter().zip(pages) {
            let index = query.partition.index;
            let buffer: VecDeque<_> = page.into_iter().map(|summary| (index.position(&summary), summary)).collect();
            self.heads.extend(buffer.front().map(|(position, _)| (position.clone(), n)));
            let rest = buffer
                .get(query.limit - 1)
                .and_then(|(last, _)| past(IndexQuery { limit: (query.limit * 2).min(most), ..query }, last));
            self.sources[n] = Source { rest, buffer };
        }
        Ok(())
    }

    /// The next entry of the merge: `None` at the end, and `Some(None)` for one that the filter passes over.
    async fn examine(&mut self) -> Result<Option<Option<Summary>>> {
        if !self.empty.is_empty() {
            self.refill().await?;
        }
        let head = if self.newest_first { self.heads.pop_last() } else { self.heads.pop_first() };
        let Some((_, n)) = head else { return Ok(None) };
        let source = &mut self.sources[n];
        let (position, summary) = source.buffer.pop_front().expect("a source with a head has an entry");
        match source.buffer.front() {
            Some((next, _)) => drop(self.heads.insert((next.clone(), n))),
            None if source.rest.is_some() => self.empty.push(n),
            None => {}
        }
        // A record that changes status between two reads is in both partitions.
        let repeat = self.last.as_ref() == Some(&position);
        self.last = Some(position);
        let live = summary.expires_at.is_none_or(|at| at > self.ports.clock.now());
        Ok(Some((!repeat && live && self.filter.admits(&summary)).then_some(summary)))
    }

    pub async fn next(&mut self) -> Result<Option<Summary>> {
        while let Some(entry) = self.examine().await? {
            if entry.is_some() {
                return Ok(entry);
            }
        }
        Ok(None)
    }

    /// The next `limit` matches, however far it has to read. Fewer means that there are no more.
    pub async fn take(&mut self, limit: usize) -> Result<Vec<Summary>> {
        self.collect(limit, usize::MAX).await
    }

    /// Up to `limit` matches, at a bounded cost.
    pub async fn page(&mut self, limit: usize) -> Result<Page> {
        Ok(Page { items: self.collect(limit, EXAMINED_PER_PAGE).await?, next_cursor: self.cursor() })
    }

    async fn collect(&mut self, limit: usize, mut budget: usize) -> Result<Vec<Summary>> {
        let mut items = Vec::new();
        while items.len() < limit && budget > 0 {
            let Some(entry) = self.examine().await? else { break };
            items.extend(entry);
            budget -= 1;
        }
        Ok(items)
    }

    /// Where to go on from; `None` if nothing is left.
    pub fn cursor(&self) -> Option<String> {
        let more = !self.heads.is_empty() || !self.empty.is_empty();
        self.last.as_ref().filter(|_| more).map(|position| URL_SAFE_NO_PAD.encode(position))
    }
}
