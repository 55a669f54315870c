//! `dead-letter`: files and announces dead letters, and takes in what SQS redrives from the other queues.

use std::time::Duration;

use futures_util::future::{BoxFuture, join};

use super::{batch::Batch, in_order, jobs, plan};
use crate::{
    Result,
    domain::{Carrier, ChannelKey, DeliveryId, Event, Filing, Reason, Record, State, Time, ids::CANARY_TENANT},
    flow::{Instance, Run, erased, shell, visits},
    store::{Count, Incoming, QueueAttributes, Ticket, Wakes, concurrently, ports::Sequenced},
};

const STRANDED: &str = "SQS gave up on the message: first-attempt failed on it, or was throttled, too many times";
const OVERTAKEN: &str = "later messages with its order key may have been sent before it";

pub fn dead_letter<'a>(
    instance: &'a Instance,
    messages: &'a [Incoming],
    attributes: &'a QueueAttributes,
    deadline: Time,
) -> BoxFuture<'a, Vec<String>> {
    Box::pin(async move {
        let batch = &Batch::new(instance, Run::new(instance), deadline);
        let (mut tickets, mut redriven) = (Vec::new(), Vec::new());
        for (n, message) in messages.iter().enumerate() {
            match Ticket::parse(&message.body) {
                Some(ticket) => tickets.push(async move {
                    batch.end_work([n], &message.id, look_at(&batch.run, ticket.wakes, Carrier::of(&message.id)).await)
                }),
                None if Ticket::is_of_a_later_release(&message.body) => {
                    batch.end_work([n], &message.id, Err(Ticket::too_new()))
                }
                None => redriven.push((n, message)),
            }
        }
        // The usual path, with every delivery failing: what is finished or safely waiting is found so and left alone.
        let strand = plan::deliver_messages(batch, redriven, attributes, Some((Reason::Stranded, STRANDED.into())));
        batch.handle(messages, join(concurrently(tickets), strand)).await
    })
}

/// What SQS redrives from the ordered queue. It has let each message's group go on, which nothing can undo.
pub fn dead_letter_in_order<'a>(
    instance: &'a Instance,
    messages: &'a [Incoming],
    sequenced: &'a [Sequenced],
    attributes: &'a QueueAttributes,
    deadline: Time,
) -> BoxFuture<'a, Vec<String>> {
    Box::pin(async move {
        let batch = &Batch::new(instance, Run::new(instance), deadline);
        for (message, Sequenced { group, .. }) in messages.iter().zip(sequenced) {
            batch.run.count(Count::Overtaken);
            tracing::warn!(event = "keys.overtaken", queue_id = message.id, group, error = OVERTAKEN);
        }
        let failure = (Reason::Stranded, format!("{STRANDED}; {OVERTAKEN}"));
        in_order::deliver(batch, messages, sequenced, attributes, Some(failure)).await
    })
}

/// A notice, or a ticket that `retry` kept failing on. That one is scheduled again.
async fn look_at(run: &Run<'_>, wakes: Wakes, carrier: Carrier) -> Result<()> {
    match wakes {
        Wakes::Delivery { id, version } => look_at_delivery(run, &id, version, &carrier).await,
        // Those that are still held get another with a later wave.
        Wakes::Held { ids } => {
            for id in &ids {
                Box::pin(look_at_delivery(run, id, Ticket::NO_VERSION, &carrier)).await?;
            }
            Ok(())
        }
        Wakes::Gate { channel, .. } => visits::change_gate(run, &channel, |gate| gate.visit.is_some()).await.map(drop),
        // The next sweep finds them again.
        Wakes::LongWaits { .. } => Ok(()),
        Wakes::Statements { hour, channels } => {
            tracing::error!(event = "statements.not_sent", hour = hour.to_string(), channels = channels.len());
            Ok(())
        }
        Wakes::Job { id, .. } | Wakes::Erasure { job: id } => jobs::wake(run, &id).await,
    }
}

async fn look_at_delivery(run: &Run<'_>, id: &DeliveryId, version: u64, carrier: &Carrier) -> Result<()> {
    let found = shell::read(run.ports, id).await?;
    let Some(record) = found.filter(|record| record.version == version || record.carrier == *carrier) else {
        return Ok(());
    };
    match *record.state() {
        _ if erased::of_record(run, &record).await?.is_some() => {
            shell::hand_off_again(run, record, Duration::ZERO).await
        }
        State::Dead { filing: Filing::Announced, .. } => Ok(()),
        // A failure receipt may have overtaken the answer, and a better one may be waiting under the provider's id.
        State::Dead { .. } if Box::pin(shell::link(run, &record)).await? => Ok(()),
        State::Dead { reason, filing, .. } => file(run, record, reason, filing).await,
        _ => shell::hand_off_again(run, record, Duration::ZERO).await,
    }
}

/// Announces first, so that a crash repeats the announcement rather than loses it. If the announcement fails, the dead
/// letter is listed all the same, and the announcement stays owed.
async fn file(run: &Run<'_>, record: Record, reason: Reason, from: Filing) -> Result<()> {
    let key = record.address.key();

    let announced = shell::announce_end(run, &record).await;
    let filing = Event::File { version: record.version, from, announced: announced.is_ok() };
    if shell::apply(run, Some(record.clone()), filing).await?.is_ok()
        && from == Filing::Unfiled
        && key.tenant != CANARY_TENANT
    {
        run.count(Count::DeadLetteredFor(reason));
        // An operator has asked for this one, so nobody is to be paged.
        if reason == Reason::Cancelled {
            return announced;
        }
        run.count(Count::DeadLettered);
        run.count(if is_a_customers_fault(run, &record, reason).await {
            Count::CustomerFault
        } else {
            Count::OwnFault
        });
        let ChannelKey { tenant, channel } = key;
        if let Some(position) = record.schedule.position.as_ref().filter(|_| record.holds_its_key()) {
            run.count(Count::Blocked);
            let (delivery_id, order_key) = (&record.id.0, &position.key);
            tracing::warn!(event = "keys.blocked", delivery_id, tenant, channel, order_key);
        }
        tracing::warn!(
            event = "deliveries.dead_lettered",
            count = 1,
            delivery_id = record.id.0,
            message_id = record.message_id,
            tenant,
            channel,
            reason = reason.as_str(),
            attempts = record.attempts,
            error = record.last_error,
            traceparent = record.attributes.traceparent(),
        );
    }
    announced
}

/// What a tenant's endpoint has refused or never taken. Where that cannot be told, it is the company's.
async fn is_a_customers_fault(run: &Run<'_>, record: &Record, reason: Reason) -> bool {
    let key = record.address.key();
    let may_be = matches!(reason, Reason::Rejected | Reason::Exhausted | Reason::Expired)
        && key.tenant != crate::domain::ids::DEFAULT_TENANT;
    may_be
        && run
            .cached
            .channel(&key)
            .await
            .ok()
            .flatten()
            .is_some_and(|channel| channel.internal.map_or(channel.event_types.is_some(), |own| !own))
}
