//! Whose a stored text is. A text outlives the record that names it, so an erasure must be able to tell from the text's
//! own item. The marks are hashes, and cost no write of their own.

use crate::domain::{DEFAULT_TENANT, Intake, Record, Time, ids, message};

/// The marks of a text that several messages have stored.
pub const SHARED: &str = "*";

#[derive(Debug, Clone, PartialEq)]
pub struct Origin {
    /// Of the tenant, the message and each tag.
    pub marks: String,
    /// When the message first arrived, so that a repeat cannot hide its text from an erasure that is under way. Of a
    /// shared text, when its newest message arrived.
    pub since: Time,
}

fn mark(parts: &[&str]) -> String {
    ids::hash(parts, 8)
}

impl Origin {
    pub fn new(tenant: &str, message_id: &str, tags: &[String], since: Time) -> Self {
        let own = [mark(&[tenant]), mark(&[tenant, "message", message_id])];
        let marks = Vec::from_iter(own.into_iter().chain(tags.iter().map(|tag| mark(&[tenant, "tag", tag]))));
        Self { marks: marks.join(" "), since }
    }

    pub fn of(record: &Record) -> Self {
        Self::new(&record.address.key().tenant, &record.message_id, &record.labels.tags, record.created_at)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Subject {
    Message(String),
    Tag(String),
    All,
}

/// What an erasure takes: those of a tenant's messages that had arrived by `until`.
#[derive(Debug, Clone, PartialEq)]
pub struct ErasureTarget {
    pub tenant: String,
    /// A message on a queue may name the tenant by this.
    pub uid: Option<String>,
    pub subject: Subject,
    pub until: Time,
}

impl ErasureTarget {
    /// Whether it takes the text under `key`. Earlier releases stored no origin.
    pub fn takes_text(&self, key: &str, origin: Option<&Origin>) -> bool {
        let (tenant, marks) = (self.tenant.as_str(), origin.map_or("", |origin| &origin.marks));
        // A shared text notes its newest message only to the second.
        let newest = origin.map(|origin| Time(origin.since.0 + if marks == SHARED { 1000 } else { 0 }));
        newest.is_none_or(|newest| newest <= self.until)
            && match &self.subject {
                Subject::Message(id) => marks.contains(&mark(&[tenant, "message", id])),
                Subject::Tag(tag) => marks.contains(&mark(&[tenant, "tag", tag])),
                Subject::All => {
                    marks.contains(&mark(&[tenant]))
                        || key.strip_prefix(tenant).is_some_and(|rest| rest.starts_with('/'))
                }
            }
    }

    /// Whether it takes a producer's message that a queue has under `queue_id`.
    pub fn takes_body(&self, queue_id: &str, body: &str) -> bool {
        let (tenant, id) = match Intake::read(body) {
            Ok((Intake::Message(message), ..)) => (message.tenant.or_else(|| Some(DEFAULT_TENANT.into())), message.id),
            Ok((Intake::Receipt { .. }, ..)) => return false,
            Err(malformed) => (message::owner(body), malformed.id),
        };
        tenant.is_some_and(|name| name == self.tenant || Some(name) == self.uid)
            && match &self.subject {
                Subject::Message(wanted) => id.as_deref().unwrap_or(queue_id) == wanted,
                Subject::Tag(tag) => message::tags_in(body).contains(tag),
                Subject::All => true,
            }
    }
}
