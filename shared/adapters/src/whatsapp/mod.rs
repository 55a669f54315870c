//! The `whatsapp` adapter: Meta's Cloud API. Its error codes decide, since one status covers both passing and lasting
//! faults.

mod message;

use std::sync::Arc;

use async_trait::async_trait;
use doorstep_core::{
    Fault,
    channel::Tracking,
    decide::{Answer, Outcome, Trouble},
    ports::Request,
};
use hyper::{
    HeaderMap, Method,
    header::{AUTHORIZATION, HeaderValue},
};
use serde_json::{Map, Value};

use self::message::Shape;
use crate::{
    Adapter,
    config::{self, Keys},
    http::{Call, Client, Limits, Reading, Reply, Target},
    scrub::Secrets,
};

const BASE_URL: &str = "https://graph.facebook.com";
const API_VERSION: &str = "v25.0";
const KEYS: [&str; 8] =
    ["phone_number_id", "access_token", "to", "template", "app_secret", "verify_token", "api_version", "base_url"];

pub struct WhatsApp(pub Arc<Client>);

struct Config<'a> {
    target: Target,
    authorization: HeaderValue,
    shape: Shape<'a>,
}

impl<'a> Config<'a> {
    fn read(config: &'a Map<String, Value>) -> Result<Self, Fault> {
        let keys = Keys::of(config, &KEYS)?;
        let digits = |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit());
        let sender = keys.required("phone_number_id")?;
        Fault::unless(digits(&sender), "phone_number_id", "must be Meta's id for the number, which is all digits")?;
        let version = keys.text("api_version")?.unwrap_or(API_VERSION.into());
        let numbered = version.strip_prefix('v').is_some_and(|number| number.split('.').all(digits));
        Fault::unless(numbered, "api_version", "must be a version such as v25.0")?;
        // The receipts callback reads these two.
        for key in ["app_secret", "verify_token"] {
            let text = keys.text(key)?.is_none() || keys.get(key).is_some_and(Value::is_string);
            Fault::unless(text, key, "must be text: put it in quotes")?;
        }
        Ok(Self {
            target: keys.api_url(BASE_URL, &format!("{version}/{sender}/messages"))?,
            authorization: keys.bearer("access_token")?,
            shape: Shape::read(keys)?,
        })
    }

    fn outcome(&self, reply: &Reply, request: &Request, secrets: &Secrets) -> Outcome {
        let json: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        let Some(code) = json["error"]["code"].as_u64() else {
            let provider_id = json["messages"][0]["id"].as_str().map(String::from);
            return match reply.outcome(request, &self.target, secrets) {
                Outcome::Accepted { .. } if provider_id.is_none() && reply.whole => {
                    Outcome::unavailable(format!("HTTP {}, but no message id", reply.status), Trouble::Endpoint)
                }
                Outcome::Accepted { .. } => Outcome::Accepted { provider_id },
                outcome => outcome,
            };
        };
        let detail = json["error"]["error_data"]["details"].as_str().or(json["error"]["message"].as_str());
        let why = match detail {
            Some(detail) => format!("WhatsApp error {code}: {}", secrets.scrub(detail, false)),
            None => format!("WhatsApp error {code}"),
        };
        match code {
            // Limits on the app, the business account and the sending number.
            4 | 80007 | 130429 => reply.unavailable(request, why, Trouble::Throttled),
            // A limit on one recipient must not hold back the whole channel.
            131056 => reply.unavailable(request, why, Trouble::Endpoint),
            // Faults on Meta's side, and maintenance.
            1 | 2 | 131000 | 131016 | 131057 | 133004 => reply.unavailable(request, why, Trouble::Endpoint),
            // A missing permission, which comes with a 500.
            3 => Outcome::Rejected(why),
            _ if json["error"]["is_transient"] == true => reply.unavailable(request, why, Trouble::Endpoint),
            _ => reply.failure(request, why),
        }
    }
}

#[async_trait]
impl Adapter for WhatsApp {
    fn check(&self, config: &Map<String, Value>) -> Result<(), Fault> {
        self.0.check(&Config::read(config)?.target, "base_url")
    }

    fn shown(&self, key: &str, value: &Value) -> Option<Value> {
        match key {
            "base_url" => config::shown_url(value),
            "phone_number_id" | "to" | "template" | "api_version" => Some(value.clone()),
            _ => None,
        }
    }

    /// A failure comes later, as a receipt, and can be replayed only if the activity was kept.
    fn tracking(&self) -> Tracking {
        Tracking::Full
    }

    async fn send(&self, request: &Request<'_>) -> Result<Answer, Fault> {
        let config = Config::read(&request.channel.config)?;
        let body = match config.shape.body(request.activity) {
            Ok(body) => body.into(),
            Err(why) => return Ok(Outcome::Rejected(why).into()),
        };
        let mut secrets = Secrets::default();
        secrets.add_header(&config.authorization);
        // Only the part that the user gave: masking `messages` would garble Meta's explanations.
        if let Ok(base) = Keys::of(&request.channel.config, &KEYS)?.url("base_url") {
            base.add_secrets(&mut secrets);
        }
        let headers = HeaderMap::from_iter([(AUTHORIZATION, config.authorization.clone())]);
        let call = Call { target: &config.target, method: Method::POST, headers, body, reading: Reading::Whole };
        Ok(match self.0.send(&call, Limits::of(request)).await {
            Ok(reply) => reply.provider_answer(config.outcome(&reply, request, &secrets), &secrets),
            Err(failure) => failure.outcome().into(),
        })
    }
}
