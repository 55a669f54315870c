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
        connection.set_prepared_statement_cache_capacity(64);
        let seen = nested.clone();
        connection.authorizer(Some(move |statement: AuthContext| match statement.action {
            AuthAction::Transaction { .. } if seen.load(Ordering::Relaxed) => Authorization::Ignore,
            _ => Authorization::Allow,
        }));
        Ok(Self { storage, nested })
    }

    /// Each write's own result; one that failed has changed nothing. After the outer error none has changed anything.
    pub fn commit_all<T>(&self, writes: Vec<impl FnOnce(&Storage) -> Result<T>>) -> Result<Vec<Result<T>>> {
        self.storage.begin_transaction()?;
        let results = writes.into_iter().map(|write| self.within_savepoint(write)).collect::<Result<_>>();
        let committed = results.and_then(|results| self.storage.commit().map(|()| results));
        if !self.storage.conn().is_autocommit() {
            self.storage.rollback()?;
        }
        committed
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
