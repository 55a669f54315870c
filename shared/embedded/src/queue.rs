//! The queues in SQLite: durable, with delays, visibility and redrive, and refusing what SQS refuses.

use std::{collections::HashMap, path::Path, sync::Arc, time::Duration};

use async_trait::async_trait;

use doorstep_core::{
    Error, Result,
    domain::{
        limits,
        message::Attributes,
        text::{sqs_allows, sqs_allows_id},
        time::Time,
    },
    store::{
        origin::ErasureTarget,
        ports::{Alert, Depth, Incoming, Outgoing, Queue, QueueAttributes, Queues, Sequenced, Withdrawn},
        ticket::Ticket,
    },
};
use rusqlite::{Connection, OptionalExtension, Transaction, TransactionBehavior, config::DbConfig, params};
use tokio::sync::Notify;

use crate::{
    commits::Commits,
    directory::{Directory, QUEUES},
    fifo,
    health::{Health, LastFailure},
    journal::Journal,
    peers::{Peers, random_id},
    space,
};

const FORMAT: u32 = 1;
/// Lambda's limit on an event.
const BATCH_BYTES: usize = 6 * 1000 * 1000;

// `seq` is the receipt handle, so it must never be used twice.
const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS messages (
        seq INTEGER PRIMARY KEY AUTOINCREMENT, queue TEXT NOT NULL, grp TEXT NOT NULL, visible_at INTEGER NOT NULL,
        receives INTEGER NOT NULL, sent_at INTEGER NOT NULL, id TEXT NOT NULL, body TEXT NOT NULL);
    CREATE INDEX IF NOT EXISTS by_group ON messages (queue, grp, visible_at);
    CREATE INDEX IF NOT EXISTS by_time ON messages (queue, visible_at);";

pub(crate) struct LocalQueues {
    connection: Commits,
    journal: Journal,
    health: Health,
    pub peers: Arc<Peers>,
    sent: [Notify; 6],
}

/// Messages of one group, hidden from other receivers.
pub(crate) struct Batch {
    pub group: String,
    pub messages: Vec<Incoming>,
    /// By the message's id, for those that have any.
    pub attributes: HashMap<String, Vec<Attribute>>,
    /// From a FIFO queue, one for each message.
    pub sequenced: Vec<Sequenced>,
}

/// A message attribute's name, data type and text.
pub(crate) type Attribute = (String, String, String);

pub(crate) struct Labelled {
    pub message: Outgoing,
    /// Without one, the queue makes it up.
    pub id: Option<String>,
    pub attributes: Vec<Attribute>,
    /// For a FIFO queue.
    pub deduplication_id: Option<String>,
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

pub(crate) fn check(message: &Outgoing) -> Result<(), &'static str> {
    let rules = [
        ((1..=limits::MESSAGE_BYTES).contains(&message.body.len()), "a message must be from 1 byte to 1 MiB"),
        (
            message.body.is_ascii() && !message.body.bytes().any(|b| b < b' ') || message.body.chars().all(sqs_allows),
            "the message holds a character that SQS refuses",
        ),
        (message.delay_seconds <= 900, "a delay can be at most 900 seconds"),
        (sqs_allows_id(&message.group), "a group must be 1 to 128 visible ASCII characters"),
    ];
    rules.into_iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, why)| Err(why))
}

fn connect(path: &Path) -> Result<(Journal, Connection), Box<dyn std::error::Error + Send + Sync>> {
    space::make_shrinkable(path)?;
    let connection = Connection::open(path)?;
    connection.busy_timeout(Duration::from_secs(30))?;
    // Or else SQLite plans a statement anew for each value bound to it, in case that value suits a partial index.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    let found: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if found > FORMAT {
        return Err(format!("it has format {found} and this build reads format {FORMAT}: upgrade Doorstep").into());
    }
    // Changing the journal mode does not wait for a lock, and another process may be creating the file too.
    // A file that was restored from a dump has the format but not the mode.
    let mut switched = (0..100).map(|n| {
        std::thread::sleep(Duration::from_millis(n));
        connection.pragma_update(None, "journal_mode", "WAL")
    });
    switched.find_map(Result::ok).ok_or("the file stays locked, or cannot be written")?;
    if found == 0 {
        connection.execute_batch(&format!("BEGIN IMMEDIATE; {SCHEMA} PRAGMA user_version = {FORMAT}; COMMIT;"))?;
    }
    // A release that does not know these columns can still use the file.
    for column in ["attributes", "holder"] {
        let has_it = || connection.prepare(&format!("SELECT {column} FROM messages")).map(drop);
        has_it()
            .or_else(|_| connection.execute_batch(&format!("ALTER TABLE messages ADD {column} TEXT")))
            .or_else(|_| has_it())?;
    }
    fifo::prepare(&connection)?;
    Ok((Journal::of(&connection)?, connection))
}

fn any_ready(connection: &Connection, queue: Queue, by: Time) -> rusqlite::Result<bool> {
    connection
        .prepare_cached("SELECT 1 FROM messages WHERE queue = ? AND visible_at <= ? LIMIT 1")?
        .exists(params![queue.name(), by.0])
}

/// The queue's messages, and the order in which those of a group are given out. None passes one that is hidden.
fn messages_in_turn(queue: Queue) -> (String, &'static str) {
    match queue.is_fifo() {
        true => (fifo::messages_of(queue), "seq"),
        false => (format!("messages WHERE queue = '{}'", queue.name()), "visible_at, seq"),
    }
}

/// The first group after `after`, going round once, that has a message ready and room for it.
fn next_group(
    connection: &Connection,
    queue: Queue,
    after: &str,
    now: Time,
    room: &dyn Fn(&str) -> usize,
) -> rusqlite::Result<Option<String>> {
    let (messages, order) = messages_in_turn(queue);
    let sql = format!("SELECT grp, visible_at FROM {messages} AND grp > ? ORDER BY grp, {order} LIMIT 1");
    let (mut head, mut at, mut wrapped) = (connection.prepare_cached(&sql)?, after.to_string(), false);
    loop {
        match head.query_row([&at], |row| Ok((row.get::<_, String>(0)?, Time(row.get(1)?)))).optional()? {
            Some((group, _)) if wrapped && group.as_str() > after => return Ok(None),
            Some((group, ready_at)) if ready_at <= now && room(&group) > 0 => return Ok(Some(group)),
            Some((group, _)) => at = group,
            None if wrapped => return Ok(None),
            None => (at, wrapped) = (String::new(), true),
        }
    }
}

fn hide_ready(
    write: &Transaction,
    queue: Queue,
    group: &str,
    limit: usize,
    now: Time,
    (holder, until): (&str, Time),
) -> rusqlite::Result<Batch> {
    let (messages, order) = messages_in_turn(queue);
    let sql = format!(
        "SELECT seq, receives, sent_at, id, body, attributes, visible_at FROM {messages} AND grp = ? ORDER BY {order} LIMIT ?"
    );
    let mut attributes = HashMap::new();
    let (mut select, mut taken, mut bytes) = (write.prepare_cached(&sql)?, Vec::new(), 0);
    let mut rows = select.query(params![group, limit])?;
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
        attributes.extend(given.map(|given| (message.id.clone(), given)));
        taken.push((row.get::<_, u32>(1)?, message));
    }
    drop(rows);
    let mut update = write
        .prepare_cached("UPDATE messages SET queue = ?, receives = ?, visible_at = ?, holder = ? WHERE seq = ?")?;
    let (mut messages, mut sequenced) = (Vec::new(), Vec::new());
    for (receives, message) in taken {
        if let Some((_, next)) = redrive(queue).filter(|(most, _)| receives >= *most) {
            update.execute(params![next.name(), 0, now.0, None::<&str>, message.handle])?;
        } else {
            update.execute(params![queue.name(), receives + 1, until.0, holder, message.handle])?;
            let (sequence, redelivered) = (message.handle.clone(), receives > 0);
            sequenced.extend(queue.is_fifo().then(|| Sequenced { group: group.into(), sequence, redelivered }));
            messages.push(message);
        }
    }
    Ok(Batch { group: group.into(), messages, attributes, sequenced })
}

impl LocalQueues {
    pub fn open(directory: &Directory, last_failure: LastFailure, peers: Arc<Peers>) -> Result<Self> {
        let path = &directory.file(QUEUES);
        let (journal, connection) =
            connect(path).map_err(|error| Error::machinery(format!("open {}", path.display()), error))?;
        let health = Health::sharing(directory, last_failure);
        Ok(Self { connection: Commits::on(connection), journal, health, peers, sent: Default::default() })
    }

    /// Tells the queue's dispatcher of a message. What becomes ready later is found by polling.
    pub fn sent(&self, queue: Queue) -> &Notify {
        &self.sent[queue as usize]
    }

    async fn with<R: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Connection, Time) -> rusqlite::Result<R> + Send + 'static,
    ) -> Result<R> {
        self.connection.alone(job).await.map_err(|error| self.failed("use the local queue", error))
    }

    fn failed(&self, doing: &str, error: impl std::error::Error + Send + Sync + 'static) -> Error {
        self.health.last_failure.note(&error);
        Error::machinery(doing, error)
    }

    async fn write<R: Send + 'static>(
        &self,
        job: impl FnOnce(&Transaction, Time) -> rusqlite::Result<R> + Send + 'static,
    ) -> Result<R> {
        let answer = self.commit(job).await?;
        self.sync().await.map(|()| answer)
    }

    async fn commit<R: Send + 'static>(
        &self,
        job: impl FnOnce(&Transaction, Time) -> rusqlite::Result<R> + Send + 'static,
    ) -> Result<R> {
        self.connection.shared(job).await.map_err(|error| self.failed("use the local queue", error))
    }

    async fn sync(&self) -> Result<()> {
        self.journal.sync().await.map_err(|error| self.failed("sync the local queue", error))
    }

    /// All of them or none. Answers the id and the sequence number of each.
    pub async fn insert(&self, queue: Queue, messages: Vec<Labelled>) -> Result<Vec<(String, i64)>> {
        if let Some(gone) = matches!(queue, Queue::Intake | Queue::Ordered).then(|| self.health.gone()).flatten() {
            return Err(Error::machinery(format!("send to the {} queue", queue.name()), gone.detail));
        }
        let insert = move |write: &Transaction, now: Time| {
            let mut insert = write.prepare_cached(
                "INSERT INTO messages (queue, grp, visible_at, receives, sent_at, id, body, attributes) VALUES (?, ?, ?, 0, ?, ?, ?, ?)",
            )?;
            if queue.is_fifo() {
                fifo::forget_old(write, now)?;
            }
            let one = |Labelled { message, id, attributes, deduplication_id }| {
                let Outgoing { body, delay_seconds, group } = &message;
                let exactly =
                    (queue == Queue::Retry && *delay_seconds > 0).then(|| Ticket::parse(body)?.due_at).flatten();
                let visible_at = exactly.unwrap_or(now + Duration::from_secs((*delay_seconds).into()));
                let attributes = (!attributes.is_empty()).then(|| serde_json::json!(attributes).to_string());
                let id = id.unwrap_or_else(|| format!("{:032x}", random_id()));
                let store = || {
                    insert
                        .insert(params![queue.name(), group, visible_at.0, now.0, id, body, attributes])
                        .map(|seq| (id, seq))
                };
                match deduplication_id {
                    Some(repeats) => fifo::once(write, (group, &repeats), now, store),
                    None => store(),
                }
            };
            messages.into_iter().map(one).collect()
        };
        let written = self.commit(insert).await?;
        // Only the sender must wait for the disk.
        self.sent(queue).notify_waiters();
        self.peers.ring();
        self.sync().await.map(|()| written)
    }

    /// Groups take turns, which is what keeps one channel's backlog from delaying another's messages. `room` says how
    /// many messages of a group may be taken. It waits for no sync: after a power cut, nobody has them under way.
    pub async fn take(
        &self,
        queue: Queue,
        after: String,
        hide: Duration,
        room: impl Fn(&str) -> usize + Send + 'static,
    ) -> Result<Option<Batch>> {
        let peers = self.peers.clone();
        self.with(move |connection, now| {
            let ready = any_ready(connection, queue, now)?.then(|| next_group(connection, queue, &after, now, &room));
            let Some(group) = ready.transpose()?.flatten() else { return Ok(None) };
            let write = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let batch = hide_ready(&write, queue, &group, room(&group), now, (&peers.name, now + hide))?;
            write.commit().map(|()| Some(batch))
        })
        .await
    }

    pub async fn hide(&self, handles: Vec<String>, span: Duration) -> Result<()> {
        self.write(move |write, now| {
            let mut update = write.prepare_cached("UPDATE messages SET visible_at = ? WHERE seq = ?")?;
            handles.iter().try_for_each(|handle| update.execute(params![(now + span).0, handle]).map(drop))
        })
        .await
    }

    /// Answers how many messages that process had hidden.
    pub async fn reveal_held_by(&self, holder: String) -> Result<usize> {
        let reveal = move |write: &Transaction, now: Time| {
            let mut update = write
                .prepare("UPDATE messages SET visible_at = ?2 WHERE queue = ?1 AND visible_at > ?2 AND holder = ?3")?;
            Queue::every().map(|queue| update.execute(params![queue.name(), now.0, holder])).sum()
        };
        self.commit(reveal).await
    }

    /// Deletes what is finished. The rest comes back after three seconds for each time it has been received, so that
    /// its receives outlast the longest lease.
    pub async fn settle(&self, finished: Vec<String>, failed: Vec<String>) -> Result<()> {
        self.write(move |write, now| {
            let mut delete = write.prepare_cached("DELETE FROM messages WHERE seq = ?")?;
            finished.iter().try_for_each(|handle| delete.execute([handle]).map(drop))?;
            let mut update =
                write.prepare_cached("UPDATE messages SET visible_at = ? + 3000 * receives WHERE seq = ?")?;
            failed.iter().try_for_each(|handle| update.execute(params![now.0, handle]).map(drop))
        })
        .await
    }

    /// Whether tickets or notices have been ready for some seconds without being taken.
    pub async fn has_backlog(&self) -> Result<bool> {
        self.with(|connection, now| {
            let by = now - Duration::from_secs(5);
            Ok(any_ready(connection, Queue::Retry, by)? || any_ready(connection, Queue::DeadLetter, by)?)
        })
        .await
    }
}

#[async_trait]
impl Queues for LocalQueues {
    async fn send(&self, queue: Queue, messages: &[Outgoing]) -> Vec<Result<()>> {
        let checks: Vec<_> = messages.iter().map(check).collect();
        let accepted = messages.iter().zip(&checks).filter(|(_, check)| check.is_ok());
        let labelled = accepted.map(|(message, _)| Labelled {
            deduplication_id: queue.is_fifo().then(|| message.deduplication_id()),
            message: message.clone(),
            id: None,
            attributes: Vec::new(),
        });
        let written = self.insert(queue, labelled.collect()).await.map(drop);
        let refused = |why| Error::machinery(format!("send to the {} queue", queue.name()), why);
        checks.into_iter().map(|check| check.map_err(refused).and(written.clone())).collect()
    }

    /// They are stored together, so none can pass another.
    async fn send_in_order(&self, messages: &[Outgoing]) -> Vec<Result<()>> {
        match messages.iter().try_for_each(check) {
            Ok(()) => self.send(Queue::Ordered, messages).await,
            Err(why) => vec![Err(Error::machinery("send to the ordered queue", why)); messages.len()],
        }
    }

    async fn receive(&self, queue: Queue, hide: Duration) -> Result<(Vec<Incoming>, QueueAttributes)> {
        while let Some(Batch { messages, attributes, .. }) = self.take(queue, String::new(), hide, |_| 10).await? {
            if !messages.is_empty() {
                let typed = |given: Vec<Attribute>| Attributes::typed(given.iter().map(|(a, b, c)| (&**a, &**b, &**c)));
                return Ok((messages, attributes.into_iter().map(|(id, given)| (id, typed(given))).collect()));
            }
        }
        Ok(Default::default())
    }

    async fn delete(&self, _: Queue, handle: &str) -> Result<()> {
        self.settle(vec![handle.into()], Vec::new()).await
    }

    async fn reveal(&self, _: Queue, handle: &str) -> Result<()> {
        self.hide(vec![handle.into()], Duration::ZERO).await
    }

    async fn withdraw(&self, target: &ErasureTarget) -> Result<Option<Withdrawn>> {
        let target = target.clone();
        let withdraw = move |write: &Transaction, now: Time| {
            let mut select = write
                .prepare("SELECT seq, id, body, receives > 0 AND visible_at > ? FROM messages WHERE sent_at <= ?")?;
            let (mut rows, mut taken, mut in_flight) =
                (select.query([now.0, target.until.0])?, Vec::<i64>::new(), false);
            while let Some(row) = rows.next()? {
                let body: String = row.get(2)?;
                if Ticket::parse(&body).is_none() && target.takes_body(&row.get::<_, String>(1)?, &body) {
                    taken.push(row.get(0)?);
                    in_flight |= row.get::<_, bool>(3)?;
                }
            }
            taken.iter().try_for_each(|seq| write.execute("DELETE FROM messages WHERE seq = ?", [seq]).map(drop))?;
            Ok(Some(Withdrawn { messages: taken.len() as u64, in_flight }))
        };
        self.write(withdraw).await
    }

    async fn alerts(&self) -> Vec<Alert> {
        self.health.alerts().await
    }

    async fn depth(&self, queue: Queue) -> Result<Depth> {
        self.with(move |connection, now| {
            let sql = "SELECT (SELECT count(*) FROM messages WHERE queue = ?1 AND visible_at <= ?2),
                              count(*) FILTER (WHERE receives > 0), count(*) FILTER (WHERE receives = 0)
                       FROM messages WHERE queue = ?1 AND visible_at > ?2";
            let depth =
                |row: &rusqlite::Row| Ok(Depth { ready: row.get(0)?, in_flight: row.get(1)?, delayed: row.get(2)? });
            connection.query_row(sql, params![queue.name(), now.0], depth)
        })
        .await
    }
}
