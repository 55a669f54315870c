//! Which of the messages on a queue an erasure takes, for a queue that can be searched.

use super::ticket::Ticket;
use crate::domain::{DEFAULT_TENANT, Intake, Time, marks, message};

#[derive(Debug, Clone, PartialEq)]
pub struct ErasureTarget {
    /// A message may name its tenant by any of these.
    pub tenants: Vec<String>,
    pub marks: Vec<String>,
    pub until: Time,
}

/// What an erasure knows a queued message by.
pub struct Erasable {
    tenant: String,
    marks: Vec<String>,
    queued_at: Time,
}

impl Erasable {
    /// The queue has `body` under `queue_id`.
    pub fn read(queue_id: &str, sent_at: Time, body: &str) -> Option<Self> {
        if Ticket::parse(body).is_some() {
            return None;
        }
        let (tenant, id, tags, provenance) = match Intake::read(body) {
            Ok((Intake::Message(message), _, when)) => {
                (message.tenant.unwrap_or_else(|| DEFAULT_TENANT.into()), message.id, when.labels.tags, when.provenance)
            }
            Ok((Intake::Receipt { .. }, ..)) => return None,
            Err(malformed) => (message::owner(body)?, malformed.id, message::tags_in(body), None),
        };
        let (queued_at, about) = provenance.map_or((sent_at, Vec::new()), |own| (own.at, own.about));
        Some(Self { tenant, marks: marks::of(id.as_deref().unwrap_or(queue_id), &tags, &about), queued_at })
    }
}

impl ErasureTarget {
    pub fn takes(&self, message: &Erasable) -> bool {
        message.queued_at <= self.until
            && self.tenants.contains(&message.tenant)
            && self.marks.iter().any(|mark| mark == marks::ALL || message.marks.contains(mark))
    }
}
