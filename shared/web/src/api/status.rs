//! How things stand.

use axum::{Json, extract::State};
use doorstep_core::admin::Overview;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Shared, Whose, bearer::Reader};
use crate::{input::Params, problem::Result};

#[derive(Serialize, ToSchema)]
pub(super) struct Alive {
    /// `ok`.
    status: &'static str,
}

/// Show the queues' depths and the channels in trouble
#[utoipa::path(get, path = "/v1/status", tag = "status", params(Whose),
    responses((status = 200, description = "For a tenant's key, `queues` is empty.", body = Overview)))]
pub async fn show_status(
    Reader(caller): Reader,
    State(engine): Shared,
    Params(whose): Params<Whose>,
) -> Result<Json<Overview>> {
    caller.status(&engine, whose.tenant.as_deref()).await.map(Json)
}

/// Answer that the server runs. It reads no table
#[utoipa::path(get, path = "/health", tag = "status", security(()),
    responses((status = 200, description = "It runs.", body = Alive)))]
pub async fn health() -> Json<Alive> {
    Json(Alive { status: "ok" })
}
