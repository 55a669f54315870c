//! Looking after the catalog of event types. Every tenant may read it.

use super::{
    audit::{AuditEvent, note_stored},
    channels::save::check_size,
    owners::{self, Name, Owner},
    principal::{Principal, Right},
};
use crate::{
    Error, Fault, Result,
    domain::{Activity, EventType, Role, Stamps, labels, one_line},
    flow::{Instance, rule_history},
};

/// By name. A customer does not see the archived ones.
pub async fn list(who: &Principal, instance: &Instance) -> Result<Vec<EventType>> {
    let mut all: Vec<EventType> = instance.documents().read_all("").await?;
    all.retain(|entry| who.role > Role::Customer || !entry.archived);
    Ok(all)
}

pub async fn get(who: &Principal, instance: &Instance, name: &str) -> Result<EventType> {
    let found = if labels::check_event_type(name).is_ok() { instance.documents().read(name).await? } else { None };
    found
        .filter(|entry: &EventType| who.role > Role::Customer || !entry.archived)
        .ok_or_else(|| Error::NotFound(format!("there is no event type `{}`", one_line(name, 80))))
}

/// The activity that stands for an event type: its example, or else one that only names it.
pub async fn example_of(who: &Principal, instance: &Instance, name: &str) -> Result<Activity> {
    let entry = get(who, instance, name).await?;
    let bare = || Activity::parse(&serde_json::json!({"type": name}).to_string());
    entry.example_activity().and_then(|example| example.map_or_else(bare, Ok)).map_err(Error::invalid)
}

/// The example of the first event type that a subscription takes and that has one.
pub async fn example_for(
    who: &Principal,
    instance: &Instance,
    patterns: Option<&[String]>,
) -> Result<Option<Activity>> {
    let Some(patterns) = patterns else { return Ok(None) };
    let is_taken = |entry: &EventType| patterns.iter().any(|pattern| labels::is_like(pattern, Some(&entry.name)));
    let mut offered = list(who, instance).await?.into_iter().filter(|entry| !entry.archived && is_taken(entry));
    offered.find_map(|entry| entry.example_activity().transpose()).transpose().map_err(Error::invalid)
}

/// Stores what `want` makes of the entry that has this name, if there is one. Answers the result.
pub async fn put(
    who: &Principal,
    instance: &Instance,
    name: &str,
    want: impl Fn(Option<EventType>) -> Result<EventType> + Sync,
) -> Result<EventType> {
    who.require(Right::ChangeShared)?;
    labels::check_event_type(name).map_err(|why| Error::at("name", why))?;
    if instance.documents().read::<EventType>(name).await?.is_none() && want(None).is_ok() {
        owners::set(instance.documents(), &Name::event_type(name), Some(&Owner::Api)).await?;
    }
    save(who, instance, name, want).await
}

pub(super) async fn save(
    who: &Principal,
    instance: &Instance,
    name: &str,
    want: impl Fn(Option<EventType>) -> Result<EventType> + Sync,
) -> Result<EventType> {
    if !instance.documents().exists::<EventType>(name).await? {
        rule_history::note_catalog_change(instance.documents()).await?;
    }
    let mut before = None;
    let change = |old: Option<EventType>| {
        let wanted = want(old.as_ref().map(EventType::as_written))?;
        check_size(&wanted)?;
        Fault::unless(wanted.name == name, "name", "an event type's name cannot change")?;
        let stamps = Some(Stamps::after(old.as_ref().and_then(|old| old.stamps), instance.now()));
        let changed = old.as_ref().is_none_or(|old| old.as_written() != wanted);
        before = old;
        Ok(changed.then_some(EventType { stamps, ..wanted }))
    };
    let Some(saved) = instance.documents().update(name, change).await? else { return Ok(before.unwrap_or_default()) };
    note_stored(who, instance, Name::event_type(name), before.map(|old| old.as_written()), saved.as_written()).await;
    Ok(saved)
}

/// Subscriptions that name it keep it, and messages of that type still go out, but not to customers' subscriptions.
pub async fn delete(who: &Principal, instance: &Instance, name: &str) -> Result<()> {
    who.require(Right::ChangeShared)?;
    get(who, instance, name).await?;
    rule_history::note_catalog_change(instance.documents()).await?;
    instance.documents().remove(name, |_: &EventType| true).await?;
    AuditEvent::new("event_type.deleted", None, name).note(who, instance).await;
    owners::set(instance.documents(), &Name::event_type(name), None).await
}
