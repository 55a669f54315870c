//! OAuth 2 client credentials (RFC 6749, section 4.4). Tokens live in this process's memory and nowhere else.

use std::{
    borrow::Cow,
    collections::HashMap,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use doorstep_core::{
    Fault,
    domain::{
        ids, json,
        outcome::{Answer, Outcome},
        time::{DAY, Time},
    },
    store::ports::Request,
};
use reqwest::{
    Method,
    header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue},
};
use serde_json::{Map, Value};
use tokio::time::Instant;
use url::form_urlencoded::{self, Serializer, byte_serialize};

use crate::{
    config::{self, Keys},
    http::{self, Call, Client, EndpointUrl, Limits, NoAnswer, Reading, Reply, Transport},
    scrub::Secrets,
};

pub const SHOWN: [&str; 4] = ["client_id", "scope", "audience", "client_auth"];
const MOST_TOKENS: usize = 2048;
/// For a token that does not say. If that is too long, a 401 renews it.
const USUAL_LIFE: Duration = Duration::from_secs(3600);
const RENEW_EARLY: Duration = Duration::from_secs(60);
/// An attempt that gets no second chance after a 401 takes no older token.
const NEW_FOR: Duration = Duration::from_secs(5);

/// A channel's `oauth2` settings.
pub struct Grant<'a> {
    pub token_url: EndpointUrl,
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
        let why = "cannot hold a login: use client_id and client_secret";
        Fault::unless(!token_url.has_credentials(), "token_url", why)?;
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
            credentials_in_body: keys.one_of("client_auth", &[("basic", false), ("body", true)])?.unwrap_or_default(),
        })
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

    fn call<'c>(&'c self, transport: &'c Transport) -> Call<'c> {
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
        Call { target: &self.token_url, method: Method::POST, headers, body, reading: Reading::Whole, transport }
    }

    /// What the token endpoint's refusal means for the delivery.
    fn refusal(&self, reply: &Reply, request: &Request) -> Answer {
        let mut secrets = Secrets::default();
        self.token_url.add_secrets(&mut secrets);
        secrets.add(&self.client_secret);
        secrets.add_header(&self.basic_auth());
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
    fetched_at: Time,
    renew_at: Time,
    refused: AtomicBool,
}

impl Token {
    /// Providers call a bearer token `BearerToken`, `JWT` and more, spell the keys their own way, and answer in a form.
    fn read(body: &str, now: Time) -> Option<Self> {
        let form = || form_urlencoded::parse(body.trim().as_bytes()).collect();
        let issued: Value = json::parse(body).unwrap_or_else(|_| form());
        let field = |name: &str| {
            let found = issued.as_object()?.iter().find(|(key, _)| key.replace('_', "").eq_ignore_ascii_case(name));
            config::scalar(found?.1)
        };
        // These need a proof with each request, which we cannot give.
        if field("tokentype").is_some_and(|kind| ["mac", "dpop", "pop"].contains(&kind.to_ascii_lowercase().as_str())) {
            return None;
        }
        let header = http::bearer(&field("accesstoken").or_else(|| field("token")).filter(|token| !token.is_empty())?)?;
        let seconds = field("expiresin").and_then(|text| text.parse().ok()).filter(|seconds| *seconds > 0.0);
        let life = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).unwrap_or(USUAL_LIFE).min(DAY);
        let renew_at = now + (life - RENEW_EARLY.min(life / 10));
        Some(Self { header, fetched_at: now, renew_at, refused: false.into() })
    }

    pub fn forget(&self) {
        self.refused.store(true, Relaxed);
    }

    fn serves(&self, now: Time, must_be_new: bool) -> bool {
        !self.refused.load(Relaxed) && now < self.renew_at && !(must_be_new && now.since(self.fetched_at) > NEW_FOR)
    }
}

/// The latest fetch for one grant. Its lock is held during a fetch, so that concurrent requests share one.
#[derive(Default)]
enum Fetched {
    #[default]
    Nothing,
    Token(Arc<Token>),
    Refused(Instant, Arc<Reply>),
    Failed(Instant, NoAnswer),
}

#[derive(Default)]
pub struct Tokens(Mutex<HashMap<String, Arc<tokio::sync::Mutex<Fetched>>>>);

impl Tokens {
    /// A token, or the answer that the attempt ends with. `renewed` says that the attempt before had its token refused,
    /// perhaps in another process.
    pub async fn get(
        &self,
        client: &Client,
        grant: &Grant<'_>,
        transport: &Transport<'_>,
        request: &Request<'_>,
        limits: Limits,
        renewed: bool,
    ) -> Result<Arc<Token>, Answer> {
        let failed = |failure: &NoAnswer| Answer::from(of_token(failure.outcome()));
        let (slot, asked) = (self.slot(grant.cache_key(&request.channel.tenant)), Instant::now());
        let mut latest = limits.within(async { Ok(slot.lock().await) }).await.map_err(|failure| failed(&failure))?;
        match &*latest {
            Fetched::Token(token) if token.serves(request.now, renewed || limits.last) => return Ok(token.clone()),
            // A failure is shared only with those who were already waiting for it.
            Fetched::Refused(at, reply) if *at > asked => return Err(grant.refusal(reply, request)),
            Fetched::Failed(at, failure) if *at > asked => return Err(failed(failure)),
            _ => *latest = Fetched::Nothing,
        }
        // Tokens are fetched too seldom to be worth the chance of a dead connection.
        let failure = match client.send(grant.call(transport), limits.on_a_new_connection()).await {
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
                None => NoAnswer::Transport("the answer holds no bearer token".into()),
            },
            // The next in line has a deadline of its own.
            Err(failure @ NoAnswer::TimedOut(_)) => return Err(failed(&failure)),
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
