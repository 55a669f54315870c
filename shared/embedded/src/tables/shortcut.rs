//! The calls that need not pass through the SDK. While usage is counted they do, since dynoxide does the counting.

use async_trait::async_trait;
use doorstep_aws::dynamo::shortcut::{Attributes, Shortcut, Taken};
use doorstep_core::{domain::ids::Token, store::ports::Put};

use super::{
    LocalTables,
    rows::{self, Row},
};

impl LocalTables {
    fn taken<T>(&self, result: dynoxide::Result<T>) -> Taken<T> {
        Some(result.inspect_err(|error| self.last_failure.note(error)).map_err(Into::into))
    }
}

#[async_trait]
impl Shortcut for LocalTables {
    async fn read(&self, table: &str, key: &str) -> Taken<Vec<Attributes>> {
        let (table, key) = self.usage().is_none().then(|| (table.to_string(), key.to_string()))?;
        let items = self.worker.read(move |storage, _| rows::read(storage.conn(), &table, &key)).await;
        self.taken(items.and_then(|items| items.iter().map(|item| rows::attributes(item.as_bytes())).collect()))
    }

    async fn put_record(&self, item: &Attributes, over: Option<&Token>) -> Taken<Put<Attributes>> {
        let indexes = self.usage().is_none().then(|| self.indexes.clone())?;
        let (row, over) = (Row::of(item, &indexes)?, over.map(|token| token.0.clone()));
        let answer = self.worker.write(move |storage| row.put(storage.conn(), &indexes, over.as_deref())).await;
        self.taken(answer.and_then(|answer| rows::outcome(&answer)))
    }
}
