//! The one way a record is written: on top of the write that was last seen, and after its activity is safe.

use std::sync::Arc;

use super::{Payload, Run};
use crate::{
    Error, Result,
    delivery::{Delivery, State},
    ports::Put,
    text::one_line,
    time::{DAY, Time},
};

const ACTIVITY_START_BYTES: usize = 160;

pub(crate) enum Saved {
    Won(Delivery),
    /// Someone else wrote first, or deleted the record.
    Lost(Option<Delivery>),
}

/// Ends a loop that has lost every race for a record.
pub(super) fn keeps_changing() -> Error {
    Error::Conflict("the record keeps changing".into())
}

impl Run<'_> {
    /// Writes the record without a new version, so that its ticket stays good.
    pub(crate) async fn amend(&self, mut next: Delivery) -> Result<Saved> {
        let over = next.token.replace(self.engine.token());
        Ok(match self.engine.ports.deliveries.put(&next, over.as_ref()).await? {
            // The SDK repeats a write whose reply was lost, and the repeat then fails its own condition.
            Put::Found(Some(found)) if found.token == next.token => Saved::Won(next),
            Put::Found(found) => Saved::Lost(found),
            Put::Written => Saved::Won(next),
        })
    }

    /// Writes a change of state, with the times that follow from it.
    pub(crate) async fn advance(&self, mut next: Delivery, payload: &Payload) -> Result<Saved> {
        let (now, settings) = (self.now(), &self.engine.settings);
        let grace = settings.sweep_grace;
        let (waits_until, check_at, expires_at) = match next.detail.state {
            State::Waiting { due_at, .. } => (Some(due_at), Some(due_at + grace), None),
            State::Held { until } => (Some(until), Some(until), None),
            State::Dead { .. } => (Some(now), Some(now + grace), None),
            // Long after SQS has dropped its message, nothing can carry a first claim on.
            State::Sending { .. } if next.is_first_claim() => (None, None, Some(now + DAY * 60)),
            State::Sending { lease_until, .. } => (None, Some(lease_until + grace), None),
            State::Sent { at, .. } => (None, None, Some(at + settings.sent_retention)),
        };
        if let Some(until) = waits_until {
            self.keep_for_a_dead_letter(&mut next, payload, until).await?;
        }
        next.activity_start = match (&next.detail.state, payload.text.get()) {
            (State::Sent { .. }, _) => None,
            (_, Some(text)) if waits_until.is_some() => Some(one_line(text, ACTIVITY_START_BYTES)),
            _ => next.activity_start,
        };
        self.amend(Delivery { version: next.version + 1, updated_at: now, check_at, expires_at, ..next }).await
    }

    /// Keeps the activity for as long as a dead letter made at `dies_at` would need it. False if it is gone.
    pub(crate) async fn keep_for_a_dead_letter(
        &self,
        record: &mut Delivery,
        payload: &Payload,
        dies_at: Time,
    ) -> Result<bool> {
        let needed = dies_at + self.engine.settings.dead_retention + DAY;
        // Raising an expiry is billed by the whole item, so it is raised far enough to be done rarely.
        self.keep(record, payload, needed, needed + DAY * 7).await
    }

    /// For `tracking: full`.
    pub(super) async fn keep_for_a_sent_record(&self, record: &mut Delivery, payload: &Payload) -> Result<()> {
        let needed = self.now() + self.engine.settings.sent_retention;
        self.keep(record, payload, needed, needed + DAY).await.map(drop)
    }

    async fn keep(&self, record: &mut Delivery, payload: &Payload, needed: Time, until: Time) -> Result<bool> {
        let (activity, store) = (&record.detail.activity, &self.engine.ports.activities);
        if activity.kept_until >= Some(needed) {
            return Ok(true);
        }
        let mut kept_until = payload.kept_until.lock().await;
        if *kept_until < Some(needed) {
            let key = record.activity_key();
            match payload.text.get() {
                Some(text) => store.keep(&key, text, until).await?,
                None if activity.kept_until.is_some() && store.extend(&key, activity.bytes, until).await? => {}
                None => return Ok(false),
            }
            *kept_until = Some(until);
        }
        record.detail.activity.kept_until = *kept_until;
        Ok(true)
    }

    /// The activity's text; `None` if it was never stored or has expired.
    pub(crate) async fn load(&self, record: &Delivery, payload: &Payload) -> Result<Option<Arc<str>>> {
        let activity = &record.detail.activity;
        if !payload.text.initialized()
            && activity.kept_until.is_some()
            && let Some(text) = self.engine.ports.activities.get(&record.activity_key(), activity.bytes).await?
        {
            payload.text.set(text.into()).ok();
        }
        Ok(payload.text.get().cloned())
    }
}
