//! How large a backlog's next wave is. Waves double for as long as the endpoint keeps up, which a few deliveries of
//! the last one show.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::pace::LARGEST_WAVE;
use crate::{
    domain::{DeliveryId, Record, State, Time},
    store::Summary,
};

const FIRST_WAVE: usize = 10;
/// The step at which a wave is [`LARGEST_WAVE`]. Up to here only failures slow the ramp, since a queue alone can take a
/// second to give out a ticket.
pub const STEADY: u32 = 6;
const TOP: u32 = STEADY + 3;
const WATCHED: usize = 5;
/// A wave that is cut at once leaves an endpoint idle which would have taken it in little more than its second.
const TIME_TO_START: Duration = Duration::from_secs(2);

/// A wave after which more may be held.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FullWave {
    pub at: Time,
    /// Deliveries from all along it, up to its last, with the attempts that each had made.
    pub watched: Vec<(DeliveryId, u32)>,
}

/// 10, 20 and so on to 320, then 500, 1,000, 2,000 and 4,000.
pub fn size(step: u32) -> usize {
    if step < STEADY { FIRST_WAVE << step } else { LARGEST_WAVE << (step.min(TOP) - STEADY) }
}

/// The step after a wave. It stays near `cap`, the largest wave that the channel allows, so that a step back is felt.
pub fn advance(step: u32, cap: usize) -> u32 {
    step + u32::from(step <= TOP && size(step) / 2 < cap)
}

impl FullWave {
    pub fn of(wave: &[Summary], at: Time) -> Self {
        let mut watched: Vec<_> =
            wave.chunks(wave.len().div_ceil(WATCHED).max(1)).map(|part| &part[part.len() / 2]).collect();
        watched.pop();
        watched.extend(wave.last());
        Self { at, watched: watched.into_iter().map(|held| (held.id.clone(), held.attempts)).collect() }
    }

    /// Takes `step` back to half of this wave if most of it has failed, or has yet to start. `records` are the watched
    /// ones, as they are now.
    pub fn judge(&self, records: &[Option<Record>], step: u32) -> u32 {
        let ((failed, unstarted), halved) = (self.unsent(records), step.saturating_sub(2));
        if self.is_most(failed) {
            halved
        } else if self.is_most(failed + unstarted) {
            step.min(halved.max(STEADY))
        } else {
            step
        }
    }

    /// Whether it is too early to judge this wave, which is large and has mostly yet to start.
    pub(super) fn needs_time(&self, records: &[Option<Record>], step: u32, now: Time) -> bool {
        step > STEADY && now < self.at + TIME_TO_START && self.is_most(self.unsent(records).1)
    }

    /// Whether the next wave, at this step, will start soon: this one has, or the waves are still cut when they do not.
    pub(super) fn leaves_room(&self, records: &[Option<Record>], step: u32) -> bool {
        let (failed, unstarted) = self.unsent(records);
        step > STEADY || !self.is_most(failed + unstarted)
    }

    fn is_most(&self, count: usize) -> bool {
        count > self.watched.len() / 2
    }

    /// How many have failed again, and how many have yet to start.
    fn unsent(&self, records: &[Option<Record>]) -> (usize, usize) {
        let (mut failed, mut unstarted) = (0, 0);
        for ((_, attempts), record) in self.watched.iter().zip(records) {
            match record.as_ref().filter(|it| matches!(it.state(), State::Waiting { .. } | State::Held { .. })) {
                Some(record) if record.attempts > *attempts => failed += 1,
                Some(_) => unstarted += 1,
                None => {}
            }
        }
        (failed, unstarted)
    }
}
