//! Sharing memory and calls between the tasks of one process.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use futures_util::future::join_all;
use tokio::sync::Semaphore;

/// Calls to the tables that one piece of work has under way. Each holds a connection.
pub const CALLS_AT_ONCE: usize = 200;

/// Runs the futures, [`CALLS_AT_ONCE`] at a time, and answers their results in order.
pub async fn concurrently<F: Future>(work: Vec<F>) -> Vec<F::Output> {
    let turns = &Semaphore::new(CALLS_AT_ONCE);
    let in_turn = work.into_iter().map(|future| async {
        let _turn = turns.acquire().await;
        future.await
    });
    join_all(in_turn.collect::<Vec<_>>()).await
}

/// Our locks guard plain collections that a panic cannot leave half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The entry for `key` in a map that only saves work, and so may forget everything when it grows too large.
pub fn remembered<K: Ord, V: Default>(map: &mut BTreeMap<K, V>, key: K) -> &mut V {
    if map.len() >= 10_000 && !map.contains_key(&key) {
        map.clear();
    }
    map.entry(key).or_default()
}
