//! `retry`: acts on tickets. Channels are read afresh for each batch, so a fix takes effect at once.

use futures_util::future::{BoxFuture, join_all};

use super::{
    batch::Batch,
    carry::do_duty,
    dispatch::deliver,
    jobs, plan,
    task::{Origin, Queued, Source, Work},
};
use crate::{
    Result,
    domain::{
        Address, Carrier, ChannelKey, DeliveryId, State, Time, Token,
        message::{Malformed, owner},
    },
    flow::{Instance, Run, backlog, shell},
    store::{Incoming, Ticket, Wakes, concurrently},
};

const STRAY: &str = "this is not a ticket: messages belong on the intake queue, not the retry queue";

pub fn retry<'a>(instance: &'a Instance, messages: &'a [Incoming], deadline: Time) -> BoxFuture<'a, Vec<String>> {
    Box::pin(async move {
        let batch = &Batch::new(instance, Run::new(instance), deadline);
        let (mut reads, mut visits, mut steps, mut due) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let (mut erasures, mut crowds, mut statements, mut shared) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (n, message) in messages.iter().enumerate() {
            let end = move |result| batch.end_work([n], &message.id, result);
            let read = move |id: DeliveryId, version, visible_at| async move {
                match redeem(&batch.run, n, message, &id, version, visible_at).await {
                    Ok(Some(due)) => return Some(due),
                    other => end(other.map(drop)),
                }
                None
            };
            match Ticket::parse(&message.body) {
                Some(Ticket { wakes: Wakes::Delivery { id, version }, visible_at, .. }) => {
                    reads.push(read(id, Some(version), visible_at))
                }
                Some(Ticket { wakes: Wakes::Held { ids }, visible_at, .. }) => {
                    shared.extend(ids.iter().skip(1).map(|_| n));
                    reads.extend(ids.into_iter().map(|id| read(id, None, visible_at)));
                }
                Some(Ticket { wakes: Wakes::Gate { channel, turn }, .. }) => {
                    visits.push(async move { end(visit(batch, n, message, &channel, &turn).await) })
                }
                Some(Ticket { wakes: Wakes::Job { id, step }, .. }) => {
                    let carrier = Some(Carrier::of(&message.id));
                    steps.push(async move { end(jobs::step(instance, &batch.run, &id, step, carrier).await) })
                }
                Some(Ticket { wakes: Wakes::Erasure { job }, .. }) => {
                    erasures.push(async move { end(jobs::begin_erasure(&batch.run, &job, message.sent_at).await) })
                }
                Some(Ticket { wakes: Wakes::LongWaits { ids }, .. }) => {
                    crowds.push(async move { end(super::sweep::sweep_records(batch, ids).await.map(drop)) })
                }
                Some(Ticket { wakes: Wakes::Statements { hour, channels }, .. }) => statements
                    .push(async move { end(Box::pin(crate::flow::statement::send(&batch.run, hour, channels)).await) }),
                None if Ticket::is_of_a_later_release(&message.body) => end(Err(Ticket::too_new())),
                None => due.push(plan::malformed(n, message, owner(&message.body), Malformed::because(STRAY))),
            }
        }
        let deliveries = async {
            shared.into_iter().for_each(|n| batch.add_work(n));
            let mut work = Work::new();
            for (address, queued) in concurrently(reads).await.into_iter().flatten().chain(due) {
                work.entry(address).or_default().push(queued);
            }
            deliver(batch, work).await
        };
        batch
            .handle(
                messages,
                futures_util::future::join5(
                    deliveries,
                    join_all(visits),
                    join_all(steps),
                    join_all(erasures),
                    futures_util::future::join(join_all(crowds), join_all(statements)),
                ),
            )
            .await
    })
}

/// The delivery that a ticket stands for, if an attempt is due. A wave's ticket names no version.
async fn redeem(
    run: &Run<'_>,
    n: usize,
    message: &Incoming,
    id: &DeliveryId,
    version: Option<u64>,
    visible_at: Time,
) -> Result<Option<(Address, Queued)>> {
    let queue_lag = run.now().since(visible_at);
    let Some(record) = shell::read(run.ports, id).await? else { return Ok(None) };
    let is_held = matches!(record.state(), State::Held { .. });
    let version = version.unwrap_or(if is_held { record.version } else { Ticket::NO_VERSION });
    let due_since = match *record.state() {
        State::Waiting { due_at, .. } => Some(due_at),
        State::Held { .. } => Some(visible_at),
        _ => None,
    };
    Ok(do_duty(run, record, &Carrier::of(&message.id), Some(version), queue_lag).await?.map(|record| {
        let (address, origin) = (record.address.clone(), Origin::Ticket { version, record: Box::new(record) });
        (address, Queued::new(Source { due_since, queue_lag, ..Source::new(n, &message.id, origin) }, None))
    }))
}

async fn visit(batch: &Batch<'_>, n: usize, message: &Incoming, channel: &ChannelKey, turn: &Token) -> Result<()> {
    let owed = backlog::visit(&batch.run, channel, turn, &Carrier::of(&message.id)).await?;
    if let Some(backlog::Owed::Batches) = owed {
        return Box::pin(super::batches::send(batch, channel)).await;
    }
    if let Some(backlog::Owed::Probe(held)) = owed {
        batch.add_work(n);
        let (address, probe) = (held.address.clone(), Source::new(n, &message.id, Origin::Probe(held)));
        deliver(batch, [(address, vec![Queued::new(probe, None)])].into()).await;
    }
    Ok(())
}
