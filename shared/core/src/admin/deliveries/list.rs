//! Listing deliveries, by a filter whose names have been looked up.

use super::prune::{WORTH_PRUNING, prune};
use crate::{
    Result,
    admin::{
        channels::find,
        messages::kept,
        principal::{Principal, Right},
        tenants::names,
    },
    domain::{Role, ids},
    flow::Instance,
    store::{Direction, Filter, Listing, TypedFilter, View, aliases::Namespace},
};

/// What a search that finds nothing should add.
pub const WITHOUT_A_RECORD: &str = "These leave no record: a message that matched no rule, a first success on a channel \
    with `tracking: failures` or `ids`, and a test send. A record is gone once it is discarded or has expired. A message is not \
    listed while it is on the queue or in its first attempt.";

/// Reads a filter, and puts ids in the place of its uids and its `eventId`. It is confined to the principal's tenant.
pub async fn filter(who: &Principal, instance: &Instance, typed: &TypedFilter) -> Result<Filter> {
    who.require(Right::SeeEndpoints)?;
    let (documents, mut filter) = (instance.documents(), typed.parse(instance.now())?);
    let who = &names::narrow(who, instance, filter.tenant.as_deref()).await?;
    // `TENANT/ID` beside another name of that tenant has not been taken apart yet.
    let whole = filter.channel.as_ref().and_then(|name| name.split_once('/'));
    if let Some((tenant, channel)) = whole.filter(|(tenant, _)| ids::check_name_or_uid(tenant).is_ok())
        && Namespace::Tenants.resolve(documents, tenant).await? == who.tenant
    {
        filter.channel = Some(channel.into());
    }
    names::require(who, instance).await?;
    filter.tenant = who.tenant.clone().or(filter.tenant);
    if let Some(name) = &filter.channel {
        filter.channel = Namespace::ChannelsOf(who.own_tenant()).find(documents, name).await?.or(filter.channel);
    }
    if let Some(name) = &filter.message_id {
        filter.also_messages = kept::with_event_id(documents, who.tenant(), name.trim()).await?;
    }
    Ok(filter)
}

/// From after `cursor`.
pub async fn list<'a>(
    who: &Principal,
    instance: &'a Instance,
    view: View,
    filter: &Filter,
    direction: Direction,
    cursor: Option<&str>,
) -> Result<Listing<'a>> {
    who.require(Right::SeeEndpoints)?;
    filter.tenant.iter().try_for_each(|named| who.scope().require(named))?;
    let filter = &Filter { tenant: who.tenant.clone().or(filter.tenant.clone()), ..filter.clone() };
    let mut listing = Listing::open(&instance.ports, view, filter, direction, cursor).await?;
    // A caller who may only read gets the same page, more slowly.
    if listing.own > WORTH_PRUNING && Box::pin(prune(instance)).await.unwrap_or(false) {
        listing = Listing::open(&instance.ports, view, filter, direction, cursor).await?;
    }
    if who.role == Role::Customer {
        let (endpoints, now) = (find::all(who, instance.documents()).await?, instance.now());
        let own = listing.only(move |listed| endpoints.iter().any(|endpoint| endpoint.id == listed.channel));
        return Ok(own.only_records(move |record| record.is_its_receivers(now)));
    }
    let hidden =
        filter.tenant.as_ref().map_or(who.clone(), |tenant| who.at(tenant)).hidden(instance.documents()).await?;
    Ok(listing.only(move |listed| !hidden.contains(&listed.channel)))
}
