//! Bodies on the intake queue: our messages, receipts, and what SNS and EventBridge send.

use doorstep_core::domain::{
    activity::Activity,
    ids::{ChannelKey, DeliveryId},
    labels::Labels,
    message::{Intake, Malformed, Message, ReceiptStatus, owner},
    record::ActivityRef,
};
use proptest::prelude::*;
use serde_json::json;

use crate::{
    damage::damaged,
    generated::{self, seeded},
};

const EVENT: &str =
    r#"{"version":"0","id":"6a7e8feb","detail-type":"Order Paid","source":"shop","detail":{"total":1.10}}"#;

#[track_caller]
fn parse(body: &str) -> Result<Intake, Malformed> {
    Intake::read(body).map(|(intake, ..)| intake)
}

fn body_of(message: &Message) -> String {
    message.to_body(&Default::default(), &Default::default())
}

fn message(body: &str) -> Message {
    match parse(body) {
        Ok(Intake::Message(message)) => message,
        other => panic!("{body}: {other:?}"),
    }
}

fn wrapped(message: &str) -> String {
    json!({
        "Type": "Notification", "MessageId": "sns-1", "TopicArn": "arn:aws:sns:us-east-1:000000000000:shop",
        "Subject": "News", "Message": message, "Timestamp": "2026-03-01T00:00:00.000Z", "SignatureVersion": "1",
    })
    .to_string()
}

#[test]
fn what_is_nearly_a_message_or_a_receipt_says_what_is_wrong() {
    for (body, why) in [
        (r#"{"channel":"a"}"#, "no `activity`"),
        (r#"{"channels":["a"]}"#, "no `activity`"),
        (r#"{"tenant":"acme"}"#, "no `activity`"),
        (r#"{"receipt":{"provider_id":"","status":"read"}}"#, "`provider_id` must be 1 to 256 bytes"),
    ] {
        assert!(parse(body).unwrap_err().why.contains(why), "{body}");
    }
    for body in [r#"{"receipt":"R-17","total":5}"#, r#"{"detail-type":"Paid","source":"shop"}"#] {
        assert!(message(body).bare, "{body}");
    }
}

#[test]
fn a_message_keeps_its_activitys_bytes() {
    let activity = r#"{"z":1, "a":"\u00e9<&>","n":1.10,"id":"inner"}"#;
    let read = message(&format!(
        "\u{FEFF} {{\"tenant\":\"acme\",\"channels\":[\"b\",7,\"b\"],\r\n\"activity\": {activity} }}\n"
    ));
    assert_eq!((read.id, read.tenant.as_deref(), read.activity.as_str()), (None, Some("acme"), activity));
    assert_eq!(read.channels, ["b", "7"]);
    assert_eq!(message(r#"{"channel":"b","channels":null,"activity":{}}"#).channels, ["b"]);
}

#[test]
fn an_id_is_a_string_or_an_integer_of_any_length() {
    let id = |id: &str| message(&format!(r#"{{"id":{id},"activity":{{}}}}"#)).id;
    assert_eq!([id("7"), id(r#""7""#), id(r#""\u0037""#)], [(); 3].map(|()| Some("7".to_string())));
    assert_eq!(id("123456789012345678901234567890").unwrap(), "123456789012345678901234567890");
    assert_eq!(id("null"), None);
}

#[test]
fn a_delivery_id_does_not_confuse_its_parts() {
    let id = |tenant, message, channel| DeliveryId::of(&ChannelKey::new(tenant, channel), message);
    let ids = [id("a", "bc", "d"), id("ab", "c", "d"), id("a", "b", "cd"), id("d", "bc", "a")];
    assert_eq!(ids.iter().collect::<std::collections::BTreeSet<_>>().len(), 4);
    assert_eq!(ids[0].0.to_uppercase().parse(), Ok(id("a", "bc", "d")));
}

#[test]
fn a_malformed_body_is_told_why() {
    for (body, why) in [
        ("", "the message is not JSON"),
        (r#"{"activity":{}} more"#, "the message is not JSON"),
        ("[{}]", "the message must be a JSON object"),
        (r#"{"channel":"a"}"#, "the message has no `activity`"),
        (r#"{"activity":"hi"}"#, "the activity must be a JSON object"),
        (r#"{"chanel":"a","activity":{}}"#, "unknown key `chanel`"),
        (r#"{"id":1.5,"activity":{}}"#, "`id` must be a string or an integer"),
        (r#"{"id":"","activity":{}}"#, "`id` must be 1 to 256 bytes"),
        (r#"{"tenant":"a/b","activity":{}}"#, "`tenant`: `a/b` is not a name"),
        (r#"{"channels":[],"activity":{}}"#, "`channels` is empty"),
        (r#"{"channels":"a","activity":{}}"#, "`channels` must be a list"),
        (r#"{"channel":"a","channels":["a"],"activity":{}}"#, "give `channel` or `channels`, not both"),
        (r#"{"receipt":{"status":"read"}}"#, "a receipt needs either"),
        (r#"{"receipt":{"delivery_id":"7","status":"read"}}"#, "`7` is not a delivery id"),
        (r#"{"receipt":{"provider_id":"p","status":"seen"}}"#, "`receipt`: unknown variant `seen`"),
    ] {
        let fault = parse(body).unwrap_err();
        assert!(fault.why.starts_with(why), "{body}: {}", fault.why);
    }
    let body = r#"{"id":7,"tenant":"acme","activity":[]}"#;
    assert_eq!((parse(body).unwrap_err().id.as_deref(), owner(body).as_deref()), (Some("7"), Some("acme")));
}

#[test]
fn nesting_and_channels_are_limited() {
    let nested = |depth: usize| format!(r#"{{"activity":{{"a":{}{}}}}}"#, "[".repeat(depth - 1), "]".repeat(depth - 1));
    message(&nested(100));
    message(&json!({"activity": {"text": "\\\"[{".repeat(200)}}).to_string());
    for depth in [101, 500_000] {
        assert_eq!(parse(&nested(depth)).unwrap_err().why, "the activity nests deeper than the limit of 100 levels");
    }
    let fanned = |count| json!({"channels": (0..count).collect::<Vec<u32>>(), "activity": {}}).to_string();
    assert_eq!(message(&fanned(2000)).channels.len(), 2000);
    assert_eq!(parse(&fanned(2001)).unwrap_err().why, "the message names more than the limit of 2000 channels");
}

#[test]
fn a_receipt_is_read_also_through_sns() {
    let body = r#"{"tenant":"acme","receipt":{"provider_id":"wamid.1","status":"failed","error":"no\nsuch user"}}"#;
    for body in [body.to_string(), wrapped(body)] {
        let Ok(Intake::Receipt { tenant, receipt }) = parse(&body) else { panic!("{body}") };
        assert_eq!((tenant.as_deref(), receipt.status), (Some("acme"), ReceiptStatus::Failed));
        assert_eq!((receipt.provider_id.as_deref(), receipt.error.as_deref()), (Some("wamid.1"), Some("no such user")));
    }
}

#[test]
fn our_message_is_unwrapped_from_sns_and_keeps_its_own_id() {
    let own = message(&wrapped(r#"{"id":"evt-1","channel":"orders","activity":{"n": 1.10}}"#));
    assert_eq!(body_of(&own), r#"{"id":"evt-1","channel":"orders","activity":{"n": 1.10}}"#);
    assert_eq!(message(&wrapped(r#"{"activity":{}}"#)).id.unwrap(), "sns-1");
    let body = &wrapped(r#"{"tenant":"acme","channels":[],"activity":{}}"#);
    assert_eq!((parse(body).unwrap_err().id.as_deref(), owner(body).as_deref()), (Some("sns-1"), Some("acme")));
}

#[test]
fn what_only_looks_like_sns_is_left_alone() {
    let notification = wrapped("hello");
    assert_eq!(message(&format!(r#"{{"activity":{notification}}}"#)).activity.as_str(), notification);
    let partial = r#"{"Type":"Notification","Message":"{\"activity\":{}}"}"#;
    assert_eq!(message(partial).activity.as_str(), partial);
}

#[test]
fn any_other_sns_message_is_an_activity_for_the_rules() {
    for object in [r#"{"id":7, "total":1.10}"#, r#"{"channel":"web","tenant":"x"}"#, r#"{"receipt":"r-1"}"#] {
        let read = message(&wrapped(object));
        assert!(!read.bare);
        assert_eq!(body_of(&read), format!(r#"{{"id":"sns-1","activity":{object}}}"#));
    }
    let text = r#"{"type":"sns.notification","text":"disk full","subject":"News","topic":"arn:aws:sns:us-east-1:000000000000:shop"}"#;
    assert_eq!(message(&wrapped("disk full")).activity.as_str(), text);
}

#[test]
fn a_raw_sns_message_is_a_bare_activity_whose_id_is_no_key() {
    let read = message(r#"{"id":7,"type":"order.paid"}"#);
    assert_eq!((read.bare, read.id, read.activity.as_str()), (true, None, r#"{"id":7,"type":"order.paid"}"#));
}

#[test]
fn an_eventbridge_event_gives_its_id_and_its_type() {
    let typed = EVENT.replace("}}", r#"},"type":"Order Paid"}"#);
    let read = message(EVENT);
    assert_eq!((read.id.as_deref(), read.bare, read.activity.as_str()), (Some("6a7e8feb"), false, typed.as_str()));
    let through_sns = message(&wrapped(EVENT));
    assert_eq!((through_sns.id.as_deref(), through_sns.activity.as_str()), (Some("sns-1"), typed.as_str()));
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn a_message_reads_back_as_written_with_or_without_sns(activity in generated::object(), id in generated::text()) {
        let body = format!(r#"{{"id":{},"tenant":"acme","channels":["a","b"],"activity":{activity}}}"#, json!(id + "!"));
        prop_assert_eq!(&body_of(&message(&body)), &body);
        prop_assert_eq!(&body_of(&message(&wrapped(&body))), &body);
    }

    #[test]
    fn only_brackets_outside_strings_count_as_nesting(
        levels in prop::collection::vec((generated::text(), any::<bool>()), 98..102),
    ) {
        let inner = levels.iter().fold(json!("[{"), |inner, (text, list)| match list {
            true => json!([text, inner, text]),
            false => json!({text: inner, "z": text}),
        });
        // Twice, so that the second goes wrong if the first does not end at the depth where it began.
        let body = json!({"activity": {"a": inner, "b": inner}}).to_string();
        prop_assert_eq!(parse(&body).is_ok(), levels.len() < 100);
    }

    #[test]
    fn an_activity_has_the_digest_of_its_text(text in generated::object()) {
        prop_assert_eq!(ActivityRef::of_activity(&Activity::parse(&text).unwrap()), ActivityRef::of(&text));
    }

    #[test]
    fn the_event_type_is_the_last_type_at_the_top(
        around in [generated::object(), generated::object()],
        text in generated::text(),
        key in r#" ?"(type|t\\u0079pe|types)"\n?"#,
    ) {
        let ([before, after], text) = (around, json!(text));
        let of = |json: &str| Labels::default().of(&Activity::parse(json).unwrap()).event_type;
        prop_assert_eq!(of(&before), None);
        let last = format!(r#"{{"type":"a",{text}:{text},"x":{before},{key}: "b, c: d}}" ,"y":[{after},{{"type":"e"}}] }}"#);
        prop_assert_eq!(of(&last), Some(if key.contains("types") { "a" } else { "b, c: d}" }.into()));
    }

    #[test]
    fn a_damaged_body_is_a_sound_message_or_has_a_reason(
        body in prop_oneof![
            damaged(r#"{"id":"e-1","tenant":"acme","channels":["a",2],"activity":{"text":"é","n":[1.10]}}"#),
            damaged(EVENT),
        ],
        through_sns: bool,
    ) {
        match parse(&if through_sns { wrapped(&body) } else { body }) {
            Ok(Intake::Message(read)) => prop_assert_eq!(body_of(&message(&body_of(&read))), body_of(&read)),
            Ok(receipt) => prop_assert!(false, "{receipt:?}"),
            Err(fault) => prop_assert!(!fault.why.is_empty() && !fault.why.contains('\n')),
        }
    }
}
