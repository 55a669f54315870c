//! Bodies that other AWS services put on the intake queue: SNS notifications and EventBridge events.

use serde_json::json;

use crate::domain::{
    activity::{Activity, Fields},
    message::{self, Intake, Malformed, Message},
};

/// `None` if the body is neither.
pub(super) fn unwrap(body: &str, fields: &Fields) -> Option<Result<Intake, Malformed>> {
    if let Some(notification) = Notification::of(fields) {
        return Some(notification.into_intake());
    }
    let kind =
        string(fields, "detail-type").filter(|_| fields.contains_key("detail") && fields.contains_key("source"))?;
    let event = || Ok(Message::routed(message::message_id(fields)?, Activity::parse(body)?.with("type", &kind)?));
    Some(event().map(Intake::Message).map_err(|why| Malformed { why, id: None, tenant: None }))
}

/// The message inside an SNS notification.
pub(super) fn wrapped(fields: &Fields) -> Option<String> {
    Notification::of(fields).map(|notification| notification.message)
}

fn string(fields: &Fields, key: &str) -> Option<String> {
    serde_json::from_str(fields.get(key)?.get()).ok()
}

struct Notification {
    id: String,
    topic: String,
    subject: Option<String>,
    message: String,
}

impl Notification {
    fn of(fields: &Fields) -> Option<Self> {
        string(fields, "Type").filter(|kind| kind == "Notification")?;
        Some(Self {
            id: string(fields, "MessageId").filter(|id| (1..=crate::limits::MESSAGE_ID_BYTES).contains(&id.len()))?,
            topic: string(fields, "TopicArn")?,
            subject: string(fields, "Subject"),
            message: string(fields, "Message")?,
        })
    }

    // Each further wrapping at least doubles the backslashes inside, so the size limit bounds the recursion.
    fn into_intake(self) -> Result<Intake, Malformed> {
        let malformed = |why| Malformed { why, id: Some(self.id.clone()), tenant: None };
        let Ok(inner) = serde_json::from_str::<Fields>(&self.message) else {
            let text =
                json!({"type": "sns.notification", "text": self.message, "subject": self.subject, "topic": self.topic});
            let activity = Activity::parse(&text.to_string()).map_err(malformed)?;
            return Ok(Intake::Message(Message::routed(Some(self.id), activity)));
        };
        let ours = inner.contains_key("activity");
        let message = match Intake::parse(&self.message) {
            Ok(Intake::Message(message)) => message,
            Ok(receipt) => return Ok(receipt),
            Err(fault) if ours => return Err(Malformed { id: fault.id.or(Some(self.id)), ..fault }),
            Err(_) => Message::routed(None, Activity::parse(&self.message).map_err(malformed)?),
        };
        let id = message.id.filter(|_| ours).or(Some(self.id));
        Ok(Intake::Message(Message { id, bare: false, ..message }))
    }
}
