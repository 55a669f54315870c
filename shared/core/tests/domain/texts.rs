//! Text in and out: activities, lines for people, words, and errors.

use doorstep_core::{
    Error, Fault,
    domain::{
        activity::Activity,
        error::with_causes,
        limits,
        message::owner,
        status::{ChannelChange, Reason, Status},
        text::{one_line, sqs_safe_json},
    },
    middleware::Options,
};
use serde_json::json;

#[test]
fn a_field_is_spliced_in_and_every_other_byte_stays() {
    let with_text = |json: &str| Activity::parse(json).unwrap().with("text", "new").unwrap();
    assert_eq!(with_text(r#"{"a": 1.10, "text" : "old", "z":[]}"#).as_str(), r#"{"a": 1.10, "text" : "new", "z":[]}"#);
    assert_eq!(
        (with_text("{ }").to_raw().get(), with_text(r#"{"a":1}"#).as_str()),
        (r#"{ "text":"new"}"#, r#"{"a":1,"text":"new"}"#)
    );
    assert_eq!((with_text("{}").text(), Activity::parse("{}").unwrap().text()), (Ok(Some("new".into())), Ok(None)));
}

#[test]
fn a_line_is_cut_to_its_bytes_and_holds_nothing_that_sqs_refuses() {
    assert_eq!([one_line(" a\nb\u{FFFF}c ", 7), one_line("éééé", 8), one_line("éééé", 7)], ["a b c", "éééé", "éé…"]);
    assert_eq!([sqs_safe_json("\"\u{FFFE}\""), sqs_safe_json("\"é\"")], [r#""\ufffe""#, "\"é\""]);
}

#[test]
fn words_are_read_as_typed() {
    assert_eq!((" Unknown-Channel".parse(), "SENT".parse()), (Ok(Reason::UnknownChannel), Ok(Status::Sent)));
    assert_eq!(
        [Reason::IdConflict.as_str(), Status::Paused.as_str(), ChannelChange::Opened.name()],
        ["id_conflict", "paused", "channel.opened"]
    );
    assert!("gone".parse::<Status>().unwrap_err().contains("use pending, paused"));
}

#[test]
fn an_error_names_its_causes_and_never_a_value() {
    assert_eq!(with_causes(&Error::machinery("read", "no disk")), "could not read: no disk");
    let options = |value| Options(json!({"n": value}).as_object().unwrap().clone());
    let wrong = |value| options(value).parse::<std::collections::BTreeMap<String, u32>>().unwrap_err().to_string();
    for (value, found) in
        [(json!("s3cret"), "text"), (json!(1.5), "a number"), (json!([]), "a list"), (json!({}), "a mapping")]
    {
        assert_eq!(wrong(value), format!("n: found {found}, expected a whole number"));
    }
    assert_eq!(Fault::parse::<Vec<u8>>(&json!(true)).unwrap_err().cause, "found boolean `true`, expected a list");
    assert_eq!(Fault::parse::<Options>(&json!("x")).unwrap_err().cause, "found text, expected a mapping");
}

#[test]
fn a_body_has_an_owner_only_if_it_plainly_says_so() {
    let wrapped =
        |inner: &str| json!({"Type": "Notification", "MessageId": "1", "TopicArn": "t", "Message": inner}).to_string();
    for (body, expected) in [
        ("\u{FEFF}{\"tenant\":\"acme\",\"x\":1}", Some("acme")),
        (r#"{"tenant":null,"x":1}"#, Some("default")),
        (r#"{"tenant":"acme","#, None),
        (r#"{"tenant":"a b"}"#, None),
        (r#"{"TenantId":"acme"}"#, None),
    ] {
        assert_eq!((owner(body).as_deref(), owner(&wrapped(body)).as_deref()), (expected, expected), "{body}");
    }
}

#[test]
fn the_limits_are_those_of_the_manual() {
    let bytes = [limits::MESSAGE_BYTES, limits::TRANSFORMED_BYTES, limits::DOCUMENT_BYTES, limits::CONFIG_FILE_BYTES];
    assert_eq!(bytes, [1 << 20, 2 << 20, 256 << 10, 16 << 20]);
}

#[test]
fn the_schemas_say_what_the_json_is() {
    use utoipa::PartialSchema;
    let (status, condition) = (json!(Status::schema()), json!(doorstep_core::domain::rules::Condition::schema()));
    assert_eq!((&status["type"], &status["enum"][0]), (&json!("string"), &json!("pending")));
    assert_eq!((&condition["type"], &condition["additionalProperties"]), (&json!("object"), &json!(true)));
}
