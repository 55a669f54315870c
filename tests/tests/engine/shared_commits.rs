//! The embedded tables and queues commit waiting writes together. Each must still be stored whole or not at all, and say which.

use std::pin::pin;

use doorstep_core::store::ports::{Outgoing, Queue};
use doorstep_embedded::Runtime;
use futures_util::{FutureExt, future::join_all};
use rusqlite::Connection;
use serde_json::{Value, json};

const WRITES: usize = 10;
const FAULTY: usize = 5;

fn put(n: usize) -> Value {
    let item = json!({"id": {"S": format!("item-{n}")}, "due_shard": {"S": "0"}, "check_at": {"N": "1"}});
    json!({"TableName": "deliveries", "Item": item, "ConditionExpression": "attribute_not_exists(id)"})
}

/// Lets the writes gather behind a lock. Answers the HTTP status of each, and then how often its item is in the table
/// and in an index. `fault` is what SQLite does as the faulty item, already in the table, enters that index.
async fn write_together(items: impl Iterator<Item = usize>, fault: &str) -> Vec<(u16, [u32; 2])> {
    let (dir, items) = (tempfile::tempdir().unwrap(), items.collect::<Vec<_>>());
    let tables = Runtime::open(dir.path(), &|_| None, Default::default()).await.unwrap().tables;
    let other = Connection::open(dir.path().join("tables.sqlite")).unwrap();
    let trigger = format!(
        r#"CREATE TRIGGER fault BEFORE INSERT ON "deliveries::gsi::due" WHEN NEW.table_pk = 'S:item-{FAULTY}'
           BEGIN SELECT {fault}; END; BEGIN IMMEDIATE"#
    );
    other.execute_batch(&trigger).unwrap();
    let mut writes = pin!(join_all(items.iter().map(|&n| tables.respond("PutItem", put(n).to_string().into()))));
    assert!(writes.as_mut().now_or_never().is_none());
    other.execute_batch("COMMIT").unwrap();
    let answers = writes.await;
    assert_eq!(tables.respond("PutItem", put(WRITES).to_string().into()).await.0, 200, "the next write works");

    let copies = |n: usize| {
        ["deliveries WHERE pk", r#""deliveries::gsi::due" WHERE table_pk"#].map(|place| {
            other.query_row(&format!("SELECT count(*) FROM {place} = 'S:item-{n}'"), [], |row| row.get(0)).unwrap()
        })
    };
    answers.into_iter().zip(items).map(|((status, _), n)| (status, copies(n))).collect()
}

#[tokio::test]
async fn a_write_sees_those_before_it_in_its_commit() {
    let results = write_together([0, 1, 2, 2, 2, 3].into_iter(), "NULL").await;
    assert_eq!(results, [200, 200, 200, 400, 400, 200].map(|status| (status, [1, 1])));
}

#[tokio::test]
async fn a_write_that_fails_halfway_is_undone_alone() {
    let mut expected = [(200, [1, 1]); WRITES];
    expected[FAULTY] = (500, [0, 0]);
    assert_eq!(write_together(0..WRITES, "RAISE(ABORT, 'a fault')").await, expected);
}

#[tokio::test]
async fn when_sqlite_undoes_a_whole_commit_none_of_its_writes_is_confirmed() {
    let results = write_together(0..WRITES, "RAISE(ROLLBACK, 'a full disk')").await;
    let failed = results.iter().filter(|result| **result == (500, [0, 0])).count();
    let stored = results.iter().filter(|result| **result == (200, [1, 1])).count();
    assert!(failed > 1 && failed + stored == WRITES, "{results:?}");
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
        let message = Outgoing { body: n.to_string(), delay_seconds: 0, group: "g".into() };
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
