//! Changing a gate, and having it visited. One ticket for the channel wakes each visit, and every change starts a new
//! turn, which makes older tickets void.

use super::{
    gate::{Gate, Visit},
    outbox::Outbox,
    run::Run,
};
use crate::{
    Result,
    domain::{Carrier, ChannelKey},
    store::Wakes,
};

/// Applies `change`, and if it changed anything, has the gate visited at once.
pub async fn change_gate(
    run: &Run<'_>,
    key: &ChannelKey,
    mut change: impl FnMut(&mut Gate) -> bool + Send,
) -> Result<bool> {
    let now = run.now();
    let visit = Visit { at: now, turn: run.ports.clock.token(), carrier: Carrier::default() };
    let apply = |old: Option<Gate>| {
        let mut gate = old.unwrap_or_else(|| Gate { channel: key.clone(), ..Gate::default() });
        Ok(change(&mut gate).then(|| Gate { visit: Some(visit.clone()), empty_visits: 0, changed_at: now, ..gate }))
    };
    let changed = run.documents.update(&key.to_string(), apply).await;
    run.cached.forget_gate(key);
    let Some(gate) = changed? else { return Ok(false) };
    schedule(&run.outbox, &gate).await.map(|()| true)
}

pub async fn schedule(outbox: &Outbox<'_>, gate: &Gate) -> Result<()> {
    let Some(visit) = &gate.visit else { return Ok(()) };
    let wakes = Wakes::Gate { channel: gate.channel.clone(), turn: visit.turn.clone() };
    // A group of its own, so that the visit does not queue behind the channel's backlog.
    outbox.wake_at(wakes, format!("gate-{}", gate.channel.group()), visit.at).await
}
