//! What can be wrong with a data directory. The checks use connections of their own, so they answer while the
//! runtime's are stuck.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use doorstep_aws::SystemClock;
use doorstep_core::store::ports::{Alert, AlertKind, Clock, Queue};
use rusqlite::{Connection, ErrorCode, params};

use crate::directory::{Directory, FILES, QUEUES, TABLES, blocking};

/// With less room, a few large messages fill the disk.
const LEAST_FREE_BYTES: u64 = 8 << 20;
/// A message that has been ready for this long, with none in flight, has nobody to take it.
const UNTAKEN_FOR: Duration = Duration::from_secs(10);
const SECOND_LOOK: Duration = Duration::from_millis(250);
/// A crash, and a lease that it left, explain fewer receives than this.
const MANY_RECEIVES: u32 = 4;
/// Longer than a message that failed stays away.
const FAILURE_COUNTS_FOR: Duration = Duration::from_secs(30);

/// The last time that this process could not use a file, and why.
#[derive(Debug, Clone, Default)]
pub(crate) struct LastFailure(Arc<Mutex<Option<(Instant, String)>>>);

impl LastFailure {
    pub fn note(&self, error: &dyn std::fmt::Display) {
        // A lock is looked for directly, and so is known to be gone at once.
        if let Some(why) = Some(error.to_string()).filter(|why| !why.contains("locked")) {
            *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some((Instant::now(), why));
        }
    }

    fn alert(&self) -> Option<Alert> {
        let last = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let (_, why) = last.filter(|(at, _)| at.elapsed() < FAILURE_COUNTS_FOR)?;
        let kind = if why.contains("full") { AlertKind::DiskFull } else { AlertKind::StorageFailing };
        Some(kind.saying(format!("a data file could not be used just now: {why}")))
    }
}

#[derive(Debug, Clone)]
pub struct Health {
    directory: Directory,
    /// Which files were there at the start.
    opened: [Option<(u64, u64)>; 2],
    pub(crate) last_failure: LastFailure,
}

impl Health {
    pub fn of(directory: &Directory) -> Self {
        Self::sharing(directory, LastFailure::default())
    }

    pub(crate) fn sharing(directory: &Directory, last_failure: LastFailure) -> Self {
        Self { opened: identities(directory), directory: directory.clone(), last_failure }
    }

    /// The open files can still be written, but nobody could ever read that again.
    pub(crate) fn gone(&self) -> Option<Alert> {
        let why = "the data directory was deleted or replaced while this process had it open: restore it, and restart";
        (identities(&self.directory) != self.opened).then(|| AlertKind::DataGone.saying(why))
    }

    pub async fn alerts(&self) -> Vec<Alert> {
        let health = self.clone();
        blocking(move || health.gone().map_or_else(|| health.look(), |gone| vec![gone])).await
    }

    fn look(&self) -> Vec<Alert> {
        let mut alerts = Vec::from_iter(self.full().or_else(|| self.last_failure.alert()));
        for name in FILES {
            let tried = self.directory.connect(name).and_then(|connection| {
                if name == QUEUES {
                    alerts.extend(stalls(&connection)?);
                }
                connection.execute_batch("BEGIN IMMEDIATE; ROLLBACK")
            });
            alerts.extend(tried.err().map(|error| match error.sqlite_error_code() {
                Some(ErrorCode::DatabaseBusy) => {
                    AlertKind::Locked.saying(format!(
                        "{name} is locked by another process, which may be stopped: resume it or end it"
                    ))
                }
                // SQLite's own text has the path, which is not for callers of `/health`.
                Some(ErrorCode::CannotOpen) => AlertKind::StorageFailing.saying(format!("{name} cannot be opened")),
                _ => AlertKind::StorageFailing.saying(format!("{name} cannot be used: {error}")),
            }));
        }
        alerts
    }

    fn full(&self) -> Option<Alert> {
        let disk = rustix::fs::statvfs(self.directory.file(TABLES)).ok().filter(|disk| disk.f_blocks > 0)?;
        let free = disk.f_bavail.saturating_mul(disk.f_frsize);
        let why =
            format!("the data directory's disk is full, with {} KiB left: make room, and deliveries go on", free >> 10);
        (free < LEAST_FREE_BYTES).then(|| AlertKind::DiskFull.saying(why))
    }
}

fn identities(directory: &Directory) -> [Option<(u64, u64)>; 2] {
    FILES.map(|name| fs::metadata(directory.file(name)).ok().map(|file| (file.dev(), file.ino())))
}

fn stalls(connection: &Connection) -> rusqlite::Result<Vec<Alert>> {
    let mut alerts = Vec::new();
    for queue in Queue::every().filter(|queue| *queue != Queue::Quarantine) {
        // Between two batches, none may be in flight for a moment.
        if stall(connection, queue)?.is_some() {
            std::thread::sleep(SECOND_LOOK);
            let stalled =
                |why| AlertKind::QueueStalled.saying(format!("the {} queue does not move: {why}", queue.name()));
            alerts.extend(stall(connection, queue)?.map(stalled));
        }
    }
    Ok(alerts)
}

fn stall(connection: &Connection, queue: Queue) -> rusqlite::Result<Option<String>> {
    // What is in flight comes back within a minute, so the long delays need not be read.
    let sql = "SELECT (SELECT min(visible_at) FROM messages WHERE queue = ?1), count(*), count(*) FILTER (WHERE receives >= ?3)
               FROM messages WHERE queue = ?1 AND visible_at > ?2 AND visible_at <= ?2 + 61000 AND receives > 0";
    let now = SystemClock.now();
    let (oldest, in_flight, returning): (Option<i64>, u64, u64) =
        connection.query_row(sql, params![queue.name(), now.0, MANY_RECEIVES], |row| row.try_into())?;
    let waited = oldest.map_or(Duration::ZERO, |at| now.since(doorstep_core::domain::time::Time(at)));
    if returning > 0 {
        return Ok(Some(format!("messages keep coming back ({returning}); the `message.returned` log lines say why")));
    }
    let untaken = format!("nothing has taken its messages for {} s; is `doorstep dev` running?", waited.as_secs());
    Ok((in_flight == 0 && waited > UNTAKEN_FOR).then_some(untaken))
}
