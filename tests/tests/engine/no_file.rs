//! What the embedded runtime deletes is in no file afterwards, however SQLite has moved it about before.

use std::collections::BTreeSet;

use doorstep_core::{
    domain::{marks, time::Time},
    store::{
        message_key::MessageKey,
        ports::{Need, Outgoing, Put, Queue, Text},
        withdrawal::ErasureTarget,
    },
};
use doorstep_embedded::{Directory, Reclaimer, Runtime};
use doorstep_tests::contract::records::{waiting, with};
use futures_util::future::join_all;

const AHEAD: Time = Time(4_000_000_000_000);
const TEXTS: usize = 4000;

fn numbers_in_files(dir: &std::path::Path) -> BTreeSet<usize> {
    let files = std::fs::read_dir(dir).unwrap().map(|file| std::fs::read(file.unwrap().path()).unwrap());
    let all = String::from_utf8_lossy(&files.collect::<Vec<_>>().concat()).into_owned();
    all.split("<text ").filter_map(|rest| rest.split_once('>')?.0.parse().ok()).collect()
}

#[tokio::test]
async fn after_a_scrub_the_files_hold_only_the_texts_that_were_not_removed() {
    let (dir, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let runtime = Runtime::open(dir.path(), &|_| None, Default::default()).await.unwrap();
    let (texts, mut left) = (&runtime.engine.ports.activities, BTreeSet::from_iter(0..TEXTS));
    let keep = async |(n, size): (usize, usize)| {
        texts.keep(Text::at(&n.to_string()), &format!("<text {n}>").repeat(size), AHEAD, Need::Itself).await.unwrap()
    };
    // Rows that grow and shrink make SQLite rearrange their pages.
    for _ in 0..4 {
        join_all(left.iter().map(|&n| keep((n, rng.usize(1..60))))).await;
        let removed = Vec::from_iter(left.extract_if(.., |_| rng.u8(..3) == 0).map(|n| n.to_string()));
        join_all(removed.iter().map(|key| texts.remove(key))).await;
        texts.scrub().await.unwrap();
        assert_eq!(Vec::from_iter(numbers_in_files(dir.path()).symmetric_difference(&left)), [&0; 0]);
    }
    let file = rusqlite::Connection::open(dir.path().join("tables.sqlite")).unwrap();
    assert_eq!(file.query_row("PRAGMA integrity_check", [], |row| row.get(0)), Ok("ok".to_string()));
}

#[tokio::test]
async fn erasures_side_by_side_each_take_their_own_message_and_none_fails_another() {
    let dir = tempfile::tempdir().unwrap();
    let ports = Runtime::open(dir.path(), &|_| None, Default::default()).await.unwrap().engine.ports.clone();
    let message = |n| Outgoing::new(format!(r#"{{"id": "m{n}", "activity": "<text {n}>"}}"#), Default::default());
    for some in Vec::from_iter((0..500).map(message)).chunks(100) {
        assert!(ports.queues.send(Queue::Intake, some).await.iter().all(Result::is_ok));
    }
    let erase = async |n: usize| {
        let marks = vec![marks::of_message(&format!("m{n}"))];
        let target = ErasureTarget { tenants: vec!["default".into()], marks, until: AHEAD };
        assert_eq!(ports.queues.withdraw(&target).await.unwrap().unwrap().messages, 1);
        ports.activities.scrub().await.unwrap();
    };
    join_all((0..100).map(erase)).await;
    assert_eq!(numbers_in_files(dir.path()), BTreeSet::from_iter(100..500));
}

#[tokio::test]
async fn a_record_that_comes_after_its_activity_was_reclaimed_is_refused_until_that_is_stored_again() {
    let (dir, record) = (
        tempfile::tempdir().unwrap(),
        with(&waiting(0, "a"), |it| it.detail = it.detail.replacen('{', r#"{"k":1,"#, 1)),
    );
    let ports = Runtime::open(dir.path(), &|_| None, Default::default()).await.unwrap().engine.ports.clone();
    let (key, mut reclaimer) = (MessageKey::of(&record).to_string(), Reclaimer::of(&Directory::at(dir.path())));
    for reclaims_first in [true, false] {
        ports.activities.keep(Text::at(&key), "{}", AHEAD, Need::Records).await.unwrap();
        (0..if reclaims_first { 2 } else { 1 }).for_each(|_| reclaimer.pass().unwrap());
        let put = ports.deliveries.put(&record, &Default::default(), None).await;
        assert_eq!(put.ok(), (!reclaims_first).then_some(Put::Written));
    }
    (0..2).for_each(|_| reclaimer.pass().unwrap());
    assert_eq!(ports.activities.get(Text::at(&key), 2).await.unwrap().as_deref(), Some("{}"));
}
