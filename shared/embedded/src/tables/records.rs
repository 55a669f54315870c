//! The delivery records.

use async_trait::async_trait;
use doorstep_core::{
    Error, Result,
    domain::{
        FORMAT,
        ids::{DeliveryId, Token},
        record::{Filing, Record, State},
        status::{Reason, Status},
        time::Time,
    },
    store::{
        index::{Due, IndexQuery, Partition, Placement, Rows, listed_as},
        layout,
        message_key::MessageKey,
        ports::{Deliveries, Put},
        stored::Stored,
        summary::Summary,
    },
};
use rusqlite::{Connection, OptionalExtension, Row, ToSql, params, types::Type};
use serde::de::{DeserializeOwned, IntoDeserializer, value};

use super::{Tables, texts};

/// `listed` is the status that it is listed as or [`CLAIMED`], and `filed_at` the time at which a filed dead letter failed.
const TABLE: &str = "
    CREATE TABLE records (
        id TEXT NOT NULL UNIQUE, message_id TEXT NOT NULL, tenant TEXT NOT NULL, channel TEXT NOT NULL, event_type TEXT,
        status TEXT NOT NULL, attempts INTEGER NOT NULL, last_error TEXT, reason TEXT, replays INTEGER NOT NULL,
        next_attempt_at TEXT, created_at TEXT NOT NULL, updated_at TEXT NOT NULL, failed_at TEXT, expires_at INTEGER,
        order_mark TEXT, write_token TEXT NOT NULL, check_at INTEGER, activity_start TEXT, detail TEXT NOT NULL,
        listed TEXT, filed_at TEXT, is_far INTEGER NOT NULL, activity_key TEXT, format INTEGER NOT NULL);
    CREATE INDEX due ON records (is_far, check_at) WHERE check_at IS NOT NULL;
    CREATE INDEX by_activity ON records (activity_key) WHERE activity_key IS NOT NULL;";
const SUMMARY: &str = "id, message_id, tenant, channel, event_type, status, attempts, last_error, reason, replays,
    next_attempt_at, created_at, updated_at, failed_at, expires_at, order_mark";
const READ: &str = "SELECT * FROM records WHERE id = ?";
const INSERT: &str =
    "INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
const UPDATE: &str = "
    UPDATE records SET (message_id, tenant, channel, event_type, status, attempts, last_error, reason, replays,
        next_attempt_at, created_at, updated_at, failed_at, expires_at, order_mark, write_token, check_at, activity_start,
        detail, listed, filed_at, is_far, activity_key, format)
    = (?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17, ?18, ?19, ?20, ?21, ?22, ?23, ?24, ?25)
    WHERE id = ?1";
/// Whose records a list can be of: all, a tenant's or a channel's.
const OWNERS: [&str; 3] = ["", "tenant, ", "tenant, channel, "];
/// These are among the pending.
const CLAIMED: &str = "claimed";
const EXACT: &str = "it has real columns, so its ports need `Spreads::none`";

/// Few records are claimed at once, and each only for a moment. So they are in no index but that of all, which saves every
/// attempt four changes of one.
fn indexed(owner: usize) -> String {
    if owner == 0 { "listed IS NOT NULL".into() } else { format!("listed <> '{CLAIMED}'") }
}

pub(super) fn schema() -> String {
    let lists = OWNERS.iter().enumerate().map(|(n, owner)| {
        format!(
            "CREATE INDEX listed_{n} ON records ({owner} listed, created_at, id) WHERE {};
             CREATE INDEX filed_{n} ON records ({owner} filed_at, id) WHERE filed_at IS NOT NULL;",
            indexed(n)
        )
    });
    lists.fold(TABLE.into(), |schema, list| schema + &list)
}

/// A time, a status or a reason.
fn word<T: DeserializeOwned>(row: &Row, column: usize) -> rusqlite::Result<Option<T>> {
    let read = row.get_ref(column)?.as_str_or_null()?.map(|text| T::deserialize(text.into_deserializer()));
    read.transpose()
        .map_err(|error: value::Error| rusqlite::Error::FromSqlConversionFailure(column, Type::Text, error.into()))
}

fn needed<T: DeserializeOwned>(row: &Row, column: usize) -> rusqlite::Result<T> {
    word(row, column)?.ok_or(rusqlite::Error::InvalidColumnIndex(column))
}

fn summary(row: &Row) -> rusqlite::Result<Summary> {
    Ok(Summary {
        id: DeliveryId(row.get(0)?),
        message_id: row.get(1)?,
        tenant: row.get(2)?,
        channel: row.get(3)?,
        event_type: row.get(4)?,
        status: needed(row, 5)?,
        attempts: row.get(6)?,
        last_error: row.get(7)?,
        reason: word(row, 8)?,
        replays: row.get(9)?,
        next_attempt_at: word(row, 10)?,
        created_at: needed(row, 11)?,
        updated_at: needed(row, 12)?,
        failed_at: word(row, 13)?,
        expires_at: row.get::<_, Option<_>>(14)?.map(Time),
        order_mark: row.get(15)?,
    })
}

fn read(connection: &Connection, id: &str) -> rusqlite::Result<Option<Stored>> {
    let stored = |row: &Row| {
        let (token, check_at) = (Token(row.get(16)?), row.get::<_, Option<_>>(17)?.map(Time));
        Ok(Stored { summary: summary(row)?, token, check_at, activity_start: row.get(18)?, detail: row.get(19)? })
    };
    connection.prepare_cached(READ)?.query_row([id], stored).optional()
}

fn token_of(connection: &Connection, id: &str) -> rusqlite::Result<Option<Token>> {
    let mut select = connection.prepare_cached("SELECT write_token FROM records WHERE id = ?")?;
    select.query_row([id], |row| row.get(0).map(Token)).optional()
}

/// A record's row, made before its turn at the file.
struct Prepared {
    stored: Stored,
    times: [Option<String>; 4],
    listed: Option<&'static str>,
    is_filed: bool,
    is_far: bool,
    activity_key: Option<String>,
}

impl Prepared {
    fn of(record: &Record) -> Self {
        let (stored, is_there) = (Stored::of(record), *record.state() != State::Vacant);
        let Summary { status, next_attempt_at, created_at, updated_at, failed_at, .. } = stored.summary;
        Self {
            times: [next_attempt_at, Some(created_at), Some(updated_at), failed_at].map(|at| at.map(String::from)),
            listed: is_there.then(|| record.lease().map_or(listed_as(status).as_str(), |_| CLAIMED)),
            is_filed: matches!(record.state(), State::Dead { filing: Filing::Filed | Filing::Announced, .. }),
            is_far: layout::is_far(record),
            activity_key: record.activity.kept_until.filter(|_| is_there).map(|_| MessageKey::of(record).to_string()),
            stored,
        }
    }

    #[rustfmt::skip]
    fn write(&self, connection: &Connection, statement: &str) -> rusqlite::Result<usize> {
        let (Stored { summary: it, token, check_at, activity_start, detail }, ms) = (&self.stored, |at: Time| at.0);
        let [next_attempt_at, created_at, updated_at, failed_at] = &self.times;
        connection.prepare_cached(statement)?.execute(params![
            it.id.0, it.message_id, it.tenant, it.channel, it.event_type, it.status.as_str(), it.attempts, it.last_error,
            it.reason.map(Reason::as_str), it.replays, next_attempt_at, created_at, updated_at, failed_at,
            it.expires_at.map(ms), it.order_mark, token.0, check_at.map(ms), activity_start, detail, self.listed,
            failed_at.as_ref().filter(|_| self.is_filed), self.is_far, self.activity_key, FORMAT,
        ])
    }
}

/// A position's time and id. A time has one length and no space, so the pairs are in the order of the positions.
fn halves(bound: &str) -> (&str, &str) {
    bound.split_once(' ').unwrap_or((bound, ""))
}

#[async_trait]
impl Deliveries for Tables {
    async fn get(&self, id: &DeliveryId) -> Result<Option<Record>> {
        let id = id.0.clone();
        self.database.alone(move |connection, _| read(connection, &id)).await?.map(Stored::into_record).transpose()
    }

    async fn put(&self, record: &Record, _: &Placement, over: Option<&Token>) -> Result<Put<Record>> {
        let (row, over) = (Prepared::of(record), over.cloned());
        let put = self.database.write(move |write, _| {
            let id = &row.stored.summary.id.0;
            if token_of(write, id)? != over {
                return read(write, id).map(|found| Some(Put::Found(found)));
            }
            if row.activity_key.as_ref().map_or(Ok(false), |key| texts::is_reclaimed(write, key))? {
                return Ok(None);
            }
            row.write(write, if over.is_some() { UPDATE } else { INSERT }).map(|_| Some(Put::Written))
        });
        match put.await? {
            Some(Put::Written) => Ok(Put::Written),
            Some(Put::Found(found)) => found.map(Stored::into_record).transpose().map(Put::Found),
            // Its message comes back, and stores both again.
            None => Err(Error::machinery(format!("store {}", record.id), "its activity was reclaimed meanwhile")),
        }
    }

    async fn delete(&self, id: &DeliveryId, token: &Token) -> Result<bool> {
        let (id, token) = (id.0.clone(), token.0.clone());
        let delete = self.database.write(move |write, _| {
            write.prepare_cached("DELETE FROM records WHERE id = ? AND write_token = ?")?.execute([&id, &token])?;
            Ok(token_of(write, &id)?.is_none())
        });
        delete.await
    }

    async fn page(&self, query: &IndexQuery) -> Result<Vec<Summary>> {
        let IndexQuery { partition: Partition::Exact { tenant, channel, rows }, low, high, newest_first, limit } =
            query.clone()
        else {
            return Err(Error::machinery("list the records", EXACT));
        };
        let owners = [("tenant", tenant), ("channel", channel)].into_iter().filter(|it| it.1.is_some());
        let (columns, names): (Vec<_>, Vec<_>) = owners.unzip();
        let (owner, order) = (names.len(), if newest_first { "DESC" } else { "ASC" });
        let listed = |n: usize, word: &str| format!("listed_{n} WHERE {} AND listed = '{word}'", indexed(n));
        let (lists, time) = match rows {
            Rows::Status(status @ Status::Pending) => {
                (vec![listed(owner, status.as_str()), listed(0, CLAIMED)], "created_at")
            }
            Rows::Status(status) => (vec![listed(owner, status.as_str())], "created_at"),
            Rows::DeadLetters => (vec![format!("filed_{owner} WHERE filed_at IS NOT NULL")], "filed_at"),
        };
        let owned = String::from_iter(columns.iter().zip(6..).map(|(column, n)| format!(" AND {column} = ?{n}")));
        let select = |list: &String| {
            format!(
                "SELECT {SUMMARY} FROM records INDEXED BY {list}{owned}
                 AND ({time}, id) >= (?1, ?2) AND ({time}, id) <= (?3, ?4)"
            )
        };
        let selects = Vec::from_iter(lists.iter().map(select)).join(" UNION ALL ");
        let sql = format!("{selects} ORDER BY {time} {order}, id {order} LIMIT ?5");
        let page = self.database.alone(move |connection, _| {
            let (low, high) = (halves(&low), halves(&high));
            let bounds: [&dyn ToSql; 5] = [&low.0, &low.1, &high.0, &high.1, &limit];
            let values = Vec::from_iter(bounds.into_iter().chain(names.iter().map(|name| name as _)));
            connection.prepare_cached(&sql)?.query_map(&*values, summary)?.collect()
        });
        page.await
    }

    async fn due(&self, list: Due, until: Time, limit: usize) -> Result<Vec<DeliveryId>> {
        let Due::Exact { far } = list else { return Err(Error::machinery("list the records", EXACT)) };
        let due = self.database.alone(move |connection, _| {
            let mut select = connection.prepare_cached(
                "SELECT id FROM records WHERE is_far = ? AND check_at <= ? ORDER BY check_at LIMIT ?",
            )?;
            select.query_map(params![far, until.0, limit], |row| row.get(0).map(DeliveryId))?.collect()
        });
        due.await
    }
}
