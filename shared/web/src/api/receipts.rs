//! Receipts from a holder of a key.

use axum::{extract::State, http::StatusCode};
use doorstep_core::{admin, message::Receipt};

use super::{Shared, Whose, bearer::Writer};
use crate::{
    input::{Body, Params},
    problem::{Problem, Result},
};

/// Report that a sent delivery was delivered, was read or failed
#[utoipa::path(post, path = "/v1/receipts", tag = "receipts", params(Whose),
    request_body(content = Receipt, description = "With either `delivery_id` or `provider_id`.",
        example = json!({"provider_id": "wamid.1", "status": "delivered"})),
    responses((status = 204, description = "It is applied, or kept until its `provider_id` is known.")))]
pub async fn take_receipt(
    Writer(caller): Writer,
    State(engine): Shared,
    Params(whose): Params<Whose>,
    body: Body,
) -> Result<StatusCode> {
    let receipt = body.parse::<Receipt>()?.checked().map_err(Problem::invalid)?;
    let tenant = match (caller.scope(whose.tenant.as_deref())?, &receipt.delivery_id) {
        // A delivery's id is enough to tell a key of all tenants whose it is.
        (None, Some(id)) => admin::show(&engine, caller.sees(), id).await?.summary.tenant,
        (named, _) => caller.owner(named)?.into(),
    };
    admin::receipt(&engine, caller.sees(), &tenant, receipt).await?;
    Ok(StatusCode::NO_CONTENT)
}
