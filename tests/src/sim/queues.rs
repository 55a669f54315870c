//! The queues in memory, with SQS's visibility, redrive and refusals.

use std::{collections::BTreeSet, time::Duration};

use async_trait::async_trait;
use doorstep_core::{
    Error, Result,
    domain::ids::Carrier,
    store::{
        ports::{
            Alert, Depth, Incoming, Outgoing, Queue, QueueAttributes, Queues, Sequenced, Withdrawn, send_in_rounds,
        },
        withdrawal::{Erasable, ErasureTarget},
    },
};

use super::{
    Fault, Invariant,
    link::{Access, Link},
    services::{Posted, Stored},
    setup::Store,
    state::State,
};

/// Why SQS would refuse the message. It is written from SQS's rules, not with the engine's idea of them.
fn refusal(message: &Outgoing) -> Option<&'static str> {
    let allowed = |c: char| matches!(c as u32, 0x9 | 0xA | 0xD | 0x20..=0xD7FF | 0xE000..=0xFFFD | 0x10000..);
    let group = (1..=128).contains(&message.group.len()) && message.group.bytes().all(|b| b.is_ascii_graphic());
    let rules = [
        (message.delay_seconds <= 900, "a delay can be at most 900 s"),
        ((1..=1 << 20).contains(&message.body.len()), "a body must be 1 byte to 1 MiB"),
        (message.body.chars().all(allowed), "the body has a character that SQS does not allow"),
        (group, "a group must be 1 to 128 ASCII letters, digits and marks"),
    ];
    rules.into_iter().find(|(holds, _)| !holds).map(|(_, why)| why)
}

impl State {
    /// Answers the queue's id for the message.
    pub fn enqueue(&mut self, queue: Queue, body: String, delay: Duration) -> String {
        self.enqueue_in(None, queue, body, delay)
    }

    pub fn enqueue_in(&mut self, group: Option<String>, queue: Queue, body: String, delay: Duration) -> String {
        self.queues.last_number += 1;
        let (number, now) = (self.queues.last_number, self.now());
        let late = if self.strikes(Fault::LateMessage) { self.millis(..120_000) } else { Duration::ZERO };
        let visible_at = now + delay + late + self.setup.queue_lag;
        self.note(|| format!("  q{number} on {} for {visible_at}: {body}", queue.name()));
        self.ledger.withdrawals.queued_at.insert(Carrier::of(&format!("q{number}")), now);
        self.queues
            .line(queue)
            .insert(number, Stored { body, sent_at: now, visible_at, receives: 0, group, fair_group: None });
        format!("q{number}")
    }

    pub fn receive(&mut self, queue: Queue, most: usize, hide: Duration) -> Vec<Incoming> {
        self.receive_in_order(queue, most, hide).0
    }

    /// A standard queue says nothing of order.
    pub fn receive_in_order(&mut self, queue: Queue, most: usize, hide: Duration) -> (Vec<Incoming>, Vec<Sequenced>) {
        let (now, mut batch, mut sequenced, mut taken) = (self.now(), Vec::new(), Vec::new(), BTreeSet::new());
        while batch.len() < if queue.is_fifo() { most.min(10) } else { most }
            && let Some((_, number)) = match self.setup.fair_queues && !queue.is_fifo() {
                true => self.queues.line(queue).next_fairly(now),
                false => self.queues.line(queue).next(&taken),
            }
            .filter(|(at, _)| *at <= now)
        {
            let message = self.queues.line(queue).remove(number).expect("the two maps agree");
            if !matches!(queue, Queue::Quarantine | Queue::OrderedDeadLetter)
                && message.receives >= self.setup.max_receives
            {
                let (target, path) = match queue {
                    Queue::Intake => (Queue::DeadLetter, "an intake message was redriven"),
                    Queue::Retry => (Queue::DeadLetter, "a ticket was redriven"),
                    Queue::Ordered => {
                        self.ledger.order.redriven.insert(format!("q{number}"));
                        (Queue::OrderedDeadLetter, "an ordered message was redriven")
                    }
                    _ => (Queue::Quarantine, "a message went to quarantine"),
                };
                self.reach(path);
                self.note(|| format!("q{number} is redriven to {}", target.name()));
                self.queues.line(target).insert(number, Stored { receives: 0, ..message });
                continue;
            }
            let (id, handle) = (format!("q{number}"), number.to_string());
            if let Some(group) = message.group.clone() {
                taken.insert(number);
                sequenced.push(Sequenced {
                    group,
                    sequence: handle.clone(),
                    redelivered: message.receives > 0,
                    hidden_until: None,
                });
                self.ledger.order.receives.entry(id.clone()).or_default().push(now);
            }
            batch.push(Incoming { id, body: message.body.clone(), sent_at: Some(message.sent_at), handle });
            let visible_at = now + if self.strikes(Fault::Duplicate) { self.millis(1..1000) } else { hide };
            self.queues.line(queue).insert(number, Stored { visible_at, receives: message.receives + 1, ..message });
        }
        (batch, sequenced)
    }

    pub fn delete(&mut self, queue: Queue, handle: &str) {
        let Ok(number) = handle.parse() else { return };
        if let Some(message) = self.queues.line(queue).remove(number)
            && self.strikes(Fault::Duplicate)
        {
            let visible_at = self.now() + self.millis(..60_000);
            self.queues.line(queue).insert(number, Stored { visible_at, ..message });
        }
    }

    fn send(&mut self, queue: Queue, message: &Outgoing) -> Result<()> {
        let failed = |why| Err(Error::machinery(format!("send to the {} queue", queue.name()), why));
        if let Some(why) = refusal(message) {
            self.violate(Invariant::AwsAcceptsIt, why.into());
            return failed(why);
        }
        if self.strikes(Fault::PartialBatch) {
            return failed("a simulated fault");
        }
        let (group, delay) =
            (queue.is_fifo().then(|| message.group.clone()), Duration::from_secs(message.delay_seconds.into()));
        let id = self.enqueue_in(group, queue, message.body.clone(), delay);
        let number = self.queues.last_number;
        self.queues.line(queue).messages.entry(number).and_modify(|it| it.fair_group = Some(message.group.clone()));
        self.saw_send(queue, id, message);
        let at = self.now();
        self.queues.posted.push(Posted { queue, at, message: message.clone() });
        Ok(())
    }

    fn withdraw(&mut self, target: &ErasureTarget) -> Withdrawn {
        let (now, mut withdrawn) = (self.now(), Withdrawn::default());
        for queue in Queue::every() {
            let takes = |(number, it): &(&u64, &Stored)| {
                Erasable::read(&format!("q{number}"), it.sent_at, &it.body).is_some_and(|it| target.takes(&it))
            };
            let taken = self.queues.line(queue).messages.iter().filter(takes);
            for (number, held) in
                Vec::from_iter(taken.map(|(number, it)| (*number, it.receives > 0 && it.visible_at > now)))
            {
                if held {
                    withdrawn.in_flight = true;
                } else {
                    self.queues.line(queue).remove(number);
                    self.note(|| format!("  q{number} is withdrawn"));
                    self.reach("an erasure took a message off its queue");
                    self.ledger.order.redriven.remove(&format!("q{number}"));
                    withdrawn.messages += 1;
                }
            }
        }
        withdrawn
    }

    fn depth(&mut self, queue: Queue) -> Depth {
        let (now, mut depth) = (self.now(), Depth::default());
        for message in self.queues.line(queue).messages.values() {
            match message.receives {
                _ if message.visible_at <= now => depth.ready += 1,
                0 => depth.delayed += 1,
                _ => depth.in_flight += 1,
            }
        }
        depth
    }
}

#[async_trait]
impl Queues for Link {
    async fn send(&self, queue: Queue, messages: &[Outgoing]) -> Vec<Result<()>> {
        let batch = messages.to_vec();
        let send = move |state: &mut State| batch.iter().map(|message| state.send(queue, message)).collect();
        let sent = self.call(("queues.send", queue.name()), Access::Send, send).await;
        sent.unwrap_or_else(|error| vec![Err(error); messages.len()])
    }

    async fn send_in_order(&self, messages: &[Outgoing]) -> Vec<Result<()>> {
        send_in_rounds(self, messages).await
    }

    async fn receive(&self, queue: Queue, hide: Duration) -> Result<(Vec<Incoming>, QueueAttributes)> {
        let receive = move |state: &mut State| (state.receive(queue, 10, hide), QueueAttributes::new());
        self.call(("queues.receive", queue.name()), Access::Send, receive).await
    }

    async fn delete(&self, queue: Queue, handle: &str) -> Result<()> {
        let (call, handle) = (("queues.delete", handle), handle.to_string());
        self.call(call, Access::Send, move |state| state.delete(queue, &handle)).await
    }

    async fn reveal(&self, queue: Queue, handle: &str) -> Result<()> {
        let number = handle.parse().unwrap_or_default();
        self.call(("queues.reveal", handle), Access::Send, move |state| {
            let (visible_at, line) = (state.now(), state.queues.line(queue));
            if let Some(message) = line.remove(number) {
                line.insert(number, Stored { visible_at, ..message });
            }
        })
        .await
    }

    async fn depth(&self, queue: Queue) -> Result<Depth> {
        self.call(("queues.depth", queue.name()), Access::Send, move |state| state.depth(queue)).await
    }

    async fn withdraw(&self, target: &ErasureTarget) -> Result<Option<Withdrawn>> {
        if self.shared.lock().setup.store == Store::Keyed {
            return Ok(None);
        }
        let target = target.clone();
        self.call(("queues.withdraw", ""), Access::Send, move |state| Some(state.withdraw(&target))).await
    }

    async fn alerts(&self) -> Vec<Alert> {
        Vec::new()
    }
}
