//! `dead-letter`: files and announces dead letters, and takes in what SQS redrives from the other two queues.

use std::time::Duration;

use futures_util::future::join;

use super::{Engine, Run, Saved, record::keeps_changing};
use crate::{
    Result,
    delivery::{Delivery, Filing, Reason, State},
    documents::MOST_RACES,
    event::Event,
    ids::{Carrier, DeliveryId},
    metrics::Count,
    ports::Incoming,
    ticket::{Ticket, Wakes},
    time::Time,
};

const STRANDED: &str = "SQS gave up on the message: first-attempt failed on it, or was throttled, too many times";

impl Engine {
    pub async fn dead_letter(&self, messages: &[Incoming], deadline: Time) -> Vec<String> {
        let run = &self.run(deadline, Duration::ZERO);
        let (mut tickets, mut redriven) = (Vec::new(), Vec::new());
        for (n, message) in messages.iter().enumerate() {
            match Ticket::parse(&message.body) {
                Some(ticket) => {
                    tickets.push(run.finish(n, &message.id, run.look_at(ticket.wakes, Carrier::of(&message.id))))
                }
                None => redriven.push((n, message)),
            }
        }
        // The usual path, with every task doomed: what is finished or safely waiting is found so and left alone.
        let strand = run.deliver_messages(redriven, |task| {
            task.doom.get_or_insert((Reason::Stranded, STRANDED.into()));
        });
        run.batch(messages, async { drop(join(run.all(tickets), strand).await) }).await
    }
}

impl Run<'_> {
    /// A notice, or a ticket that `retry` kept failing on. That one is scheduled again.
    async fn look_at(&self, wakes: Wakes, carrier: Carrier) -> Result<()> {
        match wakes {
            Wakes::Delivery { id, version } => self.look_at_delivery(&id, version, &carrier).await,
            Wakes::Gate { channel, .. } => self.change_gate(&channel, |gate| gate.visit.is_some()).await.map(drop),
            Wakes::Job { id, .. } => self.wake_job(&id).await,
        }
    }

    async fn look_at_delivery(&self, id: &DeliveryId, version: u64, carrier: &Carrier) -> Result<()> {
        let mut found = self.engine.ports.deliveries.get(id).await?;
        for _ in 0..MOST_RACES {
            let Some(record) = found.filter(|record| record.version == version || record.detail.carrier == *carrier)
            else {
                return Ok(());
            };
            // A redriven ticket, whose hand-off may have been cut short.
            if record.detail.carrier == *carrier && matches!(record.detail.state, State::Dead { .. }) {
                Box::pin(self.link_provider_id(&record)).await?;
            }
            match record.detail.state {
                State::Dead { filing: Filing::Announced, .. } => return Ok(()),
                State::Dead { reason, at, filing } => match self.file(&record, reason, at, filing).await? {
                    Saved::Won(_) => return Ok(()),
                    Saved::Lost(other) => found = other,
                },
                _ => return self.hand_off(&record, Duration::ZERO).await,
            }
        }
        Err(keeps_changing())
    }

    /// Announces first, so that a crash repeats the announcement rather than loses it. If the announcement fails, the
    /// dead letter is listed all the same, and the announcement stays owed.
    async fn file(&self, record: &Delivery, reason: Reason, at: Time, filing: Filing) -> Result<Saved> {
        self.ensure_lane(&record.key).await?;
        let announced = match Event::of_delivery(record) {
            Some(event) => self.announce(&event).await,
            None => Ok(()),
        };
        let mut next = record.to(State::Dead {
            reason,
            at,
            filing: if announced.is_ok() { Filing::Announced } else { Filing::Filed },
        });
        next.check_at = next.check_at.filter(|_| announced.is_err());
        next.expires_at.get_or_insert(self.now() + self.engine.settings.dead_retention);
        let saved = self.amend(next).await?;
        if filing == Filing::Unfiled && matches!(saved, Saved::Won(_)) {
            self.count(Count::DeadLettered);
            self.count(Count::DeadLetteredFor(reason));
            tracing::warn!(
                event = "deliveries.dead_lettered",
                count = 1,
                delivery_id = record.id.0,
                message_id = record.message_id,
                tenant = record.key.tenant,
                channel = record.key.channel,
                reason = reason.as_str(),
                attempts = record.attempts,
                error = record.last_error,
            );
        }
        announced.map(|()| saved)
    }
}
