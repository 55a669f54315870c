//! The configuration file, as people save it and as they get it wrong.

use doorstep_core::domain::{channel::Tracking, config::Config, limits};
use proptest::prelude::*;
use serde_json::json;

use crate::{
    damage::damaged,
    generated::{self, seeded},
};

const FILE: &str = r#"# The shop
channels:
  - id: orders
    name: Order events
    tenant: acme
    config: {url: "https://example.com/hooks", headers: {X-Team: billing}}
    secret: ${SECRET}

    retry_policy: {max_attempts: 8}
    rate_limit: 50/s
    tracking: full
    transformations:
      - {type: add_prefix, prefix: "[shop] "}
      - type: script
        source: |
          const transform = a =>
            ({text: `${a.text}`})
rules:
  - {id: paid, tenant: acme, when: {field: type, op: eq, value: order.paid}, channels: [orders]}
tenants:
  - {id: acme, events_channel: orders}
"#;

fn parse_for(text: &str, tenant: Option<&str>) -> Result<Config, String> {
    let variables = |name: &str| (name == "SECRET").then(|| "whsec_s3cret: ${X}".to_string());
    Config::parse(text, tenant, &variables).map_err(|error| error.to_string())
}

fn parse(text: &str) -> Result<Config, String> {
    parse_for(text, None)
}

#[test]
fn a_file_gives_channels_rules_and_tenants() {
    let Config { channels, rules, tenants, .. } = parse(FILE).unwrap();
    let channel = &channels[0];
    assert_eq!((channel.key().to_string().as_str(), channel.display_name()), ("acme/orders", "Order events"));
    assert_eq!((channel.kind.as_str(), channel.tracking()), ("webhook", Tracking::Full));
    assert_eq!((channel.retry_policy.max_attempts, channel.rate_limit.unwrap().interval_us()), (Some(8), 20_000));
    assert_eq!(channel.secret.as_ref().unwrap().expose(), "whsec_s3cret: ${X}");
    assert_eq!(channel.transformations[1].options.0["source"], "const transform = a =>\n  ({text: `${a.text}`})\n");
    assert_eq!((rules[0].channels[0].as_str(), tenants[0].events_channel.as_deref()), ("orders", Some("orders")));
}

#[test]
fn a_bom_crlf_and_blank_lines_change_nothing() {
    let saved = |text: &str| format!("\u{FEFF}\n\n{text}\n  \n").replace('\n', "\r\n");
    assert_eq!(parse(&saved(FILE)).unwrap().channels, parse(FILE).unwrap().channels);
    let error = parse(&saved(&FILE.replace("50/s", "50"))).unwrap_err();
    assert!(error.starts_with("line 12: channel `orders`: rate_limit:"), "{error}");
}

#[test]
fn json_is_read_however_it_is_laid_out() {
    let file = json!({"channels": [{"id": "orders", "name": "a/😀", "config": {"headers": {"A": "007"}}}]});
    let pretty = serde_json::to_string_pretty(&file).unwrap();
    let tabbed = pretty.replace("  ", "\t").replace(": ", ":\t");
    let escaped = pretty.replace("/😀", r"\/\ud83d\ude00");
    for text in [file.to_string(), format!("\u{FEFF}{}", tabbed.replace('\n', "\r\n")), tabbed, escaped, pretty] {
        let channel = &parse(&text).unwrap().channels[0];
        assert_eq!((channel.display_name(), &channel.config["headers"]["A"]), ("a/😀", &json!("007")), "{text}");
    }
}

#[test]
fn what_yaml_could_misread_stays_as_typed() {
    let config = parse("channels:\n- {id: 007, name: no, circuit_breaker: off, transformations: }\n- id: 42").unwrap();
    let [first, second] = &config.channels[..] else { panic!("{config:?}") };
    assert_eq!((first.id.as_str(), first.display_name(), second.id.as_str()), ("007", "no", "42"));
    assert!(!first.circuit_breaker.enabled);
}

#[test]
fn variables_are_filled_into_text() {
    let config = parse("channels: [{id: a, name: '$5 <${SECRET}> $${SECRET}'}]").unwrap();
    assert_eq!(config.channels[0].display_name(), "$5 <whsec_s3cret: ${X}> ${SECRET}");
}

#[test]
fn an_anchor_can_hold_a_script_and_one_that_is_unused_needs_no_variables() {
    let text = "x-step: &step {type: script, source: 'const transform = a => ({t: `${a.t}`})'}\n\
        x-unused: ${UNSET}\nchannels: [{id: a, transformations: [*step]}]";
    assert!(parse(text).unwrap().channels[0].transformations[0].options.0["source"].to_string().contains("${a.t}"));
}

#[test]
fn thousands_of_channels_can_share_one_anchor() {
    let mut text =
        "x-base: &base\n  config: {url: 'https://example.com/', headers: {A: a, B: b}}\n  tracking: full\n  \
        retry_policy: {schedule: [5s, 5m, 2h, 10h]}\nchannels:\n  - {tracking: failures, <<: *base, id: own}\n"
            .to_string();
    text.extend((0..3000).map(|n| format!("  - <<: *base\n    id: c{n}\n")));
    let channels = parse(&text).unwrap().channels;
    assert_eq!((channels.len(), channels[0].tracking()), (3001, Tracking::Failures));
    assert_eq!((channels[3000].tracking(), &channels[3000].config), (Tracking::Full, &channels[0].config));
}

#[test]
fn files_that_expand_without_bound_are_refused() {
    let mut laughs = "x-0: &a0 [lol]\n".to_string();
    laughs.extend((1..12).map(|n| format!("x-{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))));
    let long = format!("x-a: &a {}\nx-b: [{}]\n", "x".repeat(100_000), "*a,".repeat(5000));
    for text in [laughs, long, format!("x-a: {}{}\n", "[".repeat(9000), "]".repeat(9000))] {
        let error = parse(&(text + "channels: []")).unwrap_err();
        assert!(error.contains("limit") && error.len() < 400, "{error}");
    }
    assert_eq!(parse(&" ".repeat((16 << 20) + 1)).unwrap_err(), "the file is over the limit of 16777216 bytes");
}

#[test]
fn an_error_names_the_line_the_entry_the_key_and_the_cause() {
    for (sound, wrong, error) in [
        ("name:", "nmae:", "line 4: channel `orders`: nmae: unknown key `nmae`"),
        ("id: orders", "id: my orders", "line 3: channel `my orders`: id: `my orders` is not a name"),
        ("id: orders", "type: webhook", "line 3: channels[0]: missing key `id`"),
        ("${SECRET}", "${UNSET}", "line 7: channel `orders`: secret: the environment variable UNSET is not set"),
        ("${SECRET}", "${SECRET", "line 7: channel `orders`: secret: write a variable as ${NAME}"),
        ("${SECRET}", "", "line 7: channel `orders`: secret: is empty"),
        ("attempts: 8", "attempts: 0", "line 9: channel `orders`: retry_policy.max_attempts: must be from 1 to 100"),
        ("50/s", "0/s", "line 10: channel `orders`: rate_limit: `0/s` is not a rate"),
        ("tracking: full", "tracking: all", "line 11: channel `orders`: tracking: unknown variant `all`"),
        ("tracking: full", "max_hold: 31d", "line 11: channel `orders`: max_hold: must be from 1s to 30d"),
        ("type: add_prefix, ", "", "line 13: channel `orders`: transformations[0]: missing key `type`"),
        ("op: eq", "op: is", "line 19: rule `paid`: when.op: unknown operator `is`"),
        (
            "order.paid",
            "123456789012345678901234567890",
            "line 19: rule `paid`: when.value: this number would be rounded",
        ),
        ("events_channel", "events", "line 21: tenant `acme`: events: unknown key"),
        ("rules:", "rule:", "line 18: rule: unknown key `rule`"),
    ] {
        let found = parse(&FILE.replacen(sound, wrong, 1)).unwrap_err();
        assert!(found.starts_with(error) && !found.contains('\n'), "{wrong}: {found}");
        assert!(!found.contains("retiring"), "a key that users may not set is offered: {found}");
    }
}

#[test]
fn every_wrong_entry_is_reported_in_order() {
    let error = parse("rules:\n- id: r\nchannels:\n- id: a\n- {id: a, tenant: other}\n- id: a").unwrap_err();
    let expected = [
        "line 2: rule `r`: missing key `channels`",
        "line 6: channel `a`: id: is a duplicate: an earlier entry has it",
    ];
    assert_eq!(error.lines().collect::<Vec<_>>(), expected);
}

#[test]
fn a_file_of_the_wrong_shape_is_refused() {
    for (text, error) in [
        ("", "the file is empty"),
        ("# nothing\n", "the file is empty"),
        ("- id: orders", "the file is a list: put it under `channels`"),
        ("channels:\n  id: orders", "line 1: channels: "),
        ("channels:\n- id: a\n  id: b", "line 3"),
        ("channels:\n- id: a\n name: b", "line 3"),
        ("channels: []\n---\nrules: []", "the file holds more than one YAML document"),
    ] {
        let found = parse(text).unwrap_err();
        assert!(found.contains(error), "{text}: {found}");
    }
}

#[test]
fn no_error_quotes_a_secret() {
    for line in [
        "secret: [s3cret]",
        "config: 31337",
        "config: 31337.5",
        "secret: 'whsec_s3cret",
        "secret: *s3cret",
        "secret: !s3cret",
        "secret: !!int s3cret",
        "secret: s3cret: x",
        "secret: ${s3cret!}",
        "secrett: s3cret",
        "secret: s3cret\n  secret: s3cret",
        "config: https://example.com/s3cret",
        "config: ${SECRET}",
        "retry_policy: {url:https://example.com/s3cret}",
        "retry_policy: {max_attempts: '${SECRET}'}",
    ] {
        let error = parse(&format!("channels:\n- id: a\n  {line}\n")).unwrap_err();
        assert!(error.contains("line ") && !error.contains("s3cret") && !error.contains("31337"), "{line}: {error}");
    }
    assert!(!format!("{:?}", parse(FILE).unwrap()).contains("s3cret"));
}

#[test]
fn a_file_read_for_one_tenant_cannot_name_another() {
    assert_eq!(parse_for("channels: [{id: a}]", Some("acme")).unwrap().channels[0].tenant, "acme");
    let error = parse_for(FILE, Some("other")).unwrap_err();
    assert_eq!(error.lines().filter(|line| line.ends_with("differs from --tenant")).count(), 3, "{error}");
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn any_text_survives_a_json_file(name in prop_oneof![generated::text(), "[^$]{0,8}"], pretty: bool) {
        let file = json!({"channels": [{"id": "a", "name": name}]});
        let config = parse(&if pretty { format!("{file:#}") } else { file.to_string() });
        // JSON is read as YAML, which wants these characters escaped.
        let unprintable = name.contains(|c| matches!(c, '\u{7f}'..='\u{9f}' | '\u{FFFE}' | '\u{FFFF}'));
        match config {
            Ok(config) => prop_assert_eq!(config.channels[0].display_name(), name),
            Err(error) => prop_assert!(unprintable && error.contains("unexpected character"), "{error}"),
        }
    }

    #[test]
    fn a_damaged_file_is_read_or_refused_with_a_line_and_without_the_secret(text in damaged(FILE)) {
        if let Err(error) = parse(&text) {
            prop_assert!(error.contains("line ") && !error.contains("s3cret"), "{error}");
        }
    }
}

#[test]
fn a_file_may_be_as_large_as_the_limit() {
    // The first line is refused, so the rest is never read.
    let of_size = |bytes| parse(&format!("]\n{}", " ".repeat(bytes - 2))).unwrap_err();
    assert!(of_size(limits::CONFIG_FILE_BYTES).starts_with("not valid YAML"));
    assert!(of_size(limits::CONFIG_FILE_BYTES + 1).contains("over the limit"));
}

#[test]
fn a_rule_has_its_place_in_the_file_unless_it_names_one() {
    let rules = parse("rules: [{id: a, channels: [c], position: 7}, {id: b, channels: [c]}]").unwrap().rules;
    assert_eq!([rules[0].position, rules[1].position], [7, 1]);
}

#[test]
fn a_variable_that_is_not_set_is_one_fault() {
    let error = parse("channels: [{id: a, rate_limit: '${UNSET}'}]").unwrap_err();
    assert_eq!(error, "line 1: channel `a`: rate_limit: the environment variable UNSET is not set");
}

#[test]
fn a_file_may_expand_in_proportion_to_its_size() {
    let file = format!("x-a: &a [{}]\nx-b: [{}]\nrules: []", "1,".repeat(500), "*a,".repeat(80));
    assert_eq!(parse(&file).map(drop), Ok(()));
}

#[test]
fn a_whole_number_of_64_bits_is_kept() {
    let rules = parse("rules: [{id: a, channels: [c], priority: 9007199254740993}]").unwrap().rules;
    assert_eq!(rules[0].priority, 9_007_199_254_740_993);
}
