//! A tenant whose channels subscribe to event types and whose messages have tags, and the promise of an erasure.

use std::{collections::BTreeSet, time::Duration};

use doorstep_core::{
    Result,
    admin::{self, actions::BulkRequest},
    domain::{
        channel::Tracking,
        ids::{ChannelKey, DeliveryId},
        role::Role,
        tenant::{Tenant, Unmatched},
        time::Span,
    },
    flow::Action,
    store::{
        delivery::Delivery,
        filter::Filter,
        listing::View,
        origin::{Origin, Subject},
        ports::{Queue, Request},
    },
    worker::jobs::Job,
};
use fastrand::Rng;
use serde_json::json;

use super::{
    Invariant, Person, World,
    ledger::Owed,
    link::Process,
    people::of_channel,
    state::{Shared, State},
    workload::{self, pick},
};

pub(super) const SHOP: &str = "shop";
pub(super) const CHANNELS: [&str; 2] = ["every-order", "payments"];
const TYPES: [&str; 4] = ["order.paid", "order.sent", "invoice.paid", "user.left"];
/// Each with the types that it takes. The channels begin with the first two.
const PATTERNS: [(&str, &[&str]); 4] = [
    ("order.*", &["order.paid", "order.sent"]),
    ("*.paid", &["order.paid", "invoice.paid"]),
    ("user.left", &["user.left"]),
    ("*", &TYPES),
];
const TAGS: [&str; 2] = ["user:1", "user:2"];

fn tag_of(message_id: &str) -> &'static str {
    TAGS[usize::from(message_id.ends_with(['1', '3', '5', '7', '9']))]
}

fn takes(subject: &Subject, record: &Delivery) -> bool {
    record.key.tenant == SHOP
        && match subject {
            Subject::Message(id) => record.message_id == *id,
            Subject::Tag(tag) => tag_of(&record.message_id) == tag,
            Subject::All => true,
        }
}

pub(super) async fn open(world: &World, rng: &mut Rng) -> Result<()> {
    let (who, engine) = (&world.admin.who, &world.engine);
    admin::tenants::create(who, engine, Tenant { unmatched: Some(Unmatched::DeadLetter), ..Tenant::of(SHOP) }).await?;
    for (n, id) in CHANNELS.into_iter().enumerate() {
        let mut channel = workload::channel(rng, SHOP, id);
        if n == 0 && rng.bool() {
            channel.tracking = Some(Tracking::Full);
        }
        channel.pause_after = pick(rng, &[None, Some(Span(Duration::from_secs(5)))]);
        channel.event_types = Some(vec![PATTERNS[n].0.into()]);
        admin::channels::create(who, engine, json!(channel.as_written())).await?;
        world.shared.lock().expect_types(n, PATTERNS[n].1);
    }
    Ok(())
}

/// Chooses the channel's next pattern.
pub(super) fn expect_subscription(state: &mut State, channel: &str) -> &'static str {
    let (pattern, types) = pick(&mut state.rng, &PATTERNS);
    state.expect_types(usize::from(channel == CHANNELS[1]), types);
    pattern
}

pub(super) fn publish(state: &mut State, n: usize) {
    let (event_type, id) = (pick(&mut state.rng, &TYPES), format!("s{n}"));
    let activity = json!({"of": SHOP, "order": n});
    let body = json!({"id": id, "tenant": SHOP, "event_type": event_type, "tags": [tag_of(&id)], "activity": activity});
    let (message, activity) = (state.enqueue(Queue::Intake, body.to_string(), Duration::ZERO), activity.to_string());
    let owed = ["", CHANNELS[0], CHANNELS[1]].map(|channel| {
        let id = DeliveryId::of(&ChannelKey::new(SHOP, channel), &id);
        state.ledger.shop.types.insert(id.clone(), event_type);
        Owed::new(id, channel, &activity, activity.clone())
    });
    state.owe(message, Some(event_type), owed.into());
}

/// Starts an erasure or a backfill. `published` is how many messages there are so far.
pub(super) fn operate(shared: &Shared, published: usize) {
    let process = Process::start(shared, None);
    let by = format!("#{}", process.link.id);
    let (person, mut state) = (Person::new(&process, Role::Admin, Some(SHOP), &by), shared.lock());
    let subject = match state.rng.u8(..8) {
        0 => Some(Subject::All),
        1 => Some(Subject::Tag(pick(&mut state.rng, &TAGS).into())),
        2 => Some(Subject::Message(format!("s{}", state.rng.usize(..published)))),
        _ => None,
    };
    let to = pick(&mut state.rng, &CHANNELS);
    if let Some(subject) = &subject {
        let (arrived, now) = (state.tables.live(), state.now());
        // A first claim's message is still on its queue, where no erasure on AWS reaches it.
        let left_its_queue = |it: &&Delivery| it.created_at <= now && !it.is_first_claim();
        let taken = Vec::from_iter(arrived.filter(left_its_queue).filter(|it| takes(subject, it)).cloned());
        state.ledger.shop.first_at.get_or_insert(now);
        state.ledger.shop.asked.push(subject.clone());
        state.ledger.shop.owed.push((by.clone(), taken));
    }
    state.under_way += 1;
    state.note(|| format!("{by} erases {subject:?}, or else backfills {to}"));
    drop(state);
    shared.spawn(async move {
        let backfill = BulkRequest { to: Some(to.into()), ..of_channel(CHANNELS[0], Some("1h")) };
        let command = async {
            match subject {
                Some(subject) => admin::erasure::erase(&person.who, &person.engine, SHOP, subject).await,
                None => person.start(Action::Backfill, &backfill).await,
            }
        };
        process.run(command).await;
        process.link.shared.lock().under_way -= 1;
    });
}

impl State {
    /// Whether an operator has set out to erase it, so that its texts may go at any moment.
    pub fn is_to_be_erased(&self, record: &Delivery) -> bool {
        self.ledger.shop.asked.iter().any(|subject| takes(subject, record))
    }

    /// No erasure on AWS reaches a message that is still on its queue, and that may yet begin a delivery.
    pub fn saw_text(&mut self, key: &str, text: &str, origin: &Origin) {
        if key.starts_with(SHOP)
            && self.ledger.shop.first_at.is_some_and(|at| at <= origin.since)
            && self.lacks_a_record(text)
        {
            self.ledger.shop.stored_anew.insert(key.into());
        }
    }

    /// A message may go by any subscription of one channel together with any of the other.
    fn expect_types(&mut self, channel: usize, types: &'static [&'static str]) {
        self.ledger.shop.subscriptions[channel].push(types);
        let [first, second] = &self.ledger.shop.subscriptions;
        for event_type in TYPES {
            let pairs = first.iter().flat_map(|first| second.iter().map(move |second| [first, second]));
            let routes = pairs.map(|pair| match pair.map(|types| types.contains(&event_type)) {
                [false, false] => vec![""],
                takes => CHANNELS.into_iter().zip(takes).filter_map(|(id, takes)| takes.then_some(id)).collect(),
            });
            self.ledger.routes.insert(event_type, routes.collect());
        }
    }

    pub fn check_subscribed(&mut self, request: &Request) {
        let Some(event_type) = self.ledger.shop.types.get(request.id) else { return };
        let subscriptions = &self.ledger.shop.subscriptions[usize::from(request.channel.id == CHANNELS[1])];
        let wanted = subscriptions.iter().any(|types| types.contains(event_type));
        self.require(wanted, Invariant::Subscribed, request.id, "is of a type that its channel never asked for");
    }

    fn check_erasures(&mut self) {
        let jobs = self.documents::<Job>("job");
        if jobs.iter().any(|job| job.command.action == Action::Backfill && job.tally.done > 0) {
            self.reach("a backfill sent an event again");
        }
        for (by, owed) in std::mem::take(&mut self.ledger.shop.owed) {
            // A command that failed before it stored its job has promised nothing.
            for was in owed.iter().filter(|_| jobs.iter().any(|job| job.started_by.as_ref() == Some(&by))) {
                let same = |it: &&Delivery| it.id == was.id && it.created_at == was.created_at;
                let left = self.tables.live().find(same).is_some_and(|record| !record.detail.erased);
                self.require(!left, Invariant::Erased, &was.id, "was passed over by its erasure");
                let readable = |it: &Delivery| it.message_id == was.message_id && !it.detail.erased;
                // A delivery of the message that began later has stored the activity anew.
                let anew =
                    self.tables.live().any(readable) || self.ledger.shop.stored_anew.contains(&was.activity_key());
                let kept = self.tables.activities.contains_key(&was.activity_key()) && !anew;
                self.require(!kept, Invariant::Erased, &was.id, "was erased, and its activity is still stored");
                self.reach("a delivery was erased");
            }
        }
    }
}

impl World {
    pub(super) async fn audit_shop(&self) {
        self.shared.lock().check_erasures();
        for tag in TAGS {
            let filter = Filter { tenant: Some(SHOP.into()), tag: Some(tag.into()), ..Filter::default() };
            let found = self.admin.list(View::Deliveries, &filter);
            let found =
                BTreeSet::from_iter(found.await.expect("a healed table can be read").into_iter().map(|it| it.id));
            let (state, subject) = (&mut *self.shared.lock(), Subject::Tag(tag.into()));
            let tagged = state.tables.live().filter(|it| takes(&subject, it) && !it.detail.erased);
            for id in BTreeSet::from_iter(tagged.map(|it| it.id.clone())).symmetric_difference(&found) {
                state.require(false, Invariant::Findable, id, "is found by its tag, or has it, but not both");
            }
        }
    }
}
