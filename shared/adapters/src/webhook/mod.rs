//! The `webhook` adapter: the activity's bytes, signed as Standard Webhooks, to a URL.

mod oauth;

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use doorstep_core::{
    Fault,
    activity::Activity,
    channel::Secret,
    decide::{Answer, Outcome},
    ports::Request,
};
use hyper::{
    HeaderMap, Method,
    header::{AUTHORIZATION, HeaderName, HeaderValue},
};
use serde_json::{Map, Value};

use self::oauth::{Grant, Token, Tokens};
use crate::{
    Adapter,
    config::{self, Keys},
    http::{Call, Client, Limits, Reading, Reply, Target},
    scrub::Secrets,
    signing,
};

const MOST_HEADERS: usize = 64;

/// These frame the request or sign it.
const RESERVED_HEADERS: [&str; 14] = [
    "connection",
    "content-encoding",
    "content-length",
    "expect",
    "host",
    "keep-alive",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "webhook-id",
    "webhook-signature",
    "webhook-timestamp",
];

pub struct Webhook {
    client: Arc<Client>,
    tokens: Tokens,
}

struct Config<'a> {
    target: Target,
    method: Method,
    headers: HeaderMap,
    oauth2: Option<Grant<'a>>,
}

impl<'a> Config<'a> {
    fn read(config: &'a Map<String, Value>) -> Result<Self, Fault> {
        let keys = Keys::of(config, &["url", "method", "headers", "oauth2"])?;
        let target = keys.url("url")?;
        let method = keys.text("method")?.unwrap_or("POST".into());
        let method = [Method::POST, Method::PUT, Method::PATCH]
            .into_iter()
            .find(|known| known.as_str().eq_ignore_ascii_case(&method))
            .ok_or_else(|| Fault::new("method", "must be POST, PUT or PATCH"))?;
        let headers = keys.mapping("headers")?.map(read_headers).transpose().map_err(|fault| fault.under("headers"))?;
        let headers = headers.unwrap_or_default();
        let oauth2 = keys.mapping("oauth2")?.map(Grant::read).transpose().map_err(|fault| fault.under("oauth2"))?;
        let logins = [target.has_credentials(), headers.contains_key(AUTHORIZATION), oauth2.is_some()];
        let cause = "give only one of user:password@ in the URL, an Authorization header and oauth2";
        Fault::unless(logins.iter().filter(|given| **given).count() <= 1, "", cause)?;
        Ok(Self { target, method, headers, oauth2 })
    }

    fn answer(&self, reply: &Reply, request: &Request, tokens: &[Arc<Token>]) -> Answer {
        let mut secrets = Secrets::default();
        // The usual answer is an empty 2xx, of which nothing is kept.
        if !reply.is_success() || !reply.body.is_empty() {
            self.target.add_secrets(&mut secrets);
            for value in self.headers.values().chain(tokens.iter().map(|token| &token.header)) {
                secrets.add_header(value);
            }
        }
        reply.answer(reply.outcome(request, &self.target, &secrets), &secrets)
    }
}

fn read_headers(given: &Map<String, Value>) -> Result<HeaderMap, Fault> {
    if given.len() > MOST_HEADERS {
        return Err(Fault::new("", format!("can hold at most {MOST_HEADERS} headers")));
    }
    let mut headers = HeaderMap::with_capacity(given.len() + 8);
    for (index, (key, value)) in given.iter().enumerate() {
        // A bad name is not quoted: it may be a whole `Name: secret` line.
        let name = HeaderName::from_bytes(key.trim().as_bytes()).map_err(|_| {
            Fault::new("", format!("the name of header {} is not valid: use letters, digits and hyphens", index + 1))
        })?;
        Fault::unless(!RESERVED_HEADERS.contains(&name.as_str()), key, "is a header that a channel may not set")?;
        let text = config::scalar(value).ok_or_else(|| Fault::new(key, "must be text or a number"))?;
        let value = HeaderValue::from_str(&text)
            .map_err(|_| Fault::new(key, "cannot hold a line break or another control character"))?;
        Fault::unless(headers.insert(name, value).is_none(), key, "is given twice: header names ignore case")?;
    }
    Ok(headers)
}

/// Lends an activity's text to the request without a copy.
struct Body(Activity);

impl AsRef<[u8]> for Body {
    fn as_ref(&self) -> &[u8] {
        self.0.as_str().as_bytes()
    }
}

fn sign(request: &Request, headers: &mut HeaderMap) -> Result<(), String> {
    let (id, timestamp) = (&request.id.0, request.now.seconds());
    let secrets = request.channel.signing_secrets(request.now).map(Secret::expose);
    let signature = signing::signature_header(secrets, id, timestamp, request.activity.as_str().as_bytes())
        .map_err(|cause| format!("the channel's secret {cause}"))?;
    if signature.is_empty() {
        return Err("the channel has no secret to sign with".into());
    }
    let value = |text: &str| HeaderValue::from_str(text).map_err(|error| error.to_string());
    headers.insert(const { HeaderName::from_static("webhook-id") }, value(id)?);
    headers.insert(const { HeaderName::from_static("webhook-timestamp") }, timestamp.into());
    headers.insert(const { HeaderName::from_static("webhook-signature") }, value(&signature)?);
    Ok(())
}

impl Webhook {
    pub fn new(client: Arc<Client>) -> Self {
        Self { client, tokens: Tokens::default() }
    }

    /// `Err` is an attempt that ended without a reply from the endpoint.
    async fn deliver(&self, config: &Config<'_>, request: &Request<'_>) -> Result<Answer, Answer> {
        let (limits, mut headers) = (Limits::of(request), config.headers.clone());
        sign(request, &mut headers).map_err(Outcome::Rejected)?;
        let body = Bytes::from_owner(Body(request.activity.clone()));
        let method = config.method.clone();
        let mut call = Call { target: &config.target, method, headers, body, reading: Reading::Excerpt };
        let mut tokens = Vec::new();
        loop {
            if let Some(grant) = &config.oauth2 {
                let token = Box::pin(self.tokens.get(&self.client, grant, request, limits, tokens.last())).await?;
                call.headers.insert(AUTHORIZATION, token.header.clone());
                tokens.push(token);
            }
            let reply = self
                .client
                .send(&call, limits)
                .await
                .map_err(|failure| if tokens.len() > 1 { failure.after_a_request() } else { failure }.outcome())?;
            // A token can be revoked before it expires, so the first 401 earns a new one.
            if reply.status != 401 || tokens.len() != 1 {
                return Ok(config.answer(&reply, request, &tokens));
            }
        }
    }
}

#[async_trait]
impl Adapter for Webhook {
    fn check(&self, config: &Map<String, Value>) -> Result<(), Fault> {
        let config = Config::read(config)?;
        self.client.check(&config.target, "url")?;
        config.oauth2.map_or(Ok(()), |grant| self.client.check(&grant.token_url, "oauth2.token_url"))
    }

    fn shown(&self, key: &str, value: &Value) -> Option<Value> {
        match key {
            "url" => config::shown_url(value),
            "method" => Some(value.clone()),
            "headers" => Some(config::masked(value.as_object()?, |_, _| None).into()),
            "oauth2" => Some(config::masked(value.as_object()?, Grant::shown).into()),
            _ => None,
        }
    }

    async fn send(&self, request: &Request<'_>) -> Result<Answer, Fault> {
        let config = Config::read(&request.channel.config)?;
        let (Ok(answer) | Err(answer)) = self.deliver(&config, request).await;
        Ok(answer)
    }
}
