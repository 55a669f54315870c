//! The activities, and the requests that were kept of them.
//!
//! On DynamoDB a text outlives its discarded records until it expires. Here an index tells that no record needs it.

use std::collections::BTreeSet;

use async_trait::async_trait;
use doorstep_core::{
    Result,
    domain::{FORMAT, time::Time},
    store::ports::{Activities, Lasting, Need, Text},
};
use rusqlite::{Connection, OptionalExtension, params};

use super::Tables;

/// An activity has an empty `request`. One that was reclaimed leaves its row, with no `text`.
pub(super) const SCHEMA: &str = "
    CREATE TABLE texts (
        key TEXT NOT NULL, request TEXT NOT NULL, for_records INTEGER NOT NULL, expires_at INTEGER NOT NULL,
        format INTEGER NOT NULL, text TEXT, UNIQUE (key, request));
    CREATE INDEX for_records ON texts (key) WHERE for_records;";
const KEEP: &str = "
    INSERT INTO texts VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE
    SET for_records = ?3 AND (for_records OR text IS NULL), expires_at = max(expires_at, ?4), text = ?6";
const UNUSED: &str = "for_records AND NOT EXISTS (SELECT 1 FROM records WHERE activity_key = texts.key)";

/// An activity is stored just before its record. A record that comes so late that it is gone again must not be written.
pub(super) fn is_reclaimed(connection: &Connection, key: &str) -> rusqlite::Result<bool> {
    connection.prepare_cached("SELECT 1 FROM texts WHERE key = ? AND request = '' AND text IS NULL")?.exists([key])
}

pub(crate) fn find_unused(connection: &Connection) -> rusqlite::Result<BTreeSet<String>> {
    let mut select = connection.prepare(&format!("SELECT key FROM texts INDEXED BY for_records WHERE {UNUSED}"))?;
    select.query_map([], |row| row.get(0))?.collect()
}

pub(crate) fn delete_unused(connection: &Connection, key: &str) -> rusqlite::Result<usize> {
    let delete = format!("UPDATE texts SET text = NULL, for_records = 0 WHERE key = ? AND {UNUSED}");
    connection.prepare_cached(&delete)?.execute([key])
}

fn owned(name: Text<'_>) -> (String, String) {
    (name.key.into(), name.request.unwrap_or_default().into())
}

#[async_trait]
impl Activities for Tables {
    async fn keep(&self, name: Text<'_>, text: &str, until: Time, need: Need) -> Result<()> {
        let ((key, request), text) = (owned(name), text.to_string());
        let keep = self.database.commit(move |write, _| {
            write.prepare_cached(KEEP)?.execute(params![key, request, need == Need::Records, until.0, FORMAT, text])
        });
        keep.await.map(drop)
    }

    async fn keep_whole(&self, key: &str, text: &str, entries: &[Lasting], until: Time) -> Result<bool> {
        let (key, text, entries) = (key.to_string(), text.to_string(), entries.to_vec());
        let keep = self.database.commit(move |write, _| {
            entries.iter().try_for_each(|entry| super::documents::keep(write, entry))?;
            write.prepare_cached(KEEP)?.execute(params![key, "", false, until.0, FORMAT, text])
        });
        keep.await.map(|_| true)
    }

    async fn extend(&self, key: &str, _: usize, until: Time) -> Result<bool> {
        const EXTEND: &str =
            "UPDATE texts SET expires_at = max(expires_at, ?) WHERE key = ? AND request = '' AND text IS NOT NULL";
        let key = key.to_string();
        self.database.write(move |write, _| Ok(write.prepare_cached(EXTEND)?.execute(params![until.0, key])? > 0)).await
    }

    async fn get(&self, name: Text<'_>, bytes: usize) -> Result<Option<String>> {
        let name = owned(name);
        let found = self.database.alone(move |connection, _| {
            let mut select = connection.prepare_cached("SELECT text FROM texts WHERE key = ? AND request = ?")?;
            select.query_row(name, |row| row.get::<_, Option<String>>(0)).optional()
        });
        Ok(found.await?.flatten().filter(|text| text.len() == bytes))
    }

    async fn remove(&self, key: &str) -> Result<u64> {
        const REMOVE: &str = "DELETE FROM texts WHERE key = ? AND text IS NOT NULL";
        let key = key.to_string();
        self.database.write(move |write, _| Ok(write.prepare_cached(REMOVE)?.execute([key])? as u64)).await
    }

    /// What was deleted is wiped from its pages already, but the logs still have their earlier versions. Emptying the logs
    /// also makes every connection forget the pages that it has in memory.
    async fn scrub(&self) -> Result<()> {
        self.eraser.empty_logs().await
    }
}
