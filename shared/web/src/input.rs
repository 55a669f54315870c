//! Reading a request's path, query and body. Each refuses with a [`Problem`] that names the cause.

use axum::{
    body::Bytes,
    extract::{FromRequest, FromRequestParts, Path, Query, Request},
    http::{StatusCode, Uri, header, request::Parts},
};
use doorstep_core::{
    Fault,
    domain::{ids::DeliveryId, json, portal, text::one_line},
};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, value::RawValue};

use crate::problem::{Problem, Result};

/// Lambda takes an event of 6 MB, and a body grows by escapes or base64 on its way into one.
pub const BODY_BYTES: usize = 4 * 1024 * 1024;

pub struct Segments<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Segments<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = Path::from_request_parts(parts, state).await;
        path.map(|Path(segments)| Self(segments)).map_err(|refusal| Problem::bad_request(refusal.body_text()))
    }
}

pub struct Params<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Params<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        read_query(&parts.uri).map(Self)
    }
}

fn read_query<T: DeserializeOwned>(uri: &Uri) -> Result<T> {
    Query::try_from_uri(uri).map(|Query(params)| params).map_err(|refusal| Problem::bad_request(refusal.body_text()))
}

/// A query as two types: the pairs with these `keys`, and the rest. serde's `flatten` would let unknown keys pass.
pub fn split_query<A: DeserializeOwned, B: DeserializeOwned>(uri: &Uri, keys: &[&str]) -> Result<(A, B)> {
    let pairs = uri.query().unwrap_or_default().split('&');
    let (own, rest) = pairs.partition(|pair| pair.split('=').next().is_some_and(|key| keys.contains(&key)));
    let part = |pairs: Vec<&str>| Uri::try_from(format!("/?{}", pairs.join("&"))).unwrap_or_else(|_| uri.clone());
    Ok((read_query(&part(own))?, read_query(&part(rest))?))
}

#[derive(Clone, Copy)]
pub struct Scheme(pub &'static str);

/// Where the caller has reached us, for a link that leads back here.
pub struct Origin(pub String);

impl<S: Send + Sync> FromRequestParts<S> for Origin {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let Scheme(scheme) = parts.extensions.get().expect("the router adds it");
        let host = parts.headers.get(header::HOST).and_then(|host| host.to_str().ok()).or(parts.uri.host());
        let origin = host.and_then(|host| portal::origin(&format!("{scheme}://{host}")));
        origin.map(Self).ok_or_else(|| Problem::bad_request("the Host header is missing or is no host"))
    }
}

/// The body as it came. Its content type is not looked at, so `curl -d` needs no header.
pub struct Body(pub Bytes);

impl<S: Send + Sync> FromRequest<S> for Body {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        Bytes::from_request(request, state).await.map(Self).map_err(|refusal| match refusal.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => {
                Problem::new(status, format!("the body is over the limit of 4 MiB ({BODY_BYTES} bytes)"))
            }
            _ => Problem::bad_request("the body could not be read to its end"),
        })
    }
}

impl Body {
    pub fn text(&self) -> Result<&str> {
        str::from_utf8(&self.0).map_err(|error| Problem::bad_request(format!("the body is not UTF-8: {error}")))
    }

    /// The body as a type that takes any JSON. For an activity that is a `RawValue`, since a `Value` changes numbers.
    pub fn json<'a, T: serde::Deserialize<'a>>(&'a self) -> Result<T> {
        serde_json::from_str(self.text()?.trim_start_matches('\u{FEFF}'))
            .map_err(|error| Problem::bad_request(format!("the body is not JSON: {error}")))
    }

    pub fn object(&self) -> Result<Value> {
        json::parse(self.json::<&RawValue>()?.get())
            .ok()
            .filter(Value::is_object)
            .ok_or_else(|| Problem::invalid("the body must be a JSON object"))
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(Fault::parse(&self.object()?)?)
    }

    /// For a route that needs no body. A key that it does not know is refused, since the caller meant something by it.
    pub fn optional<T: DeserializeOwned + Default>(&self) -> Result<T> {
        if matches!(self.0.trim_ascii(), b"" | b"null") { Ok(T::default()) } else { self.parse() }
    }

    /// For a route that takes none.
    pub fn none(&self) -> Result<()> {
        let keys: Map<String, Value> = self.optional()?;
        let unknown =
            |key: &String| Problem::invalid(format!("{}: unknown key; this route takes no body", one_line(key, 60)));
        keys.keys().next().map(unknown).map_or(Ok(()), Err)
    }
}

/// Text that is no id names nothing.
pub fn delivery_id(text: &str) -> Result<DeliveryId> {
    text.parse().map_err(Problem::not_found)
}
