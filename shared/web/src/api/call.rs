//! Which tenant a request is about. Its query may name one, and so may some bodies.

use std::sync::Arc;

use axum::{extract::FromRequestParts, http::request::Parts};
use doorstep_core::{
    Error, Fault,
    admin::{Principal, tenants::narrow},
    flow::Instance,
};
use serde::{Deserialize, de::DeserializeOwned};
use utoipa::IntoParams;

use crate::{
    bearer::Keyed,
    input::{Segments, split_query},
    problem::{Problem, Result},
};

const DIFFERS: &str = "differs from the one in the URL";

/// The one name in a path.
pub type Id = Segments<String>;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Whose {
    /// A tenant's id or uid, for a key of all tenants. A tenant's key can name only its own.
    pub tenant: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoMore {}

/// The holder of a key, narrowed to the query's `tenant`; and the rest of the query.
pub struct Call<Q = NoMore>(pub Principal, pub Arc<Instance>, pub Q);

impl<Q: DeserializeOwned + Send> FromRequestParts<Arc<Instance>> for Call<Q> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, instance: &Arc<Instance>) -> Result<Self> {
        let Keyed(who, instance) = Keyed::from_request_parts(parts, instance).await?;
        let (Whose { tenant }, rest) = split_query(&parts.uri, &["tenant"])?;
        Ok(Self(narrow(&who, &instance, tenant.as_deref()).await.map_err(Problem::in_query)?, instance, rest))
    }
}

/// Narrows the principal to the tenant that a body names.
pub async fn within(who: &Principal, instance: &Instance, tenant: Option<&str>) -> Result<Principal> {
    match narrow(who, instance, tenant).await {
        Err(Error::NotFound(_)) if who.tenant() != who.confined_to() => Err(Fault::new("tenant", DIFFERS).into()),
        narrowed => Ok(narrowed?),
    }
}

/// A setting that may be in the query or in the body.
pub fn either<T: PartialEq>(key: &str, in_query: Option<T>, in_body: Option<T>) -> Result<Option<T>, Fault> {
    Fault::unless(in_query.is_none() || in_body.is_none() || in_query == in_body, key, DIFFERS)?;
    Ok(in_query.or(in_body))
}
