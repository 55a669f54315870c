//! Reading and rotating a channel's signing secret.

use axum::Json;
use doorstep_core::{
    admin::channels::{self, Rotated},
    domain::{
        secret::{Grace, Scheme, Secret},
        time::Span,
    },
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::call::{Call, Id, Whose, either, within};
use crate::{input::Body, problem::Result};

/// Each of these may be in the query or in the body.
#[derive(Default, Deserialize, IntoParams, ToSchema)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Rotation {
    /// For a key of all tenants. A tenant's key can name only its own.
    tenant: Option<String>,
    /// That of the old secret by default.
    #[param(inline)]
    scheme: Option<Scheme>,
    /// How long the replaced secret goes on signing: `24h` by default, and at most `30d`. `0s` revokes it.
    #[param(value_type = Option<String>, example = "1h")]
    grace: Option<Span>,
    /// Also revokes the secrets that earlier rotations replaced.
    revoke_older: Option<bool>,
}

/// Make a new signing secret. Each old one also signs until its own grace ends
#[utoipa::path(post, path = "/v1/channels/{id}/rotate-secret", tag = "channels", params(Rotation),
    request_body = Option<Rotation>, responses((status = 200, description = "The new secret, this once.", body = Rotated)))]
pub async fn rotate_secret(Call(who, instance, query): Call<Rotation>, id: Id, body: Body) -> Result<Json<Rotated>> {
    let body: Rotation = body.optional()?;
    let who = within(&who, &instance, body.tenant.as_deref()).await?;
    let span = either("grace", query.grace, body.grace)?.map_or(Grace::default().span, |span| span.0);
    let revoke_older = either("revoke_older", query.revoke_older, body.revoke_older)? == Some(true);
    let (scheme, grace) = (either("scheme", query.scheme, body.scheme)?, Grace { span, revoke_older });
    Ok(Json(channels::rotate(&who, &instance, &id.0, channels::Rotation { to: None, scheme, grace }).await?))
}

#[derive(Serialize, ToSchema)]
pub(super) struct Revealed {
    secret: Secret,
}

/// Read the signing secret. It needs a key that can write, and is noted in the audit log
#[utoipa::path(get, path = "/v1/channels/{id}/secret", tag = "channels", params(Whose),
    responses((status = 200, description = "The secret, or its name if it is in Secrets Manager.", body = Revealed)))]
pub async fn show_secret(Call(who, instance, _): Call, id: Id) -> Result<Json<Revealed>> {
    Ok(Json(Revealed { secret: channels::reveal_secret(&who, &instance, &id.0).await? }))
}
