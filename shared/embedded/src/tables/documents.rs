//! The configuration: JSON documents by kind and key, and the timelines of rate limits.

use async_trait::async_trait;
use doorstep_core::{
    Result,
    domain::{
        FORMAT,
        ids::Token,
        time::{DAY, Time},
    },
    store::ports::{ConfigStore, Entry, Guard, Lasting, Put, Then, Write},
};
use rusqlite::{Connection, OptionalExtension, Row, params};

use super::{
    Tables,
    memo::{Memo, Question},
};

pub(super) const SCHEMA: &str = "
    CREATE TABLE documents (
        kind TEXT NOT NULL, key TEXT NOT NULL, write_token TEXT NOT NULL, expires_at INTEGER, format INTEGER NOT NULL,
        document TEXT NOT NULL, UNIQUE (kind, key));
    CREATE TABLE timelines (
        key TEXT NOT NULL UNIQUE, taken_until INTEGER NOT NULL, expires_at INTEGER NOT NULL, format INTEGER NOT NULL);";
const PUT: &str = "
    INSERT INTO documents VALUES (?1, ?2, ?3, ?4, ?5, ?6)
    ON CONFLICT DO UPDATE SET write_token = ?3, expires_at = ?4, format = ?5, document = ?6";
const RESERVE: &str = "
    INSERT INTO timelines VALUES (?1, ?2 + ?3, ?4, ?5)
    ON CONFLICT DO UPDATE SET taken_until = max(taken_until, ?2) + ?3, expires_at = ?4 RETURNING taken_until - ?3";
const ENTRIES: &str = "SELECT key, document, write_token, expires_at FROM documents WHERE kind = ?";

fn entry(row: &Row) -> rusqlite::Result<Entry> {
    let expires_at = row.get::<_, Option<_>>(3)?.map(Time);
    Ok(Entry { key: row.get(0)?, json: row.get(1)?, token: Token(row.get(2)?), expires_at })
}

fn read(connection: &Connection, kind: &str, key: &str) -> rusqlite::Result<Option<Entry>> {
    connection.prepare_cached(&format!("{ENTRIES} AND key = ?"))?.query_row([kind, key], entry).optional()
}

fn answer(connection: &Connection, (kind, low, high, descending, limit): &Question) -> rusqlite::Result<Vec<Entry>> {
    let sql = format!("{ENTRIES} AND key BETWEEN ? AND ? ORDER BY key {}", if *descending { "DESC" } else { "ASC" });
    connection.prepare_cached(&sql)?.query_map([kind, low, high], entry)?.take(*limit).collect()
}

/// False if a guard does not hold.
fn write_all(connection: &Connection, memo: &Memo, writes: &[Write]) -> rusqlite::Result<bool> {
    for Write { kind, key, guard, .. } in writes {
        let mut select = connection.prepare_cached("SELECT write_token FROM documents WHERE kind = ? AND key = ?")?;
        if let Guard::Over(over) = guard
            && select.query_row([kind, key], |row| row.get(0).map(Token)).optional()? != *over
        {
            return Ok(false);
        }
    }
    if writes.iter().any(|write| write.then != Then::Keep && Memo::covers(&write.kind)) {
        memo.end()?;
    }
    for Write { kind, key, then, .. } in writes {
        match then {
            Then::Keep => 0,
            Then::Put(Entry { json, token, expires_at, .. }) => connection.prepare_cached(PUT)?.execute(params![
                kind,
                key,
                token.0,
                expires_at.map(|at| at.0),
                FORMAT,
                json
            ])?,
            Then::Delete => {
                connection.prepare_cached("DELETE FROM documents WHERE kind = ? AND key = ?")?.execute([kind, key])?
            }
        };
    }
    Ok(true)
}

pub(super) fn keep(connection: &Connection, Lasting { kind, entry }: &Lasting) -> rusqlite::Result<()> {
    let values = params![kind, entry.key, entry.token.0, entry.expires_at.map(|at| at.0), FORMAT, entry.json];
    connection.prepare_cached(&format!("{PUT} WHERE write_token < ?3"))?.execute(values).map(drop)
}

impl Tables {
    fn write_one(
        &self,
        kind: &str,
        key: &str,
        over: Option<&Token>,
        then: Then,
    ) -> impl FnOnce(&rusqlite::Transaction, Time) -> rusqlite::Result<Put<Entry>> + Send + use<> {
        let one = [Write { kind: kind.into(), key: key.into(), guard: Guard::Over(over.cloned()), then }];
        let memo = self.memo.clone();
        move |write, _| match write_all(write, &memo, &one)? {
            true => Ok(Put::Written),
            false => read(write, &one[0].kind, &one[0].key).map(Put::Found),
        }
    }
}

#[async_trait]
impl ConfigStore for Tables {
    async fn get(&self, kind: &str, key: &str) -> Result<Option<Entry>> {
        Ok(self.between(kind, (key, key), false, 1).await?.pop())
    }

    async fn list(&self, kind: &str, prefix: &str) -> Result<Vec<Entry>> {
        self.between(kind, (prefix, &format!("{prefix}{}", char::MAX)), false, usize::MAX).await
    }

    async fn between(&self, kind: &str, bounds: (&str, &str), descending: bool, limit: usize) -> Result<Vec<Entry>> {
        let question = (kind.into(), bounds.0.into(), bounds.1.into(), descending, limit);
        if !Memo::covers(kind) {
            return self.database.alone(move |connection, _| answer(connection, &question)).await;
        }
        if let Some(known) = self.memo.recall(&question) {
            // A task that reads only what is known would otherwise never make way for another.
            tokio::task::consume_budget().await;
            return Ok(known);
        }
        let memo = self.memo.clone();
        self.database.alone(move |connection, _| memo.learn(connection, question, answer)).await
    }

    async fn put(&self, kind: &str, entry: &Entry, over: Option<&Token>) -> Result<Put<Entry>> {
        self.database.write(self.write_one(kind, &entry.key, over, Then::Put(entry.clone()))).await
    }

    async fn put_ahead(&self, kind: &str, entry: &Entry, over: Option<&Token>) -> Result<Put<Entry>> {
        self.database.commit(self.write_one(kind, &entry.key, over, Then::Put(entry.clone()))).await
    }

    async fn delete(&self, kind: &str, key: &str, token: &Token) -> Result<bool> {
        let deleted = self.database.write(self.write_one(kind, key, Some(token), Then::Delete)).await?;
        Ok(!matches!(deleted, Put::Found(Some(_))))
    }

    async fn transact(&self, writes: &[Write]) -> Result<bool> {
        let (writes, memo) = (writes.to_vec(), self.memo.clone());
        self.database.write(move |write, _| write_all(write, &memo, &writes)).await
    }

    async fn reserve(&self, key: &str, now: i64, span: i64, _: bool) -> Result<i64> {
        // Longer than any backlog under a rate limit, so that only an unused timeline expires.
        let values = (key.to_string(), now, span, (Time((now + span) / 1000) + DAY * 90).0, FORMAT);
        self.database.write(move |write, _| write.prepare_cached(RESERVE)?.query_row(values, |row| row.get(0))).await
    }

    fn sealing_key(&self) -> Option<&str> {
        None
    }

    async fn stale_channels(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}
