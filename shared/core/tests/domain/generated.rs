//! Seeded inputs for the property tests.

use proptest::{
    collection::{btree_map, vec},
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde_json::Value;

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Text with quotes, escapes and graphemes of several code points.
pub fn text() -> impl Strategy<Value = String> {
    let pieces = vec!["a", "b", " ", "\"", "\\", "\r\n", "\0", "é", "e\u{301}", "😀", "👨‍👩‍👧", "🇳🇴", "ß", "{", "]"];
    vec(prop::sample::select(pieces), 0..10).prop_map(|pieces| pieces.concat())
}

/// A JSON object in spellings that no serializer would choose.
pub fn object() -> impl Strategy<Value = String> {
    let leaf = prop_oneof![
        "-?(0|[1-9][0-9]{0,24})(\\.[0-9]{1,20})?([eE][+-]?[0-9]{1,3})?",
        "null|true|false|-0|1\\.10|10\\.00",
        r#""([a-c]|\\u00e9|\\/|\\n|\\ud83d\\ude00|\\ud800){0,4}""#,
        text().prop_map(|text| Value::from(text).to_string()),
    ];
    object_of(leaf.prop_recursive(3, 24, 4, |value| {
        prop_oneof![vec(value.clone(), 0..4).prop_map(|items| format!("[{} ]", items.join(",\n"))), object_of(value)]
    }))
}

fn object_of(value: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    let fields = btree_map("[a-d]|[0-9]{1,2}|__proto__|toJSON|length", value, 0..5);
    let fields = fields.prop_map(|fields| fields.iter().map(|(key, value)| format!("\"{key}\":{value}")).collect());
    Strategy::prop_shuffle(fields).prop_map(|fields: Vec<String>| format!("{{{}}}", fields.join(",")))
}
