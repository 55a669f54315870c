//! A way past the SDK for the calls that every delivery makes, where the tables are in the same process.

use std::{collections::HashMap, error::Error};

use async_trait::async_trait;
use aws_sdk_dynamodb::types::AttributeValue;
use doorstep_core::{domain::ids::Token, store::ports::Put};

pub type Attributes = HashMap<String, AttributeValue>;
/// `None` leaves the call to the SDK.
pub type Taken<T> = Option<Result<T, Box<dyn Error + Send + Sync>>>;

#[async_trait]
pub trait Shortcut: Send + Sync {
    /// A consistent read of the items with this partition key, in order.
    async fn read(&self, table: &str, key: &str) -> Taken<Vec<Attributes>>;

    /// A put into the deliveries table, if the stored item's `write_token` is `over`.
    async fn put_record(&self, item: &Attributes, over: Option<&Token>) -> Taken<Put<Attributes>>;
}
