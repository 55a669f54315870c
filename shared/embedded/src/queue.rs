//! The queues in SQLite: durable, with delays, visibility and redrive, and refusing what SQS refuses.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use async_trait::async_trait;
use doorstep_core::{
    Error, Result,
    domain::{
        FORMAT, limits,
        message::Attributes,
        text::{sqs_allows, sqs_allows_id},
        time::Time,
    },
    store::{
        concurrency::lock,
        ports::{Alert, Depth, Incoming, Outgoing, Queue, QueueAttributes, Queues, Withdrawn},
        ticket::Ticket,
        withdrawal::ErasureTarget,
    },
};
use rusqlite::{Connection, Transaction, TransactionBehavior, params};
use tokio::sync::Notify;

use crate::{
    database::Database,
    directory::{Directory, QUEUES},
    fifo,
    health::{Health, LastFailure},
    peers::{Peers, random_id},
    rota::Rota,
    take::{Attribute, Batch, any_ready, take},
    withdrawal,
};

// `seq` is the receipt handle, so it must never be used twice.
const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS messages (
        seq INTEGER PRIMARY KEY AUTOINCREMENT, queue TEXT NOT NULL, grp TEXT NOT NULL, visible_at INTEGER NOT NULL,
        receives INTEGER NOT NULL, sent_at INTEGER NOT NULL, id TEXT NOT NULL, body TEXT NOT NULL);
    CREATE INDEX IF NOT EXISTS by_time ON messages (queue, visible_at);";
/// At more than this, a few dozen senders who each wait for their answer could not keep the cores busy.
const GATHERED_FOR: Duration = Duration::from_millis(3);

pub(crate) struct LocalQueues {
    database: Database,
    health: Health,
    /// When the directory was last seen to be there.
    seen_at: Mutex<Option<Instant>>,
    pub peers: Arc<Peers>,
    sent: [Arc<Notify>; 6],
    pace: crate::pace::Pace,
    tables: Arc<crate::tables::Tables>,
}

pub(crate) struct Labelled {
    pub message: Outgoing,
    /// Without one, the queue makes it up.
    pub id: Option<String>,
    pub attributes: Vec<Attribute>,
    /// A producer's, for a FIFO queue.
    pub deduplication_id: Option<String>,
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

/// Also for an earlier release's file, which lacks some of it and still holds bytes of what was deleted.
pub(crate) fn create(connection: &Connection) -> rusqlite::Result<()> {
    connection.execute_batch(SCHEMA)?;
    for column in ["attributes", "holder"] {
        if !connection.prepare("SELECT 1 FROM pragma_table_info('messages') WHERE name = ?")?.exists([column])? {
            connection.execute_batch(&format!("ALTER TABLE messages ADD {column} TEXT"))?;
        }
    }
    connection.execute_batch(&format!("VACUUM; PRAGMA user_version = {FORMAT}"))
}

/// Messages that were queued with no turn take that of their group.
fn add_turns(connection: &mut Connection) -> rusqlite::Result<()> {
    if connection.prepare("SELECT 1 FROM pragma_table_info('messages') WHERE name = 'tenant'")?.exists([])? {
        return Ok(());
    }
    let write = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    write.execute_batch(
        "ALTER TABLE messages ADD tenant TEXT NOT NULL DEFAULT '';
         ALTER TABLE messages ADD channel TEXT NOT NULL DEFAULT '';
         UPDATE messages SET channel = grp WHERE queue NOT LIKE 'ordered%';
         DROP INDEX IF EXISTS by_group;
         CREATE INDEX by_turn ON messages (queue, tenant, channel, visible_at);",
    )?;
    fifo::prepare(&write)?;
    write.commit()
}

impl LocalQueues {
    pub async fn open(
        directory: &Directory,
        last_failure: LastFailure,
        peers: Arc<Peers>,
        tables: Arc<crate::tables::Tables>,
    ) -> Result<Self> {
        let database = Database::open(directory, QUEUES, GATHERED_FOR, last_failure.clone(), create)?;
        database.alone(|connection, _| add_turns(connection)).await?;
        let health = Health::sharing(directory, last_failure);
        Ok(Self {
            database,
            health,
            seen_at: Mutex::default(),
            peers,
            sent: Default::default(),
            pace: Default::default(),
            tables,
        })
    }

    /// Tells the queue's dispatcher of a message. What becomes ready later is found by polling.
    pub fn sent(&self, queue: Queue) -> &Notify {
        &self.sent[queue as usize]
    }

    /// A message's write takes about as long as a look counts for, so a later look would save no message.
    fn gone(&self) -> Option<Alert> {
        let mut seen_at = lock(&self.seen_at);
        if seen_at.is_some_and(|at| at.elapsed() < Duration::from_millis(1)) {
            return None;
        }
        let gone = self.health.gone();
        *seen_at = gone.is_none().then(Instant::now);
        gone
    }

    /// All of them or none. Answers the id and the sequence number of each.
    pub async fn insert(&self, queue: Queue, messages: Vec<Labelled>) -> Result<Vec<(String, i64)>> {
        if let Some(gone) = matches!(queue, Queue::Intake | Queue::Ordered).then(|| self.gone()).flatten() {
            return Err(Error::machinery(format!("send to the {} queue", queue.name()), gone.detail));
        }
        if let Some(first) = messages.first().filter(|_| queue == Queue::Intake) {
            self.pace.let_in(&first.message.turn).await;
        }
        let sent = self.sent[queue as usize].clone();
        let insert = move |write: &Transaction, now: Time| {
            let mut insert = write.prepare_cached(
                "INSERT INTO messages (queue, grp, visible_at, receives, sent_at, id, body, attributes, tenant, channel)
                 VALUES (?, ?, ?, 0, ?, ?, ?, ?, ?, ?)",
            )?;
            if queue.is_fifo() {
                fifo::forget_old(write, now)?;
            }
            let one = |Labelled { message, id, attributes, deduplication_id }| {
                let Outgoing { body, delay_seconds, group, turn } = &message;
                let [tenant, channel] = [&turn.tenant, &turn.channel].map(|name| name.replace(char::is_control, " "));
                let exactly =
                    (queue == Queue::Retry && *delay_seconds > 0).then(|| Ticket::parse(body)?.due_at).flatten();
                let visible_at = exactly.unwrap_or(now + Duration::from_secs((*delay_seconds).into()));
                let attributes = (!attributes.is_empty()).then(|| serde_json::json!(attributes).to_string());
                let id = id.unwrap_or_else(|| format!("{:032x}", random_id()));
                let store = || {
                    insert
                        .insert(params![
                            queue.name(),
                            group,
                            visible_at.0,
                            now.0,
                            id,
                            body,
                            attributes,
                            tenant,
                            channel
                        ])
                        .map(|seq| (id, seq))
                };
                match deduplication_id {
                    Some(repeats) => fifo::once(write, (group, &repeats), now, store),
                    None => store(),
                }
            };
            // The dispatcher's call comes after this commit, and only the sender must wait for the disk.
            sent.notify_waiters();
            messages.into_iter().map(one).collect()
        };
        self.database.write(insert).await.inspect(|_| self.peers.ring())
    }

    /// Whether so many senders wait that their messages had better be taken in rounds.
    pub fn is_crowded(&self) -> bool {
        self.database.is_crowded()
    }

    /// Takes batches until they [weigh](Batch::weight) `enough`. In a crowd a call waits to be gathered,
    /// so with one for each batch, messages for many channels would come in faster than they are taken.
    /// It waits for no sync: after a power cut, nobody has them under way.
    pub async fn take(
        &self,
        queue: Queue,
        hide: Duration,
        rota: Arc<Mutex<Rota>>,
        ready_by: Option<Time>,
        enough: usize,
    ) -> Result<Vec<Batch>> {
        let peers = self.peers.clone();
        let taken = self.database.alone(move |connection, now| {
            let (mut batches, mut weight) = (Vec::new(), 0);
            while weight < enough {
                match take(connection, queue, ready_by.unwrap_or(now), (&peers.name, now + hide), &mut lock(&rota)) {
                    Ok(Some(batch)) => {
                        weight += batch.weight();
                        batches.push(batch);
                    }
                    Err(error) if batches.is_empty() => return Err(error),
                    // What is taken must be run. The next call meets the error again.
                    Ok(None) | Err(_) => break,
                }
            }
            Ok(batches)
        });
        let taken = taken.await?;
        for batch in taken.iter().filter(|_| queue == Queue::Intake) {
            self.pace.took(&batch.turn, batch.messages.len(), batch.left_a_batch);
        }
        Ok(taken)
    }

    pub async fn hide(&self, handles: Vec<String>, span: Duration) -> Result<()> {
        self.database
            .write(move |write, now| {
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
        self.database.commit(reveal).await
    }

    /// Deletes what is finished. The rest comes back after three seconds for each time it has been received, so that
    /// its receives outlast the longest lease.
    pub async fn settle(&self, finished: Vec<String>, failed: Vec<String>) -> Result<()> {
        // What was put ahead for these messages has not waited for the disk.
        self.tables.database.sync().await?;
        self.database
            .write(move |write, now| {
                let mut delete = write.prepare_cached("DELETE FROM messages WHERE seq = ?")?;
                finished.iter().try_for_each(|handle| delete.execute([handle]).map(drop))?;
                let mut update = write.prepare_cached(
                    "UPDATE messages SET visible_at = ? + 3000 * receives, holder = NULL WHERE seq = ?",
                )?;
                failed.iter().try_for_each(|handle| update.execute(params![now.0, handle]).map(drop))
            })
            .await
    }

    /// Whether tickets or notices have been ready for some seconds without being taken.
    pub async fn has_backlog(&self) -> Result<bool> {
        self.database
            .alone(|connection, now| {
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
            deduplication_id: None,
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
        while let Some(Batch { messages, attributes, .. }) =
            self.take(queue, hide, Arc::default(), None, 1).await?.pop()
        {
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
        let found = self.tables.eraser.find(target).await?;
        withdrawal::withdraw(&self.database, &self.peers, &found).await.map(Some)
    }

    async fn alerts(&self) -> Vec<Alert> {
        self.health.alerts().await
    }

    async fn depth(&self, queue: Queue) -> Result<Depth> {
        self.database
            .alone(move |connection, now| {
                let sql = "SELECT (SELECT count(*) FROM messages WHERE queue = ?1 AND visible_at <= ?2),
                              count(*) FILTER (WHERE receives > 0), count(*) FILTER (WHERE receives = 0)
                       FROM messages WHERE queue = ?1 AND visible_at > ?2";
                let depth = |row: &rusqlite::Row| {
                    Ok(Depth { ready: row.get(0)?, in_flight: row.get(1)?, delayed: row.get(2)? })
                };
                connection.query_row(sql, params![queue.name(), now.0], depth)
            })
            .await
    }
}
