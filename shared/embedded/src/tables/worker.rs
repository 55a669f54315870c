//! The thread that runs dynoxide. Writes that wait together share a transaction and a sync.

use dynoxide::{DynoxideError, Result, actions, storage::Storage};
use futures_util::FutureExt;
use serde::{Serialize, de::DeserializeOwned};
use tokio::sync::oneshot;

use super::{
    transaction::{Transactions, Write},
    turns,
};
use crate::journal::{self, Journal};

/// This bounds how long the write lock is held, and so how long a call or another process waits.
const CALLS_AT_ONCE: usize = 64;

type Answer = Result<Vec<u8>>;
type Work = Box<dyn FnOnce(&Storage) -> Answer>;
/// It is given the number of writes to the configuration table so far.
type Read = Box<dyn FnOnce(&Storage, u64) + Send>;

/// It differs once the configuration table may have changed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Edition {
    /// SQLite changes this with every commit of another connection.
    data_version: i64,
    own_writes: u64,
}

enum Call {
    Request { operation: String, body: Vec<u8>, caller: oneshot::Sender<Answer> },
    Read(Read),
    Write(Box<dyn FnOnce(&Storage) -> Answer + Send>, oneshot::Sender<Answer>),
}

pub(super) struct Worker(turns::Sender<Call>);

impl Worker {
    pub fn start(storage: Storage) -> std::result::Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        let (journal, transactions) = (Journal::of(storage.conn())?, Transactions::on(storage)?);
        let (sender, mut calls) = turns::channel();
        std::thread::spawn(move || {
            let (mut config_writes, mut busy) = (0, false);
            while let Some(calls) = calls.take(CALLS_AT_ONCE) {
                if busy != (calls.len() == CALLS_AT_ONCE) {
                    busy = !busy;
                    // Either size is sound.
                    journal::size_checkpoints(transactions.storage.conn(), busy).ok();
                }
                serve(calls, &transactions, &journal, &mut config_writes);
            }
        });
        Ok(Self(sender))
    }

    /// A write is answered only once it is on disk, and so is a refused one, since its caller acts on the item that it
    /// found.
    pub async fn call(&self, operation: &str, body: Vec<u8>) -> Answer {
        let (caller, answer) = oneshot::channel();
        self.0.send(Call::Request { operation: operation.into(), body, caller });
        answer.await.expect("the database thread has crashed")
    }

    /// The same for a write that needs no parsing.
    pub async fn write(&self, work: impl FnOnce(&Storage) -> Answer + Send + 'static) -> Answer {
        let (caller, answer) = oneshot::channel();
        self.0.send(Call::Write(Box::new(work), caller));
        answer.await.expect("the database thread has crashed")
    }

    pub async fn read<R: Send + 'static>(&self, work: impl FnOnce(&Storage, u64) -> R + Send + 'static) -> R {
        let (caller, answer) = oneshot::channel();
        self.0.send(Call::Read(Box::new(|storage, config_writes| drop(caller.send(work(storage, config_writes))))));
        answer.await.expect("the database thread has crashed")
    }

    pub async fn edition(&self) -> rusqlite::Result<Edition> {
        self.read(edition).await
    }
}

fn edition(storage: &Storage, own_writes: u64) -> rusqlite::Result<Edition> {
    let data_version = storage.conn().prepare_cached("PRAGMA data_version")?.query_row([], |row| row.get(0))?;
    Ok(Edition { data_version, own_writes })
}

fn serve(calls: Vec<Call>, transactions: &Transactions, journal: &Journal, config_writes: &mut u64) {
    // Reading and parsing are done without the write lock, which gives other processes their chance at it.
    let (mut writes, mut callers, storage) = (Vec::new(), Vec::new(), &transactions.storage);
    for call in calls {
        match call {
            Call::Read(read) => read(storage, *config_writes),
            Call::Write(write, caller) => {
                writes.push(Write::<Work>::Own(write));
                callers.push(caller);
            }
            Call::Request { operation, body, caller } => match prepare(&operation, &body) {
                Ok((write, Some(table))) => {
                    *config_writes += u64::from(table == super::CONFIG);
                    writes.push(Write::ByDynoxide(write));
                    callers.push(caller);
                }
                read => drop(caller.send(read.and_then(|(read, _)| read(storage)))),
            },
        }
    }
    if writes.is_empty() {
        return;
    }
    let committed = transactions.commit_all(writes).map_err(|error| error.to_string());
    journal.after_sync(move |synced| {
        let synced = synced.map_err(|error| format!("cannot sync the file: {error}"));
        let answers = committed.and_then(|answers| synced.map(|()| answers)).unwrap_or_else(|why| {
            callers.iter().map(|_| Err(DynoxideError::InternalServerError(why.clone()))).collect()
        });
        callers.into_iter().zip(answers).for_each(|(caller, answer)| drop(caller.send(answer)));
    });
}

pub(super) fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(|error| DynoxideError::ValidationException(error.to_string()))
}

/// The work, and the table that it writes to, if any.
fn prepare(operation: &str, body: &[u8]) -> Result<(Work, Option<String>)> {
    fn work<Q: DeserializeOwned + 'static, A: Serialize>(
        body: &[u8],
        run: impl AsyncFnOnce(&Storage, Q) -> Result<A> + 'static,
        writes_to: fn(&Q) -> Option<&str>,
    ) -> Result<(Work, Option<String>)> {
        let request = parse(body)?;
        let table = writes_to(&request).map(Into::into);
        let work = move |storage: &Storage| {
            let answer = run(storage, request).now_or_never().expect("on SQLite, dynoxide's futures never wait")?;
            Ok(serde_json::to_vec(&answer).expect("an answer is plain data"))
        };
        Ok((Box::new(work), table))
    }
    match operation {
        "GetItem" => work(body, actions::get_item::execute, |_| None),
        "PutItem" => work(body, actions::put_item::execute, |put| Some(&put.table_name)),
        "UpdateItem" => work(body, actions::update_item::execute, |update| Some(&update.table_name)),
        "DeleteItem" => work(body, actions::delete_item::execute, |delete| Some(&delete.table_name)),
        "Scan" => work(body, actions::scan::execute, |_| None),
        "Query" => work(body, actions::query::execute, |_| None),
        _ => Err(DynoxideError::ValidationException(format!("the embedded runtime has no {operation}"))),
    }
}
