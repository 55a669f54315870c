//! Every request reads its key, and every batch its channel and gate. Those are remembered until the configuration
//! table may have changed, which is much cheaper to ask than the document is to read. So reads stay consistent.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use async_trait::async_trait;
use doorstep_core::{
    Result,
    domain::ids::Token,
    store::ports::{ConfigStore, Entry, Put},
};

use crate::tables::{Edition, LocalTables};

const KINDS: [&str; 5] = ["alias", "channel", "gate", "key", "tenant"];
const MOST_REMEMBERED: usize = 1000;

type Remembered = HashMap<(&'static str, String), (Edition, Option<Entry>)>;

pub(crate) struct Unchanged {
    config: Arc<dyn ConfigStore>,
    tables: LocalTables,
    remembered: Mutex<Remembered>,
}

impl Unchanged {
    pub fn of(config: Arc<dyn ConfigStore>, tables: LocalTables) -> Self {
        Self { config, tables, remembered: Mutex::default() }
    }

    fn remembered(&self) -> MutexGuard<'_, Remembered> {
        self.remembered.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl ConfigStore for Unchanged {
    async fn get(&self, kind: &str, key: &str) -> Result<Option<Entry>> {
        let Some(kind) = KINDS.into_iter().find(|often| *often == kind) else {
            return self.config.get(kind, key).await;
        };
        // The edition is taken first, so a change during the read makes the answer stale.
        let (edition, name) = (self.tables.edition().await?, (kind, key.to_string()));
        if let Some((_, entry)) = self.remembered().get(&name).filter(|(read_in, _)| *read_in == edition) {
            return Ok(entry.clone());
        }
        let entry = self.config.get(kind, key).await?;
        let mut remembered = self.remembered();
        if remembered.len() >= MOST_REMEMBERED {
            remembered.clear();
        }
        remembered.insert(name, (edition, entry.clone()));
        Ok(entry)
    }

    async fn list(&self, kind: &str, prefix: &str) -> Result<Vec<Entry>> {
        self.config.list(kind, prefix).await
    }

    async fn between(&self, kind: &str, bounds: (&str, &str), descending: bool, limit: usize) -> Result<Vec<Entry>> {
        self.config.between(kind, bounds, descending, limit).await
    }

    async fn put(&self, kind: &str, entry: &Entry, over: Option<&Token>) -> Result<Put<Entry>> {
        self.config.put(kind, entry, over).await
    }

    async fn delete(&self, kind: &str, key: &str, token: &Token) -> Result<bool> {
        self.config.delete(kind, key, token).await
    }

    async fn reserve(&self, key: &str, now: i64, span: i64, busy: bool) -> Result<i64> {
        self.config.reserve(key, now, span, busy).await
    }

    fn sealing_key(&self) -> Option<&str> {
        self.config.sealing_key()
    }

    async fn stale_channels(&self) -> Result<Vec<String>> {
        self.config.stale_channels().await
    }
}
