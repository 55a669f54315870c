//! The six built-in steps.

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::{
    generated::{self, seeded},
    steps::{check, run},
};

fn text_after(step: Value, text: &str) -> String {
    let sent = run(json!([step]), &json!({"text": text}).to_string()).unwrap();
    serde_json::from_str::<Value>(&sent).unwrap()["text"].as_str().unwrap().into()
}

#[test]
fn no_steps_leave_every_byte() {
    let activity = r#"{"z":1, "a":"\u00e9<&>","n":1.10}"#;
    assert_eq!(run(json!([]), activity).unwrap(), activity);
}

#[test]
fn a_prefix_keeps_every_digit_and_the_key_order() {
    let activity = r#"{"text":"hi","id":9007199254740993,"big":123456789012345678901234567890}"#;
    let sent = run(json!([{"type": "add_prefix", "prefix": "[shop] "}]), activity).unwrap();
    assert_eq!(sent, activity.replace("hi", "[shop] hi"));
}

#[test]
fn a_missing_or_null_text_counts_as_empty() {
    let steps = json!([{"type": "add_prefix", "prefix": "<"}, {"type": "add_suffix", "suffix": ">"}]);
    for (activity, sent) in [
        ("{}", r#"{"text":"<>"}"#),
        (r#"{"a":1}"#, r#"{"a":1,"text":"<>"}"#),
        (r#"{"text":null,"a":1}"#, r#"{"text":"<>","a":1}"#),
    ] {
        assert_eq!(run(steps.clone(), activity).unwrap(), sent);
    }
}

#[test]
fn a_text_that_is_not_a_string_halts() {
    for step in [
        json!({"type": "add_prefix", "prefix": "x"}),
        json!({"type": "content_filter", "block_patterns": ["x"]}),
        json!({"type": "truncate_text", "max_length": 3}),
    ] {
        let error = run(json!([step]), r#"{"text":["x"]}"#).unwrap_err();
        assert_eq!(error, "halted: the activity's `text` is not a string");
    }
}

#[test]
fn replacing_is_literal_and_takes_every_occurrence() {
    let step = json!({"type": "text_replace", "pattern": "a.", "replacement": "$0"});
    assert_eq!(text_after(step, "a.ab a."), "$0ab $0");
}

#[test]
fn truncating_splits_no_grapheme_at_any_length() {
    let cut = |text, length| text_after(json!({"type": "truncate_text", "max_length": length, "ellipsis": "…"}), text);
    assert_eq!([1, 2, 3, 4, 5].map(|length| cut("aé😀b", length)), ["…", "a…", "aé…", "aé😀b", "aé😀b"]);
    assert_eq!([1, 2, 3].map(|length| cut("👨‍👩‍👧‍👦👨‍👩‍👧‍👦!", length)), ["…", "👨‍👩‍👧‍👦…", "👨‍👩‍👧‍👦👨‍👩‍👧‍👦!"]);
}

#[test]
fn an_ellipsis_that_does_not_fit_is_left_out() {
    let cut = |length| text_after(json!({"type": "truncate_text", "max_length": length}), "aé😀bc");
    assert_eq!([1, 2, 3, 4, 5].map(cut), ["a", "aé", "...", "a...", "aé😀bc"]);
}

#[test]
fn metadata_is_merged_shallowly_and_the_step_wins() {
    let steps = json!([{"type": "set_metadata", "values": {"a": {"y": 2}, "new": true}}]);
    let sent = run(steps.clone(), r#"{"metadata":{"z":1.10,"a":{"x":1}},"n":1e400}"#).unwrap();
    assert_eq!(sent, r#"{"metadata":{"z":1.10,"a":{"y":2},"new":true},"n":1e400}"#);
    assert_eq!(run(steps.clone(), "{}").unwrap(), r#"{"metadata":{"a":{"y":2},"new":true}}"#);
    assert_eq!(run(steps, r#"{"metadata":7}"#).unwrap_err(), "halted: the activity's `metadata` is not an object");
}

#[test]
fn the_filter_sees_through_escapes_and_ignores_case_only_when_asked() {
    let filter = |ignore_case, activity| {
        let step = json!({"type": "content_filter", "block_patterns": ["spam", "straße"], "ignore_case": ignore_case});
        run(json!([step]), activity)
    };
    assert_eq!(filter(false, r#"{"text":"no \u0073pam"}"#).unwrap_err(), "halted: content blocked by filter");
    assert!(filter(false, r#"{"text":"SPAM","other":"spam"}"#).is_ok());
    assert!(filter(true, r#"{"text":"SPAM"}"#).is_err());
    assert!(filter(true, r#"{"text":"STRASSE"}"#).is_err());
    assert!(filter(true, "{}").is_ok());
}

#[test]
fn wrong_steps_are_refused_on_save() {
    for (step, refusal) in [
        (json!({"type": "add_prefx"}), ".type: unknown type `add_prefx`: use one of add_prefix, add_suffix,"),
        (json!({"type": "add_prefix"}), ": missing key `prefix`"),
        (json!({"type": "add_suffix", "suffix": [7]}), ".suffix: found a list, expected a string"),
        (json!({"type": "add_suffix", "suffix": "", "prefix": ""}), ".prefix: unknown key"),
        (json!({"type": "text_replace", "pattern": "", "replacement": "x"}), ".pattern: must not be empty"),
        (json!({"type": "truncate_text", "max_length": 0}), ".max_length: must be at least 1"),
        (json!({"type": "truncate_text", "max_length": -1}), ".max_length: invalid value"),
        (json!({"type": "set_metadata", "values": []}), ".values: found a list, expected a mapping"),
        (json!({"type": "content_filter", "block_patterns": []}), ".block_patterns: must hold at least one"),
        (json!({"type": "content_filter", "block_patterns": ["a", ""]}), ".block_patterns: an empty pattern"),
    ] {
        let error = check(json!([{"type": "add_prefix", "prefix": "", "required": true}, step])).unwrap_err();
        assert!(error.starts_with(&format!("transformations[1]{refusal}")), "{error}");
    }
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn a_step_changes_the_text_and_no_other_byte(
        other in generated::object(), text in generated::text(), added in generated::text(),
    ) {
        let activity = |text: String| format!(r#"{{ "a" :{other}, "text": {} ,"z":{other}}}"#, json!(text));
        let steps = json!([{"type": "add_prefix", "prefix": added}, {"type": "add_suffix", "suffix": added}]);
        prop_assert_eq!(run(steps, &activity(text.clone())), Ok(activity(format!("{added}{text}{added}"))));
    }

    #[test]
    fn a_truncated_text_is_whole_graphemes_within_the_limit(
        graphemes in prop::collection::vec(prop::sample::select(vec!["a", "e\u{301}", "👨‍👩‍👧", "🇳🇴", "\r\n"]), 0..9),
        length in 1..10usize,
    ) {
        let cut = text_after(json!({"type": "truncate_text", "max_length": length, "ellipsis": "~"}), &graphemes.concat());
        let expected = if graphemes.len() <= length { graphemes.concat() } else { graphemes[..length - 1].concat() + "~" };
        prop_assert_eq!(cut, expected);
    }

    #[test]
    fn the_filter_blocks_what_a_replacement_puts_in(before in generated::text(), word in generated::text()) {
        let word = format!("<{word}>");
        let steps = json!([
            {"type": "text_replace", "pattern": "@", "replacement": word},
            {"type": "content_filter", "block_patterns": [word]},
        ]);
        let blocked = |text: String| run(steps.clone(), &json!({"text": text}).to_string()).is_err();
        prop_assert!(blocked(before.clone() + "@") && !blocked(before));
    }

    #[test]
    fn metadata_keeps_the_spelling_of_what_it_had(old in generated::object()) {
        let sent = run(json!([{"type": "set_metadata", "values": {"new": 1}}]), &format!(r#"{{"metadata":{old}}}"#));
        let kept = format!("{}{}", &old[..old.len() - 1], if old == "{}" { "" } else { "," });
        prop_assert_eq!(sent, Ok(format!(r#"{{"metadata":{kept}"new":1}}}}"#)));
    }
}
