//! Channels, gates, rules and tenants as an instance last read them. Concurrent readers share one read.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use super::{
    gate::Gate,
    rule_history::{self, RuleSet},
};
use crate::{
    Result,
    domain::{Channel, ChannelKey, EventType, Settings, Tenant, Time},
    store::{
        Documents, Ports, Roster, aliases::Namespace, directory, documents::Decoded, lock, remembered,
        roster::DeletionStage, shape::Shape, tombstones::Tombstone,
    },
};

/// Even within one long batch, nothing is used for longer than this.
const OLDEST: Duration = Duration::from_secs(5);
const NAMES_NOTED_FOR: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Caches {
    /// Orders reads and batches, which a clock of milliseconds cannot.
    ticks: AtomicU64,
    /// Each as it is stored, and with its defaults.
    channels: Cache<Option<(Decoded<Channel>, Arc<Channel>)>>,
    gates: Cache<Arc<Gate>>,
    rules: Cache<Arc<RuleSet>>,
    tenants: Cache<Option<Arc<Tenant>>>,
    listed: Cache<()>,
    names: Cache<Option<String>>,
    rosters: Cache<Arc<Roster>>,
    /// Each with the count of its tenant's erasures when it was read.
    tombstones: Cache<(u64, Option<Tombstone>)>,
    offers: Cache<Offer>,
    shapes: Cache<Arc<Shape>>,
    schemas: Cache<Option<Arc<EventType>>>,
}

/// Whether customers' subscriptions take an event type, and when the catalog last gained or lost one.
pub type Offer = (bool, Option<Time>);

type Slot<V> = Arc<tokio::sync::Mutex<Option<(u64, Time, V)>>>;

type Cache<V> = Mutex<BTreeMap<String, Slot<V>>>;

/// How recent a read must be.
#[derive(Clone, Copy, PartialEq)]
pub enum Fresh {
    /// Within what this kind of batch allows.
    Enough,
    /// Begun after this batch began.
    ThisBatch,
    /// Begun after this call.
    Now,
    /// Begun less than this long before this call.
    Within(Duration),
}

/// One run's view of the caches.
pub struct Cached<'a> {
    caches: &'a Caches,
    ports: &'a Ports,
    began: u64,
    /// How old a read from before the run may be.
    age: Duration,
    longest: Duration,
}

impl<'a> Cached<'a> {
    pub fn new(caches: &'a Caches, ports: &'a Ports, age: Duration, settings: &Settings) -> Self {
        Self { caches, ports, began: caches.ticks.fetch_add(1, Ordering::Relaxed), age, longest: settings.cache_for }
    }

    pub fn forget_gate(&self, channel: &ChannelKey) {
        lock(&self.caches.gates).remove(&channel.to_string());
    }

    /// `read` is given what was read before.
    async fn cached<V: Clone, Read: Future<Output = Result<V>>>(
        &self,
        cache: &Cache<V>,
        key: &str,
        fresh: Fresh,
        read: impl FnOnce(Option<V>) -> Read,
    ) -> Result<V> {
        let tick = || self.caches.ticks.fetch_add(1, Ordering::Relaxed);
        let after = if fresh == Fresh::Now { tick() } else { self.began };
        let (slot, asked) = (remembered(&mut lock(cache), key.into()).clone(), self.ports.clock.now());
        let mut slot = slot.lock().await;
        let now = self.ports.clock.now();
        if let Some((tick, at, value)) = &*slot {
            let age = now.since(*at);
            let is_fresh = match fresh {
                // Or else, behind a read that takes longer than that, each who waited would make its own in turn.
                Fresh::Within(span) => *at <= now && asked.since(*at) < span,
                _ => (*tick > after && age < OLDEST) || (fresh == Fresh::Enough && age < self.age),
            };
            if is_fresh {
                return Ok(value.clone());
            }
        }
        let tick = tick();
        let value = Box::pin(read(slot.as_ref().map(|(.., value)| value.clone()))).await?;
        *slot = Some((tick, now, value.clone()));
        Ok(value)
    }

    pub async fn channel(&self, key: &ChannelKey) -> Result<Option<Arc<Channel>>> {
        self.channel_as_of(key, Fresh::Enough).await
    }

    /// Neither what a deleted tenant has left, nor what is remembered of it, may get the messages of the next.
    pub async fn channel_to_send_to(&self, key: &ChannelKey, settings: &Settings) -> Result<Option<Arc<Channel>>> {
        match self.roster(&key.tenant, Fresh::Within(settings.tombstones_for)).await?.stage() {
            None => self.channel(key).await,
            Some(DeletionStage::Clearing) => Ok(None),
            Some(_) => self.channel_as_of(key, Fresh::ThisBatch).await,
        }
    }

    /// A channel is called unknown only on a fresh read.
    async fn channel_as_of(&self, key: &ChannelKey, fresh: Fresh) -> Result<Option<Arc<Channel>>> {
        let (key, cache) = (key.to_string(), &self.caches.channels);
        let read = |before: Option<Option<(Decoded<Channel>, Arc<Channel>)>>| async {
            let (before, destinations) = (before.flatten(), &self.ports.destinations);
            let known = before.as_ref().map(|(stored, _)| stored.clone());
            let Some(stored) = Documents::new(self.ports).read_again(&key, known).await? else { return Ok(None) };
            let (own, mut rate_limit) = (&stored.1, destinations.rate_limit(&stored.1));
            if rate_limit.is_none() && own.is_svix() {
                rate_limit = Box::pin(self.tenant(&own.tenant, Fresh::Enough)).await?.and_then(|it| it.rate_limit);
            }
            let same = before.filter(|(old, used)| Arc::ptr_eq(old, &stored) && used.rate_limit == rate_limit);
            let anew = || Arc::new(Channel { tracking: Some(destinations.tracking(own)), rate_limit, ..own.clone() });
            Ok(same.or_else(|| Some((stored.clone(), anew()))))
        };
        let found = match self.cached(cache, &key, fresh, read).await? {
            None => self.cached(cache, &key, Fresh::ThisBatch, read).await?,
            found => found,
        };
        Ok(found.map(|(_, channel)| channel))
    }

    pub async fn gate(&self, key: &ChannelKey, fresh: Fresh) -> Result<Arc<Gate>> {
        let key = key.to_string();
        let read = |_| async { Ok(Arc::new(Documents::new(self.ports).read(&key).await?.unwrap_or_default())) };
        self.cached(&self.caches.gates, &key, fresh, read).await
    }

    pub async fn rules(&self, tenant: &str, fresh: Fresh) -> Result<Arc<RuleSet>> {
        let read = |before| RuleSet::read(Documents::new(self.ports), tenant, before);
        self.cached(&self.caches.rules, tenant, fresh, read).await
    }

    pub async fn tenant(&self, id: &str, fresh: Fresh) -> Result<Option<Arc<Tenant>>> {
        let read = |_| async { Ok(Documents::new(self.ports).read(&Tenant::key(id)).await?.map(Arc::new)) };
        self.cached(&self.caches.tenants, id, fresh, read).await
    }

    /// A name as an id, if it is one or a uid. A uid can pass to another, so it is read for each batch.
    pub async fn resolve(&self, among: Namespace<'_>, name: &str) -> Result<Option<String>> {
        let (key, read) = (among.key(name), |_| among.resolve(Documents::new(self.ports), name));
        match self.cached(&self.caches.names, &key, Fresh::Enough, read).await? {
            Some(id) if id == name => Ok(Some(id)),
            _ => self.cached(&self.caches.names, &key, Fresh::ThisBatch, read).await,
        }
    }

    pub async fn roster(&self, tenant: &str, fresh: Fresh) -> Result<Arc<Roster>> {
        let read = |_| async { Ok(Arc::new(Roster::read(Documents::new(self.ports), tenant).await?)) };
        self.cached(&self.caches.rosters, tenant, fresh, read).await
    }

    /// It is read again only once the roster shows another erasure.
    pub async fn tombstone(&self, tenant: &str, roster: &Roster, mark: &str) -> Result<Option<Tombstone>> {
        let key = &Tombstone::key(tenant, mark);
        let read = |before: Option<(u64, _)>| async move {
            match before.filter(|(erasures, _)| *erasures == roster.erasures) {
                Some(same) => Ok(same),
                None => Ok((roster.erasures, Documents::new(self.ports).read(key).await?)),
            }
        };
        Ok(self.cached(&self.caches.tombstones, key, Fresh::Within(Duration::ZERO), read).await?.1)
    }

    /// It is read for each batch, as subscriptions are.
    pub async fn offer(&self, event_type: Option<&str>) -> Result<Offer> {
        let (documents, name) = (Documents::new(self.ports), event_type.unwrap_or_default());
        let read = |_| async {
            let listed = !name.is_empty() && documents.exists::<EventType>(name).await?;
            let offered = listed || !documents.any::<EventType>("").await?;
            Ok((offered, rule_history::last_change(documents, rule_history::CATALOG).await?))
        };
        self.cached(&self.caches.offers, name, Fresh::ThisBatch, read).await
    }

    /// A message with no type, or of one that has no such document, has a plain one. Whoever changes one outwaits
    /// `cache_for`, so every run may use one of that age.
    pub async fn shape(&self, event_type: Option<&str>) -> Result<Arc<Shape>> {
        let Some(name) = event_type.filter(|name| !name.is_empty()) else { return Ok(Arc::default()) };
        let read = |_| async { Ok(Arc::new(Documents::new(self.ports).read(name).await?.unwrap_or_default())) };
        self.cached(
            &self.caches.shapes,
            name,
            if self.longest.is_zero() { Fresh::ThisBatch } else { Fresh::Within(self.longest) },
            read,
        )
        .await
    }

    pub async fn event_type(&self, name: &str) -> Result<Option<Arc<EventType>>> {
        let read = |_| async { Ok(Documents::new(self.ports).read(name).await?.map(Arc::new)) };
        self.cached(&self.caches.schemas, name, Fresh::Enough, read).await
    }

    /// Makes sure that the name leads to a dead letter, since its channel need not exist.
    pub async fn ensure_listed(&self, key: &ChannelKey, settings: &Settings) -> Result<()> {
        let note = |_| directory::note(Documents::new(self.ports), key, settings);
        self.cached(&self.caches.listed, &key.to_string(), Fresh::Within(NAMES_NOTED_FOR), note).await
    }
}
