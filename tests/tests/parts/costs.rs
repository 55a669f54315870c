//! What each path costs on AWS, exactly: the real engine and store on dynoxide, with every call counted.
//! docs/performance.md gives these counts, so a change here belongs there too.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use doorstep_aws::SystemClock;
use doorstep_core::{
    Result,
    admin::{Front, Principal, actions, config},
    domain::{
        config::Config,
        ids::{ChannelKey, DeliveryId, hash},
        limits,
        outcome::{Answer, Outcome, Trouble},
        settings::Settings,
        status::Status,
        time::DAY,
    },
    flow::{Action, Instance},
    store::{
        event::Event,
        origin::ErasureTarget,
        ports::{
            Alert, Clock, Depth, Incoming, Outgoing, Ports, Queue, QueueAttributes, Queues, Sequenced, Topic, Withdrawn,
        },
    },
    worker,
};
use doorstep_embedded::Runtime;
use doorstep_tests::stand_ins::{AnyEndpoint, StoppedClock, accepted};
use serde_json::{Value, json};
use tempfile::TempDir;

/// The queues and the topic.
#[derive(Default)]
struct Outside {
    queued: Mutex<BTreeMap<Queue, Vec<String>>>,
    calls: Mutex<BTreeMap<&'static str, u64>>,
}

impl Outside {
    fn count(&self, call: &'static str) {
        *self.calls.lock().unwrap().entry(call).or_default() += 1;
    }
}

#[async_trait]
impl Topic for Outside {
    async fn publish(&self, _: &Event) -> Result<()> {
        self.count("Publish");
        Ok(())
    }
}

#[async_trait]
impl Queues for Outside {
    async fn send(&self, queue: Queue, messages: &[Outgoing]) -> Vec<Result<()>> {
        messages.iter().for_each(|_| self.count("SendMessage"));
        self.queued.lock().unwrap().entry(queue).or_default().extend(messages.iter().map(|sent| sent.body.clone()));
        vec![Ok(()); messages.len()]
    }
    async fn send_in_order(&self, _: &[Outgoing]) -> Vec<Result<()>> {
        panic!("only producers send in order")
    }
    async fn withdraw(&self, _: &ErasureTarget) -> Result<Option<Withdrawn>> {
        panic!("nothing is erased here")
    }
    async fn alerts(&self) -> Vec<Alert> {
        panic!("no function asks for alerts")
    }
    async fn receive(&self, _: Queue, _: Duration) -> Result<(Vec<Incoming>, QueueAttributes)> {
        panic!("only the event source mapping receives")
    }
    async fn delete(&self, _: Queue, _: &str) -> Result<()> {
        panic!("only the event source mapping deletes")
    }
    async fn reveal(&self, _: Queue, _: &str) -> Result<()> {
        panic!("only the event source mapping changes visibility")
    }
    async fn depth(&self, _: Queue) -> Result<Depth> {
        panic!("no function asks for a depth")
    }
}

fn operator() -> Principal {
    Principal::admin(Front::Cli, async { "an operator".into() })
}

struct Meter {
    engine: Instance,
    outside: Arc<Outside>,
    clock: Arc<StoppedClock>,
    endpoint: Arc<AnyEndpoint>,
    runtime: Runtime,
    key: ChannelKey,
    _directory: TempDir,
}

impl Meter {
    /// An instance whose cache a first delivery has filled.
    async fn warm(tracking: &str) -> Self {
        let meter = Self::cold(ChannelKey::new("acme", "orders"), json!({"tracking": tracking}), json!([])).await;
        meter.deliver("first", accepted("ok")).await;
        meter.bill();
        meter
    }

    async fn cold(key: ChannelKey, mut channel: Value, rules: Value) -> Self {
        let (directory, middleware) = (TempDir::new().unwrap(), doorstep_extensions::middleware);
        let runtime = Runtime::open(directory.path(), &|_| None, middleware()).await.unwrap();
        let (outside, endpoint) = (Arc::<Outside>::default(), Arc::<AnyEndpoint>::default());
        let clock = Arc::new(StoppedClock::at(SystemClock.now()));
        let (queues, topic, destinations) = (outside.clone(), outside.clone(), endpoint.clone());
        // A stack makes every read that the embedded runtime's own store spares.
        let (config, embedded) = (Arc::new(runtime.tables.store()), runtime.engine.ports.clone());
        let ports = Ports { queues, topic, destinations, config, clock: clock.clone(), ..embedded };
        let engine = Instance::new(ports, Settings::default(), middleware());
        channel["id"] = key.channel.as_str().into();
        let file = json!({"channels": [channel], "rules": rules}).to_string();
        let file = Config::parse(&file, Some(&key.tenant), &|_| None).unwrap();
        let plan = config::plan(&operator(), &engine, &file, Default::default()).await.unwrap();
        config::apply(&operator(), &engine, &plan).await.unwrap();
        // Until then, its rules and subscriptions count as just changed.
        clock.advance(Duration::from_secs(600));
        runtime.tables.take_usage();
        Self { engine, outside, clock, endpoint, runtime, key, _directory: directory }
    }

    async fn invoke(&self, queue: Queue, bodies: Vec<String>) {
        let sent_at = Some(self.engine.now());
        let incoming = |body| Incoming { id: self.engine.mint_message_id(), body, sent_at, handle: String::new() };
        let batch: Vec<_> = bodies.into_iter().map(incoming).collect();
        let deadline = self.engine.now() + Duration::from_secs(60);
        let returned = match queue {
            Queue::Intake => worker::first_attempt(&self.engine, &batch, &Default::default(), deadline).await,
            Queue::Ordered => {
                let sequence = "18849496460467696128".to_string();
                let sequenced = vec![Sequenced { group: "k".repeat(128), sequence, redelivered: false }; batch.len()];
                worker::first_attempt_in_order(&self.engine, &batch, &sequenced, &Default::default(), deadline).await
            }
            Queue::Retry => worker::retry(&self.engine, &batch, deadline).await,
            _ => worker::dead_letter(&self.engine, &batch, &Default::default(), deadline).await,
        };
        assert_eq!(returned, Vec::<String>::new());
    }

    /// With an activity of its own, of just under 1 KB, key, origin and expiry included.
    fn message(&self, id: &str) -> String {
        let activity = json!({"type": "order.paid", "text": format!("{:x<800}", hash(&[id], 8))});
        json!({"id": id, "tenant": self.key.tenant, "channel": self.key.channel, "activity": activity}).to_string()
    }

    async fn deliver(&self, id: &str, answer: Answer) {
        self.endpoint.answers.lock().unwrap().push(answer);
        self.invoke(Queue::Intake, vec![self.message(id)]).await;
    }

    /// Lets a minute pass, and gives a queue's messages to its function.
    async fn drain(&self, queue: Queue) {
        self.clock.advance(Duration::from_secs(60));
        let bodies = self.outside.queued.lock().unwrap().remove(&queue).unwrap();
        self.invoke(queue, bodies).await;
    }

    /// The calls since the last bill, with DynamoDB's capacity units in brackets.
    fn bill(&self) -> String {
        let tables = self.runtime.tables.take_usage().into_iter();
        let tables = tables.map(|(call, (times, units))| format!("{times} {call} ({units})"));
        self.endpoint.bodies.lock().unwrap().drain(..).for_each(|_| self.outside.count("POST"));
        let others = std::mem::take(&mut *self.outside.calls.lock().unwrap());
        tables.chain(others.iter().map(|(call, times)| format!("{times} {call}"))).collect::<Vec<_>>().join(", ")
    }

    async fn status(&self, id: &str) -> Option<Status> {
        let record = self.engine.ports.deliveries.get(&DeliveryId::of(&self.key, id)).await.unwrap();
        self.runtime.tables.take_usage();
        record.map(|record| record.summary().status)
    }
}

#[tokio::test]
async fn a_first_time_success_is_three_write_units_and_the_cached_channel() {
    let meter = Meter::cold(ChannelKey::new("acme", "orders"), json!({}), json!([])).await;
    meter.invoke(Queue::Intake, (0..50).map(|n| meter.message(&n.to_string())).collect()).await;
    assert_eq!(meter.bill(), "3 GetItem (3), 100 PutItem (150), 50 POST");
    meter.deliver("next", accepted("ok")).await;
    assert_eq!(meter.bill(), "2 PutItem (3), 1 POST");
    assert_eq!(meter.status("next").await, Some(Status::Sent));
}

#[tokio::test]
async fn no_length_of_names_ids_or_answer_makes_it_more() {
    let excerpt = "\"".repeat(limits::EXCERPT_BYTES);
    for length in [1, 20, 40, limits::NAME_BYTES] {
        let key = ChannelKey::new("t".repeat(length), "c".repeat(length));
        let rule = json!({"id": "r".repeat(length), "channels": [key.channel]});
        let meter =
            Meter::cold(key, json!({"index_shards": 64, "config": {"host": "w".repeat(288)}}), json!([rule])).await;
        let routed =
            |id: &str| json!({"id": id, "tenant": meter.key.tenant, "activity": {"text": "x".repeat(100_000)}});
        meter.invoke(Queue::Intake, vec![routed("first").to_string()]).await;
        meter.bill();
        for id_length in [1, 36, 120, 175, 245, limits::MESSAGE_ID_BYTES] {
            meter.deliver(&"n".repeat(id_length), accepted(&excerpt)).await;
            assert_eq!(meter.bill(), "2 PutItem (3), 1 POST", "names of {length}, an id of {id_length}");
            meter.endpoint.answers.lock().unwrap().push(accepted(&excerpt));
            meter.invoke(Queue::Intake, vec![routed(&"r".repeat(id_length)).to_string()]).await;
            assert_eq!(meter.bill(), "2 PutItem (3), 1 POST", "routed, names of {length}, an id of {id_length}");
            let mut traced = routed(&"t".repeat(id_length));
            traced["attributes"] = json!({"traceparent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"});
            meter.endpoint.answers.lock().unwrap().push(accepted(&excerpt));
            meter.invoke(Queue::Intake, vec![traced.to_string()]).await;
            assert_eq!(meter.bill(), "2 PutItem (3), 1 POST", "traced, names of {length}, an id of {id_length}");
        }
    }
}

#[tokio::test]
async fn tracking_failures_writes_nothing_and_tracking_full_adds_the_activity_and_the_request() {
    for (tracking, bill) in [("failures", "1 POST"), ("full", "2 PutItem (3), 2 UpdateItem (2), 1 POST")] {
        let meter = Meter::warm(tracking).await;
        meter.deliver("next", accepted("ok")).await;
        assert_eq!(meter.bill(), bill);
    }
}

#[tokio::test]
async fn tracking_ids_is_one_write_that_stops_a_second_send() {
    let meter = Meter::warm("ids").await;
    for bill in ["1 PutItem (1), 1 POST", "1 PutItem (1)"] {
        meter.deliver("next", accepted("ok")).await;
        assert_eq!(meter.bill(), bill);
    }
    meter.endpoint.answers.lock().unwrap().clear();
    meter.deliver("flaky", Outcome::unavailable("HTTP 503", Trouble::Endpoint).into()).await;
    assert_eq!(meter.bill(), "2 PutItem (4), 1 UpdateItem (1), 1 POST, 1 SendMessage");
}

#[tokio::test]
async fn a_duplicate_is_billed_for_its_failed_condition() {
    let meter = Meter::warm("status").await;
    meter.deliver("first", accepted("ok")).await;
    assert_eq!(meter.bill(), "1 PutItem (1)");
}

#[tokio::test]
async fn one_retry() {
    let meter = Meter::warm("status").await;
    meter.deliver("flaky", Outcome::unavailable("HTTP 503", Trouble::Endpoint).into()).await;
    assert_eq!(meter.bill(), "2 PutItem (4), 1 UpdateItem (1), 1 POST, 1 SendMessage");
    meter.drain(Queue::Retry).await;
    assert_eq!(meter.bill(), "3 GetItem (3), 2 PutItem (6), 1 Query (1), 1 POST");
    assert_eq!(meter.status("flaky").await, Some(Status::Sent));
}

#[tokio::test]
async fn a_dead_letter_and_its_replay() {
    let meter = Meter::warm("status").await;
    meter.deliver("refused", Outcome::Rejected("HTTP 400".into()).into()).await;
    assert_eq!(meter.bill(), "2 PutItem (3), 1 UpdateItem (1), 1 POST, 1 SendMessage");
    meter.drain(Queue::DeadLetter).await;
    assert_eq!(meter.bill(), "3 GetItem (3), 1 PutItem (6), 1 Publish");
    assert_eq!(meter.status("refused").await, Some(Status::Failed));

    let refused = DeliveryId::of(&meter.key, "refused").into();
    actions::act(&operator(), &meter.engine, Action::Replay, &refused, Default::default()).await.unwrap();
    assert_eq!(meter.bill(), "3 GetItem (3), 3 PutItem (9), 1 SendMessage");
    meter.drain(Queue::Retry).await;
    assert_eq!(meter.bill(), "3 GetItem (3), 2 PutItem (6), 1 Query (1), 1 POST");
    assert_eq!(meter.status("refused").await, Some(Status::Sent));
}

#[tokio::test]
async fn a_healthy_ordered_delivery_costs_one_more_read_which_its_batch_shares() {
    for (tracking, bill) in [("status", "2 PutItem (3), 1 Query (1), 1 POST"), ("failures", "1 Query (1), 1 POST")] {
        let meter = Meter::warm(tracking).await;
        let longest = format!(r#"{{"order_key":"{}","#, "k".repeat(limits::ORDER_KEY_BYTES));
        meter.invoke(Queue::Ordered, vec![meter.message(&"i".repeat(36)).replacen('{', &longest, 1)]).await;
        assert_eq!(meter.bill(), bill);
    }
    let meter = Meter::warm("status").await;
    meter.invoke(Queue::Ordered, (0..10).map(|n| meter.message(&n.to_string())).collect()).await;
    assert_eq!(meter.bill(), "20 PutItem (30), 1 Query (1), 10 POST");
}

#[tokio::test]
async fn a_wait_of_thirty_days_is_one_ticket() {
    let meter = Meter::warm("status").await;
    meter.invoke(Queue::Intake, vec![meter.message("later").replacen('{', r#"{"delay":"30d","#, 1)]).await;
    assert_eq!(meter.bill(), "1 GetItem (1), 1 PutItem (3), 1 UpdateItem (1)");
    for (wait, bill) in [
        (DAY * 29, "50 Query (34)"),
        (DAY - Duration::from_secs(60), "1 GetItem (1), 1 PutItem (3), 50 Query (34), 1 SendMessage"),
    ] {
        meter.clock.advance(wait);
        worker::sweep(&meter.engine, meter.engine.now() + Duration::from_secs(60)).await.unwrap();
        assert_eq!(meter.bill(), bill);
    }
    meter.drain(Queue::Retry).await;
    assert_eq!(meter.bill(), "3 GetItem (3), 2 PutItem (8), 1 Query (1), 1 POST");
}

#[tokio::test]
async fn an_idle_sweep_only_reads() {
    let meter = Meter::warm("status").await;
    assert_eq!(worker::sweep(&meter.engine, meter.engine.now() + Duration::from_secs(60)).await.unwrap().woken, 0);
    assert_eq!(meter.bill(), "50 Query (34)");
}

#[tokio::test]
async fn an_event_type_costs_nothing_a_tag_one_write_and_a_subscription_three_reads_for_each_batch() {
    let meter = Meter::cold(ChannelKey::new("acme", "orders"), json!({"event_types": ["order.*"]}), json!([])).await;
    let send = async |id: &str, channel: Value, tags: &[&str]| {
        let labelled = json!({"id": id, "tenant": "acme", "channel": channel, "event_type": "order.paid", "tags": tags, "activity": {}});
        meter.invoke(Queue::Intake, vec![labelled.to_string()]).await;
        meter.bill()
    };
    send("first", Value::Null, &[]).await;
    assert_eq!(send("typed", json!("orders"), &[]).await, "2 PutItem (3), 1 POST");
    assert_eq!(send("tagged", json!("orders"), &["a", "b"]).await, "4 PutItem (5), 1 POST");
    assert_eq!(send("subscribed", Value::Null, &[]).await, "1 GetItem (1), 2 PutItem (3), 2 Query (2), 1 POST");
}
