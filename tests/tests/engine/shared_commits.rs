//! The embedded tables and queues commit waiting writes together. Each must still be stored whole or not at all, and say which.

use std::pin::pin;

use doorstep_core::{
    domain::time::Time,
    store::ports::{Entry, Lasting, Outgoing, Put, Queue, Text},
};
use doorstep_embedded::Runtime;
use futures_util::{FutureExt, future::join_all};
use rusqlite::Connection;

const WRITES: usize = 10;
const FAULTY: usize = 5;

/// Lets the writes gather behind a lock. Answers whether each was made, refused or failed, and then whether its document is
/// stored. `fault` is what SQLite does at the faulty one.
async fn write_together(keys: impl Iterator<Item = usize>, fault: &str) -> Vec<(Option<bool>, bool)> {
    let (dir, keys) = (tempfile::tempdir().unwrap(), keys.collect::<Vec<_>>());
    let config = Runtime::open(dir.path(), &|_| None, Default::default()).await.unwrap().engine.ports.config.clone();
    let other = Connection::open(dir.path().join("tables.sqlite")).unwrap();
    let trigger = format!(
        "CREATE TRIGGER fault AFTER INSERT ON documents WHEN NEW.key = '{FAULTY}' BEGIN SELECT {fault}; END; BEGIN IMMEDIATE"
    );
    other.execute_batch(&trigger).unwrap();

    let put = async |n: usize| {
        let entry = Entry { key: n.to_string(), json: "{}".into(), token: Default::default(), expires_at: None };
        config.put("kind", &entry, None).await.ok().map(|put| put == Put::Written)
    };
    let mut writes = pin!(join_all(keys.iter().map(|&n| put(n))));
    assert!(writes.as_mut().now_or_never().is_none());
    other.execute_batch("COMMIT").unwrap();
    let answers = writes.await;
    assert_eq!(put(WRITES).await, Some(true), "the next write works");

    let mut find = other.prepare("SELECT 1 FROM documents WHERE key = ?").unwrap();
    answers.into_iter().zip(keys).map(|(answer, n)| (answer, find.exists([n.to_string()]).unwrap())).collect()
}

#[tokio::test]
async fn a_write_sees_those_before_it_in_its_commit() {
    let results = write_together([0, 1, 2, 2, 2, 3].into_iter(), "NULL").await;
    assert_eq!(results, [true, true, true, false, false, true].map(|made| (Some(made), true)));
}

#[tokio::test]
async fn when_a_commit_fails_none_of_its_writes_is_confirmed_or_stored() {
    for fault in ["RAISE(ABORT, 'a fault')", "RAISE(ROLLBACK, 'a full disk')"] {
        let results = write_together(0..WRITES, fault).await;
        let [failed, stored] =
            [(None, false), (Some(true), true)].map(|one| results.iter().filter(|it| **it == one).count());
        assert!(failed > 1 && failed + stored == WRITES, "{results:?}");
    }
}

#[tokio::test]
async fn a_send_to_the_queue_is_confirmed_only_if_the_commit_that_it_shares_is_stored() {
    let dir = tempfile::tempdir().unwrap();
    let queues = Runtime::open(dir.path(), &|_| None, Default::default()).await.unwrap().engine.ports.queues.clone();
    let other = Connection::open(dir.path().join("queues.sqlite")).unwrap();
    let trigger = format!(
        "CREATE TRIGGER fault BEFORE INSERT ON messages WHEN NEW.body = '{FAULTY}'
         BEGIN SELECT RAISE(ABORT, 'a fault'); END; BEGIN IMMEDIATE"
    );
    other.execute_batch(&trigger).unwrap();
    let send = async |n: usize| {
        let message = Outgoing { body: n.to_string(), delay_seconds: 0, group: "g".into(), turn: Default::default() };
        queues.send(Queue::Intake, &[message]).await[0].is_ok()
    };
    let mut sends = pin!(join_all((0..WRITES).map(send)));
    assert!(sends.as_mut().now_or_never().is_none());
    other.execute_batch("COMMIT").unwrap();
    let confirmed = sends.await;

    let mut find = other.prepare("SELECT 1 FROM messages WHERE body = ?").unwrap();
    assert_eq!(confirmed, Vec::from_iter((0..WRITES).map(|n| find.exists([n.to_string()]).unwrap())));
    assert!(confirmed.iter().filter(|confirmed| !**confirmed).count() > 1, "they shared no commit: {confirmed:?}");
    assert!(send(WRITES).await, "the next send works");
}

#[tokio::test]
async fn a_message_and_its_entries_are_kept_together_or_not_at_all_and_no_expiry_is_lowered() {
    let dir = tempfile::tempdir().unwrap();
    let ports = Runtime::open(dir.path(), &|_| None, Default::default()).await.unwrap().engine.ports.clone();
    let (soon, late) = (Time(4_000_000_000_000), Time(5_000_000_000_000));
    let keep = async |key: &str, until| {
        let entry = Lasting::new("kind".into(), key.into(), "{}".into(), until);
        ports.activities.keep_whole(key, "{}", &[entry], until).await.ok()
    };
    let expiry = async |key| ports.config.get("kind", key).await.unwrap().and_then(|entry| entry.expires_at);
    for (until, kept_until) in [(soon, soon), (late, late), (soon, late)] {
        assert_eq!((keep("a", until).await, expiry("a").await), (Some(true), Some(kept_until)));
    }
    assert_eq!(ports.activities.get(Text::at("a"), 2).await.unwrap().as_deref(), Some("{}"));
    let trigger = "CREATE TRIGGER fault AFTER INSERT ON texts BEGIN SELECT RAISE(ABORT, 'a fault'); END";
    Connection::open(dir.path().join("tables.sqlite")).unwrap().execute_batch(trigger).unwrap();
    assert_eq!((keep("b", soon).await, expiry("b").await), (None, None));
}
