//! The activities table: readable text, in as many parts as it takes to stay under DynamoDB's 400 KB an item.

use std::collections::HashMap;

use async_trait::async_trait;
use aws_sdk_dynamodb::{
    operation::{
        delete_item::DeleteItemError,
        update_item::{UpdateItemError, builders::UpdateItemFluentBuilder},
    },
    types::{AttributeValue, ReturnValuesOnConditionCheckFailure::AllOld},
};
use doorstep_core::{
    Result,
    domain::time::Time,
    store::{
        origin::{ErasureTarget, Origin, SHARED},
        ports::{Activities, Removal},
    },
};
use futures_util::future::try_join_all;

use super::{
    SCANNED_PAGES, Store, failed,
    item::{FORMAT, Item, number, text},
};

/// Part of the stored format: the number of parts follows from an activity's size.
const PART_BYTES: usize = 350_000;
const KEEP: &str = "SET activity = :activity, #format = :format, expires_at = :until";
const NOTE: &str =
    "origin = if_not_exists(origin, :own), origin_at = :since, first_at = if_not_exists(first_at, :since)";
const DELETED_AT_ONCE: usize = 50;

fn parts(bytes: usize) -> std::ops::Range<usize> {
    0..bytes.div_ceil(PART_BYTES).max(1)
}

/// One write cannot choose by what it finds, so each notes both the first time and the last.
fn origin_of(item: &mut Item) -> Result<Option<Origin>> {
    let (marks, first, last) =
        (item.optional("origin"), item.parsed_optional("first_at")?, item.parsed_optional("origin_at")?);
    let since = if marks.as_deref() == Some(SHARED) { last } else { first.or(last) };
    Ok(marks.zip(since).map(|(marks, since)| Origin { marks, since: Time(since) }))
}

/// What came of a conditional write to one part.
enum Tried {
    Done,
    Absent,
    Found(Item),
}

impl Tried {
    fn refused(found: Option<&HashMap<String, AttributeValue>>) -> Self {
        found.filter(|item| !item.is_empty()).map_or(Tried::Absent, |item| Tried::Found(Item(item.clone())))
    }
}

impl Store {
    async fn update_part(&self, key: &str, part: usize, update: UpdateItemFluentBuilder) -> Result<Tried> {
        let table = &self.tables.activities;
        let request = update.table_name(table).key("activity_key", text(key)).key("part", number(part));
        let Err(error) = request.return_values_on_condition_check_failure(AllOld).send().await else {
            return Ok(Tried::Done);
        };
        match error.as_service_error() {
            Some(UpdateItemError::ConditionalCheckFailedException(refusal)) => Ok(Tried::refused(refusal.item())),
            _ => Err(failed("write to", table, error)),
        }
    }

    fn raising(&self, until: Time) -> UpdateItemFluentBuilder {
        self.client.update_item().expression_attribute_values(":until", number(until.seconds() + 1))
    }

    fn keeping(&self, activity: &str, part: usize, until: Time) -> UpdateItemFluentBuilder {
        let edge = |part: usize| activity.floor_char_boundary(part * PART_BYTES);
        self.raising(until)
            .expression_attribute_names("#format", "format")
            .expression_attribute_values(":format", number(FORMAT))
            .expression_attribute_values(":activity", text(&activity[edge(part)..edge(part + 1)]))
    }

    /// One write, unless it finds another message's text. That is marked as shared, which takes two more, once.
    async fn keep_part(&self, key: &str, activity: &str, part: usize, until: Time, origin: &Origin) -> Result<()> {
        let noting = |update: UpdateItemFluentBuilder| {
            update
                .expression_attribute_values(":shared", text(SHARED))
                .expression_attribute_values(":since", number(origin.since.0))
        };
        let keep = noting(self.keeping(activity, part, until))
            .update_expression(format!("{KEEP}, {NOTE}"))
            .condition_expression(
                "attribute_not_exists(expires_at) OR (expires_at < :until AND origin IN (:own, :shared))",
            )
            .expression_attribute_values(":own", text(&origin.marks));
        loop {
            let Tried::Found(mut item) = self.update_part(key, part, keep.clone()).await? else { return Ok(()) };
            let noted = |found: Origin| {
                found.marks == origin.marks || (found.marks == SHARED && origin.since.0 - found.since.0 < 1000)
            };
            let lasts = item.expiry()? > Some(until);
            if origin_of(&mut item)?.is_some_and(noted) && lasts {
                return Ok(());
            }
            let share = noting(self.client.update_item())
                .update_expression("SET origin = :shared, origin_at = :since")
                .condition_expression("attribute_exists(expires_at)");
            if matches!(self.update_part(key, part, share).await?, Tried::Done) && lasts {
                return Ok(());
            }
        }
    }

    /// With `marks`, only if those are the part's. An empty text stands for none.
    async fn delete_part(&self, key: &str, part: usize, marks: Option<&str>) -> Result<Tried> {
        let table = &self.tables.activities;
        let request =
            self.client.delete_item().table_name(table).key("activity_key", text(key)).key("part", number(part));
        let request = match marks {
            None => request.condition_expression("attribute_exists(expires_at)"),
            Some("") => request.condition_expression("attribute_exists(expires_at) AND attribute_not_exists(origin)"),
            Some(marks) => {
                request.condition_expression("origin = :marks").expression_attribute_values(":marks", text(marks))
            }
        };
        let Err(error) = request.return_values_on_condition_check_failure(AllOld).send().await else {
            return Ok(Tried::Done);
        };
        match error.as_service_error() {
            Some(DeleteItemError::ConditionalCheckFailedException(refusal)) => Ok(Tried::refused(refusal.item())),
            _ => Err(failed("delete from", table, error)),
        }
    }

    /// Answers how many texts it has deleted, and the last part that it has read if there are more.
    async fn purge_page(&self, target: &ErasureTarget, cursor: Option<&str>) -> Result<(u64, Option<String>)> {
        let start = cursor.and_then(|cursor| cursor.split_once(' '));
        let start = start.map(|(part, key)| [("activity_key".into(), text(key)), ("part".into(), number(part))].into());
        let (table, scan) =
            (&self.tables.activities, self.client.scan().consistent_read(true).set_exclusive_start_key(start));
        let scan = scan
            .projection_expression("activity_key, #part, origin, origin_at, first_at")
            .expression_attribute_names("#part", "part");
        let page = scan.table_name(table).send().await.map_err(|error| failed("scan", table, error))?;
        let (mut taken, mut deleted) = (Vec::<(String, usize, String)>::new(), 0);
        for mut item in page.items.unwrap_or_default().into_iter().map(Item) {
            let (key, origin) = (item.required("activity_key")?, origin_of(&mut item)?);
            if target.takes_text(&key, origin.as_ref()) {
                taken.push((key, item.parsed("part")?, origin.map(|origin| origin.marks).unwrap_or_default()));
            }
        }
        for some in taken.chunks(DELETED_AT_ONCE) {
            let tried =
                try_join_all(some.iter().map(|(key, part, marks)| self.delete_part(key, *part, Some(marks)))).await?;
            deleted += tried
                .iter()
                .zip(some)
                .filter(|(tried, (_, part, _))| matches!(tried, Tried::Done) && *part == 0)
                .count() as u64;
        }
        let Some(mut last) = page.last_evaluated_key.filter(|key| !key.is_empty()).map(Item) else {
            return Ok((deleted, None));
        };
        Ok((deleted, Some(format!("{} {}", last.required("part")?, last.required("activity_key")?))))
    }
}

#[async_trait]
impl Activities for Store {
    async fn keep(&self, key: &str, activity: &str, until: Time, origin: Option<&Origin>) -> Result<()> {
        let keep = |part| async move {
            match origin {
                Some(origin) => self.keep_part(key, activity, part, until, origin).await,
                None => {
                    let update = self.keeping(activity, part, until).update_expression(KEEP);
                    let update = update.condition_expression("attribute_not_exists(expires_at) OR expires_at < :until");
                    self.update_part(key, part, update).await.map(drop)
                }
            }
        };
        try_join_all(parts(activity.len()).map(keep)).await.map(drop)
    }

    fn purges_unused(&self) -> bool {
        false
    }

    async fn remove(&self, key: &str, bytes: usize, origin: Option<&Origin>) -> Result<Removal> {
        let marks = origin.map(|origin| origin.marks.as_str());
        Ok(match try_join_all(parts(bytes).map(|part| self.delete_part(key, part, marks))).await?[0] {
            Tried::Done => Removal::Removed,
            Tried::Absent => Removal::Absent,
            Tried::Found(_) => Removal::Shared,
        })
    }

    async fn purge(&self, target: &ErasureTarget, cursor: Option<&str>) -> Result<(u64, Option<String>)> {
        let (mut deleted, mut cursor) = (0, cursor.map(String::from));
        for _ in 0..SCANNED_PAGES {
            let (more, next) = self.purge_page(target, cursor.as_deref()).await?;
            (deleted, cursor) = (deleted + more, next);
            if cursor.is_none() || more > 0 {
                break;
            }
        }
        Ok((deleted, cursor))
    }

    async fn extend(&self, key: &str, bytes: usize, until: Time) -> Result<bool> {
        let update = self
            .raising(until)
            .update_expression("SET expires_at = :until")
            .condition_expression("expires_at < :until");
        let tried = try_join_all(parts(bytes).map(|part| self.update_part(key, part, update.clone()))).await?;
        Ok(!tried.iter().any(|tried| matches!(tried, Tried::Absent)))
    }

    async fn get(&self, key: &str, bytes: usize) -> Result<Option<String>> {
        let table = &self.tables.activities;
        let items = match self.read_by_shortcut(table, key).await {
            Some(items) => items?,
            None => {
                let request = self.client.query().key_condition_expression("activity_key = :key").consistent_read(true);
                self.query(table, request.expression_attribute_values(":key", text(key)), None).await?
            }
        };
        let (complete, mut activity) = (items.len() == parts(bytes).len(), String::with_capacity(bytes));
        for mut item in items {
            item.check_format()?;
            activity += &item.required("activity")?;
        }
        Ok((complete && activity.len() == bytes).then_some(activity))
    }
}
