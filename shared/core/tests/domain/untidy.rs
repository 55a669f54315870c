//! Files and activities as people and their programs really write them.

use doorstep_core::{
    Fault,
    domain::{
        activity::Activity,
        channel::{Channel, Scheme, Tracking},
        config::Config,
        json, loose,
        rules::{self, Rule},
    },
};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::generated::seeded;

fn parse(text: &str) -> Result<Config, String> {
    let variables = |name: &str| match name {
        "EIGHT" => Some("8".to_string()),
        "UNSET" => None,
        _ => Some(String::new()),
    };
    Config::parse(text, None, &variables).map_err(|error| error.to_string())
}

fn channel(keys: &str) -> Channel {
    parse(&format!("\u{FEFF}# é\nchannels:\n  - {{id: a, {keys}}}")).unwrap().channels.remove(0)
}

fn matches(when: &str, activity: &str) -> bool {
    let rules = parse(&format!("rules: [{{id: r, channels: [a], when: {when}}}]")).unwrap().rules;
    rules::route(&rules, &Activity::parse(activity).unwrap(), &Default::default()).matched()
}

#[test]
fn where_text_is_meant_a_value_stays_as_typed() {
    for typed in
        ["1.10", "2.0", "1e3", "0x1F", "+16505551234", "True", "1_000", "007", "123456789012345678901234", ".5"]
    {
        let channel = channel(&format!(
            "name: {typed}, config: {{headers: {{v: &v {typed}, w: *v}}}}, transformations: [{{type: add_prefix, prefix: {typed}}}]"
        ));
        let (headers, options) = (&channel.config["headers"], &channel.transformations[0].options.0);
        for value in [&headers["v"], &headers["w"], &options["prefix"], &json!(channel.name)] {
            assert_eq!(loose::text(value).unwrap(), typed);
        }
    }
    assert_eq!((channel("name: 2024").name.unwrap(), channel("tenant: 1.10").tenant), ("2024".into(), "1.10".into()));
    assert_eq!(channel("name: true").name.unwrap(), "true");
    assert!(matches("{field: v, op: glob, value: 1.10}", r#"{"v":"1.10"}"#));
    assert!(matches("{field: v, op: regex, value: 404}", r#"{"v":"a 404"}"#));
    assert!(matches("{field: v, op: contains, value: 404}", r#"{"v":"a 404"}"#));
    assert!(!matches("{field: v, op: contains, value: 404}", r#"{"v":"a 500"}"#));
}

#[test]
fn json_that_is_handed_on_or_compared_keeps_its_numbers() {
    let outside =
        channel("type: pager, config: {urgency: 0.50}, transformations: [{type: set_metadata, values: {n: 1.50}}]");
    assert_eq!([&outside.config["urgency"], &outside.transformations[0].options.0["values"]["n"]], [0.5, 1.5]);
    assert!(matches("{field: n, op: eq, value: 19.90}", r#"{"n":19.9}"#));
    assert_eq!(channel("config: {type: x, value: 1.10}").config["value"], "1.10");
}

#[test]
fn a_number_or_a_flag_can_be_spelled_any_way() {
    for eight in ["\"8\"", "8.0", "\"${EIGHT}\"", "\"${UNSET:-8}\"", "\"${EMPTY:-8}\"", "' 08'", "0x8", "+8", "8e0"] {
        let channel = channel(&format!(
            "index_shards: {eight}, circuit_breaker: {{failures: {eight}}}, retry_policy: {{max_attempts: {eight}}}"
        ));
        assert_eq!(
            (channel.retry_policy.max_attempts, channel.index_shards, channel.circuit_breaker.failures),
            (Some(8), 8, 8)
        );
        assert!(matches(&format!("{{field: n, op: gt, value: {eight}}}"), r#"{"n":10}"#), "{eight}");
    }
    for (word, on) in
        [("'true'", true), ("TRUE", true), ("yes", true), ("1", true), ("False", false), ("Off", false), ("0", false)]
    {
        let channel = channel(&format!("circuit_breaker: {word}, transformations: [{{type: x, required: {word}}}]"));
        assert_eq!((channel.circuit_breaker.enabled, channel.transformations[0].required), (on, on), "{word}");
        assert_eq!(matches(&format!("{{field: n, op: exists, value: {word}}}"), r#"{"n":1}"#), on);
    }
    let channel = channel("tracking: Full, retry_policy: {jitter: 0.50, retry_on: [404.0]}");
    assert_eq!(
        (channel.tracking, json!(channel.retry_policy)),
        (Some(Tracking::Full), json!({"jitter": 0.5, "retry_on": [404]}))
    );
    let rule =
        Rule::parse(&json!({"id": "r", "channels": [], "stop_processing": "true", "priority": "-9007199254740993"}))
            .unwrap();
    assert_eq!((rule.stop_processing, rule.priority), (true, -9_007_199_254_740_993));
}

#[test]
fn what_is_no_number_or_flag_is_still_refused() {
    let padded = format!("retry_policy: {{max_attempts: '{}8'}}", "0".repeat(64));
    for keys in [
        "retry_policy: {max_attempts: 8.5}",
        "retry_policy: {max_attempts: eight}",
        "retry_policy: {jitter: NaN}",
        "circuit_breaker: 2",
        &padded,
    ] {
        assert!(parse(&format!("channels: [{{id: a, {keys}}}]")).is_err(), "{keys}");
    }
    assert!(Fault::parse::<i64>(&json!(9.1e15)).is_err());
    assert_eq!(Fault::parse::<u8>(&json!(format!("{}8", "0".repeat(63)))), Ok(8));
}

#[test]
fn an_outside_middlewares_maps_are_read_as_serde_json_reads_them() {
    use std::collections::BTreeMap;
    assert_eq!(Fault::parse(&json!({"7": 1})), Ok(BTreeMap::from([(7, 1)])));
    assert_eq!(Fault::parse(&json!({"true": 1})), Ok(BTreeMap::from([(true, 1)])));
    assert_eq!(Fault::parse(&json!({"a": "1"})), Ok(BTreeMap::from([("a".to_string(), 1)])));
}

#[test]
fn an_empty_credential_is_refused_and_any_other_empty_variable_is_a_warning() {
    let file = |keys: &str| parse(&format!("channels:\n  - {{id: a, {keys}}}"));
    for (keys, name) in [
        ("config: {headers: {Authorization: 'Bearer ${T}'}}", "T"),
        ("config: {headers: {X-Shop: '${API_TOKEN:-}'}}", "API_TOKEN"),
        ("config: {oauth2: {client_secret: '${S}'}}", "S"),
        ("config: {url: 'https://ann:${P}@a.test/'}", "P"),
        ("config: {url: 'https://a.test/?a=1&key=${K}'}", "K"),
        ("secret: '${S}'", "S"),
    ] {
        let refusal = file(keys).unwrap_err();
        assert!(refusal.starts_with("line 2: ") && refusal.contains(&format!("variable {name} is empty")), "{refusal}");
    }
    for keys in ["config: {url: 'https://a.test/${STAGE}/a@b'}", "config: {to: '${BOX}a@b.test'}", "name: '${KEYNOTE}'"]
    {
        let warnings = file(keys).unwrap().warnings();
        assert!(warnings.len() == 1 && warnings[0].starts_with("line 2: channel `a`: "), "{warnings:?}");
    }
    assert_eq!(file("name: 'a${STAGE:-}${EIGHT}'").unwrap().warnings(), [""; 0]);
    assert_eq!(channel("name: '${EIGHT:-9} ${UNSET:-a:-b}'").name.unwrap(), "8 a:-b");
    assert!(file("name: '${UNSET:-${EIGHT}}'").unwrap_err().contains("write a variable as"));
}

#[test]
fn half_an_emoji_hides_nothing() {
    let text = r#"{"\ud83d":1,"text":"Great \ud83d","a":{"\udc00":1,"b":["\\ud83d\ude00"]}}"#;
    assert!(matches("{field: text, op: contains, value: Great}", text));
    assert!(matches(r#"{field: a.b.0, op: eq, value: "\\ud83d\uFFFD"}"#, text));
    let activity = Activity::parse(text).unwrap();
    assert_eq!(activity.text().unwrap().unwrap(), "Great \u{FFFD}");
    assert_eq!(activity.with("n", &1).unwrap().as_str(), text.replace("]}}", r#"]},"n":1}"#));
}

#[test]
fn a_secrets_prefix_tells_its_scheme() {
    assert_eq!([" whsk_a", "whsec_a"].map(Scheme::of), [Scheme::Ed25519, Scheme::Hmac]);
    assert_eq!([Scheme::Ed25519, Scheme::Hmac].map(Scheme::prefix), ["whsk_", "whsec_"]);
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn any_escapes_read_as_utf_16_does(units in prop::collection::vec(prop::sample::select(vec![0x5c, 0x75, 0xd83d, 0xde00]), 0..8)) {
        let spell = |unit: &u16| match unit { 0x5c => "\\\\".into(), 0x75 => "u".into(), _ => format!("\\u{unit:04X}") };
        let text = format!("\"{}\"", units.iter().map(spell).collect::<String>());
        prop_assert_eq!(json::parse::<Value>(&text).unwrap(), String::from_utf16_lossy(&units));
    }
}
