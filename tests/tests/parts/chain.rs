//! The chain and its registry: extra middleware, crashes, and limits.

mod permits;
mod time;

use std::sync::{Arc, Barrier};

use doorstep_core::{
    Fault,
    domain::{
        limits,
        outcome::{Outcome, Trouble},
    },
    middleware::{Activity, CHAIN_TIME_LIMIT, CHAIN_WAIT_LIMIT, ChannelInfo, Middleware, Options, Registry, Stop},
};
use serde_json::json;

use crate::steps::{self, check, result, run, run_async, run_with};

struct Extra<F>(F);

impl<F: Fn(Activity, &ChannelInfo) -> Result<Activity, Stop> + Send + Sync + 'static> Middleware for Extra<F> {
    fn call(&self, activity: Activity, channel: &ChannelInfo, _: &Options) -> Result<Activity, Stop> {
        self.0(activity, channel)
    }
}

fn named() -> impl Middleware {
    Extra(|activity: Activity, channel: &ChannelInfo| {
        Ok(activity.with("text", &format!("{}: {}", channel.name, activity.text()?.unwrap_or_default()))?)
    })
}

/// From `tenant/channel`.
fn channel(name: &str) -> ChannelInfo {
    let (tenant, id) = name.split_once('/').unwrap();
    ChannelInfo { id: id.into(), name: id.into(), tenant: tenant.into(), kind: "webhook".into() }
}

struct Crashing;

impl Middleware for Crashing {
    fn check(&self, _: &Options) -> Result<(), Fault> {
        panic!("bang {}", 7)
    }

    fn call(&self, _: Activity, _: &ChannelInfo, _: &Options) -> Result<Activity, Stop> {
        panic!("boom")
    }
}

#[test]
fn extra_middleware_runs_in_order_among_the_built_ins() {
    let steps =
        json!([{"type": "add_prefix", "prefix": "1"}, {"type": "named"}, {"type": "add_prefix", "prefix": "2"}]);
    let done = run_with(&Registry::default().register("named", named()), steps, r#"{"text":"hi"}"#);
    assert_eq!(result(&done).unwrap(), r#"{"text":"2Order events: 1hi"}"#);
}

#[test]
fn a_panic_is_a_halt_with_its_origin() {
    let done = run_with(&Registry::default().register("crashing", Crashing), json!([{"type": "crashing"}]), "{}");
    assert_eq!(result(&done).unwrap_err(), "halted: middleware crashed: crashing: boom");
    let exception = done.exception.unwrap();
    assert_eq!((exception.step.as_str(), exception.crash.kind), ("crashing", "panic"));
    assert!(exception.middleware.ends_with("::Crashing"), "{}", exception.middleware);
    assert!(exception.crash.stacktrace.starts_with(&format!("at {}:", file!())), "{}", exception.crash.stacktrace);
}

#[test]
fn a_panic_in_a_check_is_a_refusal() {
    let refusal =
        Registry::default().register("crashing", Crashing).check(&steps::parse(json!([{"type": "crashing"}])));
    assert_eq!(refusal.unwrap_err().to_string(), "transformations[0]: the check crashed: bang 7");
}

#[test]
fn nothing_runs_after_a_halt() {
    let steps = json!([{"type": "content_filter", "block_patterns": ["x"]}, {"type": "crashing"}]);
    let done = run_with(&Registry::default().register("crashing", Crashing), steps, r#"{"text":"x"}"#);
    assert_eq!(result(&done).unwrap_err(), "halted: content blocked by filter");
    assert!(done.exception.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_step_that_outlasts_the_limit_is_a_crash() {
    let gate = Arc::new(Barrier::new(2));
    let held = gate.clone();
    let stuck = Extra(move |activity: Activity, _: &ChannelInfo| {
        held.wait();
        Ok(activity)
    });
    let done = run_async(&Registry::default().register("stuck", stuck), json!([{"type": "stuck"}]), "{}").await;
    gate.wait();
    assert_eq!(result(&done).unwrap_err(), "halted: middleware crashed: stuck: exceeded the time limit of 2s");
    assert_eq!(done.exception.unwrap().crash.kind, "timeout");
}

#[test]
fn only_chains_with_scripts_or_extra_middleware_are_timed() {
    let registry = doorstep_extensions::middleware().register("named", named());
    let limit = |kind| registry.chain(&steps::parse(json!([{"type": kind}]))).time_limit();
    assert!(limit("add_prefix").is_zero());
    assert_eq!(limit("named"), CHAIN_TIME_LIMIT);
    assert_eq!(limit("script"), CHAIN_WAIT_LIMIT);
}

#[test]
fn a_retry_does_not_blame_the_endpoint() {
    let lookup = Extra(|_: Activity, _: &ChannelInfo| Err(Stop::Retry("the directory is away".into())));
    let done = run_with(&Registry::default().register("lookup", lookup), json!([{"type": "lookup"}]), "{}");
    assert_eq!(done.result, Err(Outcome::unavailable("lookup: the directory is away", Trouble::Middleware)));
    assert!(done.exception.is_none());
}

#[test]
fn an_unknown_type_is_skipped_unless_it_is_required() {
    let done = run_with(&Registry::default(), json!([{"type": "redact"}, {"type": "add_suffix", "suffix": "!"}]), "{}");
    assert_eq!((result(&done).unwrap().as_str(), done.skipped), (r#"{"text":"!"}"#, vec!["redact".to_string()]));
    let error = run(json!([{"type": "redact", "required": true}]), "{}").unwrap_err();
    assert_eq!(error, "halted: the required middleware `redact` is not registered");
}

#[test]
fn a_built_in_can_be_replaced_on_purpose() {
    let done = run_with(&Registry::default().replace("add_prefix", named()), json!([{"type": "add_prefix"}]), "{}");
    assert_eq!(result(&done).unwrap(), r#"{"text":"Order events: "}"#);
}

#[test]
#[should_panic(expected = "`add_prefix` is already registered")]
fn a_built_in_cannot_be_replaced_by_accident() {
    Registry::default().register("add_prefix", named());
}

#[test]
#[should_panic(expected = "no middleware `add_prefx` to replace")]
fn replacing_needs_something_to_replace() {
    Registry::default().replace("add_prefx", named());
}

#[test]
fn a_chain_has_a_limit_on_its_steps() {
    let chain = |length| check(vec![json!({"type": "add_prefix", "prefix": "x"}); length].into());
    assert_eq!(chain(32), Ok(()));
    assert_eq!(chain(33).unwrap_err(), "transformations: has more than the limit of 32 steps");
}

#[test]
fn a_result_has_a_limit_on_its_size() {
    let refusal = "halted: the transformed activity is over the limit of 2097152 bytes";
    let room = limits::TRANSFORMED_BYTES - r#"{"text":""}"#.len();
    let grown = |bytes| run(json!([{"type": "add_suffix", "suffix": "x".repeat(bytes)}]), "{}").map(|sent| sent.len());
    assert_eq!(grown(room), Ok(limits::TRANSFORMED_BYTES));
    assert_eq!(grown(room + 1).unwrap_err(), refusal);

    let large = "x".repeat(200_000);
    let steps = json!([{"type": "text_replace", "pattern": "x", "replacement": large}]);
    assert_eq!(run(steps, &json!({"text": large}).to_string()).unwrap_err(), refusal);
}
