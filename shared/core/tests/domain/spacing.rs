//! The same JSON in other spacing.

use doorstep_core::domain::{activity::Activity, ids, json::compact, record::ActivityRef};

#[test]
fn only_the_space_between_tokens_goes() {
    for (text, wanted) in [
        (" {\"a b\" :\t[1.10 ,\r\n\"c\\\" d\" ] } ", r#"{"a b":[1.10,"c\" d"]}"#),
        (r#"{"\\" : " "}"#, r#"{"\\":" "}"#),
        (r#"{"é":1}"#, r#"{"é":1}"#),
    ] {
        assert_eq!(compact(text), wanted);
    }
}

#[test]
fn other_spacing_is_the_same_json_and_other_text() {
    let texts = [r#"{"a":"b c"}"#, r#"{ "a": "b c" }"#, r#"{"a" :"b c"}"#, r#"{"a":"bc"}"#];
    let [tight, loose, odd, other] = &texts.map(ActivityRef::of);
    assert!(tight.is_same_json(loose) && loose.is_same_json(odd) && !tight.is_same_json(other));
    assert!(loose.is_same_text(loose) && !tight.is_same_text(loose) && !loose.is_same_text(odd));

    // What earlier releases stored is of the text as it is.
    let earlier = |text| ActivityRef { digest: ids::hash(&[text], 16), ..ActivityRef::of(text) };
    assert_eq!(earlier(texts[0]), *tight);
    assert!(earlier(texts[1]).is_same_text(loose) && earlier(texts[1]).is_same_json(loose));
}

#[test]
fn one_blank_is_found_wherever_it_falls_in_a_word() {
    for (width, blank) in (0..24).flat_map(|width| [" ", "\t", "\n", "\r"].map(|blank| (width, blank))) {
        for string in ["a b", r#"a\" b"#, r"a b\\"] {
            let head = format!(r#"{{"{}{string}":"#, "k".repeat(width));
            let (spaced, tight) = (format!("{head}{blank}123456789}}"), format!("{head}123456789}}"));
            assert_eq!(compact(&spaced), tight);
            assert!(matches!(compact(&tight), std::borrow::Cow::Borrowed(_)));
            // An activity finds its spacing while it is checked, and deep inside it that goes a word at a time.
            for text in [format!(r#"{{"a":[[{spaced}]]}}"#), spaced, tight, format!("{{{blank}}}")] {
                assert_eq!(ActivityRef::of_activity(&Activity::parse(&text).unwrap()), ActivityRef::of(&text));
            }
        }
    }
}
