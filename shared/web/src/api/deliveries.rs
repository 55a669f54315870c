//! Reading deliveries and dead letters.

use axum::{Json, extract::State};
use doorstep_core::{
    Engine,
    admin::{self, Page, Preview, Shown, TypedFilter, View},
    delivery::{Reason, Status},
};
use serde::Deserialize;
use utoipa::IntoParams;

use super::{Shared, bearer::Reader, cursor};
use crate::{
    caller::Caller,
    input::{Params, Segments, delivery_id},
    problem::{Problem, Result},
};

// A misspelt filter is refused, since ignoring it would answer with more than was asked for.
#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Search {
    /// For a key of all tenants. A tenant's key can name only its own.
    tenant: Option<String>,
    channel: Option<String>,
    #[param(value_type = Option<Status>)]
    status: Option<String>,
    #[param(value_type = Option<Reason>)]
    reason: Option<String>,
    /// Part of the last error, in any letter case.
    error: Option<String>,
    message_id: Option<String>,
    /// A span back from now such as `2h`, a date, or RFC 3339. On the time of failure for dead letters.
    #[param(example = "24h")]
    since: Option<String>,
    /// Like `since`.
    #[param(example = "1s")]
    until: Option<String>,
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<usize>,
    /// The `next_cursor` of the page before, with the same filters.
    cursor: Option<String>,
}

/// List deliveries, newest first
#[utoipa::path(get, path = "/v1/deliveries", tag = "deliveries", params(Search),
    responses((status = 200, description = "One page.", body = Page)))]
pub async fn list_deliveries(
    Reader(caller): Reader,
    State(engine): Shared,
    search: Params<Search>,
) -> Result<Json<Page>> {
    page(&engine, &caller, View::Deliveries, search.0).await
}

/// List dead letters, the latest to fail first
#[utoipa::path(get, path = "/v1/dead-letters", tag = "dead letters", params(Search),
    responses((status = 200, description = "One page.", body = Page)))]
pub async fn list_dead_letters(
    Reader(caller): Reader,
    State(engine): Shared,
    search: Params<Search>,
) -> Result<Json<Page>> {
    page(&engine, &caller, View::DeadLetters, search.0).await
}

async fn page(engine: &Engine, caller: &Caller, view: View, search: Search) -> Result<Json<Page>> {
    let Search { tenant, channel, status, reason, error, message_id, since, until, limit, cursor } = search;
    let typed = TypedFilter { tenant, channel, status, reason, error, message_id, since, until };
    let (filter, limit) = (caller.filter(engine, &typed)?, cursor::page_size(limit)?);
    let after = cursor::take(caller, cursor.as_deref())?;
    let page =
        admin::list(engine, caller.sees(), view, &filter, after).await.map_err(Problem::in_query)?.page(limit).await?;
    Ok(Json(Page { next_cursor: page.next_cursor.map(|position| cursor::give(caller, &position)), ..page }))
}

/// Show one delivery, with its activity and its attempts
#[utoipa::path(get, path = "/v1/deliveries/{id}", tag = "deliveries",
    params(("id" = doorstep_core::ids::DeliveryId, Path)),
    responses((status = 200, description = "The delivery.", body = Shown)))]
pub async fn show_delivery(Reader(caller): Reader, State(engine): Shared, id: Segments<String>) -> Result<Json<Shown>> {
    Ok(Json(admin::show(&engine, caller.sees(), &delivery_id(&id.0)?).await?))
}

/// Show what the channel's chain makes of a delivery now
#[utoipa::path(get, path = "/v1/deliveries/{id}/preview", tag = "deliveries",
    params(("id" = doorstep_core::ids::DeliveryId, Path)),
    responses((status = 200, description = "What a replay would send. Nothing is sent.", body = Preview)))]
pub async fn preview_delivery(
    Reader(caller): Reader,
    State(engine): Shared,
    id: Segments<String>,
) -> Result<Json<Preview>> {
    Ok(Json(admin::preview(&engine, caller.sees(), &delivery_id(&id.0)?).await?))
}
