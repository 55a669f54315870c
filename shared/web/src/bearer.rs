//! The only way into the two APIs: a key as a bearer token. They ignore cookies, so no web page can call them on a
//! user's behalf.

use std::sync::Arc;

use axum::{
    extract::FromRequestParts,
    http::{HeaderMap, StatusCode, header, request::Parts},
};
use doorstep_core::{
    admin::{
        Front, Principal,
        keys::{self, rate::KeyRates},
    },
    flow::Instance,
};

use crate::problem::{Problem, Result};

/// What a router adds to its requests. A key has one rate over both APIs.
#[derive(Clone)]
pub struct Entrance {
    pub front: Front,
    pub rates: Arc<KeyRates>,
}

/// The holder of a key.
pub struct Keyed(pub Principal, pub Arc<Instance>);

pub fn token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, key) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| key.trim())
}

impl FromRequestParts<Arc<Instance>> for Keyed {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, instance: &Arc<Instance>) -> Result<Self> {
        if let Some(admitted) = parts.extensions.get::<Principal>() {
            return Ok(Self(admitted.clone(), instance.clone()));
        }
        let Entrance { front, rates } = parts.extensions.get().cloned().expect("the router adds it");
        let refuse = |why| Problem::new(StatusCode::UNAUTHORIZED, why);
        let key = token(&parts.headers)
            .ok_or_else(|| refuse("send a key as `Authorization: Bearer dsk_…`; `doorstep keys create` makes one"))?;
        let who = keys::check(instance, key, front).await?;
        let who = who.ok_or_else(|| refuse("this key is unknown or revoked, or has expired"))?;
        let too_fast = |wait| Problem::too_fast(instance.settings.api_key_rate, wait);
        rates.admit(instance, who.key_id().unwrap_or_default()).await.map_err(too_fast)?;
        Ok(Self(parts.extensions.get_or_insert(who).clone(), instance.clone()))
    }
}
