//! The `sqs` adapter, through the real SDK, against a server that speaks SQS's JSON protocol.

use std::sync::Arc;

use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_sdk_sqs::config::{Credentials, SharedCredentialsProvider};
use aws_smithy_http_client::Builder;
use doorstep_adapters::DefaultTargets;
use doorstep_core::{
    domain::{
        channel::Channel,
        limits,
        outcome::{Outcome, Trouble},
    },
    store::ports::Destinations,
};
use serde_json::json;

use super::{endpoint::*, sender::*};

const VARIABLES: [(&str, &str); 2] = [
    ("DOORSTEP_ALLOWED_QUEUES", "arn:aws:sqs:eu-west-1:111122223333:shop-*, arn:aws:sqs:us-east-1:111122223333:audit"),
    ("DOORSTEP_INTAKE_QUEUE_URL", "https://sqs.eu-west-1.amazonaws.com/111122223333/shop-intake"),
];
pub const ORDERS: &str = "https://sqs.eu-west-1.amazonaws.com/111122223333/shop-orders";

pub fn sender_to(sqs: &Endpoint) -> Sender {
    sender_with(sqs, &VARIABLES)
}

pub fn sender_with(aws: &Endpoint, variables: &[(&str, &str)]) -> Sender {
    let config = SdkConfig::builder()
        .behavior_version(BehaviorVersion::latest())
        .http_client(Builder::new().build_http())
        .region(Region::new("us-east-1"))
        .endpoint_url(aws.url(""))
        .credentials_provider(SharedCredentialsProvider::new(Credentials::new("test", "test", None, None, "test")))
        .build();
    Sender::build(variables, DefaultTargets::Public, Arc::new(move || Box::pin(std::future::ready(config.clone()))))
        .unwrap()
}

async fn accepting() -> Endpoint {
    Endpoint::always(reply(200, r#"{"MessageId":"219f8380"}"#)).await
}

pub fn queue(url: &str) -> Channel {
    channel("sqs", json!({"queue_url": url}))
}

#[tokio::test]
async fn the_activity_is_the_body_and_the_queues_region_signs() {
    let sqs = accepting().await;
    let answer = sender_to(&sqs).send_activity(&queue(ORDERS), "{\"z\":1.10, \"a\":\"\u{ffff}\"}").await;
    assert_eq!(answer.outcome, SENT);
    let attributes = json!({"doorstep-delivery-id": {"StringValue": ID, "DataType": "String"}});
    let body = r#"{"z":1.10, "a":"\uffff"}"#;
    assert_eq!(sqs.last().json(), json!({"QueueUrl": ORDERS, "MessageBody": body, "MessageAttributes": attributes}));
    assert!(sqs.last().header("authorization").contains("/eu-west-1/sqs/aws4_request"));
}

#[tokio::test]
async fn a_fifo_queue_gets_a_group_and_the_delivery_id() {
    let sqs = accepting().await;
    let mut channel = channel("sqs", json!({"queue_arn": "arn:aws:sqs:eu-west-1:111122223333:shop-a.fifo"}));
    sender_to(&sqs).send(&channel).await;
    assert_eq!(sqs.last().json()["MessageDeduplicationId"], ID);
    assert_eq!(sqs.last().json()["MessageGroupId"], channel.key().group());
    channel.config.insert("message_group_id".into(), "billing".into());
    sender_to(&sqs).send(&channel).await;
    assert_eq!(sqs.last().json()["MessageGroupId"], "billing");
}

#[tokio::test]
async fn the_channels_url_does_not_choose_the_host() {
    let (sqs, other) = (accepting().await, accepting().await);
    for path in ["/111122223333/shop-orders", "/queue/eu-west-1/111122223333/shop-orders"] {
        assert_eq!(sender_to(&sqs).send(&queue(&other.url(path))).await.outcome, SENT);
        assert_eq!(sqs.last().json()["QueueUrl"], ORDERS);
    }
    assert_eq!(other.connections(), 0);
}

#[tokio::test]
async fn a_queue_outside_the_list_is_refused_on_save_and_on_send() {
    let sqs = accepting().await;
    let sender = sender_to(&sqs);
    for (url, cause) in [
        (ORDERS.replace("shop-", "other-"), "add its ARN to DOORSTEP_ALLOWED_QUEUES"),
        (ORDERS.replace("eu-west-1", "us-east-1"), "add its ARN"),
        (ORDERS.replace("1111", "9999"), "add its ARN"),
        (ORDERS.replace("orders", "intake"), "one of Doorstep's own"),
        (ORDERS.replace("orders", "*"), "must have the form"),
        (format!("{ORDERS}/../audit"), "add its ARN"),
        ("shop-orders".into(), "must have the form"),
    ] {
        let refusal = sender.refusal(&queue(&url));
        assert!(refusal.starts_with("config.queue_url: ") && refusal.contains(cause), "{refusal}");
        assert_eq!(sender.send(&queue(&url)).await.outcome, rejected(&refusal));
    }
    assert_eq!(sqs.connections(), 0);
    assert_eq!(Sender::with(&VARIABLES).adapters.check(&queue(ORDERS)), Ok(()));
    assert!(Sender::new().refusal(&queue(ORDERS)).contains("DOORSTEP_ALLOWED_QUEUES"));
    let any_region = [("DOORSTEP_ALLOWED_QUEUES", "arn:aws:sqs:*:111122223333:a")];
    assert!(Sender::build(&any_region, DefaultTargets::Public, no_aws()).is_err());
}

#[tokio::test]
async fn the_size_limit_counts_the_attribute() {
    let sqs = accepting().await;
    let room = limits::MESSAGE_BYTES - "doorstep-delivery-idString".len() - ID.len();
    let of_bytes = |bytes: usize| format!(r#"{{"a":"{}"}}"#, "a".repeat(bytes - 8));
    assert_eq!(sender_to(&sqs).send_activity(&queue(ORDERS), &of_bytes(room)).await.outcome, SENT);
    let outcome = sender_to(&sqs).send_activity(&queue(ORDERS), &of_bytes(room + 1)).await.outcome;
    assert_eq!(outcome, rejected("the message is 1048577 bytes with its id, and SQS takes 1048576"));
    assert_eq!(sqs.requests().len(), 1);
}

#[tokio::test]
async fn errors_are_classified_and_the_sdk_does_not_retry() {
    for (status, code, outcome) in [
        (400, "QueueDoesNotExist", rejected("SQS: QueueDoesNotExist")),
        (403, "AccessDenied", rejected("SQS: AccessDenied")),
        (403, "ExpiredToken", retried("SQS: ExpiredToken")),
        (400, "RequestThrottled", Outcome::unavailable("SQS: RequestThrottled", Trouble::Throttled)),
        (500, "InternalFailure", retried("SQS: InternalFailure")),
    ] {
        let error = json!({"__type": format!("com.amazonaws.sqs#{code}"), "message": "because"});
        let sqs = Endpoint::always(reply(status, &error.to_string())).await;
        let answer = sender_to(&sqs).send(&queue(ORDERS)).await;
        assert_eq!((answer.outcome, answer.excerpt.unwrap().as_str(), sqs.requests().len()), (outcome, "because", 1));
    }
    let silent = Endpoint::scripted(async |_peer| std::future::pending().await).await;
    let answer = sender_to(&silent).send(&with_policy(queue(ORDERS), json!({"timeout_ms": 200}))).await;
    assert_eq!(answer.outcome, Outcome::unavailable("timed out after 200ms", Trouble::TimedOut));
}
