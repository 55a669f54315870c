//! Attributes, traces and CloudEvents.

use doorstep_core::domain::{
    limits,
    message::{Attributes, Intake, Message},
    rules::{self, Rule},
};
use serde_json::{Value, json};

const TRACE: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

fn read(body: &Value) -> (Message, Attributes) {
    let Ok((Intake::Message(message), attributes, _)) = Intake::read(&body.to_string()) else { panic!("{body}") };
    (message, attributes)
}

fn through_sns(message: &Value, attributes: Value) -> Value {
    json!({"Type": "Notification", "MessageId": "sns-1", "TopicArn": "t", "Message": message.to_string(), "MessageAttributes": attributes})
}

#[test]
fn a_rule_matches_on_snss_attributes_and_the_body_is_unchanged() {
    let typed = |kind, value| json!({"Type": kind, "Value": value});
    let given = json!({"a.b": typed("String", "7"), "total": typed("Number.int", "1200"), "tags": typed("String.Array", r#"["eu"]"#)});
    let (message, attributes) = read(&through_sns(&json!({"n": 1}), given));
    assert_eq!(
        (message.activity.as_str(), json!(attributes)),
        (r#"{"n":1}"#, json!({"a.b": "7", "total": 1200, "tags": ["eu"]}))
    );
    let matches = |when: Value| {
        let rule =
            Rule::parse(&json!({"id": "r", "channels": ["a"], "when": when})).map_err(|fault| fault.to_string())?;
        Ok::<_, String>(rules::route(&[rule], &message.activity, &attributes).matched())
    };
    assert_eq!(matches(json!({"attribute": "a.b", "op": "eq", "value": "7"})), Ok(true));
    assert_eq!(matches(json!({"attribute": "a.b", "op": "gt", "value": 5})), Ok(true));
    assert_eq!(matches(json!({"attribute": "total", "op": "lt", "value": 1000})), Ok(false));
    assert_eq!(matches(json!({"field": "total", "op": "exists"})), Ok(false));
    assert_eq!(
        matches(json!({"field": "n", "attribute": "n", "op": "exists"})),
        Err("when: needs either `field` or `attribute`".into())
    );
    assert_eq!(
        matches(json!({"field": "n", "op": "glob", "value": []})),
        Err("when.value: `glob` needs a string".into())
    );
}

#[test]
fn a_messages_own_attributes_win_and_are_written_back() {
    let own = json!({"activity": {}, "attributes": {"a": "own", "list": [1]}});
    let outer = json!({"a": {"Type": "String", "Value": "outer"}, "b": {"Type": "String", "Value": "outer"}});
    let (message, attributes) = read(&through_sns(&own, outer));
    assert_eq!(json!(attributes), json!({"a": "own", "b": "outer", "list": [1]}));
    assert_eq!(read(&serde_json::from_str(&message.to_body(&attributes, &Default::default())).unwrap()).1, attributes);
    assert!(read(&json!({"attributes": {"a": 1}})).1.is_empty() && !attributes.is_empty());
    for wrong in [json!([]), json!({"a": {}}), json!({"a": [[]]})] {
        assert!(
            Intake::read(&json!({"activity": {}, "attributes": wrong}).to_string())
                .unwrap_err()
                .why
                .starts_with("`attributes`")
        );
    }
}

#[test]
fn a_delivery_keeps_only_a_sound_trace() {
    let kept =
        |text: &str| json!(Attributes::typed([("TraceParent", "String", text), ("a", "String", "b")]).for_delivery());
    assert_eq!(kept(&format!(" {}", TRACE.to_uppercase())), json!({"traceparent": TRACE}));
    let no_parent = TRACE.replace("b7ad6b7169203331", "0000000000000000");
    for wrong in ["", &TRACE[1..], &TRACE.replace("00-", "ff-"), &TRACE.replace('c', "\n"), &no_parent] {
        assert_eq!(kept(wrong), json!({}), "{wrong}");
    }
    let of = |bytes| Attributes::typed([("traceparent", "String", TRACE), ("a", "String", &"a".repeat(bytes))]);
    assert_eq!((limits::KEPT_ATTRIBUTE_BYTES, of(65_000).for_routing()), (65_536, of(65_000)));
    assert_eq!(of(66_000).for_routing(), of(0).for_delivery());
}

#[test]
fn a_cloud_event_is_known_by_its_source_and_id() {
    let event = |source: &str, id: Value| json!({"specversion": "1.0", "type": "order.paid", "source": source, "id": id, "traceparent": TRACE, "tenant": "acme", "data": {}});
    let plain = event("/shop", json!("A-1"));
    for body in [plain.clone(), through_sns(&plain, json!({}))] {
        let (message, attributes) = read(&body);
        assert_eq!(
            (message.id.unwrap(), message.tenant.unwrap(), message.bare),
            ("/shop A-1".into(), "acme".into(), false)
        );
        assert_eq!((message.activity.as_str(), attributes.traceparent().unwrap()), (&*plain.to_string(), TRACE.into()));
    }
    let long = "/".repeat(300);
    let [one, other] = [1, 2].map(|id| read(&event(&long, json!(id))).0.id.unwrap());
    assert!(one != other && one.len() <= limits::MESSAGE_ID_BYTES);
    assert!(read(&json!({"type": "a", "source": "b", "id": "c"})).0.bare);
    let mut misnamed = plain;
    misnamed["tenant"] = json!("a/b");
    assert_eq!(Intake::read(&through_sns(&misnamed, json!({})).to_string()).unwrap_err().id.unwrap(), "/shop A-1");
}
