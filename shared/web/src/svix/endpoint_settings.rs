//! An endpoint's secret and its headers.

use std::time::Duration;

use axum::{
    Json,
    http::{Method, StatusCode},
};
use doorstep_core::{
    Fault,
    admin::{
        channels::{self, Rotation},
        endpoints,
    },
    domain::secret::{Grace, Secret},
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{endpoints::prefixed, path::App, wire};
use crate::{input::Body, problem::Result};

pub async fn secret(app: App) -> Result<Json<Value>> {
    Ok(Json(json!({"key": channels::reveal_secret(&app.who, &app.instance, &app.endpoint().await?.id).await?})))
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct RotationIn {
    key: Option<String>,
    grace_period_seconds: Option<u32>,
}

/// Older clients expect no body, and take one all the same.
pub async fn rotate(app: App, body: Body) -> Result<Json<Value>> {
    let (id, RotationIn { key, grace_period_seconds }) = (app.endpoint().await?.id, body.optional()?);
    let span = grace_period_seconds.map_or(Grace::default().span, |seconds| Duration::from_secs(seconds.into()));
    let to = key.map(|key| Secret::new(prefixed(&key)));
    let rotation = Rotation { to, scheme: None, grace: Grace { span, revoke_older: false } };
    Ok(Json(json!({"key": channels::rotate(&app.who, &app.instance, &id, rotation).await?.secret})))
}

pub async fn headers(app: App) -> Result<Json<Value>> {
    let mut open = endpoints::headers(&app.who, &app.instance, &app.endpoint().await?.id).await?;
    let sensitive = Vec::from_iter(open.extract_if(.., |_, value| value.is_none()).map(|(name, _)| name));
    Ok(Json(json!({"headers": open, "sensitive": sensitive})))
}

/// The merge patches that remove the `dropped` headers and then set the others. A null removes one too.
pub fn header_patches<'a>(dropped: impl Iterator<Item = &'a String>, set: Map<String, Value>) -> [Value; 2] {
    [dropped.map(|name| (name.clone(), Value::Null)).collect(), set]
        .map(|headers| json!({"config": {"headers": headers}}))
}

/// `PUT` drops the headers that it leaves out, and `PATCH` keeps them. Names ignore case.
pub async fn change_headers(app: App, method: Method, body: Body) -> Result<StatusCode> {
    let (endpoint, body, whole) = (app.endpoint().await?, body.object()?, method == Method::PUT);
    wire::only(&body, if whole { &["headers"] } else { &["headers", "deleteHeaders"] })?;
    let mut changes =
        body["headers"].as_object().cloned().ok_or(Fault::new("headers", "is required, and must be an object"))?;
    let deleted: Option<Vec<String>> = serde_json::from_value(body["deleteHeaders"].clone())
        .map_err(|_| Fault::new("deleteHeaders", "must be a list of names"))?;
    changes.extend(deleted.into_iter().flatten().map(|name| (name, Value::Null)));
    let is_dropped = |name: &&String| whole || changes.keys().any(|changed| changed.eq_ignore_ascii_case(name));
    let patches = header_patches(endpoint.header_names.iter().filter(is_dropped), changes.clone());
    endpoints::change(&app.who, &app.instance, &endpoint.id, &patches).await?;
    Ok(StatusCode::NO_CONTENT)
}
