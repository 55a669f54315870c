//! An endpoint that limits its rate, in the ways that real ones count.

use std::{collections::VecDeque, time::Duration};

use doorstep_core::domain::time::Time;

use super::Reply;

const SECOND: Duration = Duration::from_secs(1);

pub struct Limiter {
    per_second: usize,
    counting: Counting,
}

enum Counting {
    Fixed { second: i64, taken: usize },
    Sliding(VecDeque<Time>),
    Bucket { tokens: f64, at: Time },
}

impl Limiter {
    /// One that counts by the clock's seconds, one by the last second, and one with a bucket of tokens.
    pub fn of_each_kind(per_second: usize) -> [Self; 3] {
        let bucket = Counting::Bucket { tokens: 0.0, at: Time(0) };
        [Counting::Fixed { second: 0, taken: 0 }, Counting::Sliding(VecDeque::new()), bucket]
            .map(|counting| Self { per_second, counting })
    }

    pub fn takes(&mut self, now: Time) -> bool {
        let most = self.per_second;
        match &mut self.counting {
            Counting::Fixed { second, taken } => {
                *taken = if std::mem::replace(second, now.seconds()) == now.seconds() { *taken + 1 } else { 1 };
                *taken <= most
            }
            Counting::Sliding(taken) => {
                taken.retain(|at| now.since(*at) < SECOND);
                let room = taken.len() < most;
                taken.extend(room.then_some(now));
                room
            }
            Counting::Bucket { tokens, at } => {
                let refill = now.since(std::mem::replace(at, now)).as_secs_f64() * most as f64;
                *tokens = (*tokens + refill).min(most as f64);
                let room = *tokens >= 1.0;
                *tokens -= f64::from(u8::from(room));
                room
            }
        }
    }

    pub fn reply(&mut self, now: Time) -> Reply {
        if self.takes(now) { Reply::status(200) } else { Reply::throttle(SECOND) }
    }
}
