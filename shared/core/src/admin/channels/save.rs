//! Storing and removing a channel, with all that must be written around it.

use base64::{Engine as _, engine::general_purpose::STANDARD};
use serde::Serialize;

use crate::{
    Error, Fault, Result,
    admin::{
        audit::{AuditEvent, note_stored},
        owners::{self, Name},
        principal::Principal,
        tenants::names,
    },
    domain::{Channel, ChannelKey, Grace, Notes, Role, Scheme, Secret, Stamps, Tracking, limits, named},
    flow::{Instance, Run, backlog::DELETED, rule_history, visits},
    store::{
        Documents,
        aliases::Namespace,
        directory::{self, Partitioned},
        roster::Roster,
    },
};

/// Refuses a document that the table could not hold.
pub fn check_size(document: &impl Serialize) -> Result<(), Fault> {
    let fits = serde_json::to_vec(document).is_ok_and(|json| json.len() <= limits::DOCUMENT_BYTES);
    Fault::unless(fits, "", &format!("is over the limit of {} bytes", limits::DOCUMENT_BYTES))
}

pub fn check_channel(instance: &Instance, channel: &Channel) -> Result<(), Fault> {
    check_size(channel)?;
    instance.ports.destinations.check(channel)?;
    instance.middleware.check(&channel.transformations)
}

/// The channel as it would be stored: a secret that is not given is kept, or made.
pub fn settle(instance: &Instance, wanted: Channel, old: Option<&Channel>, grace: Grace) -> Result<Channel, Fault> {
    let next = match old {
        Some(old) => wanted.succeeding(old, grace, instance.now())?,
        None => wanted.as_written(),
    };
    let secret = next.secret.clone().or_else(|| Some(new_secret(instance, Scheme::Hmac)));
    Ok(Channel { secret, names_secrets: named::are_meant(&next, old), ..next })
}

pub(super) fn new_secret(instance: &Instance, scheme: Scheme) -> Secret {
    Secret::new(format!("{}{}", scheme.prefix(), STANDARD.encode(instance.random::<32>())))
}

/// Stores what `want` makes of the channel, and answers that. A secret that it replaces signs on for the `grace`.
pub async fn save(
    who: &Principal,
    instance: &Instance,
    key: &ChannelKey,
    grace: Grace,
    want: impl Fn(Option<&Channel>) -> Result<Channel> + Sync,
) -> Result<Channel> {
    let checked = |old: Option<&Channel>| {
        let mut wanted = want(old)?;
        let before = old.and_then(|old| old.event_types.as_deref()).unwrap_or_default();
        let widened = wanted.event_types.iter().flatten().any(|pattern| !before.contains(pattern));
        wanted.notes.catalog_only =
            old.is_some_and(|old| old.notes.catalog_only) || (widened && who.role == Role::Customer);
        check_channel(instance, &wanted).map(|()| wanted).map_err(Error::from)
    };
    let (documents, namespace) = (instance.documents(), Namespace::ChannelsOf(&key.tenant));
    // Listings must know a channel's partitions before any record can be in them, and a refusal must write nothing.
    let stored: Option<Channel> = documents.read(&key.to_string()).await?;
    let wanted = checked(stored.as_ref())?;
    let old_uid = stored.as_ref().and_then(|old| old.uid.as_ref());
    let (new_id, new_uid) = (stored.is_none().then_some(&key.channel), wanted.uid.as_ref());
    let claimed = Vec::from_iter(new_id.into_iter().chain(new_uid.filter(|_| new_uid != old_uid)));
    let written = async {
        for name in &claimed {
            namespace.claim(documents, &key.channel, name).await?;
        }
        names::enrol(documents, &key.tenant).await?;
        write(who, instance, stored.as_ref(), &wanted, grace, checked).await
    };
    let saved = Box::pin(written).await;
    let kept = saved.as_ref().ok().and_then(|saved| saved.uid.as_ref());
    for name in claimed.into_iter().chain(old_uid).filter(|name| Some(*name) != kept) {
        namespace.release(documents, &key.channel, name).await?;
    }
    saved
}

/// `wanted` is what `checked` makes of `stored`, which another writer may yet replace.
async fn write(
    who: &Principal,
    instance: &Instance,
    stored: Option<&Channel>,
    wanted: &Channel,
    grace: Grace,
    checked: impl Fn(Option<&Channel>) -> Result<Channel> + Sync,
) -> Result<Channel> {
    let (documents, key) = (instance.documents(), &wanted.key());
    if wanted.is_internal() {
        mark_internal(documents, key, true).await?;
    }
    let placed = directory::place(documents, key, wanted.index_shards, wanted.event_types.is_some()).await?;
    // The channel is written last, so that a change which is cut short still shows as one to be made.
    let subscribes = wanted.event_types.is_some() || stored.is_some_and(|old| old.event_types.is_some());
    if subscribes || (stored.is_none() && placed.known) {
        rule_history::subscribe(documents, key, wanted.subscription().as_ref()).await?;
    }
    let untracked = |channel: &Channel| instance.ports.destinations.tracking(channel) == Tracking::Failures;
    let mut before = None;
    let change = |old: Option<Channel>| {
        let next = checked(old.as_ref())?;
        let (catalog_only, next) = (next.notes.catalog_only, settle(instance, next, old.as_ref(), grace));
        let mut next = next.map_err(|fault| Error::Conflict(fault.cause))?;
        if next.index_shards > wanted.index_shards {
            return Err(Error::Conflict(format!("the channel {key} is being changed by others; try again")));
        }
        let retracked = old.as_ref().map_or(placed.known, |old| untracked(old) != untracked(&next));
        let retracked_at = retracked.then(|| instance.now()).or(next.notes.retracked_at);
        next.notes = Notes { pooled: placed.pooled, apart: placed.apart, retracked_at, catalog_only, ..next.notes };
        let changed = old.as_ref() != Some(&next);
        next.notes.stamps = next.event_types.as_ref().map(|_| Stamps::after(next.notes.stamps, instance.now()));
        before = old;
        Ok(changed.then_some(next))
    };
    let saved = documents.update(&key.to_string(), change).await;
    if subscribes || wanted.is_internal() || stored.map_or(placed.known, Channel::is_internal) {
        follow_channel(documents, key).await?;
    }
    let saved = saved?;
    if let Some(saved) = &saved {
        note_stored(who, instance, Name::channel(key), before.as_ref().map(Channel::as_written), saved.as_written())
            .await;
    }
    let (run, now) = (&Run::new(instance), || instance.now());
    match (&before, &saved) {
        // A deletion that was cut short has left it.
        (None, _) => visits::change_gate(run, key, |gate| gate.forget(DELETED, now())).await?,
        (Some(old), Some(new)) if old.config != new.config || old.circuit_breaker != new.circuit_breaker => {
            visits::change_gate(run, key, |gate| gate.close("the channel was changed", now())).await?
        }
        _ => false,
    };
    Ok(saved.or(before).expect("what was not written was there already"))
}

async fn mark_internal(documents: Documents<'_>, key: &ChannelKey, internal: bool) -> Result<()> {
    let mark = |roster: &mut Roster| {
        Ok(if internal { roster.internal.insert(key.channel.clone()) } else { roster.internal.remove(&key.channel) })
    };
    Roster::change(documents, &key.tenant, mark).await
}

/// Has the copy of a subscription and the roster agree with the channel, which another writer may have changed meanwhile.
async fn follow_channel(documents: Documents<'_>, key: &ChannelKey) -> Result<()> {
    let read = async || {
        let stored = documents.read::<Channel>(&key.to_string()).await?;
        Ok::<_, Error>((stored.as_ref().and_then(Channel::subscription), stored.as_ref().map(Channel::is_internal)))
    };
    let mut wanted = read().await?;
    loop {
        rule_history::subscribe(documents, key, wanted.0.as_ref()).await?;
        if let Some(internal) = wanted.1 {
            mark_internal(documents, key, internal).await?;
        }
        match read().await? {
            same if same == wanted => return Ok(()),
            newer => wanted = newer,
        }
    }
}

/// False if nothing was left of it.
pub async fn remove(who: &Principal, instance: &Instance, key: &ChannelKey) -> Result<bool> {
    let documents = instance.documents();
    // The tenant outlives its last channel.
    names::enrol_all(documents).await?;
    // Its last records may not be in any index yet.
    if documents.read::<Partitioned>(&key.to_string()).await?.is_some() {
        directory::register(documents, key, 1).await?;
    }
    rule_history::subscribe(documents, key, None).await?;
    let uid = documents.read::<Channel>(&key.to_string()).await?.and_then(|old| old.uid);
    let removed = documents.remove(&key.to_string(), |_: &Channel| true).await?;
    if removed {
        AuditEvent::new("channel.deleted", &*key.tenant, &key.channel).note(who, instance).await;
    }
    if let Some(uid) = uid {
        Namespace::ChannelsOf(&key.tenant).release(documents, &key.channel, &uid).await?;
    }
    Roster::change(documents, &key.tenant, |roster| Ok(roster.adding.remove(&key.channel).is_some())).await?;
    owners::set(documents, &Name::channel(key), None).await?;
    let reopened = visits::change_gate(&Run::new(instance), key, |gate| gate.forget(DELETED, instance.now())).await?;
    Ok(removed || reopened)
}
