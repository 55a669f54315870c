//! Keeps what an attempt sent, for a channel with `tracking: full`.

use std::time::Duration;

use super::batch::Batch;
use crate::{
    domain::{Activity, Attempted, DAY, Outcome, Record, Tracking, Trouble, with_causes},
    store::{KeptRequest, RequestRecorder, SentRequest, origin::Origin},
};

/// The attempt's result waits for this, and must not be lost to it.
const TRIES: u32 = 3;
const BETWEEN_TRIES: Duration = Duration::from_millis(100);

pub fn witness(tracking: Tracking) -> RequestRecorder {
    if tracking == Tracking::Full { RequestRecorder::watching() } else { RequestRecorder::default() }
}

/// The request that was made, if it is to be kept. Of an adapter that does not say, it is what the adapter was given.
pub fn request(witness: &RequestRecorder, given: &Activity, attempted: &Attempted) -> Option<SentRequest> {
    let answer = attempted.answer;
    let answered = answer.status.is_some() || matches!(answer.outcome, Outcome::Accepted { .. });
    let started = !matches!(answer.outcome, Outcome::Unavailable { trouble: Trouble::Local, .. });
    let handed_on = || SentRequest { body: given.as_str().into(), ..SentRequest::default() };
    witness.take().filter(|_| started).or_else(|| (answered && attempted.tracking == Tracking::Full).then(handed_on))
}

/// Answers the size of what was stored.
pub async fn keep(batch: &Batch<'_>, record: &Record, attempted: &Attempted<'_>, text: String) -> Option<usize> {
    let (_turn, run) = (batch.turns.acquire().await, &batch.run);
    let kept_for = match attempted.answer.outcome {
        Outcome::Accepted { .. } => run.settings.sent_retention + DAY,
        _ => run.settings.sent_retention.max(run.settings.dead_retention) + DAY * 8,
    };
    let key = KeptRequest::key(&record.id, attempted.started);
    for _ in 0..TRIES {
        match run.ports.activities.keep(&key, &text, attempted.ended + kept_for, Some(&Origin::of(record))).await {
            Ok(()) => return Some(text.len()),
            Err(error) => {
                tracing::warn!(event = "request.not_kept", delivery_id = record.id.0, error = with_causes(&error))
            }
        }
        run.ports.clock.sleep(BETWEEN_TRIES).await;
    }
    None
}
