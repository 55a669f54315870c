//! The contract of [`Deliveries`].

use std::collections::BTreeSet;

use doorstep_core::{
    domain::{
        ids::{Carrier, ChannelKey, DeliveryId, Token},
        record::{ActivityRef, Arrival, Attempt, Context, Event, Filing, Replay, RuleRef, Stage, transition},
        settings::Settings,
        status::{Reason, Status},
        time::Time,
    },
    store::{
        delivery::{Delivery, Detail, State},
        index::{DEAD_SHARDS, DUE_SHARDS, Index, IndexQuery, Partition},
        origin::{ErasureTarget, Subject},
        ports::{Deliveries, Put},
    },
};
use futures_util::future::join_all;

/// Far enough ahead that nothing expires, and a whole second, as an expiry is stored.
const AT: Time = Time(4_000_000_000_000);

fn channel() -> ChannelKey {
    ChannelKey::new("acme", "orders")
}

fn token(text: &str) -> Token {
    Token(text.into())
}

/// A waiting record, created `n` ms after [`AT`].
pub fn waiting(n: i64, write: &str) -> Delivery {
    let activity = ActivityRef { digest: "d1".into(), bytes: 2, kept_until: Some(AT) };
    let (key, message_id, at) = (channel(), format!("m{n}"), Time(AT.0 + n));
    let (id, address) = (DeliveryId::of(&key, &message_id), key.into());
    let arrival = Arrival {
        id,
        message_id,
        address,
        activity,
        attributes: Default::default(),
        labels: Default::default(),
        rule: None,
        shard: 0,
        replayed_by: None,
    };
    let context = Context { now: at, settings: &Settings::default(), carrier: None };
    let record =
        transition(None, Event::Arrive(&arrival, &Default::default()), &context).expect("nothing is in its way").record;
    Delivery { token: Some(token(write)), check_at: None, ..(&record).into() }
}

fn to(record: &Delivery, state: State) -> Delivery {
    Delivery { detail: Detail { state, ..record.detail.clone() }, ..record.clone() }
}

fn whole(partition: Partition) -> IndexQuery {
    IndexQuery { partition, low: "0".into(), high: "~".into(), newest_first: false, limit: 100 }
}

async fn create(store: &dyn Deliveries, record: &Delivery) {
    assert_eq!(store.put(record, None).await.unwrap(), Put::Written);
}

pub async fn a_record_comes_back_as_it_was_written(store: &dyn Deliveries) {
    let states = [
        State::Waiting { due_at: AT, slot: Some(50_000) },
        State::Sending { claim: token("claim"), lease_until: AT, receipt: None },
        State::Held { until: AT },
        State::Sent { at: AT, stage: Stage::Read },
        State::Dead { reason: Reason::Halted, at: AT, filing: Filing::Filed },
    ];
    for (n, state) in (0..).zip(states) {
        let mut record = Delivery {
            version: 7,
            attempts: 2,
            replays: 1,
            check_at: Some(Time(AT.0 + 1)),
            expires_at: Some(AT),
            activity_start: Some("{\"text\":\"é😀".into()),
            ..to(&waiting(n, "a"), state)
        };
        record.detail.carrier = Carrier::of("message");
        record.detail.rule = Some(RuleRef { id: "paid".into(), reshapes: true });
        record.detail.last_replay = Some(Replay { at: AT, by: "someone".into() });
        (record.detail.shard, record.detail.crashes, record.detail.provider_id) = (3, 1, Some("p1".into()));
        record.last_error = Some("HTTP 503".into());
        record.detail.history.push(Attempt {
            at: AT,
            status_code: Some(500),
            error: Some("\"no\"".into()),
            ..Attempt::default()
        });
        assert_eq!(store.get(&record.id).await.unwrap(), None);
        create(store, &record).await;
        assert_eq!(store.get(&record.id).await.unwrap(), Some(record));
    }
    let unrouted = Delivery { key: ChannelKey::new("acme", ""), ..waiting(9, "a") };
    create(store, &unrouted).await;
    assert_eq!(store.get(&unrouted.id).await.unwrap(), Some(unrouted));
}

pub async fn a_stale_writer_loses(store: &dyn Deliveries) {
    let [first, second, third] = ["a", "b", "c"].map(|write| waiting(0, write));
    assert_eq!(store.put(&first, Some(&token("none"))).await.unwrap(), Put::Found(None));
    create(store, &first).await;
    assert_eq!(store.put(&second, None).await.unwrap(), Put::Found(Some(first.clone())));
    assert_eq!(store.put(&second, first.token.as_ref()).await.unwrap(), Put::Written);
    assert_eq!(store.put(&third, first.token.as_ref()).await.unwrap(), Put::Found(Some(second.clone())));
    assert_eq!(store.get(&first.id).await.unwrap(), Some(second));
}

pub async fn a_repeated_write_finds_itself(store: &dyn Deliveries) {
    for (record, over) in [(waiting(0, "a"), None), (waiting(0, "b"), Some(token("a")))] {
        assert_eq!(store.put(&record, over.as_ref()).await.unwrap(), Put::Written);
        assert_eq!(store.put(&record, over.as_ref()).await.unwrap(), Put::Found(Some(record)));
    }
}

pub async fn one_of_many_writers_wins(store: &dyn Deliveries) {
    let records: Vec<_> = (0..10).map(|n| waiting(0, &n.to_string())).collect();
    let puts = join_all(records.iter().map(|record| store.put(record, None))).await;
    assert_eq!(puts.iter().filter(|put| matches!(put, Ok(Put::Written))).count(), 1, "{puts:?}");
}

pub async fn a_delete_needs_the_token(store: &dyn Deliveries) {
    let record = waiting(0, "a");
    create(store, &record).await;
    assert!(!store.delete(&record.id, &token("b")).await.unwrap());
    assert!(store.get(&record.id).await.unwrap().is_some());
    assert!(store.delete(&record.id, &token("a")).await.unwrap());
    assert!(store.delete(&record.id, &token("a")).await.unwrap(), "a repeated delete leaves no record either");
    assert_eq!(store.get(&record.id).await.unwrap(), None);
    assert_eq!(store.page(&whole(Partition::by_channel(&channel(), Status::Pending, 0))).await.unwrap(), []);
}

pub async fn a_record_is_listed_where_its_state_says(store: &dyn Deliveries) {
    let record = Delivery { last_error: Some("HTTP 500".into()), attempts: 2, expires_at: Some(AT), ..waiting(0, "") };
    let lanes = [Status::Pending, Status::Paused, Status::Sent, Status::Failed];
    let mut partitions = lanes.map(|status| Partition::by_channel(&channel(), status, 0)).to_vec();
    partitions.extend([Partition::dead_in(&channel()), Partition::dead_shard(record.id.shard(DEAD_SHARDS))]);
    let sending = to(&record, State::Sending { claim: token("claim"), lease_until: AT, receipt: None });
    let mut first_claim = sending.clone();
    first_claim.detail.activity.kept_until = None;
    let dead = |filing| to(&record, State::Dead { reason: Reason::Rejected, at: Time(AT.0 + 5), filing });
    let life: [(Delivery, &[usize]); 8] = [
        (first_claim, &[]),
        (record.clone(), &[0]),
        (to(&record, State::Held { until: AT }), &[1]),
        (sending, &[0]),
        (dead(Filing::Unfiled), &[]),
        (dead(Filing::Announced), &[3, 4, 5]),
        (to(&record, State::Sent { at: AT, stage: Stage::Sent }), &[2]),
        (to(&record, State::Sent { at: AT, stage: Stage::Read }), &[2]),
    ];
    let mut over = None;
    for (n, (mut record, places)) in life.into_iter().enumerate() {
        record.token = Some(token(&n.to_string()));
        assert_eq!(store.put(&record, over.as_ref()).await.unwrap(), Put::Written);
        for (place, partition) in partitions.iter().enumerate() {
            let expected = Vec::from_iter(places.contains(&place).then(|| record.summary()));
            let listed = store.page(&whole(partition.clone())).await.unwrap();
            assert_eq!(listed, expected, "{:?} in {partition:?}", record.detail.state);
        }
        over = record.token;
    }
}

pub async fn a_page_keeps_to_its_bounds_order_and_limit(store: &dyn Deliveries) {
    for n in [3, 0, 4, 1, 2] {
        create(store, &waiting(n, "a")).await;
    }
    let position = |n| Index::ByChannel.position(&waiting(n, "a").summary());
    let read = async |low, high, newest_first, limit| {
        let partition = Partition::by_channel(&channel(), Status::Pending, 0);
        let query = IndexQuery { partition, low: position(low), high: position(high), newest_first, limit };
        store.page(&query).await.unwrap().into_iter().map(|summary| summary.message_id).collect::<Vec<_>>()
    };
    assert_eq!(read(1, 3, false, 10).await, ["m1", "m2", "m3"]);
    assert_eq!(read(1, 3, true, 2).await, ["m3", "m2"]);
    assert_eq!(read(2, 2, true, 2).await, ["m2"]);
    assert!(read(7, 9, false, 2).await.is_empty());
}

pub async fn the_due_come_oldest_first(store: &dyn Deliveries) {
    let of_shard_0 = (0..).map(|n| waiting(n, "a")).filter(|record| record.id.shard(DUE_SHARDS) == 0);
    let mut records: Vec<_> = of_shard_0.take(4).collect();
    for (record, after) in records.iter_mut().zip([Some(2), Some(1), Some(3), None]) {
        record.check_at = after.map(|ms| Time(AT.0 + ms));
        create(store, record).await;
    }
    let ids = |places: &[usize]| -> Vec<DeliveryId> { places.iter().map(|&n| records[n].id.clone()).collect() };
    let due = async |shard, after, limit| store.due(shard, Time(AT.0 + after), limit).await.unwrap();
    assert_eq!(due(0, 2, 10).await, ids(&[1, 0]));
    assert_eq!(due(0, 9, 1).await, ids(&[1]));
    assert_eq!(due(0, 0, 10).await, []);
    assert_eq!(due(1, 9, 10).await, []);
    let settled = Delivery { check_at: None, token: Some(token("b")), ..records[1].clone() };
    assert_eq!(store.put(&settled, Some(&token("a"))).await.unwrap(), Put::Written);
    assert_eq!(due(0, 9, 10).await, ids(&[0, 2]));
}

pub async fn a_scan_finds_what_no_index_has(store: &dyn Deliveries) {
    let unfiled = State::Dead { reason: Reason::Rejected, at: AT, filing: Filing::Unfiled };
    let records = Vec::from_iter((0..30).map(|n| to(&waiting(n, "first"), unfiled.clone())));
    join_all(records.iter().map(|record| create(store, record))).await;
    for (tenant, subject, wanted) in [
        ("acme", Subject::All, &records[..]),
        ("acme", Subject::Message("m7".into()), &records[7..8]),
        ("ac", Subject::All, &[]),
    ] {
        let (target, mut found, mut cursor) =
            (ErasureTarget { tenant: tenant.into(), uid: None, subject, until: AT }, BTreeSet::new(), None);
        loop {
            let (ids, next) = store.scan(&target, cursor.as_deref()).await.unwrap();
            found.extend(ids);
            let Some(next) = next else { break };
            cursor = Some(next);
        }
        assert_eq!(found, wanted.iter().map(|record| record.id.clone()).collect());
    }
}
