//! SNS, EventBridge and SES: what is allowed, what is sent, and what their errors mean. They also run under LocalStack.

use doorstep_core::{
    domain::{channel::Channel, outcome::Outcome},
    store::ports::Destinations,
};
use serde_json::{Value, json};

use super::{endpoint::*, sender::*, sqs::sender_with};

const TOPIC: &str = "arn:aws:sns:eu-west-1:111122223333:shop-orders";
const BUS: &str = "arn:aws:events:eu-west-1:111122223333:event-bus/shop";
const LISTS: [(&str, &str); 4] = [
    ("DOORSTEP_ALLOWED_TOPICS", "arn:aws:sns:eu-west-1:111122223333:shop-*"),
    ("DOORSTEP_STATUS_TOPIC_ARN", "arn:aws:sns:eu-west-1:111122223333:shop-status"),
    ("DOORSTEP_ALLOWED_EVENT_BUSES", BUS),
    (
        "DOORSTEP_ALLOWED_SENDERS",
        "arn:aws:ses:us-west-2:111122223333:identity/shop.test,arn:aws:ses:eu-west-1:111122223333:identity/ann@mail.test",
    ),
];

fn sns(topic: &str) -> Channel {
    channel("sns", json!({"topic_arn": topic}))
}

fn bus(arn: &str) -> Channel {
    channel("eventbridge", json!({"event_bus_arn": arn}))
}

fn email(from: &str) -> Channel {
    channel("email", json!({"from": from}))
}

async fn sent(channel: &Channel, activity: &str) -> Received {
    let aws = Endpoint::always(reply(200, "")).await;
    let mut sender = sender_with(&aws, &LISTS);
    sender.about.traceparent = Some(TRACE.into());
    assert_eq!(sender.send_activity(channel, activity).await.outcome, SENT);
    aws.last()
}

#[tokio::test]
async fn only_what_the_deployment_lists_is_allowed() {
    let sender = Sender::with(&LISTS);
    for allowed in [sns(TOPIC), bus(BUS), email("a@shop.test"), email("Shop <a@EU.shop.test>"), email("ann@mail.test")]
    {
        assert_eq!(sender.adapters.check(&allowed), Ok(()));
        assert!(Sender::new().refusal(&allowed).contains("add its ARN to DOORSTEP_ALLOWED_"));
    }
    for (channel, words) in [
        (sns(&TOPIC.replace("shop-", "other-")), "not allowed"),
        (sns(&TOPIC.replace("eu-west-1", "us-east-1")), "not allowed"),
        (sns(&TOPIC.replace("orders", "*")), "must have the form"),
        (sns(&TOPIC.replace("orders", "status")), "own status topic"),
        (bus(&format!("{BUS}2")), "not allowed"),
        (email("a@notshop.test"), "not allowed"),
        (email("bob@mail.test"), "not allowed"),
        (email("a@shop.test <a@other.test>"), "not allowed"),
    ] {
        assert!(sender.refusal(&channel).contains(words), "{:?}", channel.config);
        assert!(matches!(sender.send(&channel).await.outcome, Outcome::Rejected(why) if why.contains(words)));
    }
}

#[tokio::test]
async fn a_topic_gets_the_activitys_bytes_with_its_id_and_trace() {
    let activity = r#"{"n": 1.10, "text": "a&b"}"#;
    let request = sent(&sns(&format!("{TOPIC}.fifo")), activity).await;
    assert!(request.header("authorization").contains("/eu-west-1/sns/aws4_request"));
    let form = request.form();
    let values = [1, 2].map(|n| &form[format!("MessageAttributes.entry.{n}.Value.StringValue")]);
    assert_eq!([&form["Message"], &form["MessageDeduplicationId"], values[0], values[1]], [activity, ID, ID, TRACE]);
    assert!(form["MessageGroupId"].is_string() && sent(&sns(TOPIC), "{}").await.form()["MessageGroupId"].is_null());
}

#[tokio::test]
async fn a_bus_gets_the_activity_as_a_detail() {
    let activity = r#"{"type":"order.paid","n":1.10}"#;
    let request = sent(&bus(BUS), activity).await;
    let entry = json!({"EventBusName": BUS, "Source": "doorstep", "DetailType": "order.paid", "Detail": activity, "Resources": [ID]});
    assert_eq!((request.header("x-amz-target"), request.json()), ("AWSEvents.PutEvents", json!({"Entries": [entry]})));
}

#[tokio::test]
async fn an_email_is_plain_text_and_nothing_in_it_adds_a_header() {
    let activity = json!({"to": ["b@c.test", "d@e.test, Ève <f@bücher.test>"], "subject": "Hi\r\nBcc: x@y.test", "text": "<b>", "html": "<i>"});
    let (mut channel, activity) = (email("The Shop <a@shop.test>"), activity.to_string());
    let request = sent(&channel, &activity).await;
    assert!(request.header("authorization").contains("/us-west-2/ses/aws4_request"));
    let form = request.form();
    let keys = ["Source", "Destination.ToAddresses.member.2", "Message.Subject.Data", "Message.Body.Text.Data"];
    let to = "=?UTF-8?B?ZEBlLnRlc3QsIMOIdmU=?= <f@xn--bcher-kva.test>";
    assert_eq!(keys.map(|key| &form[key]), ["The Shop <a@shop.test>", to, "Hi  Bcc: x@y.test", "<b>"]);
    assert_eq!(form["Message.Body.Html.Data"], Value::Null);

    channel.config.extend([("markup".into(), true.into()), ("to".into(), "ops@shop.test".into())]);
    let form = sent(&channel, &activity).await.form();
    assert_eq!([&form["Message.Body.Html.Data"], &form["Destination.ToAddresses.member.1"]], ["<i>", "ops@shop.test"]);
    for (activity, words) in [
        (r#"{"to":"a@b.test,c@d.test","subject":"a","text":"a"}"#, "`to` must be"),
        (r#"{"to":"a@b.test","text":"a"}"#, "no subject"),
    ] {
        assert!(
            Sender::with(&LISTS)
                .send_activity(&email("a@shop.test"), activity)
                .await
                .outcome
                .error()
                .unwrap()
                .contains(words)
        );
    }
}

#[tokio::test]
async fn the_error_code_decides() {
    let xml = |code| {
        format!(
            "<ErrorResponse><Error><Type>Sender</Type><Code>{code}</Code><Message>No</Message></Error></ErrorResponse>"
        )
    };
    let entry =
        |code| json!({"FailedEntryCount": 1, "Entries": [{"ErrorCode": code, "ErrorMessage": "No"}]}).to_string();
    let (mail, refused) =
        (email("a@shop.test"), json!({"__type": "a#AccessDeniedException", "Message": "No"}).to_string());
    for (channel, status, body, outcome) in [
        (&sns(TOPIC), 429, xml("Throttled"), throttled("SNS: Throttled", None)),
        (&sns(TOPIC), 404, xml("NotFound"), rejected("SNS: NotFound")),
        (&sns(TOPIC), 500, xml("InternalError"), retried("SNS: InternalError")),
        (&mail, 400, xml("Throttling"), throttled("SES: Throttling", None)),
        (&mail, 400, xml("MessageRejected"), rejected("SES: MessageRejected")),
        (&mail, 403, xml("ExpiredToken"), retried("SES: ExpiredToken")),
        (&bus(BUS), 200, entry("InternalFailure"), retried("EventBridge: InternalFailure")),
        (&bus(BUS), 200, entry("ThrottlingException"), throttled("EventBridge: ThrottlingException", None)),
        (&bus(BUS), 200, entry("MalformedDetail"), rejected("EventBridge: MalformedDetail")),
        (&bus(BUS), 400, refused, rejected("EventBridge: AccessDeniedException")),
    ] {
        let aws = Endpoint::always(reply(status, &body)).await;
        let answer =
            sender_with(&aws, &LISTS).send_activity(channel, r#"{"to":"b@c.test","subject":"a","text":"a"}"#).await;
        assert_eq!((answer.outcome, answer.excerpt.as_deref(), aws.requests().len()), (outcome, Some("No"), 1));
    }
}
