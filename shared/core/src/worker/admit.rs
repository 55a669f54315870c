//! Whether a delivery may be attempted now. Being put off uses no attempt.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use tokio::sync::SemaphorePermit;

use super::{
    batch::Batch,
    task::{Origin, Queued, Task},
};
use crate::{
    Result,
    domain::{Address, Channel, ChannelKey, Event, Rate, RetryPolicy, SLOT_WAIT, State},
    flow::{Fresh, Run, slots},
    middleware::CHAIN_TIME_LIMIT,
    store::Count,
};

/// Time before the deadline for the claim and the record.
pub const WRITE_TIME: Duration = Duration::from_secs(2);
/// A large activity takes one more place for each of these, which bounds the memory of a wide fan-out.
const BYTES_PER_PLACE: usize = 128 * 1024;

pub type Place<'a> = Option<SemaphorePermit<'a>>;

/// A channel as one batch uses it.
pub struct Route {
    pub channel: Arc<Channel>,
    pub key: ChannelKey,
    pub policy: RetryPolicy,
    /// A request timed out. Those still waiting go to the retry queue, so that the batch pays for one timeout.
    pub hung: AtomicBool,
}

/// Reads the channel once for all of its deliveries, and gives them their slots. `None` if there is no such channel.
pub async fn open_route(batch: &Batch<'_>, address: &Address, queue: &mut [Queued]) -> Result<Option<Route>> {
    let Address::Channel(key) = address else { return Ok(None) };
    let _turn = batch.turns.acquire().await;
    let Some(channel) = batch.run.cached.channel(key).await? else { return Ok(None) };
    if let Some(rate) = channel.rate_limit
        && !is_shut(&batch.run, key).await?
    {
        reserve_slots(batch, key, rate, queue).await?;
    }
    Ok(Some(Route { policy: batch.instance.policy(&channel), channel, key: key.clone(), hung: AtomicBool::new(false) }))
}

async fn is_shut(run: &Run<'_>, key: &ChannelKey) -> Result<bool> {
    Ok(run.cached.gate(key, Fresh::Enough).await?.is_shut(run.now())
        && run.cached.gate(key, Fresh::ThisBatch).await?.is_shut(run.now()))
}

/// Reserves a slot for every delivery that needs one and does not hold a good one.
async fn reserve_slots(batch: &Batch<'_>, key: &ChannelKey, rate: Rate, queue: &mut [Queued]) -> Result<()> {
    let (mut wanting, now) = (Vec::new(), batch.run.now());
    for queued in queue {
        match &queued.source.origin {
            Origin::Probe(_) | Origin::Intake { failure: Some(_), .. } => {}
            Origin::Intake { .. } => wanting.push(queued),
            Origin::Ticket { record, .. } => match *record.state() {
                State::Waiting { due_at, slot }
                    if slot == Some(rate.interval_us()) && !slots::missed(due_at, rate, now) =>
                {
                    queued.slot = Some(due_at)
                }
                _ => wanting.push(queued),
            },
        }
    }
    if !wanting.is_empty() {
        let slots = batch.instance.timelines.reserve(&*batch.run.ports.catalog, key, rate, wanting.len(), now).await?;
        wanting.into_iter().zip(slots).for_each(|(queued, slot)| queued.slot = Some(slot));
    }
    Ok(())
}

/// Waits for a slot that is near, and then for a place. The inner error is the event that puts the delivery off.
pub async fn admit<'a>(batch: &'a Batch<'_>, task: &Task, route: &Route) -> Result<Result<Place<'a>, Event<'static>>> {
    let (run, slot) = (&batch.run, task.queued.slot);
    let near = slot.filter(|slot| *slot <= run.now() + SLOT_WAIT);
    batch.sleep_until(near.unwrap_or_default()).await;
    let place = batch.places.acquire_many((1 + task.record.activity.bytes / BYTES_PER_PLACE) as u32).await.ok();
    if task.queued.source.is_probe() {
        return Ok(Ok(place));
    }
    if is_shut(run, &route.key).await? {
        run.count(Count::Held);
        return Ok(Err(Event::Hold { longest: route.channel.max_hold.0 }));
    }
    let now = run.now();
    let (until, slot) = match (route.channel.rate_limit, slot) {
        (Some(rate), Some(slot)) if slot > now + slots::TOLERANCE => (slot, Some(rate.interval_us())),
        (Some(rate), slot) if slot.is_none_or(|slot| slots::missed(slot, rate, now)) => (now, None),
        _ if route.hung.load(Ordering::Relaxed) || !has_time_for(batch, route) => (now, None),
        _ => return Ok(Ok(place)),
    };
    run.count(Count::Deferred);
    Ok(Err(Event::Snooze { until, slot }))
}

/// A function whose timeout is too short for the channel still makes progress, on shortened requests.
fn has_time_for(batch: &Batch<'_>, route: &Route) -> bool {
    let needed = route.policy.timeout() + CHAIN_TIME_LIMIT + WRITE_TIME;
    batch.deadline.since(batch.run.now()) >= needed.min(batch.deadline.since(batch.started) * 3 / 4)
}
