//! Erasing a message, a tag or a tenant, and deleting a tenant.

use super::{
    audit::AuditEvent,
    channels::save,
    endpoints::cancel_waiting,
    jobs::{self, JobView},
    keys,
    messages::kept,
    portal,
    principal::{Principal, Right},
    rules,
    tenants::{names, settings},
};
use crate::{
    Error, Fault, Result,
    domain::{Channel, Rule, Tenant, labels, limits},
    flow::{Action, Command, Instance, action::Options},
    store::{Direction, Filter, Listing, View, aliases::Namespace, origin::Subject, roster::Roster},
    worker::jobs::JobRequest,
};

/// Starts a job that takes what has arrived for the tenant by now. It cannot be undone.
pub async fn erase(who: &Principal, instance: &Instance, tenant: &str, subject: Subject) -> Result<JobView> {
    who.require(Right::Act(Action::Erase))?;
    Fault::unless(!tenant.is_empty(), "tenant", "is required")?;
    let who = &names::narrow(who, instance, Some(tenant)).await?;
    names::require(who, instance).await?;
    let all = Filter { tenant: who.tenant.clone(), ..Filter::default() };
    let filters = match subject {
        Subject::Message(id) => {
            let most = limits::MESSAGE_ID_BYTES;
            Fault::unless((1..=most).contains(&id.len()), "message_id", &format!("must be 1 to {most} bytes long"))?;
            // One message may have as its id what another has as its `eventId`.
            let ids = kept::with_event_id(instance.documents(), who.tenant(), &id).await?.into_iter().chain([id]);
            ids.map(|id| Filter { message_id: Some(id), ..all.clone() }).collect()
        }
        Subject::Tag(tag) => {
            labels::check_tag(&tag).map_err(|why| Error::at("tag", why))?;
            vec![Filter { tag: Some(tag), ..all }]
        }
        Subject::All => vec![all],
    };
    start(who, instance, filters).await
}

/// The job has the first filter, and takes in turn each other that finds something.
async fn start(who: &Principal, instance: &Instance, mut filters: Vec<Filter>) -> Result<JobView> {
    let documents = instance.documents();
    // A message that came before its tenant had the uid is a dead letter under that name.
    if let Some(Tenant { uid: Some(uid), .. }) = names::stored(documents, who.own_tenant()).await?
        && !Namespace::Tenants.is_an_id(documents, &uid).await?
    {
        filters.extend(filters.clone().into_iter().map(|filter| Filter { tenant: Some(uid.clone()), ..filter }));
    }
    let (filter, mut further) = (filters.remove(0), Vec::new());
    for other in filters {
        let mut listing =
            Listing::open(&instance.ports, View::Deliveries, &other, Direction::NewestFirst, None).await?;
        further.extend(listing.next().await?.map(|_| other.as_of(instance.now())));
    }
    let options = Options { by: who.name().await, further, ..Options::default() };
    let command = Command { action: Action::Erase, options };
    jobs::submit(who, instance, JobRequest { command, filter, rate: None, expected: None, attended: false }).await
}

/// A kept message's own copy goes at once. The job that is started takes its deliveries.
pub async fn expunge(who: &Principal, instance: &Instance, name: &str) -> Result<()> {
    who.require(Right::Act(Action::Erase))?;
    let message = kept::get(who, instance, name).await?;
    erase(who, instance, &message.tenant, Subject::Message(message.id.clone())).await?;
    kept::remove_text(instance, &message).await
}

/// Ends the tenant's keys and portal links, deletes its rules, channels and settings, and answers the job that erases
/// its messages. One that was cut short can be repeated.
pub async fn delete_tenant(who: &Principal, instance: &Instance, name: &str) -> Result<JobView> {
    who.require(Right::Administer)?;
    let (documents, id) = (instance.documents(), &*settings::find(who, instance, name).await?.id);
    let (who, all) = (&who.at(id), Filter { tenant: Some(id.into()), ..Filter::default() });
    for key in keys::list(who, instance, None, usize::MAX).await? {
        keys::revoke(who, instance, &key.id).await?;
    }
    portal::end_all(documents, id).await?;
    // Without their channels, they would be dead letters that somebody is paged for. The job takes any that are left.
    cancel_waiting(who, instance, all.clone()).await?;
    let job = start(who, instance, vec![all]).await?;
    for rule in documents.read_in::<Rule>(who.scope()).await? {
        rules::remove(who, instance, id, &rule.id).await?;
    }
    for channel in documents.read_in::<Channel>(who.scope()).await? {
        save::remove(who, instance, &channel.key()).await?;
    }
    documents.remove(&Roster::key(id), |_: &Roster| true).await?;
    settings::forget(documents, id, true).await?;
    AuditEvent::new("tenant.deleted", id, id).note(who, instance).await;
    Ok(job)
}
