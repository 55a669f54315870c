//! What a release has stored must open in every later one. Each fixture is a dump of a data directory, whose items and
//! tickets are also those of a deployed stack. A fixture is never changed: a new format adds another.

use std::{path::Path, sync::Arc, time::Duration};

use aws_sdk_sqs::config::{Credentials, SharedCredentialsProvider};
use doorstep_adapters::DefaultTargets;
use doorstep_core::{
    Error,
    admin::{self, Front, Principal, Right, actions::RunOptions},
    domain::{
        channel::Channel,
        ids::{ChannelKey, DeliveryId, Token},
        role::Role,
        status::{Reason, Status},
        time::Time,
    },
    flow::{Action, Instance},
    store::{
        delivery::Summary,
        documents::Documents,
        filter::Filter,
        listing::{Direction, View},
        ports::{Entry, Incoming, Ports, Put, Queue, Sequenced},
    },
    worker,
};
use doorstep_embedded::LocalTables;
use doorstep_tests::stand_ins::{AnyEndpoint, StoppedClock};
use rusqlite::Connection;

use crate::calls::{first_attempt, retry, sweep};

struct Fixture {
    tables: &'static str,
    queues: &'static str,
    dumped_at: Time,
}

const FORMAT_1: Fixture = Fixture {
    tables: include_str!("../../fixtures/format-1/tables.sql"),
    queues: include_str!("../../fixtures/format-1/queues.sql"),
    dumped_at: Time(1_798_228_354_422),
};
/// Its channels are pooled. `dev` was killed during the request to `crashed`, and the rule then pointed at `sent`.
const FORMAT_2: Fixture = Fixture {
    tables: include_str!("../../fixtures/format-2/tables.sql"),
    queues: include_str!("../../fixtures/format-2/queues.sql"),
    dumped_at: Time(1_798_350_980_293),
};
/// `sealed` was stored with a stand-in for KMS, whose data key is 32 zeros. The queued message came through `--sqs`.
const FORMAT_3: Fixture = Fixture {
    tables: include_str!("../../fixtures/format-3/tables.sql"),
    queues: include_str!("../../fixtures/format-3/queues.sql"),
    dumped_at: Time(1_798_508_391_586),
};
/// The key `a` is blocked, with one delivery in its line and one message on the ordered queue.
const FORMAT_4: Fixture = Fixture {
    tables: include_str!("../../fixtures/format-4/tables.sql"),
    queues: include_str!("../../fixtures/format-4/queues.sql"),
    dumped_at: Time(1_798_511_946_806),
};
/// `acme` and `moved` were made through the two APIs, and their channels are listed by tenant. `down` is failing.
const FORMAT_5: Fixture = Fixture {
    tables: include_str!("../../fixtures/format-5/tables.sql"),
    queues: include_str!("../../fixtures/format-5/queues.sql"),
    dumped_at: Time(1_798_523_961_491),
};
/// Format 5's admin key and portal link. They open nothing else.
const ADMIN_KEY: &str = "dsk_38eda0f053e7f3f2_5cad22b0aa7ea95cbae9ae3991b273962b41dcfe22484007dbd285da08732175";
const PORTAL_TOKEN: &str = "fOhw3h13A5bpCnIueEin8x9Zthi5E7GAYWNtZQ";
/// The key that was made for format 1's tenant `acme`. It opens nothing else.
const KEY: &str = "dsk_2e0536914642da48_9bbc2dfb6eba4e0087f52568af2134f5026b646331faf0b5846204fb028bd2e5";

/// The clock is that of the dump, so that nothing in the fixture ever expires.
async fn open(dir: &Path, fixture: Fixture) -> (Instance, Arc<StoppedClock>, Arc<AnyEndpoint>) {
    let restore = |file: &str, dump| Connection::open(dir.join(file)).unwrap().execute_batch(dump).unwrap();
    restore("tables.sqlite", fixture.tables);
    restore("queues.sqlite", fixture.queues);
    let stored = doorstep_embedded::Runtime::open(dir, &|_| None, Default::default()).await.unwrap().engine;
    let (clock, endpoint) = (Arc::new(StoppedClock::at(fixture.dumped_at)), Arc::<AnyEndpoint>::default());
    let ports = Ports { clock: clock.clone(), destinations: endpoint.clone(), ..stored.ports.clone() };
    (Instance::new(ports, stored.settings.clone(), Default::default()), clock, endpoint)
}

/// Everything on a queue, whatever its delay.
fn take(dir: &Path, queue: &str) -> Vec<Incoming> {
    let connection = Connection::open(dir.join("queues.sqlite")).unwrap();
    let mut delete = connection.prepare("DELETE FROM messages WHERE queue = ? RETURNING id, body").unwrap();
    let incoming =
        |row: &rusqlite::Row| Ok(Incoming { id: row.get(0)?, body: row.get(1)?, sent_at: None, handle: String::new() });
    delete.query_map([queue], incoming).unwrap().map(Result::unwrap).collect()
}

async fn retry_for_hours(dir: &Path, engine: &Instance, clock: &StoppedClock) {
    for _ in 0..8 {
        clock.advance(Duration::from_secs(3600));
        assert_eq!(retry(engine, &take(dir, "retry")).await, [""; 0]);
    }
}

/// An admin, with or without `--tenant`.
fn of(tenant: Option<&str>) -> Principal {
    Principal::new(Role::Admin, tenant, false, "a test", Front::Cli)
}

async fn list(engine: &Instance, view: View, filter: &Filter) -> Vec<Summary> {
    let listing = admin::deliveries::list(&of(None), engine, view, filter, Direction::NewestFirst, None).await;
    listing.unwrap().take(20).await.unwrap()
}

async fn replay(engine: &Instance, id: &DeliveryId) {
    admin::actions::act(&of(None), engine, Action::Replay, &id.clone().into(), RunOptions::default()).await.unwrap();
}

async fn statuses(engine: &Instance) -> Vec<(String, Status)> {
    let listed = list(engine, View::Deliveries, &Filter::default()).await;
    let mut all: Vec<_> = listed.into_iter().map(|record| (record.message_id, record.status)).collect();
    all.sort();
    all
}

#[tokio::test]
async fn format_1_reads_as_it_was_written() {
    let dir = tempfile::tempdir().unwrap();
    let (engine, ..) = open(dir.path(), FORMAT_1).await;
    let expected =
        [("dead", Status::Failed), ("held", Status::Paused), ("sent", Status::Sent), ("waiting", Status::Pending)];
    assert_eq!(statuses(&engine).await, expected.map(|(id, status)| (id.to_string(), status)));

    let dead = list(&engine, View::DeadLetters, &Filter::default()).await;
    let shown = admin::deliveries::show(&of(Some("acme")), &engine, &dead[0].id).await.unwrap();
    assert_eq!((dead.len(), shown.history[0].status_code), (1, Some(503)));

    let channels = admin::channels::list(&of(None), &engine, None, 10).await.unwrap();
    let states: Vec<_> = channels.iter().map(|channel| (channel.id.as_str(), channel.health.state.as_str())).collect();
    assert_eq!(states, [("dead", "active"), ("held", "paused"), ("sent", "active"), ("waiting", "open")]);
    assert!(channels[2].rotating_until.is_some());
    assert_eq!(admin::rules::list(&of(None), &engine).await.unwrap()[0].id, "paid");
    assert_eq!(admin::keys::check(&engine, KEY, Front::Api).await.unwrap().unwrap().confined_to(), Some("acme"));
}

#[tokio::test]
async fn format_1_carries_on_where_it_stopped() {
    let dir = tempfile::tempdir().unwrap();
    let (engine, clock, endpoint) = open(dir.path(), FORMAT_1).await;
    let mut intake = take(dir.path(), "intake");
    // Still a duplicate only while ids and digests are made as they were.
    let body = r#"{"id":"sent","activity":{"type":"order.paid","text":"é","n":1.10}}"#.into();
    intake.push(Incoming { id: "again".into(), body, ..intake[0].clone() });
    assert_eq!(first_attempt(&engine, &intake).await, [""; 0]);

    let dead = DeliveryId::of(&ChannelKey::new("acme", "dead"), "dead");
    replay(&engine, &dead).await;
    admin::channels::resume(&of(None), &engine, "held", None).await.unwrap();
    retry_for_hours(dir.path(), &engine, &clock).await;

    let mut bodies = endpoint.bodies.lock().unwrap().clone();
    bodies.sort();
    let big = r#"{"z":1, "big":123456789012345678901234567890}"#;
    assert_eq!(bodies, [r#"{"text":"> queued"}"#, r#"{"text":"held"}"#, r#"{"text":"waiting"}"#, big]);
    assert_eq!(
        statuses(&engine).await,
        ["dead", "held", "queued", "sent", "waiting"].map(|id| (id.to_string(), Status::Sent))
    );
}

#[tokio::test]
async fn format_2_reads_as_it_was_written() {
    let dir = tempfile::tempdir().unwrap();
    let (engine, ..) = open(dir.path(), FORMAT_2).await;
    let expected = [
        ("64fe91bf322ef21c7e186706d918a1d0", Status::Failed),
        ("crashed", Status::Pending),
        ("dead", Status::Failed),
        ("held", Status::Paused),
        ("paced", Status::Pending),
        ("sent", Status::Sent),
        ("stray", Status::Failed),
        ("waiting", Status::Pending),
    ];
    assert_eq!(statuses(&engine).await, expected.map(|(id, status)| (id.to_string(), status)));

    for (tenant, count) in [(None, 3), (Some("default"), 2), (Some("acme"), 0)] {
        let filter = Filter { tenant: tenant.map(Into::into), ..Filter::default() };
        assert_eq!(list(&engine, View::DeadLetters, &filter).await.len(), count);
    }
    let discarded = DeliveryId::of(&ChannelKey::new("default", "dead"), "discarded");
    assert!(matches!(admin::deliveries::show(&of(None), &engine, &discarded).await, Err(Error::NotFound(_))));
    let paced = admin::channels::get(&of(Some("default")), &engine, "paced").await.unwrap();
    assert_eq!(paced.health.state.as_str(), "throttled");
}

#[tokio::test]
async fn format_2_carries_on_where_it_stopped() {
    let dir = tempfile::tempdir().unwrap();
    let (engine, clock, endpoint) = open(dir.path(), FORMAT_2).await;
    clock.advance(Duration::from_secs(600));
    let mut intake = take(dir.path(), "intake");
    let body = r#"{"id":"discarded","channel":"dead","activity":{"text":"discarded"}}"#.into();
    intake.push(Incoming { id: "again".into(), body, ..intake[0].clone() });
    assert_eq!(first_attempt(&engine, &intake).await, [""; 0]);

    let dead = DeliveryId::of(&ChannelKey::new("default", "dead"), "dead");
    replay(&engine, &dead).await;
    admin::channels::resume(&of(None), &engine, "held", None).await.unwrap();
    retry_for_hours(dir.path(), &engine, &clock).await;

    let text = |body: &String| body.split('"').nth(3).unwrap().to_string();
    let mut texts = Vec::from_iter(endpoint.bodies.lock().unwrap().iter().map(text));
    texts.sort();
    assert_eq!(texts, ["crashed", "crashed", "dead", "discarded", "held", "paced", "waiting"]);
    assert_eq!(statuses(&engine).await.iter().filter(|(_, status)| *status == Status::Sent).count(), 8);
}

#[tokio::test]
async fn what_format_1_kept_in_one_partition_still_counts_and_what_is_new_is_spread() {
    let dir = tempfile::tempdir().unwrap();
    let config = open(dir.path(), FORMAT_1).await.0.ports.config.clone();
    let early = config.get("receipt", "default/early").await.unwrap().unwrap();
    let changed = Entry { token: Token("changed".into()), ..early.clone() };
    assert!(config.put("receipt", &changed, Some(&early.token)).await.unwrap() == Put::Written);
    assert!(config.get("receipt", "default/early").await.unwrap() == Some(changed));
    assert_eq!(config.reserve("default/sent/20000", 0, 1, false).await.unwrap(), 1_798_228_344_303_000);

    for key in (0..40).map(|n| format!("default/{n}")) {
        config.put("receipt", &Entry { key: key.clone(), ..early.clone() }, None).await.unwrap();
        config.reserve(&key, 0, 1, false).await.unwrap();
    }
    let tables = Connection::open(dir.path().join("tables.sqlite")).unwrap();
    for kind in ["receipt", "slots"] {
        let count = format!("SELECT count(DISTINCT pk) FROM config WHERE pk LIKE 'S:{kind}%'");
        assert!(tables.query_row(&count, [], |row| row.get::<_, u32>(0)).unwrap() > 30, "{kind}");
    }
}

#[tokio::test]
async fn format_3_reads_as_it_was_written() {
    let dir = tempfile::tempdir().unwrap();
    let (engine, ..) = open(dir.path(), FORMAT_3).await;
    assert!(engine.ports.config.get("receipt", "default/early").await.unwrap().is_some());
    assert!(engine.ports.config.reserve("default/limited/20000", 0, 1, false).await.unwrap() > 0);
    let named = Documents::new(&engine.ports).read::<Channel>("default/named").await;
    assert!(named.unwrap().unwrap().names_secrets);
    let (queued, attributes) = engine.ports.queues.receive(Queue::Intake, Duration::ZERO).await.unwrap();
    assert_eq!(attributes[&queued[0].id].0["region"], "eu");

    let kms = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let sdk = aws_config::SdkConfig::builder()
        .endpoint_url(format!("http://{}", kms.local_addr().unwrap()))
        .region(aws_config::Region::new("us-east-1"))
        .credentials_provider(SharedCredentialsProvider::new(Credentials::new("test", "test", None, None, "test")))
        .build();
    let zeros = async || format!(r#"{{"Plaintext": "{}="}}"#, "A".repeat(43));
    tokio::spawn(axum::serve(kms, axum::Router::new().fallback(zeros)).into_future());
    let store = Arc::new(LocalTables::open(&dir.path().join("tables.sqlite")).unwrap().store());
    let aws = Arc::new(move || Box::pin(std::future::ready(sdk.clone())) as _);
    let (config, _) = doorstep_aws::with_secrets(store, &|_| None, DefaultTargets::Loopback, aws).unwrap();
    let sealed = config.get("channel", "default/sealed").await.unwrap().unwrap();
    assert!(sealed.json.contains("whsec_c2VjcmV0c2VjcmV0c2VjcmV0c2VjcmV0"));
}

#[tokio::test]
async fn format_4_carries_on_where_it_stopped() {
    let dir = tempfile::tempdir().unwrap();
    let (engine, clock, endpoint) = open(dir.path(), FORMAT_4).await;
    let (queued, deadline) = (
        engine.ports.queues.receive(Queue::Ordered, Duration::ZERO).await.unwrap().0,
        engine.now() + Duration::from_secs(60),
    );
    let sequenced = [Sequenced { group: "a".into(), sequence: queued[0].handle.clone(), redelivered: false }];
    assert_eq!(
        worker::first_attempt_in_order(&engine, &queued, &sequenced, &Default::default(), deadline).await,
        [""; 0]
    );
    let key = admin::status::overview(&of(None), &engine).await.unwrap().waiting_keys.remove(0);
    assert_eq!((&*key.order_key, key.length, key.blocked), ("a", 3, true));
    assert_eq!(admin::jobs::list(&of(None), &engine).await.unwrap()[0].action, "cancel");

    replay(&engine, &key.head).await;
    retry_for_hours(dir.path(), &engine, &clock).await;
    sweep(&engine).await.unwrap();
    retry_for_hours(dir.path(), &engine, &clock).await;
    let bodies = ["blocks", "in-line", "queued", "scheduled"].map(|text| format!(r#"{{"text": "{text}"}}"#));
    assert_eq!(*endpoint.bodies.lock().unwrap(), bodies);
    for (id, reason) in [("cancelled", Reason::Cancelled), ("expires", Reason::Expired)] {
        assert_eq!(
            admin::deliveries::show(&of(None), &engine, &DeliveryId::of(&key.channel, id))
                .await
                .unwrap()
                .summary
                .reason,
            Some(reason)
        );
    }
}

#[tokio::test]
async fn format_5_carries_on_where_it_stopped() {
    let dir = tempfile::tempdir().unwrap();
    let (engine, clock, endpoint) = open(dir.path(), FORMAT_5).await;
    assert!(admin::keys::check(&engine, ADMIN_KEY, Front::Api).await.unwrap().unwrap().may(Right::Administer));
    assert_eq!(admin::portal::check(&engine, PORTAL_TOKEN).await.unwrap().unwrap().own_tenant(), "acme");
    assert_eq!(
        admin::event_types::example_of(&of(None), &engine, "order.paid").await.unwrap().as_str(),
        r#"{"text":"example"}"#
    );
    let moved = admin::tenants::narrow(&of(None), &engine, Some("moved")).await.unwrap();
    assert!(admin::messages::kept::get(&moved, &engine, "first").await.is_ok());
    assert_eq!(admin::audit::list(&of(Some("acme")), &engine, None, 2).await.unwrap()[1].action, "deliveries.erased");
    assert!(admin::channels::get(&of(Some("acme")), &engine, "down").await.unwrap().health.failing_since.is_some());
    let erased = DeliveryId::of(&ChannelKey::new("acme", "shop"), "erased");
    assert!(admin::deliveries::show(&of(None), &engine, &erased).await.unwrap().activity.is_none());

    assert_eq!(first_attempt(&engine, &take(dir.path(), "intake")).await, [""; 0]);
    clock.advance(Duration::from_secs(3600));
    sweep(&engine).await.unwrap();
    retry_for_hours(dir.path(), &engine, &clock).await;
    assert_eq!(*endpoint.bodies.lock().unwrap(), [r#"{"text": "queued"}"#, r#"{"text": "waiting"}"#]);
    for (tag, count) in [(Some("user:1"), 4), (Some("user:2"), 0), (None, 5)] {
        let filter = Filter { tenant: Some("acme".into()), tag: tag.map(Into::into), ..Filter::default() };
        assert_eq!(list(&engine, View::Deliveries, &filter).await.len(), count);
    }
}

#[tokio::test]
async fn an_item_of_a_later_format_is_refused_rather_than_misread() {
    let dir = tempfile::tempdir().unwrap();
    let (engine, ..) = open(dir.path(), FORMAT_1).await;
    let later = r#"UPDATE deliveries SET item_json = replace(item_json, '"format":{"N":"1"}', '"format":{"N":"99"}')"#;
    Connection::open(dir.path().join("tables.sqlite")).unwrap().execute(later, []).unwrap();
    let error = admin::deliveries::show(&of(None), &engine, &DeliveryId::of(&ChannelKey::new("acme", "dead"), "dead"))
        .await
        .unwrap_err();
    assert!(doorstep_core::domain::error::with_causes(&error).contains("format 99"), "{error:?}");
}
