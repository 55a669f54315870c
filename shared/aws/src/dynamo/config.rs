//! The configuration table: JSON documents by kind and key, and the timelines of rate limits.

use async_trait::async_trait;
use aws_sdk_dynamodb::types::ReturnValue;
use doorstep_core::{
    Result,
    domain::{ids::Token, time::DAY},
    store::ports::{ConfigStore, Entry, Put},
};

use super::{
    Store, failed,
    item::{FORMAT, Item, LATEST_FORMAT, SPREAD_FORMAT, number, text},
    spread::{RECEIPTS, TIMELINES, partition},
};
use crate::sealed::SEALED;

/// Longer than any backlog under a rate limit, so that only an unused timeline expires.
const TIMELINE_LIFE: u64 = 90 * DAY.as_secs();

fn decode(mut item: Item) -> Result<Entry> {
    item.check_format()?;
    let (key, json, token) = (item.required("key")?, item.required("document")?, Token(item.required("write_token")?));
    Ok(Entry { key, json, token, expires_at: item.expiry()? })
}

/// A document has a later format if an older function would act wrongly on it: send a secret's name in place of the
/// secret, take a key that has expired, or run a job on more than its filter allows.
fn format_of(partition: &str, json: &str) -> u32 {
    let latest: &[&str] = match partition.split('#').next() {
        Some("subscription" | "event-type" | "alias" | "portal" | "audit" | "tag" | "message" | "event-id") => &[""],
        Some("channel") => &[
            r#""event_types":"#,
            r#""pause_after":"#,
            r#""metadata":"#,
            r#""uid":"#,
            r#""apart":"#,
            r#""tracking":"ids""#,
        ],
        Some("tenant") => &[r#""stamps":"#],
        Some("key") => &[r#""expires_at":""#],
        Some("gate") => &[r#""failing""#, r#""recovered""#],
        Some("job") => {
            &[r#""tag":"#, r#""event_type":"#, r#""order_key":"#, r#""erase":"#, r#""backfill":"#, r#""unmatched""#]
        }
        Some("former-rule") => &[r#""subscription":"#],
        _ => &[],
    };
    if latest.iter().any(|sign| json.contains(sign)) {
        LATEST_FORMAT
    } else if partition.contains('#') || json.starts_with(SEALED) || json.contains(r#""names_secrets":true"#) {
        SPREAD_FORMAT
    } else {
        FORMAT
    }
}

impl Store {
    async fn get_in(&self, partition: &str, key: &str) -> Result<Option<Item>> {
        let table = &self.tables.config;
        let request = self.client.get_item().table_name(table).key("kind", text(partition)).key("key", text(key));
        Ok(request.consistent_read(true).send().await.map_err(|error| failed("read", table, error))?.item.map(Item))
    }

    async fn put_in(&self, partition: &str, entry: &Entry, over: Option<&Token>) -> Result<Put<Entry>> {
        let mut item = Item::new();
        item.set("format", number(format_of(partition, &entry.json)));
        item.set("kind", text(partition));
        item.set("key", text(&entry.key));
        item.set("document", text(&entry.json));
        item.set("write_token", text(&entry.token.0));
        item.set_expiry(entry.expires_at);
        self.put_over(&self.tables.config, item, over, decode).await
    }

    async fn has_old_receipts(&self) -> Result<bool> {
        let look = async {
            let all = self.client.query().key_condition_expression("kind = :kind");
            let one =
                self.query(&self.tables.config, all.expression_attribute_values(":kind", text(RECEIPTS)), Some(1));
            Ok(one.await?.len() as i64)
        };
        Ok(self.unspread.known(RECEIPTS, look).await? > 0)
    }

    /// Slots that were given out before an upgrade stay taken.
    async fn old_timelines_end(&self, key: &str) -> Result<i64> {
        let look = async { self.get_in(TIMELINES, key).await?.map_or(Ok(0), |mut item| item.parsed("taken_until")) };
        self.unspread.known(&format!("{TIMELINES}/{key}"), look).await
    }
}

#[async_trait]
impl ConfigStore for Store {
    async fn get(&self, kind: &str, key: &str) -> Result<Option<Entry>> {
        let item = match self.get_in(&partition(kind, key), key).await? {
            None if kind == RECEIPTS && self.has_old_receipts().await? => self.get_in(kind, key).await?,
            item => item,
        };
        item.map(decode).transpose()
    }

    async fn list(&self, kind: &str, prefix: &str) -> Result<Vec<Entry>> {
        let request = self.client.query().consistent_read(true).expression_attribute_values(":kind", text(kind));
        // DynamoDB refuses an empty value for a key.
        let request = match prefix {
            "" => request.key_condition_expression("kind = :kind"),
            _ => request
                .key_condition_expression("kind = :kind AND begins_with(#key, :prefix)")
                .expression_attribute_names("#key", "key")
                .expression_attribute_values(":prefix", text(prefix)),
        };
        self.query(&self.tables.config, request, None).await?.into_iter().map(decode).collect()
    }

    async fn between(
        &self,
        kind: &str,
        (low, high): (&str, &str),
        descending: bool,
        limit: usize,
    ) -> Result<Vec<Entry>> {
        let request = self
            .client
            .query()
            .consistent_read(true)
            .scan_index_forward(!descending)
            .key_condition_expression("kind = :kind AND #key BETWEEN :low AND :high")
            .expression_attribute_names("#key", "key")
            .expression_attribute_values(":kind", text(kind))
            .expression_attribute_values(":low", text(low))
            .expression_attribute_values(":high", text(high));
        self.query(&self.tables.config, request, Some(limit)).await?.into_iter().map(decode).collect()
    }

    async fn put(&self, kind: &str, entry: &Entry, over: Option<&Token>) -> Result<Put<Entry>> {
        match self.put_in(&partition(kind, &entry.key), entry, over).await? {
            Put::Found(None) if kind == RECEIPTS => self.put_in(kind, entry, over).await,
            put => Ok(put),
        }
    }

    async fn delete(&self, kind: &str, key: &str, token: &Token) -> Result<bool> {
        self.delete_over(
            &self.tables.config,
            self.client.delete_item().key("kind", text(partition(kind, key))).key("key", text(key)),
            token,
        )
        .await
    }

    // DynamoDB has no `max`, so there is one update for an idle timeline and one for a busy one. The end only moves
    // forward, so the third try cannot fail. A write that the SDK repeats wastes slots and breaks no limit.
    async fn reserve(&self, key: &str, now: i64, span: i64, busy: bool) -> Result<i64> {
        let (table, now) = (&self.tables.config, now.max(self.old_timelines_end(key).await?));
        for busy in [busy, !busy, true] {
            let (end, condition, amount) = match busy {
                true => ("taken_until + :amount", "taken_until >= :now", span),
                false => (":amount", "attribute_not_exists(taken_until) OR taken_until < :now", now + span),
            };
            let request = self
                .client
                .update_item()
                .table_name(table)
                .key("kind", text(partition(TIMELINES, key)))
                .key("key", text(key))
                .update_expression(format!("SET taken_until = {end}, #format = :format, expires_at = :expiry"))
                .condition_expression(condition)
                .expression_attribute_names("#format", "format")
                .expression_attribute_values(":format", number(SPREAD_FORMAT))
                .expression_attribute_values(":now", number(now))
                .expression_attribute_values(":amount", number(amount))
                .expression_attribute_values(":expiry", number((now + span) / 1_000_000 + TIMELINE_LIFE as i64))
                .return_values(ReturnValue::UpdatedNew);
            match request.send().await {
                Ok(answer) => {
                    return Ok(Item(answer.attributes.unwrap_or_default()).parsed::<i64>("taken_until")? - span);
                }
                Err(error)
                    if error.as_service_error().is_some_and(|error| error.is_conditional_check_failed_exception()) => {}
                Err(error) => return Err(failed("write to", table, error)),
            }
        }
        Err(failed("reserve a slot in", table, "the timeline was deleted meanwhile"))
    }

    fn sealing_key(&self) -> Option<&str> {
        None
    }

    async fn stale_channels(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}
