//! Takes an erasure's messages off the queues.

use std::sync::Arc;

use doorstep_core::{Result, domain::time::Time, store::ports::Withdrawn};
use rusqlite::{OptionalExtension, Transaction};

use crate::{database::Database, peers::Peers};

/// This bounds how long the write lock is held.
const AT_ONCE: usize = 100;

fn delete(write: &Transaction, now: Time, peers: &Peers, found: &[i64]) -> rusqlite::Result<Withdrawn> {
    let mut holder = write.prepare_cached("SELECT holder FROM messages WHERE seq = ? AND visible_at > ?")?;
    let mut withdrawn = Withdrawn::default();
    for seq in found {
        let holder: Option<String> = holder.query_row([seq, &now.0], |row| row.get(0)).optional()?.flatten();
        if holder.is_some_and(|holder| peers.is_alive(&holder)) {
            withdrawn.in_flight = true;
        } else {
            withdrawn.messages += write.prepare_cached("DELETE FROM messages WHERE seq = ?")?.execute([seq])? as u64;
        }
    }
    Ok(withdrawn)
}

pub(crate) async fn withdraw(database: &Database, peers: &Arc<Peers>, found: &[i64]) -> Result<Withdrawn> {
    let mut all = Withdrawn::default();
    for some in found.chunks(AT_ONCE) {
        let (some, peers) = (some.to_vec(), peers.clone());
        let more = database.write(move |write, now| delete(write, now, &peers, &some)).await?;
        all = Withdrawn { messages: all.messages + more.messages, in_flight: all.in_flight || more.in_flight };
    }
    Ok(all)
}
