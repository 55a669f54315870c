//! Bodies that are not in our envelope: SNS notifications, EventBridge events and CloudEvents.

use serde_json::{Value, json};

use crate::domain::{
    activity::{Activity, Fields},
    ids, json, limits,
    message::{self, Attributes, Intake, Malformed, Message, When},
};

type Read = Result<(Intake, Attributes, When), Malformed>;

/// `None` if the body is none of them.
pub(super) fn unwrap(body: &str, fields: &Fields) -> Option<Read> {
    if let Some(notification) = Notification::of(fields) {
        let attributes = sns_attributes(fields).unwrap_or_default();
        return Some(notification.read().map(|(intake, own, when)| (intake, own.within(&attributes), when)));
    }
    if let Some(id) = cloud_event_id(fields) {
        let event =
            || Ok(Message { tenant: message::tenant(fields)?, ..Message::routed(None, Activity::parse(body)?) });
        let trace = Attributes::of_trace(string(fields, "traceparent").as_deref());
        return Some(match event() {
            Ok(event) => Ok((Intake::Message(Message { id: Some(id), ..event }), trace, When::default())),
            Err(why) => Err(Malformed { why, id: Some(id) }),
        });
    }
    let kind =
        string(fields, "detail-type").filter(|_| fields.contains_key("detail") && fields.contains_key("source"))?;
    let event = || Ok(Message::routed(message::message_id(fields)?, Activity::parse(body)?.with("type", &kind)?));
    Some(event().map(alone).map_err(|why| Malformed { why, id: None }))
}

/// A message with no attributes, times or labels.
fn alone(message: Message) -> (Intake, Attributes, When) {
    (Intake::Message(message), Attributes::default(), When::default())
}

/// The message inside an SNS notification.
pub(super) fn wrapped(fields: &Fields) -> Option<String> {
    Notification::of(fields).map(|notification| notification.message)
}

fn string(fields: &Fields, key: &str) -> Option<String> {
    json::parse(fields.get(key)?.get()).ok()
}

/// A source is a URI reference, which holds no space, so no two events share an id.
fn cloud_event_id(fields: &Fields) -> Option<String> {
    fields.get("specversion").and(fields.get("type"))?;
    let text = |key| message::string_or_integer(key, fields.get(key)?, usize::MAX).ok();
    let (source, id) = (text("source")?, text("id")?);
    let whole = Some(format!("{source} {id}")).filter(|whole| whole.len() <= limits::MESSAGE_ID_BYTES);
    whole.or_else(|| Some(format!("ce_{}", ids::hash(&[&source, &id], 16))))
}

fn sns_attributes(fields: &Fields) -> Option<Attributes> {
    let given: Value = json::parse(fields.get("MessageAttributes")?.get()).ok()?;
    let typed = given.as_object()?.iter();
    Some(Attributes::typed(
        typed.filter_map(|(name, one)| Some((&**name, one["Type"].as_str()?, one["Value"].as_str()?))),
    ))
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
            id: string(fields, "MessageId").filter(|id| (1..=limits::MESSAGE_ID_BYTES).contains(&id.len()))?,
            topic: string(fields, "TopicArn")?,
            subject: string(fields, "Subject"),
            message: string(fields, "Message")?,
        })
    }

    // Each further wrapping at least doubles the backslashes inside, so the size limit bounds the recursion.
    fn read(self) -> Read {
        let routed = |text: &str| match Activity::parse(text) {
            Ok(activity) => Ok(alone(Message::routed(Some(self.id.clone()), activity))),
            Err(why) => Err(Malformed { why, id: Some(self.id.clone()) }),
        };
        let Ok(inner) = json::fields(&self.message) else {
            let text =
                json!({"type": "sns.notification", "text": self.message, "subject": self.subject, "topic": self.topic});
            return routed(&text.to_string());
        };
        let has_own_id = inner.contains_key("activity") || cloud_event_id(&inner).is_some();
        match Intake::read(&self.message) {
            Ok((Intake::Message(message), attributes, when)) => {
                let id = message.id.filter(|_| has_own_id).or(Some(self.id));
                Ok((Intake::Message(Message { id, bare: false, ..message }), attributes, when))
            }
            Err(fault) if has_own_id => Err(Malformed { id: fault.id.or(Some(self.id)), ..fault }),
            Err(_) => routed(&self.message),
            receipt => receipt,
        }
    }
}
