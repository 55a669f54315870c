//! The quarantine queue: what `dead-letter` could not deal with, in practice because DynamoDB was away.

use std::{collections::BTreeSet, time::Duration};

use serde::Serialize;

use super::{
    audit::AuditEvent,
    principal::{Principal, Right},
};
use crate::{
    Result,
    domain::Time,
    flow::Instance,
    store::{Incoming, Queue, Ticket, concurrently},
    worker::dead_letter,
};

const HIDE: Duration = Duration::from_secs(120);
const TIME_FOR_A_BATCH: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Serialize)]
pub struct Quarantined {
    pub id: String,
    /// `message` for a producer's, `ticket` for one of ours.
    pub kind: &'static str,
    pub sent_at: Option<Time>,
    pub body: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Drained {
    pub drained: usize,
    /// Still failing, and still in the queue.
    pub left: usize,
}

/// Shows up to `limit` messages, and leaves them all in the queue.
pub async fn read(
    who: &Principal,
    instance: &Instance,
    limit: usize,
    mut show: impl FnMut(Quarantined) + Send,
) -> Result<()> {
    who.require(Right::Host).and(who.scope().require_all())?;
    let (mut seen, mut handles) = (BTreeSet::new(), Vec::new());
    while seen.len() < limit {
        let before = seen.len();
        for Incoming { id, body, sent_at, handle } in instance.ports.queues.receive(Queue::Quarantine, HIDE).await?.0 {
            handles.push(handle);
            if seen.len() < limit && seen.insert(id.clone()) {
                let ours = Ticket::parse(&body).is_some() || Ticket::is_of_a_later_release(&body);
                show(Quarantined { id, kind: if ours { "ticket" } else { "message" }, sent_at, body });
            }
        }
        if seen.len() == before {
            break;
        }
    }
    reveal(instance, &handles).await
}

/// Does for each message what `dead-letter` would have: a ticket is scheduled again, and an unfinished message
/// becomes a `stranded` dead letter, ready to replay. They are not moved between queues, which would change the
/// key of a message without an id.
pub async fn drain(who: &Principal, instance: &Instance) -> Result<Drained> {
    who.require(Right::Host).and(who.scope().require_all())?;
    let (mut drained, mut failed, mut handles) = (0, BTreeSet::new(), Vec::new());
    loop {
        let (batch, attributes) = instance.ports.queues.receive(Queue::Quarantine, HIDE).await?;
        if batch.iter().all(|message| failed.contains(&message.id)) {
            break;
        }
        let returned = dead_letter(instance, &batch, &attributes, instance.now() + TIME_FOR_A_BATCH).await;
        for message in batch {
            if returned.contains(&message.id) {
                failed.insert(message.id);
                handles.push(message.handle);
            } else {
                instance.ports.queues.delete(Queue::Quarantine, &message.handle).await?;
                drained += 1;
            }
        }
    }
    let event = AuditEvent::new("quarantine.drained", None, "quarantine");
    event.saying(format!("{drained} messages")).note(who, instance).await;
    reveal(instance, &handles).await.map(|()| Drained { drained, left: failed.len() })
}

async fn reveal(instance: &Instance, handles: &[String]) -> Result<()> {
    let reveals = handles.iter().map(|handle| instance.ports.queues.reveal(Queue::Quarantine, handle)).collect();
    concurrently(reveals).await.into_iter().collect()
}
