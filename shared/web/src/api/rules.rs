//! Routing rules.

use axum::{Json, http::StatusCode};
use doorstep_core::{admin::rules, domain::rules::Rule};
use serde::Serialize;
use utoipa::ToSchema;

use super::call::{Call, Id, Whose};
use crate::{input::Body, problem::Result};

#[derive(Serialize, ToSchema)]
pub(super) struct RuleList {
    items: Vec<Rule>,
}

/// List rules, in the order in which they run
#[utoipa::path(get, path = "/v1/rules", tag = "rules", params(Whose),
    responses((status = 200, description = "Every rule.", body = RuleList)))]
pub async fn list_rules(Call(who, instance, _): Call) -> Result<Json<RuleList>> {
    Ok(Json(RuleList { items: rules::list(&who, &instance).await? }))
}

/// Show a rule
#[utoipa::path(get, path = "/v1/rules/{id}", tag = "rules", params(Whose),
    responses((status = 200, description = "The rule.", body = Rule)))]
pub async fn show_rule(Call(who, instance, _): Call, id: Id) -> Result<Json<Rule>> {
    Ok(Json(rules::get(&who, &instance, &id.0).await?))
}

/// Create or replace a rule
#[utoipa::path(put, path = "/v1/rules/{id}", tag = "rules", params(Whose),
    request_body(content = Rule, description = "Its `id` and `tenant` may be left out.", example = json!({
        "id": "paid", "when": {"field": "type", "op": "eq", "value": "order.paid"}, "channels": ["orders"]})),
    responses((status = 200, description = "The rule as it is stored.", body = Rule)))]
pub async fn put_rule(Call(who, instance, _): Call, id: Id, body: Body) -> Result<Json<Rule>> {
    Ok(Json(rules::put(&who, &instance, &id.0, body.object()?).await?))
}

/// Delete a rule
#[utoipa::path(delete, path = "/v1/rules/{id}", tag = "rules", params(Whose),
    responses((status = 204, description = "It is gone.")))]
pub async fn delete_rule(Call(who, instance, _): Call, id: Id) -> Result<StatusCode> {
    rules::delete(&who, &instance, &id.0).await?;
    Ok(StatusCode::NO_CONTENT)
}
