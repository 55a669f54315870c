//! Applies a transition's [`Change`]: what must be stored first, the guarded write, then the hand-offs. Workers, the
//! sweep, replays and receipts all write records here.

use std::time::Duration;

use super::{announce::announce, cache::Fresh, lines::Line, payload::Payload, provider_ids, run::Run, visits};
use crate::{
    Error, Result,
    domain::{Change, DeliveryId, Effect, Event, Record, Refusal, State, transition},
    store::{Delivery, Event as StatusEvent, MOST_RACES, Ports, Put, Queue, Wakes, fit_one_write_unit, tags},
};

/// Lateness of the queue that a slot's tolerance absorbs.
const USUAL_QUEUE_LAG: Duration = Duration::from_millis(100);

pub enum Saved {
    Won(Change),
    /// Someone else wrote first, or deleted the record.
    Lost(Option<Record>),
}

pub async fn read(ports: &Ports, id: &DeliveryId) -> Result<Option<Record>> {
    Ok(ports.deliveries.get(id).await?.map(Record::from))
}

/// Has the event happen to the record, again if another writer came first, and makes the hand-offs.
pub async fn apply(run: &Run<'_>, mut record: Option<Record>, event: Event<'_>) -> Result<Result<(), Refusal>> {
    let payload = Payload::default();
    for _ in 0..MOST_RACES {
        let change = match transition(record.as_ref(), event, &run.context(None)) {
            Ok(change) => change,
            Err(refusal) => return Ok(Err(refusal)),
        };
        match write(run, change, &payload).await? {
            Saved::Won(change) => return hand_off(run, &change, Duration::ZERO).await.map(Ok),
            Saved::Lost(found) => record = found,
        }
    }
    Err(keeps_changing())
}

/// Ends a loop that has lost every race for a record.
pub fn keeps_changing() -> Error {
    Error::Conflict("the record keeps changing".into())
}

/// Writes the record on top of the write that was last seen, once its activity is safe.
pub async fn write(run: &Run<'_>, mut change: Change, payload: &Payload) -> Result<Saved> {
    let (record, over) = (&change.record, change.record.token.clone());
    let mut kept_until = record.activity.kept_until;
    if let Some(&Effect::StoreActivity { needed, until, required }) = change.effects.first() {
        // A repeat of a message must not store what has been erased, even for a moment: it could crash in that moment.
        if over.is_none()
            && let Some(found) = read(run.ports, &record.id).await?
        {
            return lose(run, record, Some(found)).await;
        }
        kept_until = payload.keep(&*run.ports.activities, record, needed, until).await?;
        if required && kept_until < Some(needed) {
            return Err(Error::Conflict(format!("the activity of {} is no longer stored", record.id)));
        }
    }
    let start = payload.start_for(&*run.ports.activities, record).await?;
    let tagged_until = change.effects.iter().find_map(|effect| match *effect {
        Effect::StoreTags { needed, until } if record.tagged_until < Some(needed) => Some(until),
        _ => None,
    });
    if let Some(until) = tagged_until {
        Box::pin(tags::keep(run.ports, record, until)).await?;
        change.record.mark_tagged(until);
    }
    change.record.mark_stored(run.ports.clock.token(), kept_until, start);
    let mut stored = Delivery::from(&change.record);
    fit_one_write_unit(&mut stored);
    let found = match run.ports.deliveries.put(&stored, over.as_ref()).await? {
        // The SDK repeats a write whose reply was lost, and the repeat then fails its own condition.
        Put::Found(found) if found.as_ref().is_none_or(|found| found.token != stored.token) => found.map(Record::from),
        _ => return Ok(Saved::Won(change)),
    };
    lose(run, &change.record, found).await
}

async fn lose(run: &Run<'_>, own: &Record, found: Option<Record>) -> Result<Saved> {
    // A worker that an erasure overtook has just stored the activity again, or did so on an earlier try.
    if found.as_ref().is_some_and(|found| found.erased && found.activity.is_same_text(&own.activity)) {
        Box::pin(Payload::remove(&*run.ports.activities, own)).await?;
    }
    Ok(Saved::Lost(found))
}

/// `queue_lag` is how late the retry queue was last seen to run.
pub async fn hand_off(run: &Run<'_>, Change { record, effects }: &Change, queue_lag: Duration) -> Result<()> {
    let wake = |queue, wait| {
        let wakes = Wakes::Delivery { id: record.id.clone(), version: record.version };
        Box::pin(run.outbox.wake(queue, wakes, record.address.key().group(), wait))
    };
    let then = |event| Box::pin(apply(run, Some(record.clone()), event));
    for effect in effects {
        match *effect {
            Effect::StoreActivity { .. } | Effect::StoreTags { .. } => {}
            Effect::Ticket { at, slot: false } => wake(Queue::Retry, at.since(run.now())).await?,
            // A slot that is missed is lost, so its ticket aims at the second before it. Without the allowance for
            // lag, a slow queue would miss every slot for ever.
            Effect::Ticket { at, slot: true } => {
                let early = at - queue_lag.saturating_sub(USUAL_QUEUE_LAG);
                wake(Queue::Retry, Duration::from_secs(early.since(run.now()).as_secs())).await?
            }
            Effect::Notice => wake(Queue::DeadLetter, Duration::ZERO).await?,
            Effect::RecheckGate if Box::pin(keeps_holding(run, record)).await? => {}
            Effect::RecheckGate => drop(then(Event::Release { slot: None }).await?),
            Effect::WakeNext => Box::pin(wake_next(run, record)).await?,
            Effect::LinkProviderId if Box::pin(link(run, record)).await? => break,
            Effect::LinkProviderId => {}
            Effect::Announce => Box::pin(announce_end(run, record)).await?,
            Effect::Settle { sent_at } => drop(then(Event::Settle { sent_at }).await?),
        }
    }
    Ok(())
}

/// Repeats whatever the record may still be owed.
pub async fn hand_off_again(run: &Run<'_>, record: Record, queue_lag: Duration) -> Result<()> {
    hand_off(run, &Change::unchanged(record, run.settings), queue_lag).await
}

/// Brings the record's line up to date with it.
pub async fn wake_next(run: &Run<'_>, record: &Record) -> Result<()> {
    let Some(line) = Line::of(record) else { return Ok(()) };
    if record.holds_its_key() {
        line.enter(run.ports, record).await?;
        return give_turn(run, &line).await.map(drop);
    }
    line.leave(run.ports, record).await?;
    match give_turn(run, &line).await? {
        // An earlier try may have given it its turn, and failed before its ticket.
        Some(head) if head.attempts == 0 && matches!(head.state(), State::Waiting { slot: None, .. }) => {
            Box::pin(hand_off_again(run, head, Duration::ZERO)).await
        }
        _ => Ok(()),
    }
}

/// Answers the head as it was found.
pub async fn give_turn(run: &Run<'_>, line: &Line) -> Result<Option<Record>> {
    let head = line.head(run.ports).await?;
    if let Some(State::InLine { .. }) = head.as_ref().map(Record::state) {
        Box::pin(apply(run, head.clone(), Event::Turn)).await?.ok();
    }
    Ok(head)
}

/// True if a receipt that came first has changed the record. That change has then made the hand-offs.
pub async fn link(run: &Run<'_>, record: &Record) -> Result<bool> {
    let Some(early) = provider_ids::link(run, record).await? else { return Ok(false) };
    Ok(Box::pin(apply(run, Some(record.clone()), Event::Receipt(&early))).await?.is_ok())
}

pub async fn announce_end(run: &Run<'_>, record: &Record) -> Result<()> {
    match StatusEvent::of_delivery(&record.into()) {
        Some(event) => announce(run, &event).await,
        None => Ok(()),
    }
}

/// Whether the gate is still shut. If so, makes sure that it will be visited.
async fn keeps_holding(run: &Run<'_>, held: &Record) -> Result<bool> {
    let key = held.address.key();
    let gate = run.cached.gate(&key, Fresh::Now).await?;
    let shut = gate.holds(run.now(), false);
    if shut && gate.is_unattended() {
        visits::change_gate(run, &key, |gate| gate.is_unattended()).await?;
    }
    Ok(shut)
}
