//! One file's connection, on a thread of its own since SQLite's calls block. Writes that wait together share a transaction:
//! they touch mostly the same pages, and a commit logs each page once. A write refuses by its answer, so an error is a fault
//! of the file, and fails them all.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use doorstep_aws::SystemClock;
use doorstep_core::{Error, Result, domain::time::Time, store::ports::Clock};
use rusqlite::{Connection, Transaction, TransactionBehavior, config::DbConfig};
use tokio::sync::oneshot;

use crate::{
    directory::{Directory, FileError},
    health::LastFailure,
    journal::{self, Journal},
    turns,
};

/// This bounds how long the write lock is held, and so how long a call or another process waits.
const CALLS_AT_ONCE: usize = 64;
/// SQLite's 2 MB would not hold the indexes of a backlog.
const CACHE_KIB: i32 = 3000;

type Work = Box<dyn FnOnce(&Transaction, Time) -> rusqlite::Result<()> + Send>;
type Failure = Arc<dyn std::error::Error + Send + Sync>;

struct Caller {
    done: oneshot::Sender<Result<(), Failure>>,
    waits_for_sync: bool,
}

enum Call {
    Alone(Box<dyn FnOnce(&mut Connection) + Send>),
    Shared(Work, Caller),
}

pub(crate) struct Database {
    name: &'static str,
    calls: turns::Sender<Call>,
    journal: Journal,
    last_failure: LastFailure,
}

impl Database {
    /// The caller has the directory's lock. `prepare` gives today's format to a file that lacks it.
    pub fn open(
        directory: &Directory,
        name: &'static str,
        gathered_for: Duration,
        last_failure: LastFailure,
        prepare: fn(&Connection) -> rusqlite::Result<()>,
    ) -> Result<Self> {
        let connect = || -> Result<_, FileError> {
            let connection = directory.ready(name, prepare)?;
            // Or else SQLite plans a statement anew for each value bound to it, in case that value suits a partial index.
            connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
            connection.pragma_update(None, "cache_size", -CACHE_KIB)?;
            connection.set_prepared_statement_cache_capacity(64);
            Ok((Journal::of(&connection)?, connection))
        };
        let (journal, connection) = connect().map_err(|error| directory.cannot_open(name, error))?;
        let ((calls, waiting), own) = (turns::channel(gathered_for), journal.clone());
        std::thread::spawn(move || serve(connection, waiting, &own));
        Ok(Self { name, calls, journal, last_failure })
    }

    pub fn is_crowded(&self) -> bool {
        self.calls.crowd.load(Relaxed)
    }

    fn failed(&self, error: impl std::error::Error + Send + Sync + 'static) -> Error {
        self.last_failure.note(&error);
        Error::machinery(format!("use {}", self.name), error)
    }

    /// Has the connection to itself, outside any transaction.
    pub async fn alone<R: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Connection, Time) -> rusqlite::Result<R> + Send + 'static,
    ) -> Result<R> {
        let ((answer, answered), _counted) = (oneshot::channel(), self.calls.crowd.clone());
        self.calls.send(Call::Alone(Box::new(|connection| drop(answer.send(job(connection, SystemClock.now()))))));
        answered.await.expect("the database thread has crashed").map_err(|error| self.failed(error))
    }

    /// Answers once it is on disk. So does a write that changes nothing, since its caller acts on what it has found.
    pub async fn write<R: Send + 'static>(
        &self,
        job: impl FnOnce(&Transaction, Time) -> rusqlite::Result<R> + Send + 'static,
    ) -> Result<R> {
        self.shared(job, true).await
    }

    /// Answers once others can see it, which is before it would survive a power cut.
    pub async fn commit<R: Send + 'static>(
        &self,
        job: impl FnOnce(&Transaction, Time) -> rusqlite::Result<R> + Send + 'static,
    ) -> Result<R> {
        self.shared(job, false).await
    }

    pub async fn sync(&self) -> Result<()> {
        self.journal.sync().await.map_err(|error| self.failed(error))
    }

    async fn shared<R: Send + 'static>(
        &self,
        job: impl FnOnce(&Transaction, Time) -> rusqlite::Result<R> + Send + 'static,
        waits_for_sync: bool,
    ) -> Result<R> {
        let ((done, ended), (answer, answered)) = (oneshot::channel(), oneshot::channel());
        let work = Box::new(|write: &Transaction, now| job(write, now).map(|done| drop(answer.send(done))));
        let _counted = self.calls.crowd.clone();
        self.calls.send(Call::Shared(work, Caller { done, waits_for_sync }));
        ended.await.expect("the database thread has crashed").map_err(|error| self.failed(error))?;
        Ok(answered.await.expect("a write that was committed has answered"))
    }
}

fn serve(mut connection: Connection, mut waiting: turns::Receiver<Call>, journal: &Journal) {
    let mut checkpoint = 0;
    while let Some(calls) = waiting.take(CALLS_AT_ONCE) {
        let wanted = journal::checkpoint_pages(waiting.crowd.load(Relaxed), calls.len() == CALLS_AT_ONCE);
        if std::mem::replace(&mut checkpoint, wanted) != wanted {
            // Any size is sound.
            connection.pragma_update(None, "wal_autocheckpoint", wanted).ok();
        }
        let (mut works, mut callers) = (Vec::new(), Vec::new());
        for call in calls {
            match call {
                Call::Alone(job) => job(&mut connection),
                Call::Shared(work, caller) => {
                    works.push(work);
                    callers.push(caller);
                }
            }
        }
        if !works.is_empty() {
            answer(commit(&mut connection, works).map_err(|error| Arc::new(error) as Failure), callers, journal);
        }
    }
}

fn commit(connection: &mut Connection, works: Vec<Work>) -> rusqlite::Result<()> {
    let write = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    works.into_iter().try_for_each(|work| work(&write, SystemClock.now()))?;
    write.commit()
}

fn answer(committed: Result<(), Failure>, callers: Vec<Caller>, journal: &Journal) {
    let tell = |callers: Vec<Caller>, result: Result<(), Failure>| {
        callers.into_iter().for_each(|caller| drop(caller.done.send(result.clone())))
    };
    let (later, at_once): (Vec<_>, _) = callers.into_iter().partition(|it| it.waits_for_sync && committed.is_ok());
    tell(at_once, committed);
    if !later.is_empty() {
        journal.after_sync(move |synced| tell(later, synced.map_err(|error| error as Failure)));
    }
}
