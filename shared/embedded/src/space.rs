//! Giving disk space back. On DynamoDB an activity outlives its discarded records until it expires, since only a scan
//! could tell that no other record shares it. Here an index tells, in the transaction that deletes it.

use std::{collections::BTreeSet, fs, time::Duration};

use doorstep_aws::SystemClock;
use doorstep_core::store::{ports::Clock, request};
use rusqlite::{Connection, TransactionBehavior, params};

use crate::directory::{self, Directory, FILES, TABLES};

/// A file may keep this many free pages, which it would soon need again.
const SPARE_PAGES: u64 = 512;
/// A log never shrinks by itself, so one that has grown past this is emptied.
const SPARE_LOG_BYTES: u64 = 1 << 20;
/// How many go in one hold of the write lock, and how long others then get it for.
const PAGES_AT_ONCE: u64 = 512;
const BETWEEN_HOLDS: Duration = Duration::from_millis(2);
const RECORD_ON_ITS_WAY: Duration = Duration::from_secs(1);
const INCREMENTAL: u64 = 2;
/// Shorter than any activity is kept, so that one which has expired is never taken for one that was reclaimed.
const REMEMBERED_MS: i64 = 24 * 3600 * 1000;

/// Whether a record's item may need a stored activity.
fn needs_one(item: &str) -> String {
    format!("instr({item}, 'kept_until') > 0")
}

/// dynoxide's key for that activity.
fn activity_of(item: &str) -> String {
    let digest = format!("json_extract(json_extract({item}, '$.detail.S'), '$.activity.digest')");
    format!("CAST('S:' || json_extract({item}, '$.tenant.S') || '/' || {digest} AS TEXT)")
}

/// An activity is stored just before its record. If it is reclaimed in between, the trigger refuses the record, and
/// the message comes back to store both again.
fn schema() -> String {
    let (needs, activity) = (needs_one("item_json"), activity_of("item_json"));
    let (new_needs, new_activity) = (needs_one("NEW.item_json"), activity_of("NEW.item_json"));
    format!(
        "CREATE INDEX IF NOT EXISTS doorstep_by_activity ON deliveries ({activity}) WHERE {needs};
         CREATE TABLE IF NOT EXISTS doorstep_reclaimed (pk TEXT PRIMARY KEY, parts INTEGER NOT NULL, at INTEGER NOT NULL);
         CREATE TRIGGER IF NOT EXISTS doorstep_needs_its_activity BEFORE INSERT ON deliveries
         WHEN {new_needs} AND EXISTS (
             SELECT 1 FROM doorstep_reclaimed gone
             WHERE gone.pk = {new_activity} AND gone.parts > (SELECT count(*) FROM activities WHERE pk = gone.pk))
         BEGIN SELECT RAISE(ABORT, 'the activity was reclaimed before its record was written'); END;"
    )
}

/// Whether no record needs the row `kept` of the activities table. Other keys with a `#` only expire.
fn unused() -> String {
    let (needs, activity, request) = (needs_one("item_json"), activity_of("item_json"), request::KEY_PREFIX);
    let id = format!("'S:' || substr(kept.pk, {}, 36)", "S:".len() + request.len() + 1);
    format!(
        "CASE WHEN kept.pk GLOB 'S:{request}*' THEN NOT EXISTS (SELECT 1 FROM deliveries WHERE pk = {id} AND {needs})
              WHEN kept.pk GLOB 'S:#*' THEN 0
              ELSE NOT EXISTS (SELECT 1 FROM deliveries WHERE {needs} AND {activity} = kept.pk) END"
    )
}

/// Lets a file that has no tables yet shrink later, a few pages at a time.
pub(crate) fn make_shrinkable(path: &std::path::Path) -> rusqlite::Result<()> {
    if path.exists() { Ok(()) } else { Connection::open(path)?.pragma_update(None, "auto_vacuum", INCREMENTAL) }
}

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
        self.delete_unused(&mut self.directory.connect(TABLES)?)?;
        FILES.into_iter().try_for_each(|name| shrink(&self.directory, name))
    }

    /// Both passes at once, for an erasure. Answers how many texts that took.
    pub(crate) fn delete_all_unused(&mut self) -> rusqlite::Result<u64> {
        let tables = &mut self.directory.connect(TABLES)?;
        self.delete_unused(tables)?;
        std::thread::sleep(if self.suspects.is_empty() { Duration::ZERO } else { RECORD_ON_ITS_WAY });
        self.delete_unused(tables)
    }

    fn delete_unused(&mut self, tables: &mut Connection) -> rusqlite::Result<u64> {
        let (unused, now, mut deleted) = (unused(), SystemClock.now().0, 0);
        tables.pragma_update(None, "synchronous", "NORMAL")?;
        tables.execute_batch(&schema())?;
        let find = format!("SELECT pk FROM (SELECT DISTINCT pk FROM activities) kept WHERE {unused}");
        let found = tables.prepare(&find)?.query_map([], |row| row.get(0))?.collect::<Result<BTreeSet<String>, _>>()?;
        for key in found.intersection(&self.suspects) {
            let write = tables.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let parts = write
                .prepare_cached(&format!("DELETE FROM activities AS kept WHERE kept.pk = ? AND {unused}"))?
                .execute([key])?;
            let remember = "INSERT INTO doorstep_reclaimed VALUES (?1, ?2, ?3)
                            ON CONFLICT DO UPDATE SET parts = max(parts, ?2), at = ?3";
            write.prepare_cached(remember)?.execute(params![key, parts, now])?;
            write.commit()?;
            deleted += u64::from(parts > 0);
            std::thread::sleep(BETWEEN_HOLDS / 4);
        }
        self.suspects = &found - &self.suspects;
        tables.execute("DELETE FROM doorstep_reclaimed WHERE at < ?", [now - REMEMBERED_MS]).map(|_| deleted)
    }
}

fn shrink(directory: &Directory, name: &str) -> rusqlite::Result<()> {
    let connection = directory.connect(name)?;
    let read = |pragma| connection.pragma_query_value(None, pragma, |row| row.get::<_, u64>(0));
    let (free, pages) = (read("freelist_count")?, read("page_count")?);
    if free > SPARE_PAGES && read("auto_vacuum")? == INCREMENTAL {
        for _ in 0..free.div_ceil(PAGES_AT_ONCE) {
            connection.pragma(None, "incremental_vacuum", PAGES_AT_ONCE, |_| Ok(()))?;
            std::thread::sleep(BETWEEN_HOLDS);
        }
    } else if free > SPARE_PAGES.max(pages / 2) {
        // An earlier release's file is written anew, once. That holds the lock, so it waits until it wins most.
        connection.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")?;
    }
    let log_bytes = fs::metadata(directory.file(&format!("{name}-wal"))).map_or(0, |log| log.len());
    // The waiting kind holds up writers for as long as a reader, such as a backup, is in its way.
    if (read("page_count")? < pages || log_bytes > SPARE_LOG_BYTES) && directory::checkpoint(&connection, false)? {
        directory::checkpoint(&connection, true)?;
    }
    Ok(())
}
