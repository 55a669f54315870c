//! What the engine needs from the world. Every write is guarded, and any call may fail after it has taken effect.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::{Arc, Mutex, atomic::AtomicBool},
    time::Duration,
};

use async_trait::async_trait;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::{
    Error, Fault, Result,
    domain::{
        Activity, Answer, Attributes, Channel, ChannelKey, DeliveryId, Record, RetryPolicy, Time, Token, Tracking,
    },
    store::{
        concurrency::{lock, remembered},
        event::Event,
        index::{Due, IndexQuery, Placement},
        metrics::Report,
        request::RequestRecorder,
        summary::Summary,
        withdrawal::ErasureTarget,
    },
};

#[derive(Clone)]
pub struct Ports {
    pub deliveries: Arc<dyn Deliveries>,
    pub activities: Arc<dyn Activities>,
    pub config: Arc<dyn ConfigStore>,
    pub queues: Arc<dyn Queues>,
    pub topic: Arc<dyn Topic>,
    pub destinations: Arc<dyn Destinations>,
    pub clock: Arc<dyn Clock>,
    pub metrics: Arc<dyn Metrics>,
    pub spreads: Arc<Spreads>,
}

/// Whether the store reads by key, and if so what this process remembers of how far its keys have spread.
#[derive(Default)]
pub struct Spreads {
    keyed: bool,
    known: Mutex<BTreeMap<String, KnownSpread>>,
    pub(super) migrated: AtomicBool,
}

type KnownSpread = Arc<tokio::sync::Mutex<Option<(Time, Arc<Spread>)>>>;

/// One tenant's document.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Spread {
    /// The channels that have taken a lane.
    pub lanes: Vec<String>,
    pub widths: BTreeMap<String, u8>,
}

impl Spreads {
    /// For DynamoDB. Its configuration table is a [`SpreadConfig`](super::spread_config::SpreadConfig).
    pub fn keyed() -> Arc<Self> {
        Arc::new(Self { keyed: true, ..Self::default() })
    }

    /// For a store with real columns, which has no partitions.
    pub fn none() -> Arc<Self> {
        Arc::default()
    }

    pub fn are_keyed(&self) -> bool {
        self.keyed
    }

    pub(super) fn slot(&self, tenant: &str) -> KnownSpread {
        remembered(&mut lock(&self.known), tenant.into()).clone()
    }

    pub(crate) fn forget(&self, tenant: &str) {
        lock(&self.known).remove(tenant);
    }
}

/// The result of a conditional write.
#[derive(Debug, Clone, PartialEq)]
pub enum Put<T> {
    Written,
    /// The condition failed. This is what is stored instead, which may be the caller's own write, retried.
    Found(Option<T>),
}

#[async_trait]
pub trait Deliveries: Send + Sync {
    /// A consistent read.
    async fn get(&self, id: &DeliveryId) -> Result<Option<Record>>;
    /// Writes the record if the stored one has the token `over`, or, with `None`, if none is stored.
    async fn put(&self, record: &Record, placement: &Placement, over: Option<&Token>) -> Result<Put<Record>>;
    /// Deletes the record if it has that token. True if no record is left.
    async fn delete(&self, id: &DeliveryId, token: &Token) -> Result<bool>;
    /// Fewer than the limit means that there are no more. The index may lag.
    async fn page(&self, query: &IndexQuery) -> Result<Vec<Summary>>;
    /// Records whose `check_at` is not after `until`, oldest first. The index may lag.
    async fn due(&self, list: Due, until: Time, limit: usize) -> Result<Vec<DeliveryId>>;
}

/// Names a stored text.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Text<'a> {
    /// A message's key. Other texts have keys that begin with `#`.
    pub key: &'a str,
    /// The name of one of the requests that were kept of the message, in place of its activity.
    pub request: Option<&'a str>,
}

impl<'a> Text<'a> {
    pub fn at(key: &'a str) -> Self {
        Self { key, request: None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Need {
    /// A store may delete the text before its time, once no record points to its message.
    Records,
    /// It stays until its time, also if it is stored again for records.
    Itself,
}

/// An entry whose expiry is never lowered. That is its token too.
#[derive(Clone)]
pub struct Lasting {
    pub kind: String,
    pub entry: Entry,
}

impl Lasting {
    pub fn new(kind: String, key: String, json: String, until: Time) -> Self {
        Self { kind, entry: Entry { key, json, token: Token(until.to_string()), expires_at: Some(until) } }
    }
}

#[async_trait]
pub trait Activities: Send + Sync {
    /// Stores the text until at least `until`, as an entry is [put ahead](ConfigStore::put_ahead). An expiry is never lowered.
    async fn keep(&self, name: Text<'_>, text: &str, until: Time, need: Need) -> Result<()>;
    /// Keeps a message's text and its entries in one write, if that costs less. False if it has done nothing.
    async fn keep_whole(&self, _key: &str, _text: &str, _entries: &[Lasting], _until: Time) -> Result<bool> {
        Ok(false)
    }
    /// Raises the expiry of a stored activity of that size. False if it is gone.
    async fn extend(&self, key: &str, bytes: usize, until: Time) -> Result<bool>;
    /// The text, if all of it is there.
    async fn get(&self, name: Text<'_>, bytes: usize) -> Result<Option<String>>;
    /// Deletes the activity and the requests under a key. Answers how many texts those were.
    async fn remove(&self, key: &str) -> Result<u64>;
    /// Ends an erasure. Afterwards the store's own files, if it has any, hold nothing that was deleted or overwritten.
    async fn scrub(&self) -> Result<()>;
}

/// The keys of one kind between two bounds, both included.
#[derive(Debug, Clone, PartialEq)]
pub struct Slice {
    pub low: String,
    pub high: String,
    pub descending: bool,
    pub limit: usize,
    /// A key that is left out, since the page before ended with it.
    pub seen: Option<String>,
}

impl Slice {
    /// The keys that begin with `prefix` and come after the key `after`, in the order of reading.
    pub fn under(prefix: &str, after: Option<&str>, descending: bool, limit: usize) -> Self {
        // DynamoDB refuses an empty bound.
        let (mut low, mut high) = (prefix.max(" ").to_string(), format!("{prefix}{}", char::MAX));
        match after.map(String::from) {
            Some(after) if descending => high = high.min(after),
            Some(after) => low = low.max(after),
            None => {}
        }
        Self { low, high, descending, limit, seen: after.map(Into::into) }
    }

    /// The keys from `low` on, which is not empty.
    pub fn starting_at(low: &str, limit: usize) -> Self {
        Self { low: low.into(), ..Self::under("", None, false, limit) }
    }

    pub async fn read(&self, config: &dyn ConfigStore, kind: &str) -> Result<Vec<Entry>> {
        if self.low > self.high || self.limit == 0 {
            return Ok(Vec::new());
        }
        let limit = self.limit + usize::from(self.seen.is_some());
        let mut entries = config.between(kind, (&self.low, &self.high), self.descending, limit).await?;
        entries.retain(|entry| Some(&entry.key) != self.seen.as_ref());
        entries.truncate(self.limit);
        Ok(entries)
    }
}

/// A JSON document in the configuration table.
#[derive(Clone, PartialEq)]
pub struct Entry {
    pub key: String,
    pub json: String,
    pub token: Token,
    pub expires_at: Option<Time>,
}

impl Entry {
    /// For a document that holds no secret.
    #[inline(never)]
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.json)
            .map_err(|error| Error::machinery(format!("read the entry {}", self.key), error))
    }
}

/// One document's part in a transaction.
#[derive(Clone, PartialEq)]
pub struct Write {
    pub kind: String,
    pub key: String,
    pub guard: Guard,
    pub then: Then,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Guard {
    None,
    /// The stored entry must have this token. Without one, none may be stored.
    Over(Option<Token>),
}

#[derive(Clone, PartialEq)]
pub enum Then {
    Keep,
    Put(Entry),
    Delete,
}

/// The configuration table. All reads are consistent.
#[async_trait]
pub trait ConfigStore: Send + Sync {
    async fn get(&self, kind: &str, key: &str) -> Result<Option<Entry>>;
    /// In key order.
    async fn list(&self, kind: &str, prefix: &str) -> Result<Vec<Entry>>;

    /// Up to `limit` entries whose keys are within the bounds, which are included, in order and not empty.
    async fn between(&self, kind: &str, bounds: (&str, &str), descending: bool, limit: usize) -> Result<Vec<Entry>>;
    async fn put(&self, kind: &str, entry: &Entry, over: Option<&Token>) -> Result<Put<Entry>>;
    /// The same for an entry that leads to something. It need not be on disk before the next write is, or before a
    /// message is deleted from its queue.
    async fn put_ahead(&self, kind: &str, entry: &Entry, over: Option<&Token>) -> Result<Put<Entry>> {
        self.put(kind, entry, over).await
    }
    /// Deletes the entry if it has that token. True if no entry is left.
    async fn delete(&self, kind: &str, key: &str, token: &Token) -> Result<bool>;
    /// Up to 100 writes, of as many documents. All are made, or if a guard does not hold none, and the answer is false.
    /// A repeat after a lost reply answers as the first did.
    async fn transact(&self, writes: &[Write]) -> Result<bool>;
    /// Takes `span` microseconds of a rate limit's timeline, from `now` or from the end of what is taken already, and
    /// answers where they start. `busy` is the caller's guess that it will be the latter; a right guess saves a write.
    async fn reserve(&self, key: &str, now: i64, span: i64, busy: bool) -> Result<i64>;
    /// The KMS key with which channels are sealed as they are written.
    fn sealing_key(&self) -> Option<&str>;
    /// The keys of the channels that are stored otherwise than they would be now.
    async fn stale_channels(&self) -> Result<Vec<String>>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Queue {
    Intake,
    Retry,
    DeadLetter,
    Quarantine,
    Ordered,
    OrderedDeadLetter,
}

impl Queue {
    /// The standard queues.
    pub const ALL: [Queue; 4] = [Queue::Intake, Queue::Retry, Queue::DeadLetter, Queue::Quarantine];
    pub const FIFO: [Queue; 2] = [Queue::Ordered, Queue::OrderedDeadLetter];

    pub fn every() -> impl Iterator<Item = Queue> {
        Self::ALL.into_iter().chain(Self::FIFO)
    }

    pub fn is_fifo(self) -> bool {
        Self::FIFO.contains(&self)
    }

    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Outgoing {
    pub body: String,
    pub delay_seconds: u32,
    /// Its `MessageGroupId`.
    pub group: String,
    /// Whose turn it takes, on a queue that can tell. The channel is empty if there may be several.
    pub turn: ChannelKey,
}

impl Outgoing {
    /// For a standard queue.
    pub fn new(body: String, turn: ChannelKey) -> Self {
        Self { body, delay_seconds: 0, group: turn.fair_group(), turn }
    }
}

/// What a FIFO queue says of a message.
#[derive(Debug, Clone, PartialEq)]
pub struct Sequenced {
    pub group: String,
    /// A decimal number, which grows within the group.
    pub sequence: String,
    pub redelivered: bool,
    /// When the queue may give it out again. That is known only of a first receive.
    pub hidden_until: Option<Time>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Incoming {
    /// The queue's id for the message. A redelivery and a redrive keep it.
    pub id: String,
    pub body: String,
    pub sent_at: Option<Time>,
    /// What deletes this copy.
    pub handle: String,
}

/// What a queue holds beside its messages' bodies, by [`Incoming::id`].
pub type QueueAttributes = HashMap<String, Attributes>;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, ToSchema)]
pub struct Depth {
    pub ready: u64,
    pub in_flight: u64,
    pub delayed: u64,
}

/// Something that is wrong with Doorstep itself, rather than with a channel.
#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct Alert {
    pub kind: AlertKind,
    /// What is wrong, and what to do.
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, ToSchema, strum::IntoStaticStr, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum AlertKind {
    QueueStalled,
    Quarantined,
    DiskFull,
    Locked,
    DataGone,
    StorageFailing,
    FallingBehind,
}

impl AlertKind {
    pub fn saying(self, detail: impl Into<String>) -> Alert {
        Alert { kind: self, detail: detail.into() }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Withdrawn {
    pub messages: u64,
    /// A worker has some more. Those stay until it is done with them.
    pub in_flight: bool,
}

/// [`Queues::send_in_order`] where a send can fail in part: none holds two messages of a group.
pub async fn send_in_rounds(queues: &dyn Queues, messages: &[Outgoing]) -> Vec<Result<()>> {
    let held_back = "an earlier message with its order key was not queued";
    let mut results = vec![Err(Error::machinery("send to the ordered queue", held_back)); messages.len()];
    let mut groups = BTreeMap::<&str, VecDeque<usize>>::new();
    messages.iter().enumerate().for_each(|(n, message)| groups.entry(&message.group).or_default().push_back(n));
    while !groups.is_empty() {
        let round: Vec<_> = groups.values_mut().filter_map(VecDeque::pop_front).collect();
        let firsts: Vec<_> = round.iter().map(|&n| messages[n].clone()).collect();
        for (n, result) in round.into_iter().zip(queues.send(Queue::Ordered, &firsts).await) {
            if result.is_err() || groups[&*messages[n].group].is_empty() {
                groups.remove(&*messages[n].group);
            }
            results[n] = result;
        }
    }
    results
}

#[async_trait]
pub trait Queues: Send + Sync {
    /// One result for each message, in order. A FIFO queue takes none of them for a repeat of an earlier send.
    async fn send(&self, queue: Queue, messages: &[Outgoing]) -> Vec<Result<()>>;
    /// The same for the ordered queue. After a failure, the rest of that group is not sent.
    async fn send_in_order(&self, messages: &[Outgoing]) -> Vec<Result<()>>;
    /// Some messages, hidden from others for `hide`. Empty if none is ready.
    async fn receive(&self, queue: Queue, hide: Duration) -> Result<(Vec<Incoming>, QueueAttributes)>;
    async fn delete(&self, queue: Queue, handle: &str) -> Result<()>;
    /// Makes a received message ready again at once.
    async fn reveal(&self, queue: Queue, handle: &str) -> Result<()>;
    async fn depth(&self, queue: Queue) -> Result<Depth>;
    /// Deletes the messages that `target` takes, but for those that a live worker has. `None` from queues that cannot be searched.
    async fn withdraw(&self, target: &ErasureTarget) -> Result<Option<Withdrawn>>;
    /// What keeps messages from moving, as far as the queues can tell. It may take a few seconds.
    async fn alerts(&self) -> Vec<Alert>;
}

#[async_trait]
pub trait Topic: Send + Sync {
    async fn publish(&self, event: &Event) -> Result<()>;
}

/// One request to a channel's endpoint.
pub struct Request<'a> {
    pub id: &'a DeliveryId,
    pub channel: &'a Channel,
    pub activity: &'a Activity,
    pub policy: &'a RetryPolicy,
    /// For everything, from resolving the name to reading the excerpt.
    pub timeout: Duration,
    pub now: Time,
}

/// Which message a request is for, and which try.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct About {
    pub message_id: Option<String>,
    /// From 1, and from 1 again after a replay. It is 0 for a test.
    pub attempt: u32,
    /// Of the attempt before this one.
    pub last_error: Option<String>,
    pub traceparent: Option<String>,
    /// The hour whose statement has this delivery, on a channel with `statements`.
    pub hour: Option<Time>,
    pub event_type: Option<String>,
    /// An adapter tells it what it sends, with credentials masked.
    pub witness: RequestRecorder,
}

impl From<&Record> for About {
    fn from(claimed: &Record) -> Self {
        let (message_id, last_error) = (Some(claimed.message_id.clone()), claimed.last_error.clone());
        let (attempt, traceparent) = (claimed.attempts, claimed.attributes.traceparent());
        Self {
            message_id,
            attempt,
            last_error,
            traceparent,
            hour: None,
            event_type: claimed.labels.event_type.clone(),
            witness: RequestRecorder::default(),
        }
    }
}

/// The adapters, chosen by a channel's type.
#[async_trait]
pub trait Destinations: Send + Sync {
    /// Checks a channel's type, config and secret before it is saved.
    fn check(&self, channel: &Channel) -> Result<(), Fault>;
    /// The channel's config with every credential masked.
    fn masked(&self, channel: &Channel) -> Map<String, Value>;
    /// Where the channel sends, in a short form that holds no credential.
    fn destination(&self, channel: &Channel) -> Option<String>;
    /// The channel's `tracking`, or its adapter's default.
    fn tracking(&self, channel: &Channel) -> Tracking;
    /// The channel's `rate_limit`, or its adapter's default.
    fn rate_limit(&self, channel: &Channel) -> Option<crate::domain::rate::Rate> {
        channel.rate_limit
    }
    /// Posts JSON to an address that the deployment itself has chosen.
    async fn post(&self, _url: &str, _json: String, _timeout: Duration) -> Result<(), String> {
        Err("these destinations make no request".into())
    }
    /// The headers that sign the request, for a consumer that fetches it.
    fn signature(&self, _request: &Request<'_>) -> Result<std::collections::BTreeMap<String, String>, String> {
        Ok(Default::default())
    }
    /// What a receiver verifies with, if the channel's secret is a private key.
    fn public_key(&self, channel: &Channel) -> Option<String>;
    /// The channel with the values of the secrets that it names.
    async fn resolve(&self, channel: Channel) -> Result<Channel>;
    /// How many requests this process can have under way.
    fn request_limit(&self) -> usize;
    /// Ends within the request's timeout.
    async fn send(&self, request: Request<'_>, about: &About) -> Answer;
}

/// Time and chance.
#[async_trait]
pub trait Clock: Send + Sync {
    fn now(&self) -> Time;
    async fn sleep(&self, span: Duration);
    /// Secrets are made of these bytes, so outside a simulation they come from the operating system.
    fn fill_random(&self, bytes: &mut [u8]);
    /// This process's name, where others can tell by it whether the process still lives.
    fn holder(&self) -> Option<&str>;
}

impl dyn Clock {
    pub(crate) fn random<const N: usize>(&self) -> [u8; N] {
        let mut bytes = [0; N];
        self.fill_random(&mut bytes);
        bytes
    }

    pub(crate) fn token(&self) -> Token {
        Token(hex::encode(self.random::<8>()))
    }

    /// The token of a lease. It ends in a dot and the holder's name, if there is one.
    pub(crate) fn claim(&self) -> Token {
        let token = self.token();
        self.holder().map_or(token.clone(), |holder| Token(format!("{}.{holder}", token.0)))
    }
}

pub trait Metrics: Send + Sync {
    /// Called at most once for each batch.
    fn emit(&self, report: &Report, at: Time);
}
