//! The thread that runs the queue's SQLite calls, which block. Writes that wait together share a transaction: they touch
//! mostly the same pages, and a commit logs each page once. The queue refuses no write, so an error is a fault of the
//! file, and fails them all.

use std::sync::{Arc, mpsc};

use doorstep_aws::SystemClock;
use doorstep_core::{domain::time::Time, store::ports::Clock};
use rusqlite::{Connection, Transaction, TransactionBehavior};
use tokio::sync::oneshot;

/// This bounds how long the write lock is held.
const WRITES_AT_ONCE: usize = 32;

type Work = Box<dyn FnOnce(&Transaction, Time) -> rusqlite::Result<()> + Send>;
type Committed = Result<(), Arc<rusqlite::Error>>;

enum Job {
    Alone(Box<dyn FnOnce(&mut Connection) + Send>),
    Shared(Work, oneshot::Sender<Committed>),
}

pub(crate) struct Commits(mpsc::Sender<Job>);

impl Commits {
    pub fn on(mut connection: Connection) -> Self {
        let (sender, jobs) = mpsc::channel();
        std::thread::spawn(move || {
            while let Ok(first) = jobs.recv() {
                let (mut writes, mut others) = (Vec::new(), Vec::new());
                for job in [first].into_iter().chain(jobs.try_iter()).take(WRITES_AT_ONCE) {
                    match job {
                        Job::Shared(work, caller) => writes.push((work, caller)),
                        Job::Alone(other) => others.push(other),
                    }
                }
                commit(&mut connection, writes);
                others.into_iter().for_each(|other| other(&mut connection));
            }
        });
        Self(sender)
    }

    /// Has the connection to itself, outside any transaction.
    pub async fn alone<R: Send + 'static>(&self, job: impl FnOnce(&mut Connection, Time) -> R + Send + 'static) -> R {
        let (answer, answered) = oneshot::channel();
        self.0.send(Job::Alone(Box::new(|connection| drop(answer.send(job(connection, SystemClock.now())))))).ok();
        answered.await.expect("the database thread has crashed")
    }

    pub async fn shared<R: Send + 'static>(
        &self,
        job: impl FnOnce(&Transaction, Time) -> rusqlite::Result<R> + Send + 'static,
    ) -> Result<R, Arc<rusqlite::Error>> {
        let ((caller, committed), (answer, answered)) = (oneshot::channel(), oneshot::channel());
        let work = Box::new(|write: &Transaction, now| job(write, now).map(|done| drop(answer.send(done))));
        self.0.send(Job::Shared(work, caller)).ok();
        committed.await.expect("the database thread has crashed")?;
        Ok(answered.await.expect("a write that was committed has answered"))
    }
}

fn commit(connection: &mut Connection, writes: Vec<(Work, oneshot::Sender<Committed>)>) {
    let (works, callers): (Vec<_>, Vec<_>) = writes.into_iter().unzip();
    if works.is_empty() {
        return;
    }
    let committed = connection.transaction_with_behavior(TransactionBehavior::Immediate).and_then(|write| {
        works.into_iter().try_for_each(|work| work(&write, SystemClock.now()))?;
        write.commit()
    });
    let committed = committed.map_err(Arc::new);
    callers.into_iter().for_each(|caller| drop(caller.send(committed.clone())));
}
