//! What the `sns`, `eventbridge` and `email` adapters share. Each is one signed POST, which is too little to link an
//! SDK into every function for.

mod account;
pub mod allowed;
mod email;
mod eventbridge;
mod sns;

use std::{marker::PhantomData, sync::Arc};

use async_trait::async_trait;
use doorstep_core::{
    Fault, Result,
    domain::{
        error::with_causes,
        json, limits,
        outcome::{Answer, Outcome, Trouble},
        settings::Variables,
        text::one_line,
    },
    store::ports::{About, Request},
};
use reqwest::{
    Method,
    header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue},
};
use serde_json::{Map, Value};

use self::allowed::{Allowed, Arn, List};
pub use self::{account::Account, email::Email, eventbridge::EventBridge, sns::Sns};
use crate::{
    Adapter,
    config::Keys,
    http::{Call, Client, EndpointUrl, Limits, NoAnswer, Reading, Reply, Transport},
};

/// The attribute by which a consumer recognises a repeat.
pub const ID_ATTRIBUTE: &str = "doorstep-delivery-id";

/// A channel's config, read. It holds no credential.
pub trait Service: Sized + Send + Sync + 'static {
    const NAME: &str;
    const LIST: List;
    /// The first label of its endpoints.
    const HOST: &str;
    const KEYS: &[&str];
    /// The operation, for a service that speaks JSON. The others take a form and answer in XML.
    const TARGET: Option<&str> = None;
    /// Whether receipts can name a message by the service's id for it.
    const HAS_RECEIPTS: bool = false;

    fn read(keys: Keys, allowed: &Allowed) -> Result<(Self, Arn), Fault>;
    /// `Err` rejects the delivery with no request.
    fn body(&self, arn: &Arn, request: &Request, about: &About) -> Result<String, String>;
}

pub struct Aws<S> {
    client: Arc<Client>,
    account: Arc<Account>,
    allowed: Allowed,
    service: PhantomData<S>,
}

impl<S: Service> Aws<S> {
    pub fn new(variables: Variables, client: &Arc<Client>, account: &Arc<Account>) -> Result<Self> {
        let allowed = Allowed::new(S::LIST, variables)?;
        Ok(Self { client: client.clone(), account: account.clone(), allowed, service: PhantomData })
    }

    async fn post(&self, region: &str, body: String, limits: Limits, about: &About) -> Result<Reply, NoAnswer> {
        let usual = format!("https://{}.{region}.{}/", S::HOST, domain(region));
        let target = &EndpointUrl::parse(self.account.config().await.endpoint_url().unwrap_or(&usual))
            .map_err(|cause| NoAnswer::Refused(format!("the AWS endpoint {cause}")))?;
        let kind = if S::TARGET.is_some() { "application/x-amz-json-1.1" } else { "application/x-www-form-urlencoded" };
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(kind))]);
        headers.extend(S::TARGET.map(|name| (HeaderName::from_static("x-amz-target"), HeaderValue::from_static(name))));
        let transport = &Transport { trusted: true, ..Transport::default() };
        let mut call =
            Call { target, method: Method::POST, headers, body: body.into(), reading: Reading::Whole, transport };
        let (url, service) = (target.url().as_str(), S::LIST.service);
        let signed = self.account.signature(("POST", url), &call.headers, &call.body, service, region).await;
        let signed = signed.map_err(|error| format!("could not sign for AWS: {}", with_causes(&*error)));
        call.headers.extend(signed.map_err(NoAnswer::Transport)?);
        about.witness.note(|| call.as_sent());
        self.client.send(call, limits).await
    }

    fn answer(reply: &Reply, request: &Request) -> Answer {
        let json: Value = json::parse(&reply.body).unwrap_or_default();
        // EventBridge answers 200, and says in the entry that it failed.
        let said = |tag: &str, keys: [&str; 2], in_entry: &str| {
            let mut places = [&json[keys[0]], &json[keys[1]], &json["Entries"][0][in_entry]].into_iter();
            places.find_map(Value::as_str).or_else(|| element(&reply.body, tag))
        };
        let code = said("Code", ["__type", "code"], "ErrorCode").and_then(|code| code.rsplit('#').next());
        if reply.is_success() && code.is_none() {
            let provider_id = element(&reply.body, "MessageId").filter(|_| S::HAS_RECEIPTS).map(Into::into);
            return Answer { outcome: Outcome::Accepted { provider_id }, status: Some(reply.status), excerpt: None };
        }
        let message = said("Message", ["message", "Message"], "ErrorMessage");
        refusal(S::NAME, reply.status, code.unwrap_or_default(), message, request)
    }
}

fn element<'a>(xml: &'a str, tag: &str) -> Option<&'a str> {
    Some(xml.split_once(&format!("<{tag}>"))?.1.split_once('<')?.0)
}

pub fn domain(region: &str) -> &'static str {
    if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" }
}

/// The channel's `message_group_id`, for a queue or a topic.
pub fn group(keys: Keys) -> Result<Option<String>, Fault> {
    let group = keys.text("message_group_id")?;
    let fits = group.as_ref().is_none_or(|id| id.len() <= 128 && id.bytes().all(|b| b.is_ascii_graphic()));
    Fault::unless(fits, "message_group_id", "must be at most 128 ASCII letters, digits and punctuation marks")?;
    Ok(group.map(Into::into))
}

/// What a service's error means for the delivery.
pub fn refusal(service: &str, status: u16, code: &str, message: Option<&str>, request: &Request) -> Answer {
    let why = format!("{service}: {}", if code.is_empty() { format!("HTTP {status}") } else { one_line(code, 80) });
    // Throttling and stale credentials come with a 400 or a 403, and both pass.
    let passes = code.contains("Expired") || code.starts_with("RequestTime") || code.starts_with("Internal");
    let outcome = if status == 429 || code.contains("Throttl") {
        Outcome::unavailable(why, Trouble::Throttled)
    } else if request.policy.retries(status) || passes {
        Outcome::unavailable(why, Trouble::Endpoint)
    } else {
        Outcome::Rejected(why)
    };
    // The text of a signature error quotes our request, session token and all.
    let message = message.filter(|_| !code.contains("Signature"));
    Answer { outcome, status: Some(status), excerpt: message.map(|text| one_line(text, limits::EXCERPT_BYTES)) }
}

#[async_trait]
impl<S: Service> Adapter for Aws<S> {
    fn check(&self, config: &Map<String, Value>) -> Result<(), Fault> {
        S::read(Keys::of(config, S::KEYS)?, &self.allowed).map(drop)
    }

    fn shown(&self, key: &str, value: &Value) -> Option<Value> {
        S::KEYS.contains(&key).then(|| value.clone())
    }

    async fn send(&self, request: &Request<'_>) -> Result<Answer, Fault> {
        self.send_with(request, &About::default()).await
    }

    async fn send_with(&self, request: &Request<'_>, about: &About) -> Result<Answer, Fault> {
        let (service, arn) = S::read(Keys::of(&request.channel.config, S::KEYS)?, &self.allowed)?;
        let body = match service.body(&arn, request, about) {
            Ok(body) => body,
            Err(why) => return Ok(Outcome::Rejected(why).into()),
        };
        let limits = Limits::of(request, about);
        Ok(match limits.within(self.post(&arn.region, body, limits, about)).await {
            Ok(reply) => Self::answer(&reply, request),
            Err(failure) => failure.outcome().into(),
        })
    }
}
