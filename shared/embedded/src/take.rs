//! Finding the next batch of a queue, and hiding it from other receivers.

use std::collections::HashMap;

use doorstep_core::{
    domain::{ids::ChannelKey, time::Time},
    store::ports::{Incoming, Queue, Sequenced},
};
use rusqlite::{Connection, OptionalExtension, Result, Transaction, TransactionBehavior, params};

use crate::{
    fifo,
    rota::{BATCH, Room, Rota, Taken},
};

/// Hiding a message writes it anew, and every other call waits for that.
const BATCH_BYTES: usize = doorstep_core::domain::limits::MESSAGE_BYTES;
const COLUMNS: &str = "seq, receives, sent_at, id, body, attributes, visible_at";

/// A message attribute's name, data type and text.
pub(crate) type Attribute = (String, String, String);

/// Messages of one channel or order key.
#[derive(Default)]
pub(crate) struct Batch {
    pub messages: Vec<Incoming>,
    /// By the message's id, for those that have any.
    pub attributes: HashMap<String, Vec<Attribute>>,
    /// From a FIFO queue, one for each message.
    pub sequenced: Vec<Sequenced>,
    pub hidden_at: Time,
    pub turn: ChannelKey,
    pub left_a_batch: bool,
}

impl Batch {
    pub fn bytes(&self) -> usize {
        self.messages.iter().map(|message| message.body.len()).sum()
    }

    /// Roughly what taking it has cost, in small messages.
    pub fn weight(&self) -> usize {
        self.messages.len().max(1) + self.bytes() / (16 << 10)
    }
}

struct Next {
    turn: ChannelKey,
    group: Option<String>,
    room: Room,
}

/// Where a message goes once it has been received this many times.
fn redrive(queue: Queue) -> Option<(u32, Queue)> {
    match queue {
        Queue::Intake | Queue::Retry => Some((8, Queue::DeadLetter)),
        Queue::DeadLetter => Some((20, Queue::Quarantine)),
        Queue::Ordered => Some((240, Queue::OrderedDeadLetter)),
        Queue::Quarantine | Queue::OrderedDeadLetter => None,
    }
}

pub(crate) fn any_ready(connection: &Connection, queue: Queue, by: Time) -> Result<bool> {
    connection
        .prepare_cached("SELECT 1 FROM messages WHERE queue = ? AND visible_at <= ? LIMIT 1")?
        .exists(params![queue.name(), by.0])
}

/// Goes round once from after `last`, until `pick` answers. `first_from` finds the least name that is not before its own.
fn round<T>(
    last: Option<&str>,
    mut first_from: impl FnMut(&str) -> Result<Option<String>>,
    mut pick: impl FnMut(&str) -> Result<Option<T>>,
) -> Result<Option<T>> {
    // No name holds a control character.
    let after = |name: &str| format!("{name}\u{1}");
    let (mut from, mut wrapped) = (last.map(after).unwrap_or_default(), last.is_none());
    loop {
        match first_from(&from)? {
            Some(name) if wrapped && last.is_some_and(|last| *name > *last) => return Ok(None),
            Some(name) => match pick(&name)? {
                None => from = after(&name),
                found => return Ok(found),
            },
            None if wrapped => return Ok(None),
            None => (from, wrapped) = (String::new(), true),
        }
    }
}

fn first_name(connection: &Connection, sql: &str, values: impl rusqlite::Params) -> Result<Option<String>> {
    connection.prepare_cached(sql)?.query_row(values, |row| row.get(0)).optional()
}

/// Counts up to `most`.
fn count_ready(connection: &Connection, queue: Queue, turn: &ChannelKey, now: Time, most: usize) -> Result<usize> {
    let sql = "SELECT count(*) FROM (SELECT 1 FROM messages INDEXED BY by_turn
               WHERE queue = ? AND tenant = ? AND channel = ? AND visible_at <= ? LIMIT ?)";
    let values = params![queue.name(), turn.tenant, turn.channel, now.0, most];
    connection.prepare_cached(sql)?.query_row(values, |row| row.get(0))
}

/// A group with a message for this channel, and whose first message is ready, for whichever channel that is.
fn next_group(
    connection: &Connection,
    queue: Queue,
    turn: &ChannelKey,
    now: Time,
    rota: &Rota,
) -> Result<Option<String>> {
    let groups = format!(
        "SELECT grp FROM {} AND tenant = ? AND channel = ? AND grp >= ? ORDER BY grp LIMIT 1",
        fifo::groups_of(queue)
    );
    let head = format!("SELECT visible_at FROM {} AND grp = ? ORDER BY seq LIMIT 1", fifo::messages_of(queue));
    let if_ready = |group: &str| {
        let ready_at: Option<i64> =
            connection.prepare_cached(&head)?.query_row([group], |row| row.get(0)).optional()?;
        Ok(ready_at.filter(|at| *at <= now.0).map(|_| group.into()))
    };
    round(rota.last_group(turn), |from| first_name(connection, &groups, [&turn.tenant, &turn.channel, from]), if_ready)
}

fn next(connection: &Connection, queue: Queue, now: Time, rota: &Rota) -> Result<Option<Next>> {
    const TENANTS: &str =
        "SELECT tenant FROM messages INDEXED BY by_turn WHERE queue = ? AND tenant >= ? ORDER BY tenant LIMIT 1";
    const CHANNELS: &str = "SELECT channel FROM messages INDEXED BY by_turn WHERE queue = ? AND tenant = ? AND channel >= ? ORDER BY channel LIMIT 1";
    let shares = rota.shares();
    let of_channel = |turn: ChannelKey| {
        // Or else a small batch would leave room for only a small one, for as long as the backlog lasts.
        let Some(room) = shares.room(&turn, if queue.is_fifo() { 1 } else { BATCH / 2 }) else { return Ok(None) };
        if count_ready(connection, queue, &turn, now, 1)? == 0 {
            return Ok(None);
        }
        let group = if queue.is_fifo() { next_group(connection, queue, &turn, now, rota)? } else { None };
        Ok((group.is_some() == queue.is_fifo()).then_some(Next { turn, group, room }))
    };
    let of_tenant = |tenant: &str| {
        let last = rota.channels.get(tenant).and_then(Option::as_deref);
        let channels = |from: &str| first_name(connection, CHANNELS, [queue.name(), tenant, from]);
        round(last, channels, |channel| of_channel(ChannelKey::new(tenant, channel)))
    };
    round(rota.tenant.as_deref(), |from| first_name(connection, TENANTS, [queue.name(), from]), of_tenant)
}

/// None of a group passes one that is hidden.
fn hide_ready(
    write: &Transaction,
    queue: Queue,
    next: &Next,
    now: Time,
    (holder, until): (&str, Time),
) -> Result<Batch> {
    let mut select = write.prepare_cached(&match next.group {
        Some(_) => format!("SELECT {COLUMNS} FROM {} AND grp = ? ORDER BY seq LIMIT ?", fifo::messages_of(queue)),
        None => format!(
            "SELECT {COLUMNS} FROM messages INDEXED BY by_turn
             WHERE queue = ? AND tenant = ? AND channel = ? ORDER BY visible_at, seq LIMIT ?"
        ),
    })?;
    let mut rows = match &next.group {
        Some(group) => select.query(params![group, fifo::BATCH_MESSAGES]),
        None => select.query(params![queue.name(), next.turn.tenant, next.turn.channel, next.room.messages]),
    }?;
    let (mut batch, mut taken, mut bytes) = (Batch { hidden_at: now, ..Batch::default() }, Vec::new(), 0);
    while let Some(row) = rows.next()?
        && Time(row.get(6)?) <= now
    {
        let handle = row.get::<_, i64>(0)?.to_string();
        let message = Incoming { handle, sent_at: Some(Time(row.get(2)?)), id: row.get(3)?, body: row.get(4)? };
        bytes += message.body.len();
        if bytes > BATCH_BYTES {
            break;
        }
        let given = row.get::<_, Option<String>>(5)?.and_then(|json| serde_json::from_str(&json).ok());
        batch.attributes.extend(given.map(|given| (message.id.clone(), given)));
        taken.push((row.get::<_, u32>(1)?, message));
    }
    drop(rows);
    let mut update = write
        .prepare_cached("UPDATE messages SET queue = ?, receives = ?, visible_at = ?, holder = ? WHERE seq = ?")?;
    for (receives, message) in taken {
        if let Some((_, next)) = redrive(queue).filter(|(most, _)| receives >= *most) {
            update.execute(params![next.name(), 0, now.0, None::<&str>, message.handle])?;
        } else {
            update.execute(params![queue.name(), receives + 1, until.0, holder, message.handle])?;
            let (sequence, redelivered) = (message.handle.clone(), receives > 0);
            batch.sequenced.extend(next.group.clone().map(|group| Sequenced {
                group,
                sequence,
                redelivered,
                hidden_until: None,
            }));
            batch.messages.push(message);
        }
    }
    Ok(batch)
}

/// The batch is under way on the rota, by the name of its first handle. It is empty if all of it was redriven.
pub(crate) fn take(
    connection: &mut Connection,
    queue: Queue,
    now: Time,
    hiding: (&str, Time),
    rota: &mut Rota,
) -> Result<Option<Batch>> {
    // Outside a transaction, each query would take the file's locks and give them up.
    let read = connection.transaction()?;
    let found = if any_ready(&read, queue, now)? { next(&read, queue, now, rota)? } else { None };
    read.commit()?;
    let Some(next) = found else { return Ok(None) };
    let write = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let batch = hide_ready(&write, queue, &next, now, hiding)?;
    let left_a_batch = count_ready(&write, queue, &next.turn, now, BATCH)? == BATCH;
    write.commit()?;
    let turn = next.turn.clone();
    if let Some(first) = batch.messages.first() {
        let sizes = batch.messages.iter().map(|message| message.body.len()).collect();
        rota.begin(Taken { name: &first.handle, turn: next.turn, group: next.group, sizes, left_a_batch }, next.room);
    }
    Ok(Some(Batch { turn, left_a_batch, ..batch }))
}
