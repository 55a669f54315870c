//! Makes commits durable in groups. SQLite's own `synchronous = FULL` waits for the disk once for each commit, with
//! the write lock held. Here a commit goes to the write-ahead log unsynced, and its caller then waits for a sync of
//! that log, which it shares with every other commit made meanwhile.

use std::{
    error::Error,
    fs::File,
    sync::{Arc, mpsc},
    time::Duration,
};

use rusqlite::Connection;
use tokio::sync::oneshot;

const LOCK_POLL: Duration = Duration::from_micros(250);
const LOCK_PATIENCE: Duration = Duration::from_secs(30);
/// Far longer than a working process holds the lock.
pub(crate) const BRIEF_PATIENCE: Duration = Duration::from_secs(2);
/// What the log is cut back to after a burst.
const LOG_BYTES: u64 = 32 << 20;

type Synced = Result<(), Arc<std::io::Error>>;
type Sequel = Box<dyn FnOnce(Synced) + Send>;

#[derive(Clone)]
pub(crate) struct Journal(mpsc::Sender<Sequel>);

impl Journal {
    /// The connection must be in WAL mode and stay open, which keeps SQLite from deleting the log.
    pub fn of(connection: &Connection) -> Result<Self, Box<dyn Error + Send + Sync>> {
        connection.pragma_update(None, "synchronous", "NORMAL")?;
        connection.pragma_update(None, "journal_size_limit", LOG_BYTES)?;
        connection.busy_handler(Some(wait_for_lock))?;
        // The first read creates the log. SQLite keeps no lock on that file, so closing it again releases none.
        connection.pragma_query_value(None, "schema_version", |_| Ok(()))?;
        let log = File::options().write(true).open(format!("{}-wal", connection.path().ok_or("it has no path")?))?;
        let (sender, waiting) = mpsc::channel::<Sequel>();
        std::thread::spawn(move || {
            let mut synced = Ok(());
            while let Ok(first) = waiting.recv() {
                let group: Vec<_> = [first].into_iter().chain(waiting.try_iter()).collect();
                // After a failed sync the kernel may drop the pages and report success, so a failure is final.
                synced = synced.and_then(|()| log.sync_data().map_err(Arc::new));
                group.into_iter().for_each(|sequel| sequel(synced.clone()));
            }
        });
        Ok(Self(sender))
    }

    /// Calls `sequel` once every commit made so far, by any process, would survive a power cut.
    pub fn after_sync(&self, sequel: impl FnOnce(Synced) + Send + 'static) {
        self.0.send(Box::new(sequel)).ok();
    }

    pub async fn sync(&self) -> Synced {
        let (caller, synced) = oneshot::channel();
        self.after_sync(move |result| drop(caller.send(result)));
        synced.await.expect("the sync thread has crashed")
    }
}

/// A checkpoint holds up every call while it syncs the pages that it has moved, and small ones keep that wait short. Large
/// ones write less in all, which is what counts once calls queue anyway. The largest fits in [`LOG_BYTES`].
pub(crate) fn checkpoint_pages(is_crowded: bool, calls_queue: bool) -> u32 {
    match (is_crowded, calls_queue) {
        (_, true) => 7500,
        (true, _) => 2500,
        _ => 300,
    }
}

/// SQLite's own handler backs off to 100 ms between tries, which lets one busy process starve another.
fn poll_lock(tries: i32, patience: Duration) -> bool {
    std::thread::sleep(LOCK_POLL);
    LOCK_POLL * tries.unsigned_abs() < patience
}

pub(crate) fn wait_for_lock(tries: i32) -> bool {
    poll_lock(tries, LOCK_PATIENCE)
}

pub(crate) fn wait_briefly_for_lock(tries: i32) -> bool {
    poll_lock(tries, BRIEF_PATIENCE)
}
