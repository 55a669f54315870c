//! The `script` step: its contract, its sandbox, and what it does to numbers and key order.

use std::{
    thread,
    time::{Duration, Instant},
};

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::{
    generated::{self, seeded},
    steps::{self, check, result, run_with},
};

const CRASHED: &str = "halted: middleware crashed: script: ";
const WIDE: &str =
    r#"{"id":9007199254740993,"big":123456789012345678901234567890,"n":1.10,"far":1e400,"pi":3.14159265358979323846}"#;

fn chain(source: &str) -> Value {
    json!([{"type": "script", "source": source}])
}

/// The body starts on line 2.
fn function(body: &str) -> String {
    format!("function transform(a, channel) {{\n{body}\n}}")
}

fn run(body: &str, activity: &str) -> Result<String, String> {
    steps::run(chain(&function(body)), activity)
}

/// The crash's kind, and its reason as the record has it.
#[track_caller]
fn crash(body: &str, activity: &str) -> (&'static str, String) {
    let done = run_with(&doorstep_extensions::middleware(), chain(&function(body)), activity);
    let error = result(&done).unwrap_err();
    (done.exception.expect(&error).crash.kind, error.strip_prefix(CRASHED).unwrap().into())
}

#[test]
fn a_script_reshapes_the_activity_and_sees_the_channel_without_its_secrets() {
    let sent =
        run("return {text: `${a.user.name} paid ${a.total * 2}`, channel}", r#"{"user":{"name":"é"},"total":2.5}"#);
    let channel = r#"{"id":"orders","name":"Order events","tenant":"acme","type":"webhook"}"#;
    assert_eq!(sent.unwrap(), format!(r#"{{"text":"é paid 5","channel":{channel}}}"#));
}

#[test]
fn a_halt_holds_whatever_the_script_does_next() {
    for body in [
        "halt('not today')",
        "try { halt('not today') } catch {} return a",
        "try { halt('not today') } finally { return a }",
        "try { halt('not today') } catch { halt('another') }",
        "try { halt('not today') } catch { throw new Error('another') }",
        "try { halt('not today') } catch { for (;;) {} }",
    ] {
        let done = run_with(&doorstep_extensions::middleware(), chain(&function(body)), "{}");
        assert_eq!(result(&done).unwrap_err(), "halted: not today", "{body}");
        assert!(done.exception.is_none());
    }
    assert_eq!(run("halt()", "{}").unwrap_err(), "halted: the script gave no reason");
    assert_eq!(run("halt({code: 7})", "{}").unwrap_err(), r#"halted: {"code":7}"#);
}

#[test]
fn a_throw_is_a_crash_with_its_line() {
    for (body, reason) in [
        ("\nthrow new Error('boom')", "Error: boom (line 3)"),
        ("\n\nthrow 'boom'", "boom (line 4)"),
        ("throw {code: 7}", r#"{"code":7} (line 2)"#),
        ("\nreturn a.user.name", "TypeError: cannot read property 'name' of undefined (line 3)"),
        ("const f = () => {\nnope()\n}\n;[1].map(f)", "ReferenceError: nope is not defined (line 3)"),
    ] {
        assert_eq!(crash(body, "{}"), ("throw", reason.into()));
    }
    assert!(crash("JSON.parse('{')", "{}").1.ends_with("(line 2)"));
    assert!(crash("throw new Error('x'.repeat(9000))", "{}").1.ends_with("x… (line 2)"));
}

#[test]
fn an_endless_script_is_stopped_though_it_catches() {
    // The engine notes its place only at a call, so a loop without one is reported at its function's line.
    for (body, line) in [("for (;;) { try { for (;;) {} } catch {} }", 1), ("/^(a+)+$/.test('a'.repeat(60) + 'b')", 2)]
    {
        assert_eq!(crash(body, "{}"), ("timeout", format!("exceeded the time limit of 1s (line {line})")));
    }
}

/// Neighbours that wake between the kernel's ticks have their time charged to whatever runs at the tick.
#[test]
fn a_script_gets_its_whole_second_beside_restless_neighbours() {
    let stopped = thread::scope(|scope| {
        let scripts = [(); 2].map(|()| scope.spawn(|| crash("for (;;) {}", "{}")));
        thread::scope(|neighbours| {
            for _ in 0..3 {
                neighbours.spawn(|| {
                    while !scripts.iter().all(|script| script.is_finished()) {
                        thread::sleep(Duration::from_micros(50));
                        let woke = Instant::now();
                        while woke.elapsed() < Duration::from_micros(20) {}
                    }
                });
            }
        });
        scripts.map(|script| script.join().unwrap().1)
    });
    // Only the engine can name a line, and it stops the script by the exact clock.
    assert_eq!(stopped, ["exceeded the time limit of 1s (line 1)"; 2]);
}

#[test]
fn a_script_is_stopped_inside_a_built_in() {
    let searches = r#"const s = "a".repeat(8e6); for (;;) s.indexOf("ab")"#;
    let one_long_search = r#""a".repeat(8e6).indexOf("a".repeat(4e6) + "b")"#;
    for body in [searches, one_long_search] {
        assert_eq!(crash(body, "{}"), ("timeout", "exceeded the time limit of 1s".into()));
    }
    assert_eq!(check(chain(searches)).unwrap_err(), "transformations[0].source: exceeded the time limit of 1s");
    assert_eq!(run("return a", "{}").unwrap(), "{}");
}

#[test]
fn memory_is_limited() {
    let (kind, reason) = crash("const all = []; for (;;) all.push(new ArrayBuffer(1 << 20))", "{}");
    assert_eq!((kind, reason.as_str()), ("memory", "exceeded the memory limit of 32 MiB (line 2)"));
    // Filled to the brim, there is no room left for the error itself.
    let brim = "const most = new ArrayBuffer(31 << 20); for (let list = null; ; ) list = {list}";
    assert_eq!(crash(brim, "{}").0, "memory");
}

#[test]
fn the_stack_is_limited() {
    let overflow = ("stack", "exceeded the stack limit of 1 MiB (line 2)".to_string());
    assert_eq!(crash("return {a: transform(a)}", "{}"), overflow);
    assert_eq!(crash("const f = () => [1].map(f); f()", "{}"), overflow);
    assert_eq!(crash("JSON.parse('['.repeat(200000))", "{}"), overflow);
}

#[test]
fn there_is_no_io() {
    let names = "['require', 'fetch', 'process', 'std', 'os', 'print', 'console', 'setTimeout', 'XMLHttpRequest']";
    assert_eq!(
        run(&format!("return {{found: {names}.filter(name => name in globalThis)}}"), "{}").unwrap(),
        r#"{"found":[]}"#
    );
    assert!(check(chain("import * as os from 'os'; function transform(a) { return a }")).is_err());
}

#[test]
fn nothing_is_kept_between_deliveries() {
    let registry = doorstep_extensions::middleware();
    let source = "let n = 0; const transform = () => ({n: ++n, m: Math.seen = (Math.seen ?? 0) + 1})";
    for _ in 0..2 {
        assert_eq!(result(&run_with(&registry, chain(source), "{}")).unwrap(), r#"{"n":1,"m":1}"#);
    }
}

#[test]
fn a_script_that_cannot_work_is_refused_on_save() {
    assert_eq!(check(chain("const transform = a => a")), Ok(()));
    for (source, start, end) in [
        ("function transform(a) {\n  return a +;\n}", "SyntaxError: ", "(line 2)"),
        ("function transfrom(a) { return a }", "the script must define `function transform(", ""),
        ("const transform = 7", "the script must define", ""),
        ("", "the script must define", ""),
        ("\nnope(); function transform(a) { return a }", "ReferenceError: nope", "(line 2)"),
        ("halt('x'); function transform(a) { return a }", "halt() is called outside", ""),
        ("async function transform(a) { return a }", "`transform` cannot be async", ""),
        ("for (;;) {}", "exceeded the time limit", ""),
        ("(function f() { f() })()", "exceeded the stack limit", ""),
    ] {
        let error = check(chain(source)).unwrap_err();
        assert!(error.starts_with(&format!("transformations[0].source: {start}")) && error.ends_with(end), "{error}");
    }
}

#[test]
fn a_result_that_is_no_activity_is_named() {
    for (body, reason) in [
        ("a.text = 'x'", "`transform` returned nothing: return the activity"),
        ("return null", "`transform` returned null"),
        ("return 'text'", "`transform` returned a string"),
        ("return [a]", "`transform` returned an array"),
        ("return Promise.resolve(a).then(a => a)", "`transform` returned a promise"),
        ("return new Date(0)", "the activity must be a JSON object"),
        ("return {tags: new Set([1])}", "`tags` is of type Set"),
        ("return {text: 'x'.trim}", "`text` is of type Function"),
        ("return {at: new Date('soon')}", "RangeError"),
        ("a.self = a; return a", "the activity holds itself, or nests deeper than the limit of 100 levels"),
        ("return {all: Array(4e9).fill('x'.repeat(1e5), 0, 30)}", "the transformed activity is over the limit"),
    ] {
        let error = crash(body, "{}").1;
        assert!(error.starts_with(reason), "{body}: {error}");
    }
}

#[test]
fn dates_classes_and_undefined_are_written_as_json_does() {
    let body = "return {at: new Date(0), own: new (class { x = 1 }), gone: undefined, gap: [undefined], half: '😀'[0]}";
    let sent = r#"{"at":"1970-01-01T00:00:00.000Z","own":{"x":1},"gap":[null],"half":"\ud83d"}"#;
    assert_eq!(run(body, "{}").unwrap(), sent);
}

#[test]
fn an_unchanged_activity_keeps_every_byte() {
    let deepest = format!("{}1{}", r#"{"a":"#.repeat(100), "}".repeat(100));
    for activity in [WIDE, "{ \"z\" : -0.0,\n\"\\u0061\":\"\\u00e9\\/\", \"2\":[ 1E+2 ],\"z\":1e-400 }", &deepest] {
        assert_eq!(run("return a", activity).unwrap(), activity);
    }
}

#[test]
fn a_mebibyte_passes_through() {
    let item = format!(r#"{{"price":1.10,"note":"{}"}}"#, "x".repeat(1000));
    let items = vec![item; 1020].join(",");
    let sent = run("a.count = a.items.length; return a", &format!(r#"{{"items":[{items}]}}"#)).unwrap();
    assert!(sent == format!(r#"{{"items":[{items}],"count":1020}}"#));
}

#[test]
fn copied_numbers_keep_their_digits_and_their_spelling() {
    let sent = run("return {all: Object.values(a), text: `${a.id} ${a.pi}`}", WIDE).unwrap();
    let all = "[9007199254740993,123456789012345678901234567890,1.10,1e400,3.14159265358979323846]";
    assert_eq!(sent, format!(r#"{{"all":{all},"text":"9007199254740993 3.14159265358979323846"}}"#));
    let body = "return {kept: a.items.slice(1).map(item => ({...item, n: 10})), far: a.far}";
    let sent = run(body, r#"{"items":[{"price":1},{"price":10.00}],"far":1E300}"#).unwrap();
    assert_eq!(sent, r#"{"kept":[{"price":10.00,"n":10}],"far":1E300}"#);
}

#[test]
fn arithmetic_on_wide_numbers_is_exact_or_fails() {
    assert_eq!(run("return {next: a.id + 2n}", WIDE).unwrap(), r#"{"next":9007199254740995}"#);
    for (expression, reason) in [
        ("a.id + 1", "TypeError"),
        ("Math.round(a.big)", "TypeError"),
        ("a.pi * 2", "RangeError: 3.14159265358979323846 does not fit a JavaScript number"),
        ("a.far > 1", "RangeError: 1e400 does not fit"),
        ("Number(a.id)", "`x.0` is 9007199254740992, which may have been rounded"),
        ("a.missing * 2", "`x.0` is NaN, which JSON cannot hold"),
        ("-1 / 0", "`x.0` is -Infinity, which JSON cannot hold"),
    ] {
        let error = crash(&format!("return {{x: [{expression}]}}"), WIDE).1;
        assert!(error.starts_with(reason), "{expression}: {error}");
    }
}

#[test]
fn the_scripts_own_json_calls_round_nothing() {
    assert_eq!(run("return JSON.parse(JSON.stringify(a))", WIDE).unwrap(), WIDE);
    let sent = run("return JSON.parse(a.body)", &json!({"body": r#"{"id":9007199254740993}"#}).to_string());
    assert_eq!(sent.unwrap(), r#"{"id":9007199254740993}"#);
    assert!(crash("return {body: JSON.stringify({n: NaN})}", "{}").1.starts_with("RangeError: `n` is NaN"));
    assert_eq!(run("return {body: JSON.stringify({a: 1, b: [2]}, ['b'])}", "{}").unwrap(), r#"{"body":"{\"b\":[2]}"}"#);
}

#[test]
fn key_order_survives() {
    let activity = r#"{"z":1,"10":2,"2":3,"__proto__":{"admin":true},"a":4}"#;
    let fields = &activity[1..activity.len() - 1];
    assert_eq!(run("a[1] = a.admin ?? 0; return a", activity).unwrap(), format!(r#"{{{fields},"1":0}}"#));
    assert_eq!(run("return {first: 0, ...a}", activity).unwrap(), format!(r#"{{"first":0,{fields}}}"#));
    assert_eq!(run("return {in: {...a, y: 0}}", activity).unwrap(), format!(r#"{{"in":{{{fields},"y":0}}}}"#));
    assert_eq!(run("delete a.z; return a", activity).unwrap(), activity.replace(r#""z":1,"#, ""));
    assert_eq!(run("return {b: a.b, a: a.a}", r#"{"a":1,"b":1}"#).unwrap(), r#"{"b":1,"a":1}"#);
}

#[test]
fn a_merge_keeps_the_spelling_of_both_objects() {
    let body = "const {detail, ...rest} = a; return {...rest, ...detail}";
    assert_eq!(run(body, r#"{"x":1.0,"detail":{"y":2.0}}"#).unwrap(), r#"{"x":1.0,"y":2.0}"#);
    assert_eq!(
        run("delete a.detail.y; return a", r#"{"detail":{"x":1.0,"y":2.0}}"#).unwrap(),
        r#"{"detail":{"x":1.0}}"#
    );
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn whatever_a_script_leaves_alone_keeps_its_bytes(object in generated::object()) {
        let sent = run("return {moved: a.in, added: {...a.in, z: 0}}", &format!(r#"{{"in":{object}}}"#));
        let open = format!("{}{}", &object[..object.len() - 1], if object == "{}" { "" } else { "," });
        prop_assert_eq!(sent, Ok(format!(r#"{{"moved":{object},"added":{open}"z":0}}}}"#)));
    }
}

#[test]
fn what_needs_a_locale_halts_and_says_so() {
    let of = |code: &str| {
        steps::run(json!([{"type": "script", "source": format!("const transform = () => ({{v: {code}}})")}]), "{}")
    };
    for code in [
        "new Date(0).toLocaleDateString('de-DE')",
        "new Date(0).toLocaleTimeString(undefined, {timeZone: 'Europe/Berlin'})",
        "new Date(0).toLocaleString('de')",
        "(1234.5).toLocaleString('de-DE')",
        "(1234n).toLocaleString('de-DE')",
        "[1234.5].toLocaleString('de-DE')",
        "new Float64Array([1]).toLocaleString('de-DE')",
        "'i'.toLocaleUpperCase('tr')",
        "'I'.toLocaleLowerCase('tr')",
        "'a10'.localeCompare('a9', undefined, {numeric: true})",
    ] {
        assert!(of(code).unwrap_err().contains("locales and time zones are not available"), "{code}");
    }
    assert_eq!(
        of("['a'.localeCompare('b'), 'i'.toLocaleUpperCase(), [1].toLocaleString()]").unwrap(),
        r#"{"v":[-1,"I","1"]}"#
    );
}

#[test]
fn half_an_emoji_passes_through_steps_that_leave_it_alone() {
    let activity = r#"{"\ud83d":1,"text":"Great \ud83d","metadata":{"a":"\ud83d"}}"#;
    let untouched = json!([
        {"type": "script", "source": "const transform = a => a"},
        {"type": "content_filter", "block_patterns": [404]},
        {"type": "truncate_text", "max_length": "50"},
    ]);
    assert_eq!(steps::run(untouched, activity).unwrap(), activity);
    let changed = json!([{"type": "add_prefix", "prefix": 1}, {"type": "set_metadata", "values": {"b": 2}}]);
    assert_eq!(
        steps::run(changed, activity).unwrap(),
        "{\"\\ud83d\":1,\"text\":\"1Great \u{FFFD}\",\"metadata\":{\"a\":\"\\ud83d\",\"b\":2}}"
    );
}
