//! The embedded runtime writes records past the SDK and dynoxide. The file must be as if it had not.

use std::pin::pin;

use doorstep_core::{
    domain::{
        ids::Token,
        record::{Filing, Stage},
        status::Reason,
        time::Time,
    },
    store::{
        delivery::{Delivery, State},
        index::{FIRST_POOL, STRAYS},
        ports::Put,
    },
};
use doorstep_embedded::Runtime;
use doorstep_tests::contract::deliveries::waiting;
use futures_util::{FutureExt, future::join_all};
use rusqlite::{Connection, types::Value as Sql};
use serde_json::Value;
use tempfile::TempDir;

struct Side {
    runtime: Runtime,
    file: Connection,
    dir: TempDir,
}

impl Side {
    async fn open() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let runtime = Runtime::open(dir.path(), &|_| None, Default::default()).await.unwrap();
        Self { runtime, file: Connection::open(dir.path().join("tables.sqlite")).unwrap(), dir }
    }

    /// Every column of the deliveries table and of each of its indexes.
    fn rows(&self) -> Vec<Vec<Vec<Value>>> {
        let names = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name LIKE 'deliveries%' ORDER BY name";
        let rows_of = |name: rusqlite::Result<String>| {
            let mut all = self.file.prepare(&format!(r#"SELECT * FROM "{}" ORDER BY 1, 2"#, name.unwrap())).unwrap();
            let columns = 0..all.column_count();
            let cell = |cell| match cell {
                Sql::Text(text) => serde_json::from_str(&text).unwrap_or(Value::String(text)),
                other => format!("{other:?}").into(),
            };
            let rows = all.query_map([], |row| columns.clone().map(|n| row.get(n).map(cell)).collect());
            rows.unwrap().map(Result::unwrap).collect()
        };
        self.file.prepare(names).unwrap().query_map([], |row| row.get(0)).unwrap().map(rows_of).collect()
    }
}

fn any_record(random: &mut fastrand::Rng, write: usize) -> Delivery {
    let mut record = waiting(random.i64(0..6), &write.to_string());
    let at = Time(record.created_at.0 + random.i64(0..2));
    let dead = |filing| State::Dead { reason: Reason::Rejected, at, filing };
    let states = [
        State::Waiting { due_at: at, slot: None },
        State::Sending { claim: Token("claim".into()), lease_until: at, receipt: None },
        State::Held { until: at },
        State::Sent { at, stage: Stage::Sent },
        dead(Filing::Unfiled),
        dead(Filing::Announced),
        State::Vacant,
    ];
    record.detail.state = random.choice(states).unwrap();
    record.detail.shard = random.choice([0, FIRST_POOL, STRAYS, STRAYS + 1]).unwrap();
    record.detail.labels.event_type = random.bool().then(|| "order.paid".into());
    record.attempts = random.u32(0..3) * 10;
    (record.check_at, record.expires_at) = (random.bool().then_some(at), random.bool().then_some(at));
    record.last_error = random.bool().then(|| "it said \"né\"\n\u{1}😀".into());
    record.activity_start = random.bool().then(|| "{}".into());
    record
}

#[tokio::test]
async fn any_puts_leave_the_rows_that_dynoxide_would() {
    let (direct, counted, mut random) = (Side::open().await, Side::open().await, fastrand::Rng::with_seed(1));
    counted.runtime.tables.take_usage();
    let [ours, theirs] = [&direct, &counted].map(|side| &side.runtime.engine.ports.deliveries);
    let (mut filled, mut refused) = ([false; 6], 0);
    for write in 0..300 {
        let record = any_record(&mut random, write);
        let stored = theirs.get(&record.id).await.unwrap();
        assert_eq!(ours.get(&record.id).await.unwrap(), stored);
        let over = match random.u8(0..8) {
            0 => None,
            1 => Some(Token("stale".into())),
            _ => stored.and_then(|stored| stored.token),
        };
        let put = theirs.put(&record, over.as_ref()).await.unwrap();
        assert_eq!(ours.put(&record, over.as_ref()).await.unwrap(), put);
        let rows = counted.rows();
        assert_eq!(direct.rows(), rows, "after write {write}");
        filled.iter_mut().zip(rows).for_each(|(filled, rows)| *filled |= !rows.is_empty());
        refused += usize::from(put != Put::Written);
    }
    assert!(filled == [true; 6] && refused > 20, "{filled:?}, {refused}");
    assert_eq!(counted.runtime.tables.take_usage()["PutItem"].0, 300);
}

#[tokio::test]
async fn a_record_that_cannot_be_stored_whole_leaves_no_row() {
    let side = Side::open().await;
    let fault = r#"CREATE TRIGGER fault BEFORE INSERT ON "deliveries::gsi::due" BEGIN SELECT RAISE(ABORT, 'no'); END"#;
    side.file.execute_batch(fault).unwrap();
    let unlisted = Delivery { check_at: Some(Time(1)), ..waiting(0, "a") };
    let too_large = Delivery { last_error: Some("x".repeat(410_000)), ..waiting(1, "a") };
    for record in [unlisted, too_large] {
        assert!(side.runtime.engine.ports.deliveries.put(&record, None).await.is_err());
        assert!(side.rows().iter().all(Vec::is_empty));
    }
}

#[tokio::test]
async fn a_record_that_is_refused_spares_the_others_in_its_commit() {
    let side = Side::open().await;
    let records = [0, 1, 2, 3].map(|n| waiting(n, "a"));
    let refusal = format!(
        "CREATE TRIGGER fault BEFORE INSERT ON deliveries WHEN NEW.pk = 'S:{}' BEGIN SELECT RAISE(ABORT, 'no'); END;
         BEGIN IMMEDIATE",
        records[2].id
    );
    side.file.execute_batch(&refusal).unwrap();
    let mut puts = pin!(join_all(records.iter().map(|record| side.runtime.engine.ports.deliveries.put(record, None))));
    assert!(puts.as_mut().now_or_never().is_none());
    side.file.execute_batch("COMMIT").unwrap();
    assert_eq!(puts.await.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, true, false, true]);
    assert_eq!(side.rows()[0].len(), 3);
}

/// Every command opens the directory, and most then need a few rows of it.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn opening_a_directory_reads_no_more_when_it_is_full() {
    let side = Side::open().await;
    let bytes_read = || {
        let counts = std::fs::read_to_string("/proc/thread-self/io").unwrap();
        counts.lines().find_map(|line| line.strip_prefix("rchar: ")).unwrap().parse::<u64>().unwrap()
    };
    let to_open = async || {
        let before = bytes_read();
        Runtime::open(side.dir.path(), &|_| None, Default::default()).await.unwrap();
        bytes_read() - before
    };
    let empty = to_open().await;
    let records: Vec<_> = (0..2000).map(|number| waiting(number, "first")).collect();
    let puts = join_all(records.iter().map(|record| side.runtime.engine.ports.deliveries.put(record, None))).await;
    assert!(puts.into_iter().all(|put| put.unwrap() == Put::Written));
    let full = to_open().await;
    assert!(full < 2 * empty, "{full} bytes were read, and {empty} of an empty directory");
}
