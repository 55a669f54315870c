//! What Lambda's event source mapping does: takes batches from a queue, invokes the handler, and deletes what it
//! finished.

use std::{
    collections::HashMap,
    future::poll_fn,
    pin::pin,
    sync::{
        Arc, Mutex,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    task::Poll,
    time::Duration,
};

use aws_lambda_events::sqs::{SqsEvent, SqsMessage};
use doorstep_aws::{SystemClock, lambda::Handler};
use doorstep_core::{
    Result,
    domain::{error::with_causes, time::Time},
    flow::Instance,
    store::{
        concurrency::lock,
        ports::{Clock, Incoming, Queue, Sequenced},
    },
};
use tokio::{
    sync::{mpsc, watch},
    task::{Id, JoinError, JoinSet},
    time::{Instant, sleep, sleep_until},
};

use crate::{
    queue::LocalQueues,
    rota::Rota,
    take::{Attribute, Batch},
};

pub(crate) const FUNCTION_TIMEOUT: Duration = Duration::from_secs(60);
/// Renewed while a batch runs. If its process hangs, its messages come back this soon, just after a default lease ends.
const VISIBILITY: Duration = Duration::from_secs(20);
const RENEW_EVERY: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(20);
/// Batches that end this soon after a delete share the next one, with its commit and its sync.
const BETWEEN_DELETES: Duration = Duration::from_millis(20);

/// A crowd's new messages are taken in rounds, since a batch costs as much as several of its messages.
const ROUND: Duration = Duration::from_millis(8);
const TAKEN_AT_ONCE: usize = 64;
const SETTLED_AT_ONCE: usize = 400;

/// A batch's receipt handles, once its handler has answered.
#[derive(Default)]
struct Handled {
    finished: Vec<String>,
    failed: Vec<String>,
}

pub(crate) struct Dispatcher {
    engine: Arc<Instance>,
    queues: Arc<LocalQueues>,
    queue: Queue,
    handler: Handler,
    running: JoinSet<Handled>,
    /// Each running batch's name on the rota.
    names: HashMap<Id, String>,
    rota: Arc<Mutex<Rota>>,
}

impl Dispatcher {
    pub fn new(engine: Arc<Instance>, queues: Arc<LocalQueues>, queue: Queue, handler: Handler) -> Self {
        Self { engine, queues, queue, handler, running: JoinSet::new(), names: HashMap::new(), rota: Arc::default() }
    }

    pub async fn run(self, stop: watch::Receiver<bool>) {
        // The next messages of a FIFO group wait for the delete of those before them.
        let between = if self.queue.is_fifo() { Duration::ZERO } else { BETWEEN_DELETES };
        let (queues, (handled, unsettled)) = (self.queues.clone(), mpsc::unbounded_channel());
        tokio::join!(self.dispatch(stop, handled), settle(&queues, unsettled, between));
    }

    async fn dispatch(mut self, mut stop: watch::Receiver<bool>, handled: mpsc::UnboundedSender<Handled>) {
        let queues = self.queues.clone();
        while !*stop.borrow() {
            while let Some(ended) = self.running.try_join_next_with_id() {
                self.end(ended, &handled);
            }
            let sent = queues.sent(self.queue).notified();
            let now = SystemClock.now();
            let round = (queues.is_crowded() && self.queue == Queue::Intake)
                .then(|| Time(now.0 - now.0 % ROUND.as_millis() as i64));
            let pause = match self.start_batches(round).await {
                Ok(true) => continue,
                Ok(false) => round.map_or(POLL, |began| (began + ROUND).since(SystemClock.now())),
                Err(error) => {
                    tracing::error!(event = "queue.failed", queue = self.queue.name(), error = with_causes(&error));
                    Duration::from_secs(1)
                }
            };
            tokio::select! {
                Some(ended) = self.running.join_next_with_id() => self.end(ended, &handled),
                () = sent, if round.is_none() => {}
                () = sleep(pause) => {}
                _ = stop.changed() => {}
            }
        }
        while let Some(ended) = self.running.join_next_with_id().await {
            self.end(ended, &handled);
        }
    }

    /// A batch gives up its room before it is deleted. One that panicked is left to its visibility timeout, as on Lambda.
    fn end(&mut self, ended: Result<(Id, Handled), JoinError>, handled: &mpsc::UnboundedSender<Handled>) {
        let (id, handles) = ended.unwrap_or_else(|error| (error.id(), Handled::default()));
        self.names.remove(&id).inspect(|name| lock(&self.rota).end(name));
        handled.send(handles).ok();
    }

    /// True if more may be ready.
    async fn start_batches(&mut self, ready_by: Option<Time>) -> Result<bool> {
        let batches = self.queues.take(self.queue, VISIBILITY, self.rota.clone(), ready_by, TAKEN_AT_ONCE).await?;
        let more = batches.iter().map(Batch::weight).sum::<usize>() >= TAKEN_AT_ONCE;
        for batch in batches {
            let Some(name) = batch.messages.first().map(|first| first.handle.clone()) else { continue };
            let is_heavy = batch.bytes() > crate::second::HEAVY_BYTES;
            let work = invoke(self.engine.clone(), self.queues.clone(), self.handler, batch);
            let task = if is_heavy {
                self.running.spawn_on(work, crate::second::second_thread())
            } else {
                self.running.spawn(work)
            };
            self.names.insert(task.id(), name);
        }
        Ok(more)
    }
}

async fn settle(queues: &LocalQueues, mut unsettled: mpsc::UnboundedReceiver<Handled>, between: Duration) {
    let mut batches = Vec::new();
    while unsettled.recv_many(&mut batches, SETTLED_AT_ONCE).await > 0 {
        let next = Instant::now() + between;
        let (finished, failed): (Vec<_>, Vec<_>) = batches.drain(..).map(|one| (one.finished, one.failed)).unzip();
        if let Err(error) = queues.settle(finished.concat(), failed.concat()).await {
            tracing::error!(event = "queue.failed", error = with_causes(&error));
        }
        if next > Instant::now() {
            sleep_until(next).await;
        }
    }
}

async fn invoke(engine: Arc<Instance>, queues: Arc<LocalQueues>, handler: Handler, batch: Batch) -> Handled {
    let Batch { messages, mut attributes, sequenced, hidden_at, .. } = batch;
    let (is_ordered, hidden_at) = (!sequenced.is_empty(), AtomicI64::new(hidden_at.0));
    let handles: Vec<_> = messages.iter().map(|message| (message.id.clone(), message.handle.clone())).collect();
    let mut event = SqsEvent::default();
    event.records = messages.into_iter().map(|message| record(attributes.remove(&message.id), message)).collect();
    for (record, Sequenced { group, sequence, redelivered, .. }) in event.records.iter_mut().zip(sequenced) {
        let receives = (1 + u8::from(redelivered)).to_string();
        let said = [("MessageGroupId", group), ("SequenceNumber", sequence), ("ApproximateReceiveCount", receives)];
        record.attributes.extend(said.map(|(name, value)| (name.into(), value)));
    }
    let keep_hidden = async {
        loop {
            sleep(RENEW_EVERY).await;
            let now = SystemClock.now();
            // At worst a message comes back early, and meets its own lease.
            if queues.hide(handles.iter().map(|(_, handle)| handle.clone()).collect(), VISIBILITY).await.is_ok() {
                hidden_at.store(now.0, Relaxed);
            }
        }
    };
    let (mut handling, mut keep_hidden) =
        (pin!(handler.handle(&engine, event, engine.now() + FUNCTION_TIMEOUT)), pin!(keep_hidden));
    let response = poll_fn(|context| {
        // This process was frozen, and another may have gone on with the key. So the batch ends here, as if by a crash.
        if is_ordered && (SystemClock.now() - VISIBILITY + RENEW_EVERY).0 > hidden_at.load(Relaxed) {
            return Poll::Ready(None);
        }
        let _: Poll<()> = keep_hidden.as_mut().poll(context);
        handling.as_mut().poll(context).map(Some)
    });
    let Some(response) = response.await else { return Handled::default() };
    let mut handled = Handled::default();
    for (id, handle) in handles.iter().cloned() {
        let returned = response.batch_item_failures.iter().any(|failure| failure.item_identifier == id);
        if returned { &mut handled.failed } else { &mut handled.finished }.push(handle);
    }
    handled
}

fn record(attributes: Option<Vec<Attribute>>, message: Incoming) -> SqsMessage {
    let mut record = SqsMessage::default();
    for (name, data_type, text) in attributes.into_iter().flatten() {
        let attribute = record.message_attributes.entry(name).or_default();
        (attribute.data_type, attribute.string_value) = (Some(data_type), Some(text));
    }
    record.attributes.extend(message.sent_at.map(|at| ("SentTimestamp".into(), at.0.to_string())));
    (record.message_id, record.receipt_handle, record.body) =
        (Some(message.id), Some(message.handle), Some(message.body));
    record
}
