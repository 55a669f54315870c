//! Messages that are kept for their own sake, so that they can be listed and read whatever became of their deliveries.
//! That costs two writes for each, and two more for an event id. Only `/api/v1` asks for it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::publish::{Prepared, Publisher};
use crate::{
    Error, Result,
    admin::{
        audit::AuditEvent,
        channels::find::find,
        principal::{Principal, Right},
    },
    domain::{Activity, Attributes, Labels, Message, Tenant, Time, When, ids, one_line},
    flow::Instance,
    store::{
        Document, Documents, concurrently,
        origin::Origin,
        ports::{Entry, Slice},
    },
};

pub const MESSAGE_PREFIX: &str = "msg";
/// After this long, whoever claimed an event id and has not queued its message has crashed.
const CLAIM_LIFE: Duration = Duration::from_secs(30);
const PATIENCE: Duration = Duration::from_secs(3);
const POLL: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct KeptMessage {
    /// It sorts by time.
    pub id: String,
    pub tenant: String,
    /// The producer's own id, which no second message of the tenant may have.
    pub event_id: Option<String>,
    pub labels: Labels,
    pub deliver_at: Option<Time>,
    pub at: Time,
    pub kept_until: Time,
    bytes: usize,
}

pub struct ToKeep {
    pub activity: Activity,
    pub event_id: Option<String>,
    pub labels: Labels,
    pub deliver_at: Option<Time>,
    /// Without one, the tenant's rules and subscriptions decide.
    pub channel: Option<String>,
    pub retention: Duration,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct EventId {
    message_id: String,
    queued: bool,
    at: Time,
    until: Time,
}

impl Document for EventId {
    const KIND: &str = "event-id";

    fn expires_at(&self) -> Option<Time> {
        Some(self.until)
    }
}

fn kind(tenant: &str) -> String {
    format!("message#{}", ids::hash(&[tenant], 1))
}

fn decode(entry: &Entry) -> Result<KeptMessage> {
    serde_json::from_str(&entry.json).map_err(|error| Error::machinery("read a kept message", error))
}

impl KeptMessage {
    fn key(&self) -> String {
        format!("{}/{}", self.tenant, self.id)
    }

    fn text_key(&self) -> String {
        format!("#message/{}", self.key())
    }

    async fn prepare(&self, publisher: &Publisher<'_>, activity: Activity, to: Option<String>) -> Result<Prepared> {
        let message = Message { channels: Vec::from_iter(to), ..Message::routed(Some(self.id.clone()), activity) };
        let when = When { deliver_at: self.deliver_at, labels: self.labels.clone(), ..When::default() };
        when.start(self.at).map_err(|_| Error::at("deliver_at", "can be at most a year ahead"))?;
        publisher.prepare(&message.to_body(&Attributes::default(), &when), None, &Attributes::default()).await
    }
}

/// `None` once it is erased.
pub async fn activity(who: &Principal, instance: &Instance, kept: &KeptMessage) -> Result<Option<Activity>> {
    who.require(Right::See).and(who.scope().require(&kept.tenant))?;
    Ok(instance.ports.activities.get(&kept.text_key(), kept.bytes).await?.map(|text| Activity::trusted(text.into())))
}

pub(in crate::admin) async fn remove_text(instance: &Instance, kept: &KeptMessage) -> Result<()> {
    instance.ports.activities.remove(&kept.text_key(), kept.bytes, None).await.map(drop)
}

/// Queues it for one channel. A delivery that the channel has of it already stops that.
pub async fn send_to(who: &Principal, instance: &Instance, kept: &KeptMessage, channel: &str) -> Result<()> {
    let publisher = Publisher::new(who, instance, Some(&kept.tenant)).await?;
    let channel = find(who, instance, channel).await?.id;
    let erased = || Error::Conflict(format!("the content of {} was erased", kept.id));
    let activity = activity(who, instance, kept).await?.ok_or_else(erased)?;
    let prepared = kept.prepare(&publisher, activity, Some(channel.clone())).await?;
    publisher.publish(&[prepared]).await.into_iter().collect::<Result<()>>()?;
    let event = AuditEvent::new("message.resent", &*kept.tenant, &kept.id).saying(format!("to {channel}"));
    event.note(who, instance).await;
    Ok(())
}

/// Once this has answered, the message can be read.
pub async fn publish(who: &Principal, instance: &Instance, new: ToKeep) -> Result<KeptMessage> {
    let (publisher, tenant) = (Publisher::new(who, instance, None).await?, who.own_tenant());
    let (ToKeep { activity, event_id, labels, deliver_at, channel, retention }, at) = (new, instance.now());
    let (id, kept_until) = (instance.mint_sorted_id(MESSAGE_PREFIX), at.max(deliver_at.unwrap_or(at)) + retention);
    let bytes = activity.as_str().len();
    let kept = KeptMessage { id, tenant: tenant.into(), event_id, labels, deliver_at, at, kept_until, bytes };
    let prepared = kept.prepare(&publisher, activity.clone(), channel).await?;
    let claim = EventId { message_id: kept.id.clone(), queued: false, at, until: kept_until };
    let claimed = kept.event_id.as_ref().map(|event_id| format!("{tenant}/{event_id}"));
    if let Some(key) = &claimed {
        claim_event_id(instance, key, &claim).await?;
    }
    let (ports, json) = (&instance.ports, serde_json::json!(kept).to_string());
    let entry = Entry { key: kept.key(), json, token: ports.clock.token(), expires_at: Some(kept_until) };
    let queued = async {
        let origin = Origin::new(tenant, &kept.id, &kept.labels.tags, at);
        ports.activities.keep(&kept.text_key(), activity.as_str(), kept_until, Some(&origin)).await?;
        ports.config.put(&kind(tenant), &entry, None).await?;
        publisher.publish(&[prepared]).await.into_iter().collect::<Result<()>>()
    };
    if let Err(error) = queued.await {
        // What cannot be taken back expires, and a claim lapses.
        ports.config.delete(&kind(tenant), &entry.key, &entry.token).await.ok();
        if let Some(key) = &claimed {
            instance.documents().remove(key, |stored: &EventId| *stored == claim).await.ok();
        }
        return Err(error);
    }
    if let Some(key) = &claimed {
        let confirm = |stored: Option<EventId>| {
            Ok(stored.filter(|stored| *stored == claim).map(|own| EventId { queued: true, ..own }))
        };
        // The message is on its way, and its producer must hear that.
        instance.documents().update(key, confirm).await.ok();
    }
    Ok(kept)
}

/// A repeat is refused only once the first message is known to be queued.
async fn claim_event_id(instance: &Instance, key: &str, claim: &EventId) -> Result<()> {
    loop {
        let (now, mut rival) = (instance.now(), None);
        let take = |old: Option<EventId>| {
            rival = old.filter(|old| now < if old.queued { old.until } else { old.at + CLAIM_LIFE });
            Ok(rival.is_none().then(|| claim.clone()))
        };
        instance.documents().update(key, take).await?;
        match rival {
            None => return Ok(()),
            Some(first) if first.queued => return Err(Error::Conflict("eventId: an earlier message has it".into())),
            Some(_) if now > claim.at + PATIENCE => {
                return Err(Error::Busy("eventId: another request is at work on it; try again".into()));
            }
            Some(_) => instance.ports.clock.sleep(POLL).await,
        }
    }
}

/// The ids of the messages with this `eventId`: the tenant's, or without one each tenant's.
pub(in crate::admin) async fn with_event_id(
    documents: Documents<'_>,
    tenant: Option<&str>,
    name: &str,
) -> Result<Vec<String>> {
    let tenants = match tenant {
        _ if ids::check_uid(name).is_err() => Vec::new(),
        Some(tenant) => vec![tenant.into()],
        None => documents.read_all::<Tenant>("").await?.into_iter().map(|tenant| tenant.id).collect(),
    };
    let keys = Vec::from_iter(tenants.iter().map(|tenant| format!("{tenant}/{name}")));
    let claims = concurrently(keys.iter().map(|key| documents.read::<EventId>(key)).collect()).await;
    claims.into_iter().filter_map(Result::transpose).map(|claim| Ok(claim?.message_id)).collect()
}

/// By its id, or else by its event id.
pub async fn get(who: &Principal, instance: &Instance, name: &str) -> Result<KeptMessage> {
    who.require(Right::See)?;
    let tenant = who.own_tenant();
    let read = async |id: &str| {
        let found = instance.ports.config.get(&kind(tenant), &format!("{tenant}/{id}")).await?;
        Ok::<_, Error>(found.as_ref().map(decode).transpose()?.filter(|kept| instance.now() < kept.kept_until))
    };
    let mut found = if ids::check_uid(name).is_ok() { read(name).await? } else { None };
    if found.is_none()
        && let Some(id) = with_event_id(instance.documents(), Some(tenant), name).await?.pop()
    {
        found = read(&id).await?;
    }
    found.ok_or_else(|| Error::NotFound(format!("there is no message `{}`", one_line(name, 80))))
}

/// Up to `limit`, newest first, from after the message `after` and not later than `before`. Some may have expired.
pub async fn list(
    who: &Principal,
    instance: &Instance,
    after: Option<&str>,
    before: Option<Time>,
    limit: usize,
) -> Result<Vec<KeptMessage>> {
    who.require(Right::See)?;
    let (tenant, prefix) = (who.own_tenant(), Tenant::key(who.own_tenant()));
    let mut slice = Slice::under(&prefix, after.map(|id| format!("{prefix}{id}")).as_deref(), true, limit);
    if let Some(before) = before {
        slice.high = slice.high.min(format!("{prefix}{MESSAGE_PREFIX}_{:011x}~", before.0.clamp(0, 0xfff_ffff_ffff)));
    }
    slice.read(&*instance.ports.config, &kind(tenant)).await?.iter().map(decode).collect()
}
