//! The work on whole files that erasures need, on a thread of its own. Those that wait together share one search of the
//! queues and one emptying of the logs. Side by side they would fail each other: a search keeps the logs from being
//! emptied, and so does a second emptying.

use std::{
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use doorstep_core::{
    Error, Result,
    domain::time::Time,
    store::{
        ports::Queue,
        withdrawal::{Erasable, ErasureTarget},
    },
};
use tokio::sync::oneshot;

use crate::{
    directory::{self, Directory, FILES, QUEUES},
    journal::BRIEF_PATIENCE,
};

/// While a reader or another checkpoint is in the way.
const TRY_AGAIN: Duration = Duration::from_millis(10);

type Answer<T> = oneshot::Sender<Result<T, Arc<rusqlite::Error>>>;

enum Call {
    Find(ErasureTarget, Answer<Vec<i64>>),
    EmptyLogs(Answer<bool>),
}

pub(crate) struct Eraser(mpsc::Sender<Call>);

impl Eraser {
    pub fn of(directory: &Directory) -> Self {
        let ((calls, waiting), directory) = (mpsc::channel(), directory.clone());
        std::thread::spawn(move || {
            while let Ok(first) = waiting.recv() {
                serve(&directory, [first].into_iter().chain(waiting.try_iter()));
            }
        });
        Self(calls)
    }

    async fn call<T>(&self, doing: &'static str, call: impl FnOnce(Answer<T>) -> Call) -> Result<T> {
        let (answer, answered) = oneshot::channel();
        self.0.send(call(answer)).ok();
        answered.await.expect("the eraser's thread has crashed").map_err(|error| Error::machinery(doing, error))
    }

    /// The sequence numbers of the queued messages that it takes.
    pub async fn find(&self, target: &ErasureTarget) -> Result<Vec<i64>> {
        self.call("search the queues", |answer| Call::Find(target.clone(), answer)).await
    }

    pub async fn empty_logs(&self) -> Result<()> {
        let doing = "empty the data files' logs";
        let emptied = self.call(doing, Call::EmptyLogs).await?;
        emptied.then_some(()).ok_or_else(|| Error::machinery(doing, "another process is reading them"))
    }
}

fn serve(directory: &Directory, calls: impl Iterator<Item = Call>) {
    let (mut searches, mut finders, mut emptiers) = (Vec::new(), Vec::new(), Vec::new());
    for call in calls {
        match call {
            Call::Find(target, answer) => {
                searches.push((target, Vec::new()));
                finders.push(answer);
            }
            Call::EmptyLogs(answer) => emptiers.push(answer),
        }
    }
    if !emptiers.is_empty() {
        let emptied = FILES.into_iter().try_fold(true, |all, name| Ok(all && empty_log(directory, name)?));
        emptiers.into_iter().for_each(|answer| drop(answer.send(emptied.clone())));
    }
    if !searches.is_empty() {
        let searched = search(directory, &mut searches).map_err(Arc::new);
        for (answer, (_, found)) in finders.into_iter().zip(searches) {
            answer.send(searched.clone().map(|()| found)).ok();
        }
    }
}

fn empty_log(directory: &Directory, name: &str) -> rusqlite::Result<bool> {
    let (connection, began) = (directory.connect(name)?, Instant::now());
    while !directory::empty_log(&connection)? {
        if began.elapsed() > BRIEF_PATIENCE {
            return Ok(false);
        }
        std::thread::sleep(TRY_AGAIN);
    }
    Ok(true)
}

/// On a connection of its own, so that a long backlog holds up nobody. The retry queue has only tickets.
fn search(directory: &Directory, searches: &mut [(ErasureTarget, Vec<i64>)]) -> rusqlite::Result<()> {
    let connection = directory.connect(QUEUES)?;
    // All queues are read at one moment, since a message can move from one to another.
    connection.execute_batch("BEGIN")?;
    let mut select = connection.prepare("SELECT seq, id, sent_at, body FROM messages WHERE queue = ?")?;
    for queue in Queue::every().filter(|queue| *queue != Queue::Retry) {
        let mut rows = select.query([queue.name()])?;
        while let Some(row) = rows.next()? {
            let (id, body) = (row.get_ref(1)?.as_str()?, row.get_ref(3)?.as_str()?);
            let Some(message) = Erasable::read(id, Time(row.get(2)?), body) else { continue };
            for (_, found) in searches.iter_mut().filter(|(target, _)| target.takes(&message)) {
                found.push(row.get(0)?);
            }
        }
    }
    Ok(())
}
