//! How fast one key may call. All instances share a timeline for each key, from which each takes a few requests' worth
//! at a time, so that most requests cost no write.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use crate::{
    domain::{Time, with_causes},
    flow::Instance,
    store::lock,
};

/// A key that has been quiet may make this many seconds' requests at once.
const BURST: Duration = Duration::from_secs(10);
/// An instance takes a second's requests in this many parts.
const PARTS: u32 = 20;

/// Requests that this instance has taken, and from when they may be made.
#[derive(Default)]
struct Permits {
    left: u32,
    from: Time,
}

#[derive(Default)]
pub struct KeyRates(Mutex<HashMap<String, Arc<tokio::sync::Mutex<Permits>>>>);

impl KeyRates {
    /// Counts a request, or answers how long its key must wait. A refused request takes nothing.
    pub async fn admit(&self, instance: &Instance, key_id: &str) -> Result<(), Duration> {
        let permits = lock(&self.0).entry(key_id.into()).or_default().clone();
        let (mut permits, rate) = (permits.lock().await, instance.settings.api_key_rate);
        let now = instance.now();
        if permits.left == 0 {
            let left = rate.div_ceil(PARTS);
            let (timeline, span) = (format!("#key/{key_id}"), i64::from(left) * 1_000_000 / i64::from(rate));
            let start = instance.ports.config.reserve(&timeline, now.0 * 1000, span, permits.from + BURST > now).await;
            // With a full disk, the API must still be able to say so.
            let start = start.inspect_err(|error| tracing::warn!(event = "rate.unchecked", error = with_causes(error)));
            *permits = Permits { left, from: start.map_or(now, |micros| Time((micros + span) / 1000) - BURST) };
        }
        if now < permits.from {
            return Err(permits.from.since(now));
        }
        permits.left -= 1;
        Ok(())
    }
}
