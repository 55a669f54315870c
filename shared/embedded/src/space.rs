//! Giving disk space back: of what has expired, of texts that no record needs, and of the files' free pages.

use std::{collections::BTreeSet, fs, time::Duration};

use doorstep_core::domain::time::Time;

use crate::{
    directory::{self, Directory, FILES, TABLES},
    tables,
};

/// A file may keep this many free pages, which it would soon need again.
const SPARE_PAGES: u64 = 512;
/// A log never shrinks by itself, so one that has grown past this is emptied.
const SPARE_LOG_BYTES: u64 = 1 << 20;
/// How many go in one hold of the write lock, and how long others then get it for.
const PAGES_AT_ONCE: u64 = 512;
const BETWEEN_HOLDS: Duration = Duration::from_millis(2);
const ROWS_AT_ONCE: usize = 100;

pub struct Reclaimer {
    directory: Directory,
    /// What the last pass found unused. Only that is deleted, which spares an activity whose record is on its way.
    suspects: BTreeSet<String>,
}

impl Reclaimer {
    pub fn of(directory: &Directory) -> Self {
        Self { directory: directory.clone(), suspects: BTreeSet::new() }
    }

    pub fn pass(&mut self) -> rusqlite::Result<()> {
        let connection = self.directory.connect(TABLES)?;
        connection.pragma_update(None, "synchronous", "NORMAL")?;
        let found = tables::find_unused(&connection)?;
        for key in found.intersection(&self.suspects) {
            tables::delete_unused(&connection, key)?;
            std::thread::sleep(BETWEEN_HOLDS / 4);
        }
        self.suspects = &found - &self.suspects;
        FILES.into_iter().try_for_each(|name| shrink(&self.directory, name))
    }
}

/// It reads each table whole, which costs less than an index that every write would have to keep.
pub(crate) fn delete_expired(directory: &Directory, now: Time) -> rusqlite::Result<()> {
    let connection = directory.connect(TABLES)?;
    connection.pragma_update(None, "synchronous", "NORMAL")?;
    for table in tables::NAMES {
        let mut find = connection.prepare(&format!("SELECT rowid FROM {table} WHERE expires_at <= ?"))?;
        let found = find.query_map([now.0], |row| row.get(0))?.collect::<rusqlite::Result<Vec<i64>>>()?;
        let delete = format!("DELETE FROM {table} WHERE rowid IN (SELECT value FROM json_each(?)) AND expires_at <= ?");
        for some in found.chunks(ROWS_AT_ONCE) {
            connection.execute(&delete, (serde_json::json!(some).to_string(), now.0))?;
            std::thread::sleep(BETWEEN_HOLDS);
        }
    }
    Ok(())
}

fn shrink(directory: &Directory, name: &str) -> rusqlite::Result<()> {
    let connection = directory.connect(name)?;
    let read = |pragma| connection.pragma_query_value(None, pragma, |row| row.get::<_, u64>(0));
    let (free, pages) = (read("freelist_count")?, read("page_count")?);
    if free > SPARE_PAGES {
        for _ in 0..free.div_ceil(PAGES_AT_ONCE) {
            connection.pragma(None, "incremental_vacuum", PAGES_AT_ONCE, |_| Ok(()))?;
            std::thread::sleep(BETWEEN_HOLDS);
        }
    }
    let log_bytes = fs::metadata(directory.file(&format!("{name}-wal"))).map_or(0, |log| log.len());
    if read("page_count")? < pages || log_bytes > SPARE_LOG_BYTES {
        directory::empty_log(&connection)?;
    }
    Ok(())
}
