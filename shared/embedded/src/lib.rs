//! Doorstep in one process: the functions' own handlers, with the store and the queues in SQLite.
//! Any number of processes may open one data directory, whether they run the handlers or only operations.

mod backup;
mod database;
mod directory;
mod dispatch;
mod eraser;
mod fifo;
mod gaps;
mod health;
mod journal;
mod leases;
mod migration;
mod pace;
mod peers;
mod prometheus;
mod queue;
mod rota;
mod second;
pub mod server;
mod space;
mod sqs;
mod tables;
mod take;
mod turns;
mod withdrawal;

use std::{
    collections::HashMap,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use doorstep_adapters::DefaultTargets;
use doorstep_aws::{
    SystemClock,
    lambda::Handler,
    metrics::{EmbeddedMetrics, NoMetrics},
};
use doorstep_core::{
    Result,
    domain::{
        error::with_causes,
        settings::{Settings, Variables, variable},
    },
    flow::Instance,
    middleware::Registry,
    store::{
        event::Event,
        ports::{Clock, Ports, Queue, Spreads, Topic},
    },
    worker,
};
use futures_util::future::BoxFuture;
use tokio::{sync::watch, time::sleep};

pub use self::{
    backup::backup,
    directory::Directory,
    health::Health,
    prometheus::Prometheus,
    space::Reclaimer,
    sqs::{SqsError, SqsFront},
};
use self::{
    directory::blocking,
    dispatch::Dispatcher,
    health::LastFailure,
    leases::Leases,
    peers::{Peers, Presence},
    queue::LocalQueues,
    tables::Tables,
};

const TOMBSTONES_FOR: Duration = Duration::from_millis(100);
const SWEEP_EVERY: Duration = Duration::from_secs(5);
const EXPIRE_EVERY: Duration = Duration::from_secs(3600);
const ROLL_CALL_EVERY: Duration = Duration::from_secs(1);
/// How long a dead process's file is kept, which is longer than any lease of its lasts.
const MOURNING: Duration = Duration::from_secs(120);
const RECLAIM_EVERY: Duration = Duration::from_secs(15);

pub struct Runtime {
    pub engine: Arc<Instance>,
    pub metrics: Arc<Prometheus>,
    directory: Directory,
    queues: Arc<LocalQueues>,
}

impl Runtime {
    /// Opens the data directory, and creates it if need be. `DOORSTEP_METRICS=stdout` prints metric lines.
    pub async fn open(dir: &Path, variables: Variables<'_>, middleware: Registry) -> Result<Self> {
        Self::open_with(Arc::new(SystemClock), dir, variables, middleware).await
    }

    /// The same, where the engine goes by another clock than the queues.
    pub async fn open_with(
        clock: Arc<dyn Clock>,
        dir: &Path,
        variables: Variables<'_>,
        middleware: Registry,
    ) -> Result<Self> {
        // Reads are local, so nothing is cached between batches and a change takes effect at once.
        let local = Settings { cache_for: Duration::ZERO, tombstones_for: TOMBSTONES_FOR, ..Settings::default() };
        let settings = Settings {
            api_key_rate: 10_000,
            lag_step: Duration::from_secs(5),
            sweep_grace: Duration::from_secs(20),
            ..local
        }
        .with(variables)?;

        let (directory, last_failure) = (Directory::at(dir), LastFailure::default());
        let lock = directory.prepare().await?;
        Box::pin(migration::migrate(&directory, &settings, &clock)).await?;
        let (store, peers) =
            (Arc::new(Tables::open(&directory, last_failure.clone())?), Arc::new(Peers::on(&directory)));
        let queues = Arc::new(LocalQueues::open(&directory, last_failure, peers.clone(), store.clone()).await?);
        drop(lock);
        let leases = Arc::new(Leases { store: store.clone(), clock, peers });
        let metrics = Arc::new(Prometheus::before(match variable(variables, "DOORSTEP_METRICS").as_deref() {
            Some("stdout") => Arc::new(EmbeddedMetrics { stack: "embedded".into() }),
            _ => Arc::new(NoMetrics),
        }));
        let aws = Arc::new(|| Box::pin(doorstep_aws::sdk_config()) as _);
        let (config, destinations) =
            doorstep_aws::with_secrets(store.clone(), variables, DefaultTargets::Loopback, aws)?;
        let ports = Ports {
            deliveries: leases.clone(),
            activities: store,
            config,
            queues: queues.clone(),
            topic: Arc::new(LoggedTopic),
            destinations,
            clock: leases,
            metrics: metrics.clone(),
            spreads: Spreads::none(),
        };
        Ok(Self { engine: Arc::new(Instance::new(ports, settings, middleware)), metrics, directory, queues })
    }

    /// Takes a producer's calls to SQS. `url` is where it is served.
    pub fn sqs_front(&self, url: String) -> SqsFront {
        SqsFront::new(self.queues.clone(), url)
    }

    /// Runs the functions until `shutdown`, then lets the batches under way finish, and leaves the two files whole.
    pub async fn run(&self, shutdown: impl Future<Output = ()>) {
        let (stop, stopped) = watch::channel(false);
        let stop = async {
            shutdown.await;
            stop.send_replace(true);
        };
        tokio::join!(self.boxed(stopped), stop);
    }

    /// A future is compiled in each crate that polls it. The box keeps the handlers in this one.
    fn boxed(&self, stopped: watch::Receiver<bool>) -> BoxFuture<'_, ()> {
        Box::pin(self.run_until(stopped))
    }

    async fn run_until(&self, stopped: watch::Receiver<bool>) {
        let presence = self.queues.peers.join().await;
        let presence = presence.inspect_err(|error| tracing::warn!(event = "lock.failed", error = %error)).ok();
        let dispatch = |queue, handler| {
            Dispatcher::new(self.engine.clone(), self.queues.clone(), queue, handler).run(stopped.clone())
        };
        let upkeep = async {
            let mut stopped = stopped.clone();
            tokio::select! {
                _ = stopped.changed() => {}
                () = self.take_over() => {}
                () = self.answer_bell(presence.as_ref()) => {}
                () = self.sweep() => {}
                () = self.expire() => {}
                () = self.reclaim() => {}
            }
        };
        tokio::join!(
            dispatch(Queue::Intake, Handler::FirstAttempt),
            dispatch(Queue::Ordered, Handler::FirstAttempt),
            dispatch(Queue::OrderedDeadLetter, Handler::DeadLetter),
            dispatch(Queue::Retry, Handler::Retry),
            dispatch(Queue::DeadLetter, Handler::DeadLetter),
            upkeep,
        );
        if let Some(presence) = presence {
            self.queues.peers.leave(presence);
        }
        let directory = self.directory.clone();
        match blocking(move || directory.checkpoint(true)).await {
            Ok(true) => {}
            Ok(false) => tracing::warn!(event = "checkpoint.failed", error = "another process is using the data files"),
            Err(error) => tracing::warn!(event = "checkpoint.failed", error = with_causes(&error)),
        }
    }

    /// Brings back the messages that dead processes had under way.
    async fn take_over(&self) {
        let (peers, mut found_at) = (&self.queues.peers, HashMap::<String, Instant>::new());
        loop {
            for name in Vec::from_iter(peers.names().filter(|name| peers.is_dead(name))) {
                if let Some(at) = found_at.get(&name) {
                    if at.elapsed() > MOURNING {
                        peers.forget(&name);
                    }
                } else if let Ok(messages) = self.queues.reveal_held_by(name.clone()).await {
                    tracing::info!(event = "process.dead", process = name, messages);
                    found_at.insert(name, Instant::now());
                }
            }
            sleep(ROLL_CALL_EVERY).await;
        }
    }

    async fn answer_bell(&self, presence: Option<&Presence>) {
        while let Some(presence) = presence
            && presence.bell.recv(&mut [0]).await.is_ok()
        {
            self.queues.sent(Queue::Intake).notify_waiters();
            self.queues.sent(Queue::Ordered).notify_waiters();
        }
        std::future::pending().await
    }

    async fn reclaim(&self) {
        let (mut reclaimer, mut pause) = (Reclaimer::of(&self.directory), RECLAIM_EVERY);
        loop {
            sleep(pause).await;
            let began = Instant::now();
            let passed;
            (passed, reclaimer) = blocking(move || (reclaimer.pass(), reclaimer)).await;
            if let Err(error) = passed {
                tracing::warn!(event = "reclaim.failed", error = with_causes(&error));
            }
            // A pass reads every activity's key, and must stay a small part of a large store's work.
            pause = RECLAIM_EVERY.max(began.elapsed() * 20).min(EXPIRE_EVERY);
        }
    }

    async fn sweep(&self) {
        loop {
            // The grace is short here, and behind a backlog every record would look overdue.
            let deadline = self.engine.now() + dispatch::FUNCTION_TIMEOUT;
            // After a failure, the next sweep comes soon.
            match self.queues.has_backlog().await {
                Ok(false) => drop(worker::sweep(&self.engine, deadline).await),
                _ => drop(worker::end_long_waits(&self.engine, deadline).await),
            }
            sleep(SWEEP_EVERY).await;
        }
    }

    async fn expire(&self) {
        // Not at once: a runtime that has just started may have a backlog to catch up on.
        sleep(EXPIRE_EVERY / 12).await;
        loop {
            let (directory, now) = (self.directory.clone(), self.engine.now());
            if let Err(error) = blocking(move || space::delete_expired(&directory, now)).await {
                tracing::warn!(event = "expiry.failed", error = with_causes(&error));
            }
            sleep(EXPIRE_EVERY).await;
        }
    }
}

/// There is no SNS here. Events are logged, and still reach a tenant's events channel.
struct LoggedTopic;

#[async_trait]
impl Topic for LoggedTopic {
    async fn publish(&self, event: &Event) -> Result<()> {
        tracing::debug!(event = "status", "type" = event.kind, text = event.text);
        Ok(())
    }
}
