//! Telling a repeat of a message from another message with its id and its activity.

use super::{budget::fit_one_write_unit, delivery::Delivery};
use crate::domain::{Labels, Record, Schedule, State};

/// The keys in which a message differs from the one that made the record, as far as the record shows.
/// `typed` says that the message has an `event_type` of its own.
pub fn difference(stored: &Record, schedule: &Schedule, labels: &Labels, typed: bool) -> Option<&'static str> {
    if *stored.state() == State::Vacant {
        let fingerprint = schedule.fingerprint(labels.event_type.as_deref());
        let differs = stored.schedule.asked.as_ref().is_some_and(|asked| *asked != fingerprint);
        return differs.then_some("time, order_key or event_type");
    }
    // A sent record may have dropped some of these to fit, and would have dropped the repeat's too.
    let mut repeat = Delivery::from(stored);
    (repeat.detail.schedule, repeat.detail.labels.event_type) = (schedule.clone(), labels.event_type.clone());
    fit_one_write_unit(&mut repeat);
    let differs =
        |old: Option<&str>, new: Option<&str>, kept: Option<&str>| old != if old.is_some() { new } else { kept };
    let (old, kept) = (&stored.schedule, &repeat.detail);
    let other_times = match &old.asked {
        // A record may have been stored with its times and no mark of them.
        None if old.start.or(old.end).is_some() => schedule.asked.is_none() || old.end != schedule.end,
        // Nor did it keep a time that had passed.
        None => schedule.start.or(schedule.end).is_some(),
        Some(asked) => asked != schedule.asked.as_deref().unwrap_or_default(),
    };
    // A backfill's copy has no order key.
    let other_key = (old.position.is_some() || stored.replays == 0)
        && differs(old.order_key(), schedule.order_key(), kept.schedule.order_key());
    let types = [&stored.labels, labels, &kept.labels].map(|labels| labels.event_type.as_deref());
    match () {
        _ if other_times => Some("deliver_at, delay or expires_at"),
        _ if other_key => Some("order_key"),
        // The activity is the same, so a record that lacks its type was stored without types.
        _ => differs(types[0], types[1], types[2].filter(|_| typed)).then_some("event_type"),
    }
}
