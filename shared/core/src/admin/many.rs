//! Listing deliveries, and replaying or discarding all that match a filter: here and now, or as a job.

use super::prune::{WORTH_PRUNING, prune};
use crate::{
    Error, Result,
    domain::Scope,
    flow::{Bulk, Instance, Remedy, Run},
    store::{Filter, Listing, View},
    worker::jobs::{self, Job},
};

fn confine(filter: &Filter, scope: Scope) -> Result<Filter> {
    filter.tenant.iter().try_for_each(|named| scope.require(named))?;
    Ok(Filter { tenant: scope.tenant().map(Into::into).or(filter.tenant.clone()), ..filter.clone() })
}

/// Newest first, from after `cursor`.
pub async fn list<'a>(
    instance: &'a Instance,
    scope: Scope<'_>,
    view: View,
    filter: &Filter,
    cursor: Option<&str>,
) -> Result<Listing<'a>> {
    let filter = &confine(filter, scope)?;
    let listing = Listing::open(&instance.ports, view, filter, cursor).await?;
    // A caller who may only read gets the same page, more slowly.
    if listing.own > WORTH_PRUNING && Box::pin(prune(instance)).await.unwrap_or(false) {
        return Listing::open(&instance.ports, view, filter, cursor).await;
    }
    Ok(listing)
}

pub async fn bulk<'a>(
    instance: &'a Instance,
    scope: Scope<'_>,
    remedy: Remedy,
    filter: &Filter,
    cursor: Option<&str>,
) -> Result<Bulk<'a>> {
    Bulk::new(instance, remedy, &confine(filter, scope)?, cursor).await
}

pub async fn start_job(
    instance: &Instance,
    scope: Scope<'_>,
    remedy: Remedy,
    filter: &Filter,
    rate: Option<u32>,
    expected: Option<u64>,
) -> Result<Job> {
    jobs::start(&Run::new(instance), remedy, &confine(filter, scope)?, rate, expected).await
}

pub async fn job(instance: &Instance, scope: Scope<'_>, id: &str) -> Result<Job> {
    let found: Option<Job> = if (1..=64).contains(&id.len()) { instance.documents().read(id).await? } else { None };
    let visible = |job: &Job| scope.covers(job.filter.tenant.as_deref().into());
    found.filter(visible).ok_or_else(|| Error::NotFound("there is no such job".into()))
}
