//! Looking after channels. Whatever shows a channel goes through [`ChannelView`], which holds no secret.

use base64::{Engine as _, engine::general_purpose::STANDARD};
use serde::Serialize;
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::explain::{Preview, run_chain};
use crate::{
    Error, Fault, Result,
    domain::{
        Activity, Breaker, Channel, ChannelKey, DAY, DeliveryId, MASK, Notes, Rate, Retiring, RetryPolicy, Scheme,
        Scope, Secret, Span, Step, Tenant, Time, Tracking, ids, limits, one_line,
    },
    flow::{Fresh, Gate, Health, Instance, Run, backlog::DELETED, visits},
    store::{
        About, Request,
        directory::{self, Partitioned},
    },
};

/// How long the secret before a rotation goes on signing.
pub const ROTATION_OVERLAP: std::time::Duration = DAY;

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct ChannelView {
    pub id: String,
    pub name: String,
    pub tenant: String,
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(flatten)]
    pub health: Health,
    pub config: Map<String, Value>,
    pub secret: &'static str,
    /// What receivers verify with, if the secret is an Ed25519 key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub public_key: Option<String>,
    /// Until when the secret before the last rotation also signs.
    pub rotating_until: Option<Time>,
    /// With the deployment's keys and the defaults filled in.
    pub retry_policy: RetryPolicy,
    /// The waits between attempts, before jitter.
    pub retry_waits: Vec<Span>,
    pub rate_limit: Option<Rate>,
    pub tracking: Tracking,
    pub circuit_breaker: Breaker,
    pub max_hold: Span,
    pub index_shards: u8,
    pub transformations: Vec<Step>,
}

/// A sample sent past the queue, the gate and the record.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct ChannelTest {
    pub sent: bool,
    /// What the chain made of the sample; `None` if it stopped it.
    #[schema(value_type = Value)]
    pub activity: Option<Box<serde_json::value::RawValue>>,
    pub skipped: Vec<String>,
    pub status_code: Option<u16>,
    pub error: Option<String>,
    pub response: Option<String>,
    pub duration_ms: u64,
}

fn no_channel(key: &ChannelKey) -> Error {
    Error::NotFound(key.unknown())
}

fn check_key(scope: Scope, key: &ChannelKey) -> Result<()> {
    scope.require(&key.tenant)?;
    ids::check_name(&key.tenant).and(ids::check_name(&key.channel)).map_err(|_| no_channel(key))
}

/// Refuses a document that the table could not hold.
pub(super) fn check_size(document: &impl Serialize) -> Result<(), Fault> {
    let fits = serde_json::to_vec(document).is_ok_and(|json| json.len() <= limits::DOCUMENT_BYTES);
    Fault::unless(fits, "", &format!("is over the limit of {} bytes", limits::DOCUMENT_BYTES))
}

pub async fn channels(instance: &Instance, scope: Scope<'_>) -> Result<Vec<ChannelView>> {
    let gates: Vec<Gate> = instance.documents().read_in(scope).await?;
    let gates: std::collections::BTreeMap<_, _> = gates.iter().map(|gate| (&gate.channel, gate)).collect();
    let channels: Vec<Channel> = instance.documents().read_in(scope).await?;
    Ok(channels.iter().map(|channel| view(instance, channel, gates.get(&channel.key()).copied())).collect())
}

pub async fn channel(instance: &Instance, scope: Scope<'_>, key: &ChannelKey) -> Result<ChannelView> {
    let channel = channel_with_secrets(instance, scope, key).await?;
    Ok(view(instance, &channel, instance.documents().read(&key.to_string()).await?.as_ref()))
}

pub async fn channel_with_secrets(instance: &Instance, scope: Scope<'_>, key: &ChannelKey) -> Result<Channel> {
    check_key(scope, key)?;
    instance.documents().read(&key.to_string()).await?.ok_or_else(|| no_channel(key))
}

fn view(instance: &Instance, channel: &Channel, gate: Option<&Gate>) -> ChannelView {
    let (retry_policy, now) = (instance.policy(channel), instance.now());
    ChannelView {
        id: channel.id.clone(),
        name: channel.display_name().into(),
        tenant: channel.tenant.clone(),
        kind: channel.kind.clone(),
        health: gate.map(|gate| gate.health(now)).unwrap_or_default(),
        config: instance.ports.destinations.masked(channel),
        secret: MASK,
        public_key: instance.ports.destinations.public_key(channel),
        rotating_until: channel.retiring.as_ref().map(|old| old.until).filter(|until| now < *until),
        retry_waits: retry_policy.waits(),
        retry_policy,
        rate_limit: channel.rate_limit,
        tracking: instance.ports.destinations.tracking(channel),
        circuit_breaker: channel.circuit_breaker.clone(),
        max_hold: channel.max_hold,
        index_shards: channel.index_shards,
        transformations: channel.transformations.clone(),
    }
}

pub(super) fn check_channel(instance: &Instance, channel: &Channel) -> Result<(), Fault> {
    check_size(channel)?;
    instance.ports.destinations.check(channel)?;
    instance.middleware.check(&channel.transformations)
}

/// Creates a channel, and refuses if its id is taken.
pub async fn create_channel(instance: &Instance, scope: Scope<'_>, wanted: Channel) -> Result<ChannelView> {
    let key = wanted.key();
    let taken = || Error::Conflict(format!("the tenant `{}` already has a channel `{}`", key.tenant, key.channel));
    save_channel(instance, scope, &key, |old| if old.is_some() { Err(taken()) } else { Ok(wanted.clone()) }).await?;
    channel(instance, scope, &key).await
}

/// Changes a channel by a JSON merge patch (RFC 7396), so that a caller need not know its secrets to keep them.
pub async fn patch_channel(
    instance: &Instance,
    scope: Scope<'_>,
    key: &ChannelKey,
    patch: &Value,
) -> Result<ChannelView> {
    channel_with_secrets(instance, scope, key).await?;
    save_channel(instance, scope, key, |old| {
        let mut merged = json!(old.ok_or_else(|| no_channel(key))?.as_written());
        json_patch::merge(&mut merged, patch);
        let channel = Channel::parse(&merged).map_err(|fault| Error::Invalid(fault.to_string()))?;
        if channel.key() == *key {
            Ok(channel)
        } else {
            Err(Error::Invalid("a channel's id and tenant cannot change".into()))
        }
    })
    .await?;
    channel(instance, scope, key).await
}

/// Makes a new secret. The old one also signs for [`ROTATION_OVERLAP`].
pub async fn rotate_secret(instance: &Instance, scope: Scope<'_>, key: &ChannelKey) -> Result<Secret> {
    rotate_secret_to(instance, scope, key, None).await
}

/// Without a `scheme`, the new secret is of the old one's.
pub async fn rotate_secret_to(
    instance: &Instance,
    scope: Scope<'_>,
    key: &ChannelKey,
    scheme: Option<Scheme>,
) -> Result<Secret> {
    let old = channel_with_secrets(instance, scope, key).await?.secret;
    let secret = new_secret(instance, scheme.or(old.map(|old| Scheme::of(old.expose()))).unwrap_or(Scheme::Hmac));
    let rotate = |old: Option<&Channel>| {
        Ok(Channel { secret: Some(secret.clone()), ..old.ok_or_else(|| no_channel(key))?.clone() })
    };
    save_channel(instance, scope, key, rotate).await.map(|()| secret)
}

/// The channel as it would be stored: a secret that is not given is kept, or made.
pub(super) fn settle(instance: &Instance, mut wanted: Channel, old: Option<&Channel>) -> Channel {
    let old_secret = old.and_then(|old| old.secret.clone());
    wanted.secret = wanted.secret.or(old_secret.clone()).or_else(|| Some(new_secret(instance, Scheme::Hmac)));
    wanted.retiring = match old_secret {
        Some(secret) if Some(&secret) != wanted.secret.as_ref() => {
            Some(Retiring { secret, until: instance.now() + ROTATION_OVERLAP })
        }
        _ => old.and_then(|old| old.retiring.clone()),
    };
    Channel { notes: old.map(|old| old.notes).unwrap_or_default(), ..wanted }
}

fn new_secret(instance: &Instance, scheme: Scheme) -> Secret {
    Secret::new(format!("{}{}", scheme.prefix(), STANDARD.encode(instance.random::<32>())))
}

pub(super) async fn save_channel(
    instance: &Instance,
    scope: Scope<'_>,
    key: &ChannelKey,
    want: impl Fn(Option<&Channel>) -> Result<Channel> + Sync,
) -> Result<()> {
    scope.require(&key.tenant)?;
    let checked = |old: Option<&Channel>| {
        let wanted = want(old)?;
        check_channel(instance, &wanted).map(|()| wanted).map_err(|fault| Error::Invalid(fault.to_string()))
    };
    // Listings must know a channel's partitions before any record can be in them, and a refusal must write nothing.
    let shards = checked(instance.documents().read(&key.to_string()).await?.as_ref())?.index_shards;
    let placed = directory::place(instance.documents(), key, shards).await?;
    let untracked = |channel: &Channel| instance.ports.destinations.tracking(channel) == Tracking::Failures;
    let (mut created, mut new_endpoint) = (false, false);
    let change = |old: Option<Channel>| {
        let mut next = settle(instance, checked(old.as_ref())?, old.as_ref());
        if next.index_shards > shards {
            return Err(Error::Conflict(format!("the channel {key} is being changed by others; try again")));
        }
        let retracked = old.as_ref().map_or(placed.known, |old| untracked(old) != untracked(&next));
        let retracked_at = retracked.then(|| instance.now()).or(next.notes.retracked_at);
        next.notes = Notes { pooled: placed.pooled, retracked_at };
        created = old.is_none();
        new_endpoint =
            old.as_ref().is_some_and(|old| old.config != next.config || old.circuit_breaker != next.circuit_breaker);
        Ok((old.as_ref() != Some(&next)).then_some(next))
    };
    instance.documents().update(&key.to_string(), change).await?;
    let reopen = |gate: &mut Gate| match created {
        // A deletion that was cut short has left it.
        true => gate.resume(DELETED, instance.now()),
        false => gate.close("the channel was changed", instance.now()),
    };
    if created || new_endpoint {
        visits::change_gate(&Run::new(instance), key, reopen).await?;
    }
    Ok(())
}

/// False if it was paused already.
pub async fn pause_channel(instance: &Instance, scope: Scope<'_>, key: &ChannelKey, why: &str) -> Result<bool> {
    channel_with_secrets(instance, scope, key).await?;
    let why = one_line(why, limits::ERROR_BYTES);
    visits::change_gate(&Run::new(instance), key, |gate| gate.pause(&why, instance.now())).await
}

/// Also closes an open circuit and ends a `Retry-After`. False if nothing held the channel.
pub async fn resume_channel(instance: &Instance, scope: Scope<'_>, key: &ChannelKey, why: &str) -> Result<bool> {
    channel_with_secrets(instance, scope, key).await?;
    let why = one_line(why, limits::ERROR_BYTES);
    visits::change_gate(&Run::new(instance), key, |gate| gate.resume(&why, instance.now())).await
}

/// Deliveries that are waiting or held become `unknown_channel` dead letters, to be replayed or discarded. Answers what
/// still names the channel; with `if_unused`, that refuses the deletion. One that was cut short can be repeated.
pub async fn delete_channel(
    instance: &Instance,
    scope: Scope<'_>,
    key: &ChannelKey,
    if_unused: bool,
) -> Result<Vec<String>> {
    check_key(scope, key)?;
    let users = channel_users(instance, scope, key).await?;
    if if_unused && !users.is_empty() {
        return Err(Error::Conflict(format!("the channel `{}` is still named by {}", key.channel, users.join(", "))));
    }
    remove_channel(instance, scope, key).await.map(|()| users)
}

pub(crate) async fn remove_channel(instance: &Instance, scope: Scope<'_>, key: &ChannelKey) -> Result<()> {
    check_key(scope, key)?;
    let documents = instance.documents();
    // Its last records may not be in any index yet.
    if documents.read::<Partitioned>(&key.to_string()).await?.is_some() {
        directory::register(documents, key, 1).await?;
    }
    let removed = documents.remove(&key.to_string(), |_: &Channel| true).await?;
    let reopened = visits::change_gate(&Run::new(instance), key, |gate| gate.resume(DELETED, instance.now())).await?;
    if removed || reopened { Ok(()) } else { Err(no_channel(key)) }
}

/// The rules and the tenant setting that name a channel, in words.
pub async fn channel_users(instance: &Instance, scope: Scope<'_>, key: &ChannelKey) -> Result<Vec<String>> {
    scope.require(&key.tenant)?;
    let set = Run::new(instance).cached.rules(&key.tenant, Fresh::Now).await?;
    let rules = set.rules.iter().filter(|rule| rule.channels.contains(&key.channel));
    let tenant = instance.documents().read::<Tenant>(&Tenant::key(&key.tenant)).await?;
    let events = tenant.filter(|tenant| tenant.events_channel.as_ref() == Some(&key.channel));
    let events = events.map(|tenant| format!("the events_channel of the tenant `{}`", tenant.id));
    Ok(rules.map(|rule| format!("the rule `{}`", rule.id)).chain(events).collect())
}

pub async fn test_channel(
    instance: &Instance,
    scope: Scope<'_>,
    key: &ChannelKey,
    sample: Option<Activity>,
) -> Result<ChannelTest> {
    let channel = &channel_with_secrets(instance, scope, key).await?;
    let default = || Activity::parse(r#"{"type":"doorstep.test","text":"This is a test from Doorstep."}"#);
    let (sample, now) = (sample.map_or_else(default, Ok).map_err(Error::Invalid)?, instance.now());
    let message_id = format!("test_{}", instance.ports.clock.token());
    let done = run_chain(instance, channel, &[], sample, Some(&message_id)).await;
    let Preview { activity, skipped, .. } = Preview::from(&done);
    let answer = match &done.result {
        Ok(activity) => {
            let (id, policy) = (&DeliveryId::of(key, &message_id), &instance.policy(channel));
            let request = Request { id, channel, activity, policy, timeout: policy.timeout(), now };
            instance
                .ports
                .destinations
                .send_with(request, &About { message_id: Some(message_id), ..About::default() })
                .await
        }
        Err(outcome) => outcome.clone().into(),
    };
    let (error, duration_ms) = (answer.outcome.error(), instance.now().since(now).as_millis() as u64);
    let response = answer.excerpt.map(|text| one_line(&text, limits::EXCERPT_BYTES));
    Ok(ChannelTest {
        sent: error.is_none(),
        activity,
        skipped,
        status_code: answer.status,
        error,
        response,
        duration_ms,
    })
}
