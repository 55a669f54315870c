//! A visit to a gate. Each announces the gate's news, and then picks a probe or releases a wave. A held delivery has no
//! ticket until its wave.

use std::time::Duration;

use futures_util::future::try_join_all;

use super::{
    announce::announce,
    gate::{Gate, Visit},
    pace::Wave,
    ramp::{self, FullWave},
    run::Run,
    shell, visits,
};
use crate::{
    Result,
    domain::{Carrier, ChannelKey, Event, News, Provenance, Record, State, Time, Token, with_causes},
    store::{Count, Event as StatusEvent, Listing, Ports, Summary, Wakes, concurrently, index},
};

/// Why the gate of a channel that is gone is opened: what it holds then becomes dead letters.
pub const DELETED: &str = "the channel was deleted";
const WAVE_INTERVAL: Duration = Duration::from_secs(1);
/// In a larger wave, deliveries share their tickets.
const MOST_TICKETS: usize = 500;
const EMPTY_VISITS: u32 = 4;
const PROBE_CANDIDATES: usize = 50;
/// When the next probe goes if this one never reports.
const PROBE_LOST: Duration = Duration::from_secs(60);
const ANNOUNCE_AGAIN: Duration = Duration::from_secs(60);

/// What a visit leaves to its caller.
pub enum Owed {
    Probe(Box<Record>),
    Batches,
}

pub async fn visit(run: &Run<'_>, key: &ChannelKey, turn: &Token, carrier: &Carrier) -> Result<Option<Owed>> {
    let Some(mut gate) = run.documents.read::<Gate>(&key.to_string()).await? else { return Ok(None) };
    match &gate.visit {
        Some(visit) if visit.turn == *turn && visit.at <= run.now() => {}
        // Early, or a redelivery of the ticket whose visit may not have sent the next one.
        Some(visit) if visit.turn == *turn || visit.carrier == *carrier => {
            return visits::schedule(&run.outbox, &gate).await.map(|()| None);
        }
        _ => return Ok(None),
    }
    if (gate.is_shut(run.now()) || gate.failing.is_some()) && run.cached.channel(key).await?.is_none() {
        let reopen = |stored: &mut Gate| stored.visit == gate.visit && stored.forget(DELETED, run.now());
        return visits::change_gate(run, key, reopen).await.map(|_| None);
    }
    let told = announce_news(run, key, &gate.news).await;
    gate.news.retain(|news| !told.contains(news));
    let (next, probe) = probe_or_release(run, &mut gate).await?;
    let reminder = (!gate.news.is_empty()).then(|| run.now() + ANNOUNCE_AGAIN);
    let at = next.into_iter().chain(reminder).min();
    gate.visit = at.map(|at| Visit { at, turn: run.ports.clock.token(), carrier: carrier.clone() });

    let finish = |stored: Option<Gate>| {
        Ok(match stored {
            Some(stored) if stored.visit.as_ref().is_some_and(|visit| visit.turn == *turn) => Some(gate.clone()),
            Some(mut changed) if !told.is_empty() => {
                changed.news.retain(|news| !told.contains(news));
                Some(changed)
            }
            _ => None,
        })
    };
    if run.documents.update(&key.to_string(), finish).await?.as_ref() != Some(&gate) {
        return Ok(None);
    }
    visits::schedule(&run.outbox, &gate).await.map(|()| probe)
}

/// Announces changes of state, and answers those that got out. A failing topic must not keep deliveries held.
async fn announce_news(run: &Run<'_>, key: &ChannelKey, news: &[News]) -> Vec<News> {
    let mut told = Vec::new();
    for item in news {
        if let Err(error) =
            announce(run, &StatusEvent::of_channel(key, item), Provenance::new(item.at, Vec::new(), None)).await
        {
            tracing::warn!(event = "announcement.failed", channel = %key, error = with_causes(&error));
            break;
        }
        run.count(Count::Channel(item.change));
        tracing::warn!(event = item.change.name(), tenant = key.tenant, channel = key.channel, why = item.why);
        told.push(item.clone());
    }
    told
}

/// Releases a wave or picks a probe. Answers when to look again, and the probe.
async fn probe_or_release(run: &Run<'_>, gate: &mut Gate) -> Result<(Option<Time>, Option<Owed>)> {
    let now = run.now();
    if gate.opens_at(now) != Some(now) {
        return Ok((gate.opens_at(now), None));
    }
    let key = &gate.channel.clone();
    if gate.collecting.is_some() {
        match run.cached.channel(key).await?.filter(|channel| channel.collects()) {
            None => gate.collecting = None,
            Some(channel) => {
                let found = Box::pin(super::collecting::visit(run, gate, &channel)).await?;
                gate.empty_visits = if found.is_none() { gate.empty_visits + 1 } else { 0 };
                let pause = if channel.is_polled() { WAVE_INTERVAL * 15 } else { WAVE_INTERVAL };
                let (next, sends) = found.unwrap_or((now + pause, false));
                return Ok(((gate.empty_visits < EMPTY_VISITS).then_some(next), sends.then_some(Owed::Batches)));
            }
        }
    }
    let mut probe = None;
    let listed = match &mut gate.circuit {
        Some(circuit) => {
            let mut candidates = held(run.ports, key, circuit.cursor.as_deref(), PROBE_CANDIDATES).await?;
            if candidates.is_empty() && circuit.cursor.is_some() {
                candidates = held(run.ports, key, None, PROBE_CANDIDATES).await?;
            }
            circuit.cursor =
                candidates.get(PROBE_CANDIDATES - 1).map(|last| index::position(last.created_at, &last.id));
            if let Some(freshest) = candidates.iter().min_by_key(|held| held.attempts) {
                probe =
                    shell::read(run.ports, &freshest.id).await?.filter(|it| matches!(it.state(), State::Held { .. }));
            }
            if probe.is_some() {
                circuit.probe_at = now + PROBE_LOST;
            }
            candidates.len()
        }
        None => match gate.last_wave.as_ref().map(|last| last.at + WAVE_INTERVAL) {
            // A change of the gate has brought this visit forward.
            Some(next) if now < next => return Ok((Some(next), None)),
            _ => match release_wave(run, gate, now).await? {
                Some(listed) => listed,
                None => return Ok((Some(now + WAVE_INTERVAL / 4), None)),
            },
        },
    };
    gate.empty_visits = if listed == 0 { gate.empty_visits + 1 } else { 0 };
    let next = if probe.is_some() { now + PROBE_LOST } else { now + WAVE_INTERVAL };
    Ok(((gate.empty_visits < EMPTY_VISITS).then_some(next), probe.map(|held| Owed::Probe(Box::new(held)))))
}

/// The oldest held deliveries after a position.
pub async fn held(ports: &Ports, key: &ChannelKey, after: Option<&str>, limit: usize) -> Result<Vec<Summary>> {
    Listing::backlog(ports, key, after).await?.take(limit).await
}

/// Answers how many it found held, or `None` if the last wave needs more time.
async fn release_wave(run: &Run<'_>, gate: &mut Gate, began: Time) -> Result<Option<usize>> {
    let release_rate = run.cached.channel(&gate.channel).await?.and_then(|channel| channel.release_rate);
    let cap = release_rate.map_or(usize::MAX, |rate| rate.whole_per_second().max(1));
    // A wave that will start soon gets its tickets with no write. It stays held meanwhile, so the next goes on after it.
    // Once the waves have reached the end, they begin again at the oldest, and release what is still there.
    let (mut after, mut starts_soon) = (None, false);
    gate.waves = match gate.last_wave.take() {
        Some(last) => {
            let records = try_join_all(last.watched.iter().map(|(id, _)| shell::read(run.ports, id))).await?;
            if last.needs_time(&records, gate.waves, began) {
                gate.last_wave = Some(last);
                return Ok(None);
            }
            let (step, end) = (last.judge(&records, gate.waves), records.last().and_then(Option::as_ref));
            after = end.filter(|_| gate.changed_at <= last.at).map(|end| index::position(end.created_at, &end.id));
            starts_soon = last.leaves_room(&records, step);
            step
        }
        None => gate.waves.min(ramp::STEADY),
    };
    let paced = gate.pace.next_wave().map(|wave| Wave { size: wave.size.min(cap), ..wave });
    let size = paced.map_or(ramp::size(gate.waves).min(cap), |wave| wave.size);
    let after = after.filter(|_| paced.is_none());
    let mut wave = held(run.ports, &gate.channel, after.as_deref(), size).await?;
    let (filled, attempts) = (wave.len() == size, wave.iter().map(|held| held.attempts).max().unwrap_or_default());
    let paced = paced.map(|wave| wave.after(attempts));
    wave.truncate(paced.map_or(size, |wave| wave.size));
    let now = run.now();
    let released = if starts_soon && after.is_some() {
        let wake = |some: &[Summary]| {
            let ids = some.iter().map(|held| held.id.clone()).collect();
            run.outbox.wake_at(Wakes::Held { ids }, gate.channel.clone(), now)
        };
        let tickets = wave.chunks(size.div_ceil(MOST_TICKETS)).map(wake);
        concurrently(tickets.collect()).await.into_iter().collect::<Result<()>>().map(|()| wave.len())?
    } else {
        let release = async |(n, held): (usize, &Summary)| {
            let slot = paced.map(|wave| now + WAVE_INTERVAL * u32::from(wave.spaced) * n as u32 / wave.size as u32);
            let record = shell::read(run.ports, &held.id).await?;
            Ok(usize::from(shell::apply(run, record, Event::Release { slot }).await?.is_ok()))
        };
        concurrently(wave.iter().enumerate().map(&release).collect()).await.into_iter().sum::<Result<_>>()?
    };
    match paced {
        Some(_) => gate.pace.released(released, filled),
        None if wave.is_empty() => {}
        None => {
            (gate.waves, gate.last_wave) = (ramp::advance(gate.waves, cap), filled.then(|| FullWave::of(&wave, began)))
        }
    }
    Ok(Some(wave.len()))
}
