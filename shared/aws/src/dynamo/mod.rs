//! The store on DynamoDB. The embedded runtime runs this same code against dynoxide.

mod activities;
mod config;
mod deliveries;
mod item;
mod record;
pub mod schema;
pub mod shortcut;
mod spread;
mod user_agent;

use std::sync::Arc;

use aws_sdk_dynamodb::{
    Client,
    config::Builder,
    operation::{
        delete_item::builders::DeleteItemFluentBuilder, put_item::PutItemError, query::builders::QueryFluentBuilder,
    },
    types::ReturnValuesOnConditionCheckFailure,
};
use doorstep_core::{Error, Result, domain::ids::Token, store::ports::Put};

pub use self::spread::partition;
use self::{
    item::{Item, text},
    shortcut::Shortcut,
    spread::Unspread,
};

/// Pages of up to 1 MB that one step of an erasure reads.
const SCANNED_PAGES: usize = 20;

#[derive(Debug, Clone)]
pub struct Tables {
    pub deliveries: String,
    pub activities: String,
    pub config: String,
}

pub struct Store {
    client: Client,
    tables: Tables,
    unspread: Unspread,
    shortcut: Option<Arc<dyn Shortcut>>,
}

fn failed(doing: &str, table: &str, source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    Error::machinery(format!("{doing} the table {table}"), source)
}

impl Store {
    pub fn new(client: Client, tables: Tables) -> Self {
        Self { client, tables, unspread: Unspread::default(), shortcut: None }
    }

    pub fn with_shortcut(self, shortcut: Arc<dyn Shortcut>) -> Self {
        Self { shortcut: Some(shortcut), ..self }
    }

    /// The items of a partition, unless the SDK must be asked for them.
    async fn read_by_shortcut(&self, table: &str, key: &str) -> Option<Result<Vec<Item>>> {
        let items = self.shortcut.as_ref()?.read(table, key).await?;
        Some(items.map(|items| items.into_iter().map(Item).collect()).map_err(|error| failed("read", table, error)))
    }

    /// A store on a client of its own, with `config` and a cheaper `User-Agent`.
    pub fn configured(config: Builder, tables: Tables) -> Self {
        Self::new(Client::from_conf(config.interceptor(user_agent::FixedUserAgent).build()), tables)
    }

    /// A put on top of the write that `over` marks. A failed condition brings the stored item back free of charge.
    async fn put_over<T>(
        &self,
        table: &str,
        item: Item,
        over: Option<&Token>,
        decode: fn(Item) -> Result<T>,
    ) -> Result<Put<T>> {
        let request = self.client.put_item().table_name(table).set_item(Some(item.0));
        let request = match over {
            Some(token) => {
                request.condition_expression("write_token = :over").expression_attribute_values(":over", text(&token.0))
            }
            None => request.condition_expression("attribute_not_exists(write_token)"),
        };
        let Err(error) =
            request.return_values_on_condition_check_failure(ReturnValuesOnConditionCheckFailure::AllOld).send().await
        else {
            return Ok(Put::Written);
        };
        match error.as_service_error() {
            Some(PutItemError::ConditionalCheckFailedException(refusal)) => {
                Ok(Put::Found(refusal.item.clone().filter(|item| !item.is_empty()).map(Item).map(decode).transpose()?))
            }
            _ => Err(failed("write to", table, error)),
        }
    }

    /// An item that is gone counts as deleted, so a repeat after a lost reply succeeds.
    async fn delete_over(&self, table: &str, keyed: DeleteItemFluentBuilder, token: &Token) -> Result<bool> {
        let request =
            keyed.table_name(table).condition_expression("write_token = :over OR attribute_not_exists(write_token)");
        match request.expression_attribute_values(":over", text(&token.0)).send().await {
            Ok(_) => Ok(true),
            Err(error)
                if error.as_service_error().is_some_and(|error| error.is_conditional_check_failed_exception()) =>
            {
                Ok(false)
            }
            Err(error) => Err(failed("delete from", table, error)),
        }
    }

    /// Follows pages, which end at 1 MB, until it has `limit` items or all of them.
    async fn query(&self, table: &str, request: QueryFluentBuilder, limit: Option<usize>) -> Result<Vec<Item>> {
        let (mut items, mut start) = (Vec::new(), None);
        loop {
            let page = request.clone().table_name(table).set_limit(limit.map(|limit| (limit - items.len()) as i32));
            let page =
                page.set_exclusive_start_key(start).send().await.map_err(|error| failed("query", table, error))?;
            items.extend(page.items.unwrap_or_default().into_iter().map(Item));
            start = page.last_evaluated_key.filter(|key| !key.is_empty());
            if start.is_none() || limit.is_some_and(|limit| items.len() >= limit) {
                return Ok(items);
            }
        }
    }
}
