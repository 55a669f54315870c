//! Each channel's failures in a row. An instance counts them in its own memory, so a healthy channel costs nothing.

use std::{collections::BTreeMap, sync::Mutex, time::Duration};

use crate::{
    domain::{Channel, ChannelKey, Outcome, Time, Trouble},
    store::{lock, remembered},
};

/// A channel that has succeeded this lately is not failing.
const LATELY: Duration = Duration::from_secs(2);
/// In this long, an instance asks the table about a channel at most as often as a run has failures.
const ASKING_PERIOD: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Streaks(Mutex<BTreeMap<ChannelKey, Streak>>);

/// Requests since the last success, in the order in which they started. Errors often come back faster than successes,
/// and timeouts slower, so the order of the answers would show runs that never happened.
#[derive(Default)]
struct Streak {
    started: u64,
    /// `None` while the request is under way.
    requests: BTreeMap<u64, Option<FailedRequest>>,
    succeeded_at: Option<Time>,
    /// Since when, and how often.
    asked: (Time, u32),
}

#[derive(Clone, Copy)]
pub struct FailedRequest {
    pub at: Time,
    pub first_attempt: bool,
}

impl Streak {
    /// Notes a failure, and answers the run that it completes.
    fn fail(&mut self, place: u64, failure: FailedRequest, needed: usize) -> Option<Vec<FailedRequest>> {
        *self.requests.get_mut(&place)? = Some(failure);
        let before = self.requests.range(..place).rev().map_while(|(_, failure)| *failure);
        let run: Vec<_> = before.chain(self.requests.range(place..).map_while(|(_, failure)| *failure)).collect();
        (run.len() >= needed).then(|| {
            self.requests.clear();
            run
        })
    }
}

impl Streaks {
    /// The place in the channel's streak of a request that is about to start.
    pub fn join(&self, channel: &Channel) -> u64 {
        let mut streaks = lock(&self.0);
        let streak = remembered(&mut streaks, channel.key());
        streak.started += 1;
        streak.requests.insert(streak.started, None);
        streak.started
    }

    /// Answers the run of failures that this outcome completes. `failure` is `None` for an outcome that is none.
    pub fn leave(
        &self,
        channel: &Channel,
        place: u64,
        outcome: &Outcome,
        failure: Option<FailedRequest>,
    ) -> Option<Vec<FailedRequest>> {
        let mut streaks = lock(&self.0);
        let streak = streaks.get_mut(&channel.key())?;
        match (failure, outcome) {
            (Some(failure), _) => return streak.fail(place, failure, channel.circuit_breaker.failures as usize),
            (_, Outcome::Accepted { .. }) => streak.requests = streak.requests.split_off(&(place + 1)),
            _ => drop(streak.requests.remove(&place)),
        }
        None
    }

    /// Whether this outcome is worth asking the table about the failures that other instances have seen.
    pub fn should_ask(&self, channel: &Channel, outcome: &Outcome, now: Time) -> bool {
        let mut streaks = lock(&self.0);
        let streak = remembered(&mut streaks, channel.key());
        if let Outcome::Accepted { .. } = outcome {
            streak.succeeded_at = Some(now);
        }
        if streak.succeeded_at.is_some_and(|at| now < at + LATELY) {
            return false;
        }
        let (since, times) = streak.asked;
        streak.asked = if now < since + ASKING_PERIOD { (since, times + 1) } else { (now, 1) };
        streak.asked.1 <= channel.circuit_breaker.failures
    }
}

pub fn is_failure(outcome: &Outcome) -> bool {
    matches!(outcome, Outcome::Unavailable { trouble: Trouble::Endpoint | Trouble::TimedOut | Trouble::Throttled, .. })
}
