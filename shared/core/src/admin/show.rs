//! One delivery in full.

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use utoipa::ToSchema;

use crate::{
    Error, Result,
    domain::{Activity, Attempt, Attributes, DeliveryId, Message, Reason, Replay, Scope},
    flow::{Instance, Payload},
    store::{Delivery, Summary, misfiled::is_misfiled},
};

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Shown {
    #[serde(flatten)]
    pub summary: Summary,
    pub rule: Option<String>,
    pub provider_id: Option<String>,
    pub last_replay: Option<Replay>,
    /// As published; for a `malformed` dead letter, the whole body as a string. `None` if it was not kept.
    #[schema(value_type = Value)]
    pub activity: Option<Box<RawValue>>,
    /// Its `traceparent`; for a message that reached no channel, all of its attributes.
    #[serde(skip_serializing_if = "Attributes::is_empty")]
    #[schema(value_type = Object, required = false)]
    pub attributes: Attributes,
    pub history: Vec<Attempt>,
}

impl Shown {
    /// The message that would make this delivery again; `None` without an activity.
    pub fn to_message(&self, keep_id: bool) -> Option<Message> {
        let Summary { message_id, tenant, channel, .. } = self.summary.clone();
        Some(Message {
            id: keep_id.then_some(message_id),
            tenant: Some(tenant),
            channels: if channel.is_empty() { Vec::new() } else { vec![channel] },
            activity: Activity::from_raw(self.activity.as_deref()?).ok()?,
            bare: false,
        })
    }
}

pub async fn show(instance: &Instance, scope: Scope<'_>, id: &DeliveryId) -> Result<Shown> {
    let record = find(instance, scope, id).await?;
    let (summary, text) =
        (record.summary(), Payload::default().load(&*instance.ports.activities, &record.clone().into()).await?);
    let activity = text.map(|text| match summary.reason {
        Some(Reason::Malformed) => to_raw_value(&*text),
        _ => RawValue::from_string(text.to_string()),
    });
    let activity = activity.transpose().map_err(|error| Error::machinery("read the stored activity", error))?;
    let detail = record.detail;
    let (rule, history, attributes) = (detail.rule.map(|rule| rule.id), detail.history, detail.attributes);
    Ok(Shown {
        summary,
        rule,
        provider_id: detail.provider_id,
        last_replay: detail.last_replay,
        activity,
        attributes,
        history,
    })
}

pub(super) async fn find(instance: &Instance, scope: Scope<'_>, id: &DeliveryId) -> Result<Delivery> {
    let found = instance.ports.deliveries.get(id).await?;
    match found.filter(|record| !record.is_gone(instance.now()) && scope.admits(&record.key.tenant)) {
        Some(record) if scope == Scope::All || !is_misfiled(&instance.ports, &record.summary()).await? => Ok(record),
        _ => Err(Error::NotFound(format!("there is no delivery {id}"))),
    }
}
