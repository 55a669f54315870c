//! The data directory and its two files.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use doorstep_core::{Error, Result, domain::FORMAT};
use rusqlite::{Connection, OpenFlags};

use crate::{gaps, journal};

pub(crate) const TABLES: &str = "tables.sqlite";
pub(crate) const QUEUES: &str = "queues.sqlite";
pub(crate) const FILES: [&str; 2] = [TABLES, QUEUES];

pub(crate) type FileError = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, Clone)]
pub struct Directory(PathBuf);

impl Directory {
    pub fn at(path: &Path) -> Self {
        Self(path.into())
    }

    /// Whether it has ever been opened.
    pub fn exists(&self) -> bool {
        FILES.iter().any(|name| self.file(name).exists())
    }

    pub(crate) fn file(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Creates it if need be, and locks it against others who are opening it. SQLite would take an emptied file for a new
    /// one, and hide that its data is gone.
    pub(crate) async fn prepare(&self) -> Result<fs::File> {
        let path = self.0.clone();
        let lock = blocking(move || {
            let lock = create_private(&path).and_then(|()| fs::File::open(&path))?;
            lock.lock().map(|()| lock)
        });
        let lock = lock
            .await
            .map_err(|error| Error::machinery(format!("create the data directory {}", self.0.display()), error))?;
        let size = |name| fs::metadata(self.file(name)).map(|file| file.len()).ok();
        let has_data = |name| size(name) > Some(0);
        let emptied = FILES.into_iter().find(|name| size(name) == Some(0) && FILES.into_iter().any(has_data));
        emptied.map_or(Ok(lock), |name| {
            Err(Error::Conflict(format!(
                "{} has 0 bytes, but the other data file beside it does not: restore the directory from a backup, or \
                 delete that file to go on without what it held",
                self.file(name).display()
            )))
        })
    }

    /// A connection to a file that has today's format, by `prepare` if need be. The caller has the directory's lock.
    pub(crate) fn ready(
        &self,
        name: &str,
        prepare: fn(&Connection) -> rusqlite::Result<()>,
    ) -> Result<Connection, FileError> {
        let connection = self.open(name, OpenFlags::SQLITE_OPEN_CREATE)?;
        connection.busy_handler(Some(journal::wait_for_lock))?;
        match version(&connection)? {
            FORMAT => {}
            found @ FORMAT.. => {
                return Err(
                    format!("it has format {found} and this build reads up to {FORMAT}: upgrade Doorstep").into()
                );
            }
            // This lets the file shrink later, a few pages at a time.
            _ => connection.pragma_update(None, "auto_vacuum", "INCREMENTAL").and_then(|()| prepare(&connection))?,
        }
        connection.pragma_update(None, "journal_mode", "WAL")?;
        Ok(connection)
    }

    /// A further connection to a file that exists. It waits only a few seconds for a lock.
    pub(crate) fn connect(&self, name: &str) -> rusqlite::Result<Connection> {
        self.open(name, OpenFlags::empty())
    }

    /// Every connection wipes what it deletes, so that an erasure need not write the files anew.
    pub(crate) fn open(&self, name: &str, more: OpenFlags) -> rusqlite::Result<Connection> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX | more;
        let connection = Connection::open_with_flags_and_vfs(self.file(name), flags, gaps::file_layer())?;
        connection.busy_handler(Some(journal::wait_briefly_for_lock))?;
        connection.pragma_update(None, "secure_delete", true)?;
        connection.pragma_update(None, "max_page_count", gaps::MOST_PAGES)?;
        Ok(connection)
    }

    pub(crate) fn cannot_open(&self, name: &str, error: FileError) -> Error {
        Error::machinery(format!("open {}", self.file(name).display()), error)
    }

    /// Moves what the write-ahead logs hold into the two files, so that those are whole without them. False if another
    /// process was in the way. Unless `waiting`, it holds up nobody, and leaves the logs their size.
    pub fn checkpoint(&self, waiting: bool) -> Result<bool> {
        let whole = FILES.map(|name| checkpoint(&self.connect(name)?, waiting));
        let whole = whole.into_iter().collect::<rusqlite::Result<Vec<_>>>();
        Ok(!whole.map_err(|error| Error::machinery("complete the data files", error))?.contains(&false))
    }
}

pub(crate) fn version(connection: &Connection) -> rusqlite::Result<u32> {
    connection.pragma_query_value(None, "user_version", |row| row.get(0))
}

/// False if somebody was in the way. The waiting kind of checkpoint holds up writers for as long as a reader, such as a
/// backup, is in its way. So it follows only where the other kind has met none, which also leaves it little to do.
pub(crate) fn empty_log(connection: &Connection) -> rusqlite::Result<bool> {
    Ok(checkpoint(connection, false)? && checkpoint(connection, true)?)
}

fn checkpoint(connection: &Connection, waiting: bool) -> rusqlite::Result<bool> {
    let statement = format!("PRAGMA wal_checkpoint({})", if waiting { "TRUNCATE" } else { "PASSIVE" });
    connection.query_row(&statement, [], |row| {
        Ok(row.get::<_, i64>(0)? == 0 && row.get::<_, i64>(1)? == row.get::<_, i64>(2)?)
    })
}

/// The directory holds secrets.
pub(crate) fn create_private(dir: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(dir)
}

/// Runs SQLite's calls, which block, beside the requests under way.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work).await.expect("the work on the data directory has crashed")
}
