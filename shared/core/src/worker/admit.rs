//! Whether a delivery may be attempted now. Being put off uses no attempt.

use std::{sync::Arc, time::Duration};

use super::{
    batch::Batch,
    task::{Origin, Queued, Task},
};
use crate::{
    Result,
    domain::{Address, Channel, ChannelKey, Destination, Event, Rate, RetryPolicy, Slot},
    flow::{
        Fresh, Run,
        places::{Patience, Place, Window},
        slots,
    },
    middleware::CHAIN_TIME_LIMIT,
    store::Count,
};

/// Time before the deadline for the claim and the record.
pub const WRITE_TIME: Duration = Duration::from_secs(2);

/// An activity this small is read before the wait for a place, so that it holds the place for less long.
const READ_EARLY_BYTES: usize = 16 << 10;

/// A channel as one batch uses it.
pub struct Route {
    pub channel: Arc<Channel>,
    pub key: ChannelKey,
    pub policy: RetryPolicy,
    pub aim: Destination,
    pub window: Arc<Window>,
    /// The time of the reads that come between a ticket and its slot.
    pub opened_in: Duration,
}

/// Reads the channel once for all of its deliveries, and gives them their slots. `None` if there is no such channel.
pub async fn open_route(
    batch: &Batch<'_>,
    address: &Address,
    share: usize,
    queue: &mut [Queued],
) -> Result<Option<Route>> {
    let Address::Channel(key) = address else { return Ok(None) };
    let _turn = batch.turns.acquire().await;
    let Some(channel) = batch.run.cached.channel_to_send_to(key, batch.run.settings).await? else { return Ok(None) };
    let opened_in = batch.run.now().since(batch.started);
    match channel.rate_limit {
        _ if channel.collects() => Box::pin(crate::flow::collecting::begin(&batch.run, &channel)).await?,
        Some(rate) => reserve_slots(batch, key, rate, queue).await?,
        None => queue.iter_mut().for_each(|queued| queued.slot = queued.source.slot().map(|(at, _)| at)),
    }
    let bytes = queue.iter().map(|queued| queued.source.bytes()).max().unwrap_or_default();
    let window = batch.instance.places.window(key, share, bytes);
    let aim = Destination { to: batch.run.ports.destinations.destination(&channel), request_bytes: None };
    Ok(Some(Route { policy: batch.instance.policy(&channel), aim, channel, key: key.clone(), window, opened_in }))
}

async fn is_held(run: &Run<'_>, key: &ChannelKey, has_slot: bool) -> Result<bool> {
    Ok(run.cached.gate(key, Fresh::Enough).await?.holds(run.now(), has_slot)
        && run.cached.gate(key, Fresh::ThisBatch).await?.holds(run.now(), has_slot))
}

/// Reserves a slot for every delivery that needs one and does not hold a good one.
async fn reserve_slots(batch: &Batch<'_>, key: &ChannelKey, rate: Rate, queue: &mut [Queued]) -> Result<()> {
    let (mut wanting, current) = (Vec::new(), Slot::Limit { interval_us: rate.interval_us() });
    for queued in queue {
        match (&queued.source.origin, queued.source.slot()) {
            _ if queued.former || queued.put_off.is_some() || queued.source.schedule.is_early(batch.run.now()) => {}
            (Origin::Probe(_) | Origin::Intake { failure: Some(_), .. }, _) => {}
            (_, Some((at, slot))) if slot == current && !slots::missed(at, rate, batch.run.now()) => {
                queued.slot = Some(at)
            }
            (_, slot) if is_held(&batch.run, key, slot.is_some()).await? => {}
            _ => wanting.push(queued),
        }
    }
    if !wanting.is_empty() {
        let slots = batch.instance.timelines.reserve(batch.run.ports, key, rate, wanting.len()).await?;
        wanting.into_iter().zip(slots).for_each(|(queued, slot)| queued.slot = Some(slot));
    }
    Ok(())
}

/// Waits for a slot that is near, and then for a place. The inner error is the event that puts the delivery off.
pub async fn admit<'a>(
    batch: &'a Batch<'_>,
    task: &Task,
    route: &'a Route,
) -> Result<Result<Place<'a>, Event<'static>>> {
    let (run, source, places) = (&batch.run, &task.queued.source, &batch.instance.places);
    batch.sleep_until(task.queued.near_slot(run.now()).unwrap_or_default()).await;
    let at_intake = matches!(source.origin, Origin::Intake { .. });
    let is_crowded = places.is_crowded(&route.window);
    if (route.channel.collects() || is_crowded || at_intake && hangs(run, &route.key).await?)
        && let Some(event) = put_off(batch, task, route).await?
    {
        return Ok(Err(event));
    }
    if is_crowded && source.bytes() <= READ_EARLY_BYTES {
        source.payload.load(&*run.ports.activities, &task.record).await?;
    }
    let patience = match &*run.ports.clock {
        // On a stack, `retry` has places of its own. It has nowhere to pass a delivery on to.
        _ if !at_intake => Patience::Endless,
        clock if source.fans_out && Arc::strong_count(&route.window) > 1 => Patience::Brief(clock),
        clock => Patience::WhileOthersEnd(clock),
    };
    let place = places.take((!source.is_probe()).then_some(&*route.window), source.bytes(), patience).await;
    Ok(match (put_off(batch, task, route).await?, place) {
        (Some(event), _) => Err(event),
        (None, Some(place)) => Ok(place),
        (None, None) => {
            run.count(Count::Deferred);
            Err(Event::Snooze { until: run.now(), slot: None })
        }
    })
}

/// A batch of new messages has many tenants', and none of them is to wait for such an endpoint's timeout.
async fn hangs(run: &Run<'_>, key: &ChannelKey) -> Result<bool> {
    Ok(run.cached.gate(key, Fresh::Enough).await?.hangs())
}

/// Why the delivery may not start at this moment.
pub async fn put_off(batch: &Batch<'_>, task: &Task, route: &Route) -> Result<Option<Event<'static>>> {
    let (run, source) = (&batch.run, &task.queued.source);
    if let Some(wait) = crate::flow::shapes::pause(run, &task.record).await? {
        return Ok(Some(wait));
    }
    if route.channel.collects() {
        return Ok(Some(Event::Hold { longest: route.channel.max_hold.0 }));
    }
    if source.is_probe() {
        return Ok(None);
    }
    if is_held(run, &route.key, source.slot().is_some()).await? {
        run.count(Count::Held);
        return Ok(Some(Event::Hold { longest: route.channel.max_hold.0 }));
    }
    let now = run.now();
    let (until, slot) = match (route.channel.rate_limit, task.queued.slot) {
        (Some(rate), Some(slot)) if slot > now + slots::TOLERANCE => {
            (slot, Some(Slot::Limit { interval_us: rate.interval_us() }))
        }
        (Some(rate), slot) if slot.is_none_or(|slot| slots::missed(slot, rate, now)) => (now, None),
        _ if route.window.is_closed() || !has_time_for(batch, route) => (now, None),
        _ if matches!(source.origin, Origin::Intake { .. }) && hangs(run, &route.key).await? => (now, None),
        _ => return Ok(None),
    };
    run.count(Count::Deferred);
    Ok(Some(Event::Snooze { until, slot }))
}

/// A function whose timeout is too short for the channel still makes progress, on shortened requests.
fn has_time_for(batch: &Batch<'_>, route: &Route) -> bool {
    let needed = route.policy.timeout() + CHAIN_TIME_LIMIT + WRITE_TIME;
    batch.deadline.since(batch.run.now()) >= needed.min(batch.deadline.since(batch.started) * 3 / 4)
}
