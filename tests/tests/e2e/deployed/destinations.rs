//! The channels that send to AWS's services, and the attributes that SQS carries.

use serde_json::json;

use crate::{
    rig::{Aws, Build, Endpoint, System, channel},
    scenarios::{TRACE, assert_has},
};

#[test]
#[ignore = "needs LocalStack"]
fn a_message_reaches_a_topic_a_bus_and_a_mailbox() {
    let (system, aws) = (System::deployed(Build::Released), Aws::get());
    let [topic, bus] = ["topic", "bus"].map(|kind| format!("customer-{kind}-{}", std::process::id()));
    let [from_topic, from_bus] = [&topic, &bus].map(|name| aws.create_queue(name));
    aws.sns("CreateTopic", &[("Name", &topic)]);
    aws.sns(
        "Subscribe",
        &[("TopicArn", &Aws::arn("sns", &topic)), ("Protocol", "sqs"), ("Endpoint", &Aws::arn("sqs", &topic))],
    );
    aws.events("CreateEventBus", json!({"Name": bus}));
    aws.events("PutRule", json!({"Name": "all", "EventBusName": bus, "EventPattern": r#"{"source":["doorstep"]}"#}));
    aws.events(
        "PutTargets",
        json!({"Rule": "all", "EventBusName": bus, "Targets": [{"Id": "q", "Arn": Aws::arn("sqs", &bus)}]}),
    );
    aws.query("ses", "2010-12-01", "VerifyEmailIdentity", &[("EmailAddress", "orders@shop.test")]);
    system.apply(json!({"channels": [
        {"id": "topic", "type": "sns", "config": {"topic_arn": Aws::arn("sns", &topic)}},
        {"id": "bus", "type": "eventbridge", "config": {"event_bus_arn": Aws::arn("events", &format!("event-bus/{bus}"))}},
        {"id": "mail", "type": "email", "config": {"from": "orders@shop.test"}},
        {"id": "no-topic", "type": "sns", "config": {"topic_arn": Aws::arn("sns", "customer-none")}},
        {"id": "unverified", "type": "email", "config": {"from": "other@shop.test"}},
    ]}));

    let activity = json!({"type": "order.paid", "to": "ann@mail.test", "subject": "Payé", "text": "<b> & é"});
    let channels = ["topic", "bus", "mail", "no-topic", "unverified"];
    let ids = system.publish(&[
        json!({"channels": channels, "attributes": {"traceparent": TRACE}, "activity": activity}).to_string(),
    ]);

    let notification = aws.await_messages(&from_topic, 1).remove(0);
    assert_eq!(notification["Message"], activity.to_string());
    assert_eq!(
        ["doorstep-delivery-id", "traceparent"].map(|name| &notification["MessageAttributes"][name]["Value"]),
        [&*ids[0], TRACE]
    );
    assert_has(
        &aws.await_messages(&from_bus, 1)[0],
        json!({"detail-type": "order.paid", "detail": activity, "resources": [ids[1]]}),
    );
    let provider_id = system.await_status(&ids[2], "sent")["provider_id"].clone();
    let emails = aws.emails();
    let email = emails["messages"].as_array().unwrap().iter().find(|email| email["Id"] == provider_id).unwrap();
    assert_has(email, json!({"Subject": "Payé", "Destination": {"ToAddresses": ["ann@mail.test"]}}));
    assert_eq!(email["Body"]["text_part"], "<b> & é");
    for (id, error) in ids[3..].iter().zip(["SNS: NotFound", "SES: MessageRejected"]) {
        assert_has(&system.await_status(id, "failed"), json!({"reason": "rejected", "last_error": error}));
    }
}

#[test]
#[ignore = "needs LocalStack"]
fn a_rule_matches_on_sqss_attributes_in_quarantine_too() {
    let (system, endpoint) = (System::deployed(Build::Released), Endpoint::healthy());
    let rule =
        json!({"id": "large", "when": {"attribute": "total", "op": "gt", "value": 1000}, "channels": ["orders"]});
    system.apply(json!({"channels": [channel("orders", &endpoint, json!({}))], "rules": [rule]}));
    let attributes = json!({"total": {"DataType": "Number", "StringValue": "1200"}, "traceparent": {"DataType": "String", "StringValue": TRACE}});
    let body = json!({"tenant": system.tenant, "activity": {"n": 1}}).to_string();
    let send = |queue| {
        Aws::get().sqs(
            "SendMessage",
            json!({"QueueUrl": system.output(queue), "MessageBody": body, "MessageAttributes": attributes}),
        )
    };
    send("IntakeQueueUrl");
    let request = endpoint.await_requests(1).remove(0);
    assert_eq!((request.headers["traceparent"].to_str().unwrap(), &*request.body), (TRACE, r#"{"n":1}"#));

    send("QuarantineQueueUrl");
    system.operator.run("quarantine drain").ok();
    assert_has(&system.await_list("dead list", 1)[0], json!({"channel": "orders", "reason": "stranded"}));
}
