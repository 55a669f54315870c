//! The store in SQLite. A row has the columns that its item has on DynamoDB, and SQLite keeps the lists.

mod documents;
mod memo;
mod records;
mod texts;

use std::time::Duration;

use doorstep_core::{Result, domain::FORMAT};
use rusqlite::Connection;

pub(crate) use self::texts::{delete_unused, find_unused};
use crate::{
    database::Database,
    directory::{Directory, TABLES},
    eraser::Eraser,
    health::LastFailure,
};

/// Each has an `expires_at` in milliseconds, and a `format`.
pub(crate) const NAMES: [&str; 4] = ["records", "texts", "documents", "timelines"];
/// Short, since a delivery holds its place while it is claimed.
const GATHERED_FOR: Duration = Duration::from_millis(1);

pub(crate) struct Tables {
    pub database: Database,
    pub eraser: Eraser,
    memo: std::sync::Arc<memo::Memo>,
}

/// What users have sent or were answered is in no index and no `WITHOUT ROWID` table, whose pages keep their
/// [gaps](crate::gaps).
fn create(connection: &Connection) -> rusqlite::Result<()> {
    let schema = [records::schema(), texts::SCHEMA.into(), documents::SCHEMA.into()].concat();
    connection.execute_batch(&format!("BEGIN IMMEDIATE; {schema} PRAGMA user_version = {FORMAT}; COMMIT"))
}

impl Tables {
    pub fn open(directory: &Directory, last_failure: LastFailure) -> Result<Self> {
        let memo = memo::Memo::of(directory).map_err(|error| directory.cannot_open(TABLES, error.into()))?.into();
        Ok(Self {
            memo,
            database: Database::open(directory, TABLES, GATHERED_FOR, last_failure, create)?,
            eraser: Eraser::of(directory),
        })
    }
}
