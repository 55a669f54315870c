//! A partition takes 1,000 writes a second, so the documents that are written for each delivery, batch or request are
//! spread over many. Formats 1 and 2 kept each kind in one partition, and what they left there is still found.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use doorstep_core::{Result, domain::ids};

pub(super) const RECEIPTS: &str = "receipt";
pub(super) const TIMELINES: &str = "slots";
/// These are never listed.
const SPREAD: [&str; 4] = [RECEIPTS, TIMELINES, "request", "event-id"];
/// During an upgrade, an older function may still write to the old partition.
const KNOWN_FOR: Duration = Duration::from_secs(60);

/// The partition key of a document.
pub fn partition(kind: &str, key: &str) -> String {
    if SPREAD.contains(&kind) { format!("{kind}#{}", ids::hash(&[key], 1)) } else { kind.into() }
}

/// What was last seen in the old partitions, so that reading them does not make them hot in turn.
#[derive(Default)]
pub(super) struct Unspread(Mutex<HashMap<String, (Instant, i64)>>);

impl Unspread {
    pub async fn known(&self, name: &str, look: impl Future<Output = Result<i64>>) -> Result<i64> {
        let seen = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, value)) = seen().get(name).copied().filter(|(at, _)| at.elapsed() < KNOWN_FOR) {
            return Ok(value);
        }
        let value = look.await?;
        seen().insert(name.into(), (Instant::now(), value));
        Ok(value)
    }
}
