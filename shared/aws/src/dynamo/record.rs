//! A delivery record as an item. What people and indexes read is in plain attributes; the rest is JSON in `detail`.

use std::collections::HashMap;

use aws_sdk_dynamodb::types::AttributeValue;
use doorstep_core::{
    Result,
    domain::{
        ids::{ChannelKey, Token},
        status::Reason,
        time::Time,
    },
    store::{
        delivery::{Delivery, Detail, State, Summary},
        index::{self, FIRST_POOL, STRAYS},
    },
};

use super::{
    item::{Item, LATEST_FORMAT, ORDERED_FORMAT, POOLED_FORMAT, number, text, unreadable},
    schema,
};

pub(super) fn encode(record: &Delivery) -> Item {
    let (summary, mut item) = (record.summary(), Item::new());
    let Detail { labels, erased, shard, .. } = &record.detail;
    if !labels.tags.is_empty() || *erased || *shard > STRAYS || summary.reason == Some(Reason::Unmatched) {
        item.set("format", number(LATEST_FORMAT));
    } else if !record.detail.schedule.is_empty() || summary.reason == Some(Reason::Cancelled) {
        item.set("format", number(ORDERED_FORMAT));
    } else if record.detail.state == State::Vacant || record.detail.shard >= FIRST_POOL {
        item.set("format", number(POOLED_FORMAT));
    }
    for (partition, position) in index::entries(record, summary.status) {
        let keys = schema::index(partition.index);
        item.set(keys.partition, text(partition.key));
        item.set(keys.sort, text(position + &passengers(&summary)));
    }
    if let Some(at) = record.check_at {
        item.set(schema::DUE.partition, text(index::due_shard(record).to_string()));
        item.set(schema::DUE.sort, number(at.0));
    }
    let plain: HashMap<String, AttributeValue> = serde_dynamo::to_item(&summary).expect("a summary is plain data");
    item.0.extend(plain.into_iter().filter(|(name, value)| !value.is_null() && name != "event_type"));
    item.set_expiry(record.expires_at);
    item.set("activity_start", record.activity_start.as_deref().map(text));
    item.set(
        "activity_key",
        summary.failed_at.and(record.detail.activity.kept_until).map(|_| text(record.activity_key())),
    );
    item.set("version", number(record.version));
    item.set("write_token", record.token.as_ref().map(|token| text(&token.0)));
    item.set("detail", text(serde_json::to_string(&record.detail).expect("a record is plain data")));
    item
}

/// What an index projects cannot be changed, so the order key's mark and the event type follow the position in its
/// sort key, each after a space. That leaves the order as it is.
fn passengers(summary: &Summary) -> String {
    let [mark, event_type] = [&summary.order_mark, &summary.event_type].map(|text| text.as_deref().unwrap_or_default());
    format!(" {mark} {event_type}").trim_end_matches(' ').into()
}

pub(super) fn decode(mut item: Item) -> Result<Delivery> {
    item.check_format()?;
    let (version, token) = (item.parsed("version")?, Some(Token(item.required("write_token")?)));
    let (check_at, activity_start) =
        (item.parsed_optional(schema::DUE.sort)?.map(Time), item.optional("activity_start"));
    let detail = serde_json::from_str(&item.required("detail")?).map_err(unreadable)?;
    let Summary {
        id,
        message_id,
        tenant,
        channel,
        attempts,
        last_error,
        replays,
        created_at,
        updated_at,
        expires_at,
        ..
    } = summary(item)?;
    Ok(Delivery {
        id,
        message_id,
        key: ChannelKey { tenant, channel },
        version,
        token,
        attempts,
        replays,
        last_error,
        created_at,
        updated_at,
        check_at,
        expires_at,
        activity_start,
        detail,
    })
}

/// From the attributes that the listing indexes project.
pub(super) fn summary(mut item: Item) -> Result<Summary> {
    let key = item.optional("lane_at").or_else(|| item.optional("dead_at")).unwrap_or_default();
    let mut passengers = key.splitn(4, ' ').skip(2).map(|text| Some(text.to_string()).filter(|text| !text.is_empty()));
    let (order_mark, event_type) = (passengers.next().flatten(), passengers.next().flatten());
    Ok(Summary {
        expires_at: item.expiry()?,
        order_mark,
        event_type,
        ..serde_dynamo::from_item(item.0).map_err(unreadable)?
    })
}
