//! Doorstep in one process: the functions' own handlers, the DynamoDB store on dynoxide, and a queue in SQLite.
//! Any number of processes may open one data directory, whether they run the handlers or only operations.

mod dispatch;
mod journal;
mod queue;
mod serial;
mod tables;

use std::{path::Path, sync::Arc, time::Duration};

use async_trait::async_trait;
use doorstep_adapters::{Adapters, DefaultTargets};
use doorstep_aws::{
    SystemClock,
    lambda::Handler,
    metrics::{EmbeddedMetrics, NoMetrics},
};
use doorstep_core::{
    Engine, Error, Result,
    error::with_causes,
    event::Event,
    middleware::Registry,
    ports::{Ports, Queue, Topic},
    settings::{Settings, Variables, variable},
};
use tokio::{sync::watch, time::sleep};

pub use self::tables::{LocalTables, Usage};
use self::{dispatch::Dispatcher, queue::LocalQueues};

const SWEEP_EVERY: Duration = Duration::from_secs(5);
const EXPIRE_EVERY: Duration = Duration::from_secs(3600);

pub struct Runtime {
    pub engine: Arc<Engine>,
    pub tables: LocalTables,
    queues: Arc<LocalQueues>,
}

impl Runtime {
    /// Opens the data directory, and creates it if need be. `DOORSTEP_METRICS=stdout` prints metric lines.
    pub async fn open(dir: &Path, variables: Variables<'_>, middleware: Registry) -> Result<Self> {
        // Reads are local, so nothing is cached between batches and a change takes effect at once.
        let local = Settings { cache_for: Duration::ZERO, sweep_grace: Duration::from_secs(20), ..Settings::default() };
        let settings = local.with(variables)?;
        let aws = Arc::new(|| Box::pin(doorstep_aws::sdk_config()) as _);
        let destinations = Arc::new(Adapters::new(variables, DefaultTargets::Loopback, aws)?);

        create_private(dir)
            .map_err(|error| Error::machinery(format!("create the data directory {}", dir.display()), error))?;
        let tables = LocalTables::open(&dir.join("tables.sqlite"))?;
        let (store, queues) = (Arc::new(tables.store()), Arc::new(LocalQueues::open(&dir.join("queues.sqlite"))?));
        let ports = Ports {
            deliveries: store.clone(),
            activities: store.clone(),
            catalog: store,
            queues: queues.clone(),
            topic: Arc::new(LoggedTopic),
            destinations,
            clock: Arc::new(SystemClock),
            metrics: match variable(variables, "DOORSTEP_METRICS").as_deref() {
                Some("stdout") => Arc::new(EmbeddedMetrics { stack: "embedded".into() }),
                _ => Arc::new(NoMetrics),
            },
        };
        Ok(Self { engine: Arc::new(Engine::new(ports, settings, middleware)), tables, queues })
    }

    /// Runs the functions until `shutdown`, and then lets the batches under way finish.
    pub async fn run(&self, shutdown: impl Future<Output = ()>) {
        let (stop, stopped) = watch::channel(false);
        let dispatch = |queue, handler| {
            Dispatcher::new(self.engine.clone(), self.queues.clone(), queue, handler).run(stopped.clone())
        };
        let upkeep = async {
            tokio::select! {
                () = shutdown => {}
                () = self.sweep() => {}
                () = self.expire() => {}
            }
            stop.send_replace(true);
        };
        tokio::join!(
            dispatch(Queue::Intake, Handler::FirstAttempt),
            dispatch(Queue::Retry, Handler::Retry),
            dispatch(Queue::DeadLetter, Handler::DeadLetter),
            upkeep,
        );
    }

    async fn sweep(&self) {
        loop {
            // The grace is short here, and behind a backlog every record would look overdue.
            if !self.queues.has_backlog().await.unwrap_or(true) {
                // A failed sweep has logged why, and the next one comes soon.
                self.engine.sweep(self.engine.now() + dispatch::FUNCTION_TIMEOUT).await.ok();
            }
            sleep(SWEEP_EVERY).await;
        }
    }

    async fn expire(&self) {
        // Not at once: a runtime that has just started may have a backlog to catch up on.
        sleep(EXPIRE_EVERY / 12).await;
        loop {
            if let Err(error) = self.tables.delete_expired().await {
                tracing::warn!(event = "expiry.failed", error = with_causes(&error));
            }
            sleep(EXPIRE_EVERY).await;
        }
    }
}

/// The directory holds secrets.
fn create_private(dir: &Path) -> std::io::Result<()> {
    let mut builder = std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(dir)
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
