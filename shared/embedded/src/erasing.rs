//! The end of an erasure. SQLite leaves what was deleted in its files and its logs, so both files are written anew.

use std::sync::Arc;

use async_trait::async_trait;
use doorstep_aws::dynamo::Store;
use doorstep_core::{
    Error, Result,
    domain::time::Time,
    store::{
        origin::{ErasureTarget, Origin},
        ports::{Activities, Removal},
    },
};

use crate::{
    directory::{Directory, FILES, blocking},
    journal,
    space::Reclaimer,
};

/// The activities table, whose purge also leaves the files clean.
pub(crate) struct Scrubbed {
    pub store: Arc<Store>,
    pub directory: Directory,
}

/// Answers how many texts no record needed any more.
fn scrub(directory: &Directory) -> Result<u64> {
    let rewrite = || {
        let unused = Reclaimer::of(directory).delete_all_unused()?;
        for name in FILES {
            let connection = directory.connect(name)?;
            connection.busy_handler(Some(journal::wait_for_lock))?;
            connection.execute_batch("VACUUM")?;
        }
        Ok::<_, rusqlite::Error>(unused)
    };
    let unused = rewrite().map_err(|error| Error::machinery("write the data files anew", error))?;
    let in_use = || Error::machinery("empty the data files' logs", "another process is reading them");
    directory.checkpoint(true)?.then_some(unused).ok_or_else(in_use)
}

#[async_trait]
impl Activities for Scrubbed {
    async fn keep(&self, key: &str, text: &str, until: Time, origin: Option<&Origin>) -> Result<()> {
        self.store.keep(key, text, until, origin).await
    }

    async fn extend(&self, key: &str, bytes: usize, until: Time) -> Result<bool> {
        self.store.extend(key, bytes, until).await
    }

    async fn get(&self, key: &str, bytes: usize) -> Result<Option<String>> {
        self.store.get(key, bytes).await
    }

    async fn remove(&self, key: &str, bytes: usize, origin: Option<&Origin>) -> Result<Removal> {
        self.store.remove(key, bytes, origin).await
    }

    async fn purge(&self, target: &ErasureTarget, cursor: Option<&str>) -> Result<(u64, Option<String>)> {
        let (deleted, cursor) = self.store.purge(target, cursor).await?;
        let directory = self.directory.clone();
        let unused = if cursor.is_none() { blocking(move || scrub(&directory)).await? } else { 0 };
        Ok((deleted + unused, cursor))
    }

    fn purges_unused(&self) -> bool {
        true
    }
}
