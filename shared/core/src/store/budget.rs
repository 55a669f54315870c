//! DynamoDB bills a write by the KB, so the record of a first success is kept within one.

use super::{
    delivery::{Delivery, State},
    index::{KEY_NAME_BYTES, STRAYS},
};
use crate::domain::{Labels, Schedule, one_line};

/// What a sent record of 1 KB has for names once its first attempt is in its history.
const NAMES_ROOM: usize = 435;
/// The same for a first claim, with its destination.
const CLAIM_ROOM: usize = 560;
/// The excerpt's key, and the expiry of a kept activity.
const BESIDE_THE_EXCERPT: usize = 55;
/// A `traceparent` with its keys.
const TRACE: usize = 86;
/// The keys of an attempt's destination and of its kept request.
const BESIDE_THE_DESTINATION: usize = 8;
const KEPT_REQUEST: usize = 24;
const ORDER_MARK: usize = 14;
/// The keys of an event type.
const BESIDE_THE_EVENT_TYPE: usize = 42;
/// The key of a record's partition in the index of tenants, without the name.
const TENANT_KEY: usize = 20;
/// `#` and four digits.
const MARK_BYTES: usize = 5;

/// Shortens a success's excerpt. Where the longest names meet, it shortens the destination, down to its mark, and then
/// drops the event type, the trace, the schedule and the rule's name.
/// Without its activity a sent record is never sent again, so it can do without.
///
/// A write is billed by the larger of the two records, so a first claim's destination is shortened too.
pub fn fit_one_write_unit(sent: &mut Delivery) {
    if !matches!(sent.detail.state, State::Sent { .. }) && !sent.is_first_claim() {
        return;
    }
    let channel = sent.key.tenant.len() + sent.key.channel.len();
    let rule = sent.detail.rule.as_ref().map_or(0, |rule| rule.id.len() + 36);
    let trace = if sent.detail.attributes.is_empty() { 0 } else { TRACE };
    let schedule = Some(&sent.detail.schedule).filter(|schedule| !schedule.is_empty());
    let schedule = schedule.map_or(0, |schedule| serde_json::json!({"terms": schedule}).to_string().len() + ORDER_MARK);
    let mut names = channel + channel.min(KEY_NAME_BYTES) + sent.message_id.len() + rule + trace + schedule;
    let event_type = event_type_bytes(&sent.detail.labels);
    names += if sent.detail.shard > STRAYS { sent.key.tenant.len() + TENANT_KEY } else { 0 };
    let (room, keeps_activity) =
        (if sent.is_first_claim() { CLAIM_ROOM } else { NAMES_ROOM }, sent.detail.activity.kept_until.is_some());
    if names + event_type + BESIDE_THE_DESTINATION + MARK_BYTES <= room
        || keeps_activity
        || !sent.detail.labels.tags.is_empty()
    {
        names += event_type;
    } else {
        sent.detail.labels.event_type = None;
    }
    if sent.is_first_claim() {
        let room = CLAIM_ROOM.saturating_sub(names);
        sent.detail.aim.to = sent.detail.aim.to.take().filter(|_| room >= MARK_BYTES).map(|to| end_of(to, room));
        return;
    }
    if let Some(success) = sent.detail.history.last_mut().filter(|last| last.error.is_none()) {
        names += success.aim.request_bytes.map_or(0, |_| KEPT_REQUEST);
        if let Some(to) = &mut success.aim.to {
            names += BESIDE_THE_DESTINATION;
            *to = end_of(std::mem::take(to), NAMES_ROOM.saturating_sub(names).max(MARK_BYTES));
            names += to.len();
        }
        // JSON can double an excerpt.
        let room = NAMES_ROOM.saturating_sub(names + BESIDE_THE_EXCERPT) / 2;
        success.response = success.response.take().filter(|_| room > 8).map(|text| one_line(&text, room));
    }
    if sent.detail.activity.kept_until.is_none() && names > NAMES_ROOM {
        sent.detail.attributes.0.clear();
        if names - trace > NAMES_ROOM {
            sent.detail.schedule = Schedule { asked: sent.detail.schedule.asked.take(), ..Schedule::default() };
        }
        sent.detail.rule.take_if(|_| names - trace - schedule > NAMES_ROOM);
    }
}

fn end_of(mut destination: String, room: usize) -> String {
    destination.drain(..destination.ceil_char_boundary(destination.len().saturating_sub(room)));
    destination
}

/// What an event type adds to a record. It is in the item, and in its index key.
pub(crate) fn event_type_bytes(labels: &Labels) -> usize {
    labels.event_type.as_ref().map_or(0, |name| 2 * name.len() + BESIDE_THE_EVENT_TYPE)
}
