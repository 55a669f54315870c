//! A script's limits, and why it gave no activity, in words for its author and with the line.

use std::time::Duration;

use doorstep_core::{
    domain::{limits, text::one_line, time::Span},
    middleware::{Crash, Stop},
};
use rquickjs::{Coerced, Ctx, Object, Value};

/// CPU time. Half of the chain's limit, which leaves time to read the activity.
pub(super) const TIME: Duration = Duration::from_secs(1);
/// Eight scripts can run at once in a function of 512 MB.
pub(super) const MEMORY_MIB: usize = 32;
/// Half of the engine thread's stack. The rest is for our own frames, and for what the engine uses between its checks.
pub(super) const STACK_MIB: usize = 1;
/// The name of the user's source in a stack trace.
pub(super) const FILE: &str = "script";

pub(super) const THROW: &str = "throw";
/// Every kind of crash that a worker reports.
pub(super) const KINDS: [&str; 5] = ["error", "memory", "stack", THROW, "timeout"];
/// Leaves room for the line in a record's `last_error`.
const MESSAGE_BYTES: usize = limits::ERROR_BYTES - 100;

pub(super) enum ScriptError {
    QuickJs(rquickjs::Error),
    /// What the script defines or returns is of no use.
    Refused(String),
}

impl From<rquickjs::Error> for ScriptError {
    fn from(error: rquickjs::Error) -> Self {
        Self::QuickJs(error)
    }
}

impl From<serde_json::Error> for ScriptError {
    fn from(error: serde_json::Error) -> Self {
        Self::Refused(format!("a key of the activity is not valid Unicode: {error}"))
    }
}

impl ScriptError {
    pub(super) fn into_stop<'js>(self, ctx: &Ctx<'js>, prelude: &Object<'js>, timed_out: bool) -> Stop {
        let thrown = match self {
            ScriptError::QuickJs(rquickjs::Error::Exception) => ctx.catch(),
            ScriptError::QuickJs(error) => return crash("error", error.to_string(), String::new()),
            ScriptError::Refused(why) => return crash("error", why, String::new()),
        };
        let stack = thrown.as_object().and_then(|error| error.get::<_, String>("stack").ok());
        let stack = stack.or_else(|| prelude.get("lastStack").ok()).unwrap_or_default();
        let memory = format!("exceeded the memory limit of {MEMORY_MIB} MiB");
        let (kind, reason) = match text(ctx, thrown.clone()).as_deref() {
            _ if timed_out => ("timeout", out_of_time()),
            // The engine throws null when there is no room even for an error.
            _ if thrown.is_null() => ("memory", format!("{memory}, or threw null")),
            Some(said) if said.starts_with("InternalError: out of memory") => ("memory", memory),
            Some("RangeError: Maximum call stack size exceeded") => {
                ("stack", format!("exceeded the stack limit of {STACK_MIB} MiB"))
            }
            said => (THROW, said.unwrap_or("threw a value that cannot be shown").into()),
        };
        crash(kind, reason, stack)
    }
}

pub(super) fn out_of_time() -> String {
    format!("exceeded the time limit of {}", Span(TIME))
}

pub(super) fn crash(kind: &'static str, reason: String, mut stacktrace: String) -> Stop {
    stacktrace.truncate(stacktrace.floor_char_boundary(4096));
    let place = line(&stacktrace).map(|line| format!(" (line {line})")).unwrap_or_default();
    Stop::Crash(Crash { kind, reason: one_line(&reason, MESSAGE_BYTES) + &place, stacktrace })
}

/// The innermost frame in the user's source: `at transform (script:3:9)`, or `at script:3:9` for a syntax error.
fn line(stack: &str) -> Option<u32> {
    stack.lines().find_map(|frame| {
        let place = frame.rsplit([' ', '(']).next()?.strip_prefix(FILE)?.strip_prefix(':')?;
        place.split([':', ')']).next()?.parse().ok()
    })
}

/// A thrown value or a halt's reason, as text.
pub(super) fn text<'js>(ctx: &Ctx<'js>, value: Value<'js>) -> Option<String> {
    let said = value.get::<Coerced<String>>().ok()?.0;
    if said == "[object Object]" { ctx.json_stringify(value).ok()??.to_string().ok() } else { Some(said) }
}
