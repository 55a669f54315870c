//! The `sqs` adapter: the activity as the body of a message on another queue, standard or FIFO.

mod allowed;

use std::{
    borrow::Cow,
    collections::HashMap,
    error::Error,
    iter,
    sync::{Mutex, PoisonError},
};

use async_trait::async_trait;
use aws_sdk_sqs::{
    Client,
    config::{Builder, Region, retry::RetryConfig, timeout::TimeoutConfig},
    error::{ProvideErrorMetadata, SdkError},
    operation::send_message::SendMessageError,
    types::MessageAttributeValue,
};
use doorstep_core::{
    Fault, Result,
    decide::{Answer, Outcome, Trouble},
    error::with_causes,
    limits,
    ports::Request,
    settings::Variables,
    text::{one_line, sqs_safe_json},
};
use serde_json::{Map, Value};
use tokio::sync::OnceCell;

use self::allowed::{AllowedQueues, Named, Queue};
use crate::{
    Adapter, AwsConfig,
    config::Keys,
    descriptors::shortage,
    http::{Failure, Limits},
};

/// The message attribute by which a consumer recognises a repeat.
const ID_ATTRIBUTE: &str = "doorstep-delivery-id";
const ID_TYPE: &str = "String";

pub struct Sqs {
    allowed: AllowedQueues,
    load: AwsConfig,
    aws: OnceCell<aws_config::SdkConfig>,
    by_region: Mutex<HashMap<String, Client>>,
}

struct Config<'a> {
    queue: Queue<'a>,
    group: Option<Cow<'a, str>>,
}

impl Sqs {
    pub fn new(variables: Variables, load: AwsConfig) -> Result<Self> {
        Ok(Self { allowed: AllowedQueues::new(variables)?, load, aws: OnceCell::new(), by_region: Mutex::default() })
    }

    fn read<'a>(&'a self, config: &'a Map<String, Value>) -> Result<Config<'a>, Fault> {
        let keys = Keys::of(config, &["queue_url", "queue_arn", "message_group_id"])?;
        let (key, named, form) = match (keys.text("queue_url")?, keys.text("queue_arn")?) {
            (Some(url), None) => ("queue_url", Named::from_url(&url), "https://sqs.REGION.amazonaws.com/ACCOUNT/NAME"),
            (None, Some(arn)) => ("queue_arn", Named::from_arn(&arn), "arn:aws:sqs:REGION:ACCOUNT:NAME"),
            _ => return Err(Fault::new("", "needs either queue_url or queue_arn")),
        };
        let named = named.ok_or_else(|| Fault::new(key, format!("must have the form {form}")))?;
        let group = keys.text("message_group_id")?;
        let fits = group.as_ref().is_none_or(|id| id.len() <= 128 && id.bytes().all(|b| b.is_ascii_graphic()));
        Fault::unless(fits, "message_group_id", "must be at most 128 ASCII letters, digits and punctuation marks")?;
        Ok(Config { queue: self.allowed.admit(&named).map_err(|cause| Fault::new(key, cause))?, group })
    }

    async fn client(&self, region: &str) -> Client {
        let aws = self.aws.get_or_init(|| (self.load)()).await;
        let mut clients = self.by_region.lock().unwrap_or_else(PoisonError::into_inner);
        // The channel's policy owns retries and the timeout. A retry by the SDK could put a message on the queue twice.
        let build = || {
            let config = Builder::from(aws).region(Region::new(region.to_string()));
            Client::from_conf(
                config.retry_config(RetryConfig::disabled()).timeout_config(TimeoutConfig::disabled()).build(),
            )
        };
        clients.entry(region.into()).or_insert_with(build).clone()
    }

    async fn put(&self, config: Config<'_>, body: String, request: &Request<'_>) -> Answer {
        let Config { queue, group } = config;
        let id = MessageAttributeValue::builder().data_type(ID_TYPE).string_value(&request.id.0).build();
        let group = group.map(String::from).or_else(|| queue.fifo.then(|| request.channel.key().group()));
        let sent = (self.client(queue.region).await.send_message())
            .queue_url(queue.url)
            .message_body(body)
            .message_attributes(ID_ATTRIBUTE, id.expect("the data type is set"))
            .set_message_group_id(group)
            .set_message_deduplication_id(queue.fifo.then(|| request.id.0.clone()))
            .send();
        match sent.await {
            Ok(_) => Answer { outcome: Outcome::Accepted { provider_id: None }, status: Some(200), excerpt: None },
            Err(error) => refusal(&error, request),
        }
    }
}

fn refusal(error: &SdkError<SendMessageError>, request: &Request) -> Answer {
    if let Some(what) = shortage(error).filter(|_| failed_to_connect(error)) {
        return Failure::Local(what).outcome().into();
    }
    let SdkError::ServiceError(refused) = error else {
        return Outcome::unavailable(format!("SQS: {}", with_causes(error)), Trouble::Endpoint).into();
    };
    let (status, code) = (refused.raw().status().as_u16(), error.code().unwrap_or_default());
    let why = if code.is_empty() { format!("SQS: HTTP {status}") } else { format!("SQS: {}", one_line(code, 80)) };
    // Throttling and stale credentials come with a 400 or a 403, and both pass.
    let outcome = if status == 429 || code.contains("Throttl") {
        Outcome::unavailable(why, Trouble::Throttled)
    } else if request.policy.retries(status) || code.contains("Expired") || code.starts_with("RequestTime") {
        Outcome::unavailable(why, Trouble::Endpoint)
    } else {
        Outcome::Rejected(why)
    };
    // The text of a signature error quotes our request, session token and all.
    let message = error.message().filter(|_| !code.contains("Signature"));
    Answer { outcome, status: Some(status), excerpt: message.map(|text| one_line(text, limits::EXCERPT_BYTES)) }
}

/// A write can run short of buffers or memory too, when part of the request has already left.
fn failed_to_connect(error: &(dyn Error + 'static)) -> bool {
    iter::successors(Some(error), |&error| error.source())
        .any(|cause| cause.downcast_ref::<hyper_util::client::legacy::Error>().is_some_and(|error| error.is_connect()))
}

#[async_trait]
impl Adapter for Sqs {
    fn check(&self, config: &Map<String, Value>) -> Result<(), Fault> {
        self.read(config).map(drop)
    }

    /// A queue's name grants nothing.
    fn shown(&self, key: &str, value: &Value) -> Option<Value> {
        matches!(key, "queue_url" | "queue_arn" | "message_group_id").then(|| value.clone())
    }

    async fn send(&self, request: &Request<'_>) -> Result<Answer, Fault> {
        let config = self.read(&request.channel.config)?;
        let body = sqs_safe_json(request.activity.as_str());
        let bytes = body.len() + ID_ATTRIBUTE.len() + ID_TYPE.len() + request.id.0.len();
        if bytes > limits::MESSAGE_BYTES {
            let why = format!("the message is {bytes} bytes with its id, and SQS takes {}", limits::MESSAGE_BYTES);
            return Ok(Outcome::Rejected(why).into());
        }
        let put = async { Ok(self.put(config, body.into(), request).await) };
        Ok(Limits::of(request).within(put).await.unwrap_or_else(|failure| failure.outcome().into()))
    }
}
