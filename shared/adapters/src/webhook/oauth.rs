//! OAuth 2 client credentials (RFC 6749, section 4.4). Tokens live in this process's memory and nowhere else.

use std::{
    borrow::Cow,
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use doorstep_core::{
    Fault,
    decide::{Answer, Outcome},
    ids,
    ports::Request,
    time::{DAY, Time},
};
use hyper::{
    HeaderMap, Method,
    header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderValue},
};
use serde_json::{Map, Value};
use tokio::time::Instant;
use url::form_urlencoded::{Serializer, byte_serialize};

use crate::{
    config::{self, Keys},
    http::{self, Call, Client, Failure, Limits, Reading, Reply, Target},
    scrub::Secrets,
};

const MOST_TOKENS: usize = 2048;
/// For a token that does not say. If that is too long, a 401 renews it.
const USUAL_LIFE: Duration = Duration::from_secs(3600);
const RENEW_EARLY: Duration = Duration::from_secs(60);

/// A channel's `oauth2` settings.
pub struct Grant<'a> {
    pub token_url: Target,
    client_id: Cow<'a, str>,
    client_secret: Cow<'a, str>,
    scope: Option<Cow<'a, str>>,
    audience: Option<Cow<'a, str>>,
    credentials_in_body: bool,
}

impl<'a> Grant<'a> {
    pub fn read(config: &'a Map<String, Value>) -> Result<Self, Fault> {
        let keys = Keys::of(config, &["token_url", "client_id", "client_secret", "scope", "audience", "client_auth"])?;
        let token_url = keys.url("token_url")?;
        Fault::unless(
            !token_url.has_credentials(),
            "token_url",
            "cannot hold a login: use client_id and client_secret",
        )?;
        let scope = match keys.get("scope") {
            Some(Value::Array(scopes)) => {
                let scopes: Option<Vec<_>> = scopes.iter().map(config::scalar).collect();
                let scopes = scopes.ok_or_else(|| Fault::new("scope", "must be text, or a list of texts"))?;
                (!scopes.is_empty()).then(|| scopes.join(" ").into())
            }
            _ => keys.text("scope")?,
        };
        Ok(Self {
            token_url,
            client_id: keys.required("client_id")?,
            client_secret: keys.required("client_secret")?,
            scope,
            audience: keys.text("audience")?,
            credentials_in_body: match keys.text("client_auth")?.as_deref() {
                None | Some("basic") => false,
                Some("body") => true,
                Some(_) => return Err(Fault::new("client_auth", "must be basic or body")),
            },
        })
    }

    pub fn shown(key: &str, value: &Value) -> Option<Value> {
        match key {
            "token_url" => config::shown_url(value),
            "client_id" | "scope" | "audience" | "client_auth" => Some(value.clone()),
            _ => None,
        }
    }

    /// It covers the secret, so that a channel cannot borrow a token by naming another's client.
    fn cache_key(&self, tenant: &str) -> String {
        let [scope, audience] = [&self.scope, &self.audience].map(|text| text.as_deref().unwrap_or_default());
        let method = if self.credentials_in_body { "body" } else { "basic" };
        let url = self.token_url.url().as_str();
        ids::hash(&[tenant, url, &self.client_id, &self.client_secret, scope, audience, method], 32)
    }

    /// Section 2.3.1 has both halves form-encoded before they are joined.
    fn basic_auth(&self) -> HeaderValue {
        let encode = |text: &str| byte_serialize(text.as_bytes()).collect::<String>();
        http::basic_auth(format!("{}:{}", encode(&self.client_id), encode(&self.client_secret)).as_bytes())
    }

    fn call(&self) -> Call<'_> {
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
        let mut form = Serializer::new(String::new());
        form.append_pair("grant_type", "client_credentials");
        form.extend_pairs(self.scope.iter().map(|scope| ("scope", scope)));
        form.extend_pairs(self.audience.iter().map(|audience| ("audience", audience)));
        if self.credentials_in_body {
            form.append_pair("client_id", &self.client_id).append_pair("client_secret", &self.client_secret);
        } else {
            headers.insert(AUTHORIZATION, self.basic_auth());
        }
        let body = form.finish().into();
        Call { target: &self.token_url, method: Method::POST, headers, body, reading: Reading::Whole }
    }

    fn add_secrets(&self, secrets: &mut Secrets) {
        self.token_url.add_secrets(secrets);
        secrets.add(&self.client_secret);
        secrets.add_header(&self.basic_auth());
    }

    /// What the token endpoint's refusal means for the delivery.
    fn refusal(&self, reply: &Reply, request: &Request) -> Answer {
        let mut secrets = Secrets::default();
        self.add_secrets(&mut secrets);
        let outcome = match reply.outcome(request, &self.token_url, &secrets) {
            // It is not the channel's endpoint that is gone.
            Outcome::Gone(why) => Outcome::Rejected(why),
            outcome => outcome,
        };
        reply.answer(of_token(outcome), &secrets)
    }
}

pub struct Token {
    pub header: HeaderValue,
    renew_at: Time,
}

impl Token {
    fn read(body: &[u8], now: Time) -> Option<Self> {
        let issued: Value = serde_json::from_slice(body).ok()?;
        if issued["token_type"].as_str().is_some_and(|kind| !kind.eq_ignore_ascii_case("bearer")) {
            return None;
        }
        let header = http::bearer(issued["access_token"].as_str().filter(|token| !token.is_empty())?)?;
        // Some servers send the number as a string.
        let seconds = config::scalar(&issued["expires_in"]).and_then(|text| text.parse().ok());
        let life = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).unwrap_or(USUAL_LIFE).min(DAY);
        Some(Self { header, renew_at: now + (life - RENEW_EARLY.min(life / 10)) })
    }
}

/// The latest fetch for one grant. Its lock is held during a fetch, so that concurrent requests share one.
#[derive(Default)]
enum Fetched {
    #[default]
    Nothing,
    Token(Arc<Token>),
    Refused(Instant, Arc<Reply>),
    Failed(Instant, Failure),
}

#[derive(Default)]
pub struct Tokens(Mutex<HashMap<String, Arc<tokio::sync::Mutex<Fetched>>>>);

impl Tokens {
    /// A token other than `refused`, or the answer that the attempt ends with.
    pub async fn get(
        &self,
        client: &Client,
        grant: &Grant<'_>,
        request: &Request<'_>,
        limits: Limits,
        refused: Option<&Arc<Token>>,
    ) -> Result<Arc<Token>, Answer> {
        let failed = |failure: &Failure| {
            // Only the endpoint can have refused a token, so it has had a request.
            let failure = if refused.is_some() { &failure.clone().after_a_request() } else { failure };
            Answer::from(of_token(failure.outcome()))
        };
        let (slot, asked) = (self.slot(grant.cache_key(&request.channel.tenant)), Instant::now());
        let mut latest = limits.within(async { Ok(slot.lock().await) }).await.map_err(|failure| failed(&failure))?;
        match &*latest {
            Fetched::Token(token)
                if request.now < token.renew_at && !refused.is_some_and(|r| Arc::ptr_eq(r, token)) =>
            {
                return Ok(token.clone());
            }
            // A failure is shared only with those who were already waiting for it.
            Fetched::Refused(at, reply) if *at > asked => return Err(grant.refusal(reply, request)),
            Fetched::Failed(at, failure) if *at > asked => return Err(failed(failure)),
            _ => *latest = Fetched::Nothing,
        }
        let failure = match client.send(&grant.call(), limits).await {
            Ok(reply) if !reply.is_success() => {
                let answer = grant.refusal(&reply, request);
                *latest = Fetched::Refused(Instant::now(), Arc::new(reply));
                return Err(answer);
            }
            Ok(reply) => match Token::read(&reply.body, request.now).map(Arc::new) {
                Some(token) => {
                    *latest = Fetched::Token(token.clone());
                    return Ok(token);
                }
                // No excerpt: this body may hold a token in some shape that is not known here.
                None => Failure::Transport("the answer holds no bearer token".into()),
            },
            // The next in line has a deadline of its own.
            Err(failure @ Failure::TimedOut(_)) => return Err(failed(&failure)),
            Err(failure) => failure,
        };
        *latest = Fetched::Failed(Instant::now(), failure.clone());
        Err(failed(&failure))
    }

    fn slot(&self, key: String) -> Arc<tokio::sync::Mutex<Fetched>> {
        let mut slots = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if slots.len() >= MOST_TOKENS && !slots.contains_key(&key) {
            slots.retain(|_, slot| Arc::strong_count(slot) > 1);
        }
        slots.entry(key).or_default().clone()
    }
}

/// Says that it was the token endpoint that failed.
fn of_token(mut outcome: Outcome) -> Outcome {
    if let Outcome::Rejected(why) | Outcome::Unavailable { why, .. } = &mut outcome {
        why.insert_str(0, "OAuth token: ");
    }
    outcome
}
