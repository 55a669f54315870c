//! Many writes in one SQLite transaction. They touch mostly the same pages, and a commit logs each page once.
//!
//! dynoxide begins and ends a transaction around every write. SQLite's authorizer turns those statements into nothing,
//! and a savepoint around each write takes their place.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use dynoxide::{Result, storage::Storage};
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};

/// SQLite's 2 MB would not hold the indexes of a backlog.
const CACHE_KIB: i32 = 8000;

pub(super) enum Write<W> {
    ByDynoxide(W),
    /// It refuses before it changes anything, so it can do without a savepoint. If it fails later, so do all.
    Own(W),
}

pub(super) struct Transactions {
    pub storage: Storage,
    /// Whether dynoxide is at work inside our transaction.
    nested: Arc<AtomicBool>,
}

impl Transactions {
    pub fn on(storage: Storage) -> rusqlite::Result<Self> {
        let (connection, nested) = (storage.conn(), Arc::<AtomicBool>::default());
        // A savepoint keeps copies of the pages that it may have to restore.
        connection.pragma_update(None, "temp_store", "MEMORY")?;
        connection.pragma_update(None, "cache_size", -CACHE_KIB)?;
        connection.set_prepared_statement_cache_capacity(64);
        let seen = nested.clone();
        connection.authorizer(Some(move |statement: AuthContext| match statement.action {
            AuthAction::Transaction { .. } if seen.load(Ordering::Relaxed) => Authorization::Ignore,
            _ => Authorization::Allow,
        }));
        Ok(Self { storage, nested })
    }

    /// Each write's own result; one that failed has changed nothing. After the outer error none has changed anything.
    pub fn commit_all<T>(&self, writes: Vec<Write<impl FnOnce(&Storage) -> Result<T>>>) -> Result<Vec<Result<T>>> {
        self.storage.begin_transaction()?;
        let one = |write| match write {
            Write::ByDynoxide(write) => self.within_savepoint(write),
            Write::Own(write) => self.unguarded(write),
        };
        let results = writes.into_iter().map(one).collect::<Result<_>>();
        let committed = results.and_then(|results| self.storage.commit().map(|()| results));
        if !self.storage.conn().is_autocommit() {
            self.storage.rollback()?;
        }
        committed
    }

    fn unguarded<T>(&self, write: impl FnOnce(&Storage) -> Result<T>) -> Result<Result<T>> {
        let (connection, before) = (self.storage.conn(), self.storage.conn().total_changes());
        match write(&self.storage) {
            Err(error) if connection.is_autocommit() || connection.total_changes() != before => Err(error),
            result => Ok(result),
        }
    }

    fn within_savepoint<T>(&self, write: impl FnOnce(&Storage) -> Result<T>) -> Result<Result<T>> {
        let connection = self.storage.conn();
        let run = |statement| connection.prepare_cached(statement)?.execute([]);
        run("SAVEPOINT write")?;
        self.nested.store(true, Ordering::Relaxed);
        let result = write(&self.storage);
        self.nested.store(false, Ordering::Relaxed);
        let result = match result {
            // After some faults, such as a full disk, SQLite has undone the whole transaction.
            Err(error) if connection.is_autocommit() => return Err(error),
            Err(error) => run("ROLLBACK TO write").map(|_| Err(error))?,
            done => done,
        };
        run("RELEASE write")?;
        Ok(result)
    }
}
