//! Steps that do not end in time: what counts towards the limit, and the cap on threads that are left behind.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use doorstep_core::{
    domain::outcome::{Outcome, Trouble},
    middleware::{Activity, CHAIN_WAIT_LIMIT, ChannelInfo, Isolated, Middleware, Options, Ran, Registry, Stop},
};
use futures_util::FutureExt;
use serde_json::json;
use tokio::time::Instant;

use super::{Extra, channel, named};
use crate::steps::{self, TokioClock, result, run_async, run_with};

/// An isolated step that ends as its closure says.
struct Apart<F>(F);

impl<F: Fn(Activity) -> Ran + Send + Sync + 'static> Middleware for Apart<F> {
    fn call(&self, _: Activity, _: &ChannelInfo, _: &Options) -> Result<Activity, Stop> {
        unreachable!("a chain calls `run`")
    }

    fn isolated(&self) -> Option<&dyn Isolated> {
        Some(self)
    }
}

impl<F: Fn(Activity) -> Ran> Isolated for Apart<F> {
    fn run(&self, activity: Activity, _: &ChannelInfo, _: Option<&str>, _: &Options, _: Duration) -> Ran {
        self.0(activity)
    }
}

/// Has `stuck`, which blocks until the lock is set, and `named`, which works.
fn leaking() -> (Registry, Arc<OnceLock<()>>) {
    let release = Arc::new(OnceLock::new());
    let released = release.clone();
    let stuck = Extra(move |activity: Activity, _: &ChannelInfo| {
        released.wait();
        Ok(activity)
    });
    (Registry::default().register("stuck", stuck).register("named", named()), release)
}

async fn run_on(registry: &Registry, kind: &str, name: &str) -> Result<Activity, Outcome> {
    let (steps, activity) = (steps::parse(json!([{"type": kind}])), Activity::parse("{}").unwrap());
    registry.chain(&steps).run(activity, &channel(name), &TokioClock(Instant::now())).await.result
}

fn capped(limit: &str) -> Result<Activity, Outcome> {
    let why = format!("stuck: earlier calls still run past their time limit, and Doorstep allows {limit}");
    Err(Outcome::unavailable(why, Trouble::Local))
}

#[tokio::test(start_paused = true)]
async fn threads_left_behind_are_capped_for_each_channel_and_type_until_they_end() {
    let (registry, release) = leaking();
    for name in ["acme/a", "acme/b", "acme/c", "other/a"] {
        for _ in 0..8 {
            assert!(matches!(run_on(&registry, "stuck", name).await, Err(Outcome::Halted(_))));
        }
        assert_eq!(run_on(&registry, "stuck", name).await, capped("8 for a channel"));
    }
    assert_eq!(run_on(&registry, "stuck", "other/b").await, capped("32 for a type"));

    tokio::time::resume();
    assert!(run_on(&registry, "named", "acme/a").await.is_ok());
    release.set(()).unwrap();
    let deadline = Instant::now() + Duration::from_secs(60);
    while run_on(&registry, "stuck", "acme/a").await.is_err() {
        assert!(Instant::now() < deadline, "the threads that ended still count");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

#[tokio::test]
async fn a_thread_is_also_left_behind_when_its_chain_is_cancelled() {
    let (registry, release) = leaking();
    for _ in 0..8 {
        assert_eq!(run_on(&registry, "stuck", "acme/a").now_or_never(), None);
    }
    assert_eq!(run_on(&registry, "stuck", "acme/a").await, capped("8 for a channel"));
    release.set(()).unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_isolated_step_that_outlasts_the_wait_is_retried_at_the_chains_time_limit() {
    let release = Arc::new(OnceLock::<()>::new());
    let released = release.clone();
    let slow = Apart(move |_| {
        released.wait();
        Ran::Starved
    });
    let (registry, started) = (Registry::default().register("slow", slow), Instant::now());
    let done = run_async(&registry, json!([{"type": "slow"}]), "{}").await;
    release.set(()).unwrap();
    let why = "slow: got too little CPU time to finish within 15s";
    assert_eq!(done.result, Err(Outcome::unavailable(why, Trouble::Middleware)));
    assert!(done.exception.is_none());
    assert_eq!(started.elapsed(), CHAIN_WAIT_LIMIT);
}

#[test]
fn the_cpu_time_of_a_chains_steps_adds_up() {
    let busy = Apart(|activity| Ran::Finished { result: Ok(activity), spent: Duration::from_millis(900) });
    let registry = Registry::default().register("busy", busy);
    let chain = |length| result(&run_with(&registry, vec![json!({"type": "busy"}); length].into(), "{}"));
    assert_eq!(chain(3).unwrap(), "{}");
    assert_eq!(chain(4).unwrap_err(), "halted: middleware crashed: busy: exceeded the time limit of 2s");
}
