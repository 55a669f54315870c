//! What Lambda's event source mapping does: takes batches from a queue, invokes the handler, and deletes what it
//! finished. A group can have only so many messages under way, so an endpoint that hangs holds up only its own.

use std::{collections::HashMap, sync::Arc, time::Duration};

use aws_lambda_events::sqs::{SqsEvent, SqsMessage};
use doorstep_aws::lambda::Handler;
use doorstep_core::{
    Result,
    domain::error::with_causes,
    flow::Instance,
    store::ports::{Incoming, Queue, Sequenced},
};
use tokio::{
    sync::{mpsc, watch},
    task::{Id, JoinError, JoinSet},
    time::{Instant, sleep, sleep_until},
};

use crate::{
    fifo,
    queue::{Attribute, Batch, LocalQueues},
};

pub(crate) const FUNCTION_TIMEOUT: Duration = Duration::from_secs(60);
/// Renewed while a batch runs. If its process hangs, its messages come back this soon, just after a default lease ends.
const VISIBILITY: Duration = Duration::from_secs(20);
const RENEW_EVERY: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(20);
/// Batches that end this soon after a delete share the next one, with its commit and its sync.
const BETWEEN_DELETES: Duration = Duration::from_millis(20);

const BATCH_MESSAGES: usize = 32;
const GROUP_MESSAGES: usize = 128;
const QUEUE_MESSAGES: usize = 400;
/// A large message counts as one more for each of these, which bounds memory.
const BYTES_PER_MESSAGE: usize = 64 * 1024;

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
    /// Each running batch's group and weight.
    loads: HashMap<Id, (String, usize)>,
    last_group: String,
}

impl Dispatcher {
    pub fn new(engine: Arc<Instance>, queues: Arc<LocalQueues>, queue: Queue, handler: Handler) -> Self {
        Self {
            engine,
            queues,
            queue,
            handler,
            running: JoinSet::new(),
            loads: HashMap::new(),
            last_group: String::new(),
        }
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
            let pause = match self.start_batch().await {
                Ok(true) => continue,
                Ok(false) => POLL,
                Err(error) => {
                    tracing::error!(event = "queue.failed", queue = self.queue.name(), error = with_causes(&error));
                    Duration::from_secs(1)
                }
            };
            tokio::select! {
                Some(ended) = self.running.join_next_with_id() => self.end(ended, &handled),
                () = sent => {}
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
        self.loads.remove(&id);
        handled.send(handles).ok();
    }

    async fn start_batch(&mut self) -> Result<bool> {
        let mut by_group = HashMap::<String, usize>::new();
        for (group, weight) in self.loads.values() {
            *by_group.entry(group.clone()).or_default() += weight;
        }
        let free = QUEUE_MESSAGES.saturating_sub(by_group.values().sum());
        // No group takes more than is left for the others, so there is room for one that has just come.
        let (share, in_turn) = (GROUP_MESSAGES.min(free.div_ceil(2)), self.queue.is_fifo());
        let room = move |group: &str| match by_group.get(group) {
            None if in_turn && free > 0 => fifo::BATCH_MESSAGES,
            _ if in_turn => 0,
            // Or else a small batch would leave room for only a small one, for as long as the backlog lasts.
            Some(taken) if taken + BATCH_MESSAGES / 2 > share => 0,
            taken => (share - taken.unwrap_or(&0)).min(BATCH_MESSAGES),
        };
        let Some(batch) = self.queues.take(self.queue, self.last_group.clone(), VISIBILITY, room).await? else {
            return Ok(false);
        };
        self.last_group.clone_from(&batch.group);
        if !batch.messages.is_empty() {
            // Of an ordered batch, one message is under way at a time.
            let large: usize = batch.messages.iter().map(|message| message.body.len() / BYTES_PER_MESSAGE).sum();
            let weight = large + if in_turn { 1 } else { batch.messages.len() };
            let task = self.running.spawn(invoke(self.engine.clone(), self.queues.clone(), self.handler, batch));
            self.loads.insert(task.id(), (self.last_group.clone(), weight));
        }
        Ok(true)
    }
}

async fn settle(queues: &LocalQueues, mut unsettled: mpsc::UnboundedReceiver<Handled>, between: Duration) {
    let mut batches = Vec::new();
    while unsettled.recv_many(&mut batches, QUEUE_MESSAGES).await > 0 {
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
    let Batch { messages, mut attributes, sequenced, .. } = batch;
    let handles: Vec<_> = messages.iter().map(|message| (message.id.clone(), message.handle.clone())).collect();
    let mut event = SqsEvent::default();
    event.records = messages.into_iter().map(|message| record(attributes.remove(&message.id), message)).collect();
    for (record, Sequenced { group, sequence, redelivered }) in event.records.iter_mut().zip(sequenced) {
        let receives = (1 + u8::from(redelivered)).to_string();
        let said = [("MessageGroupId", group), ("SequenceNumber", sequence), ("ApproximateReceiveCount", receives)];
        record.attributes.extend(said.map(|(name, value)| (name.into(), value)));
    }
    let keep_hidden = async {
        loop {
            sleep(RENEW_EVERY).await;
            // At worst a message comes back early, and meets its own lease.
            queues.hide(handles.iter().map(|(_, handle)| handle.clone()).collect(), VISIBILITY).await.ok();
        }
    };
    let response = tokio::select! {
        response = handler.handle(&engine, event, engine.now() + FUNCTION_TIMEOUT) => response,
        never = keep_hidden => never,
    };
    let mut handled = Handled::default();
    for (id, handle) in handles {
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
