//! Rate limits. Each has one timeline, from which every instance reserves evenly spaced slots.

use std::{collections::BTreeMap, sync::Mutex, time::Duration};

use crate::{
    Result,
    domain::{ChannelKey, Rate, Time},
    store::{ConfigStore, lock, remembered},
};

/// How late a request may start and still count as in its slot.
pub const TOLERANCE: Duration = Duration::from_millis(150);

/// Where each timeline was last seen to end, in microseconds.
#[derive(Default)]
pub struct Timelines(Mutex<BTreeMap<String, i64>>);

impl Timelines {
    /// One write, however many slots.
    pub async fn reserve(
        &self,
        config: &dyn ConfigStore,
        key: &ChannelKey,
        rate: Rate,
        count: usize,
        now: Time,
    ) -> Result<impl Iterator<Item = Time> + use<>> {
        // A changed limit starts a timeline of its own, rather than queue behind the old one.
        let (interval, count) = (rate.interval_us(), count as i64);
        let timeline = format!("{key}/{interval}");
        let busy = lock(&self.0).get(&timeline).is_some_and(|&end| end >= now.0 * 1000);
        let start = config.reserve(&timeline, now.0 * 1000, interval * count, busy).await?;
        *remembered(&mut lock(&self.0), timeline) = start + interval * count;
        Ok((0..count).map(move |n| Time((start + n * interval + 999) / 1000)))
    }
}

pub fn missed(slot: Time, rate: Rate, now: Time) -> bool {
    now.since(slot) > TOLERANCE.max(Duration::from_micros(rate.interval_us() as u64 / 2))
}
