//! What the scenarios share: a world with one channel, an endpoint that a test can turn, and short readings.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicU16, Ordering},
    },
    time::Duration,
};

use doorstep_core::{
    admin::messages::Publisher,
    domain::{
        ids::{ChannelKey, DeliveryId},
        status::{Reason, Status},
        time::Time,
    },
    store::{
        ports::Queue,
        ticket::{Ticket, Wakes},
    },
};
use doorstep_tests::sim::{Reply, Setup, World};

pub use doorstep_core::store::summary::Summary;

pub use crate::calls::*;

pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);

pub fn secs(n: u64) -> Duration {
    Duration::from_secs(n)
}

pub fn orders() -> ChannelKey {
    ChannelKey::new("default", "orders")
}

/// A world with the channel `orders`, which has these further keys.
pub async fn world_with(keys: &str) -> World {
    set_up(Setup::default(), keys).await
}

pub async fn set_up(setup: Setup, keys: &str) -> World {
    let world = World::new(setup);
    world.apply(&format!("channels: [{{id: orders, {keys}}}]")).await;
    world.costs();
    world
}

/// No function runs unless the test calls it.
pub fn by_hand() -> Setup {
    Setup { workers: 0, ..Setup::default() }
}

/// As a stack has it, and as the embedded runtime does.
pub fn on_each_store(setup: Setup) -> [Setup; 2] {
    [setup.clone(), setup.embedded()]
}

/// Creates a channel for each name, with these keys.
pub async fn add_channels(world: &World, names: &[String], keys: serde_json::Value) {
    let mut channels = vec![keys; names.len()];
    channels.iter_mut().zip(names).for_each(|(channel, name)| channel["id"] = name.as_str().into());
    world.apply(&serde_json::json!({"channels": channels}).to_string()).await;
}

pub fn names(prefix: &str, count: usize) -> Vec<String> {
    (0..count).map(|n| format!("{prefix}{n}")).collect()
}

/// With the sweep, as a stack has it.
pub fn swept() -> Setup {
    Setup { sweep_every: Some(MINUTE), ..Setup::default() }
}

/// Publishes a message to `orders` whose text is its id, with these further keys.
pub async fn publish(world: &World, id: &str, mut keys: serde_json::Value) -> DeliveryId {
    keys.as_object_mut().unwrap().entry("channels").or_insert(serde_json::json!(["orders"]));
    (keys["id"], keys["activity"]) = (id.into(), serde_json::json!({"text": id}));
    let publisher = Publisher::new(&world.admin.who, &world.engine, None).await.unwrap();
    let prepared = publisher.prepare(&keys.to_string(), None, &Default::default()).await.unwrap();
    publisher.publish(&[prepared]).await.remove(0).unwrap();
    DeliveryId::of(&orders(), id)
}

/// The texts of a channel's requests.
pub fn texts(world: &World, channel: &str) -> Vec<String> {
    let own = world.requests().into_iter().filter(|seen| seen.channel == channel);
    own.map(|seen| seen.body.split('"').nth(3).unwrap().into()).collect()
}

pub fn send_many(world: &World, count: usize) -> Vec<DeliveryId> {
    (0..count).map(|n| world.send(&format!("m{n}"), "orders")).collect()
}

/// The status that every endpoint answers.
pub struct Dial(Arc<AtomicU16>);

impl Dial {
    pub fn on(world: &World, status: u16) -> Self {
        let dial = Arc::new(AtomicU16::new(status));
        let read = dial.clone();
        world.answer(move |_| Reply::status(read.load(Ordering::Relaxed)));
        Self(dial)
    }

    pub fn turn(&self, status: u16) {
        self.0.store(status, Ordering::Relaxed);
    }
}

/// These replies in turn, and then 200.
pub fn answer_in_turn(world: &World, replies: impl IntoIterator<Item = Reply, IntoIter: Send + 'static>) {
    let mut replies = replies.into_iter();
    world.answer(move |_| replies.next().unwrap_or(Reply::status(200)));
}

/// The status, the reason and the attempts.
pub fn outcome(world: &World, id: &DeliveryId) -> (Status, Option<Reason>, u32) {
    let summary = Summary::of(&world.record(id));
    (summary.status, summary.reason, summary.attempts)
}

pub fn count(world: &World, status: Status) -> usize {
    world.records().iter().filter(|record| Summary::of(record).status == status).count()
}

pub fn request_times(world: &World) -> Vec<Time> {
    world.requests().iter().map(|seen| seen.at).collect()
}

/// Whole seconds from each request to the next.
pub fn gaps(times: &[Time]) -> Vec<u64> {
    times.windows(2).map(|pair| pair[1].since(pair[0]).as_secs()).collect()
}

pub fn each_was_requested_once(world: &World, after: usize, count: usize) -> bool {
    let requests = world.requests().split_off(after);
    requests.len() == count && BTreeSet::from_iter(requests.iter().map(|seen| &seen.id)).len() == count
}

/// Tickets for deliveries, as against those for gates and jobs.
pub fn delivery_tickets(world: &World) -> usize {
    let wakes = world.posted(Queue::Retry).into_iter().map(|posted| Ticket::parse(&posted.message.body).unwrap().wakes);
    wakes.filter(|wakes| matches!(wakes, Wakes::Delivery { .. } | Wakes::Held { .. })).count()
}
