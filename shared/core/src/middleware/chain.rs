//! Runs the steps in order, and turns whatever goes wrong in one into an outcome for that delivery alone.

use std::{pin::pin, time::Duration};

use futures_util::future::{Either, select};
use tokio::sync::oneshot;

use super::{Activity, ChannelInfo, Crash, Registered, Registry, Step, Stop, contain};
use crate::{
    domain::{
        limits,
        outcome::{Outcome, Trouble},
        time::{Span, Time},
    },
    store::ports::Clock,
};

/// What the scripts and extra middleware of one chain may take together.
pub const CHAIN_TIME_LIMIT: Duration = Duration::from_secs(2);

/// A channel's steps, then those of the rule that routed the message.
pub struct Chain<'a>(Vec<(&'a Step, Option<&'a Registered>)>);

#[derive(Debug)]
pub struct Transformed {
    /// The activity to send, or the outcome that takes the place of a request.
    pub result: Result<Activity, Outcome>,
    /// Types that are not registered here.
    pub skipped: Vec<String>,
    pub exception: Option<Exception>,
}

#[derive(Debug)]
pub struct Exception {
    pub middleware: &'static str,
    pub step: String,
    pub crash: Crash,
}

impl Registry {
    pub fn chain<'a>(&'a self, steps: impl IntoIterator<Item = &'a Step>) -> Chain<'a> {
        Chain(steps.into_iter().map(|step| (step, self.0.get(&step.kind))).collect())
    }
}

impl Chain<'_> {
    /// Zero for a chain of built-ins, which run inline.
    pub fn time_limit(&self) -> Duration {
        let timed = self.0.iter().any(|(_, known)| known.is_some_and(|known| !known.inline));
        if timed { CHAIN_TIME_LIMIT } else { Duration::ZERO }
    }

    pub async fn run(&self, activity: Activity, channel: &ChannelInfo, clock: &dyn Clock) -> Transformed {
        let deadline = clock.now() + CHAIN_TIME_LIMIT;
        let mut done = Transformed { result: Ok(activity), skipped: Vec::new(), exception: None };
        for &(step, known) in &self.0 {
            let Ok(activity) = &done.result else { break };
            let Some(known) = known else {
                if step.required {
                    done.result =
                        Err(Outcome::Halted(format!("the required middleware `{}` is not registered", step.kind)));
                } else {
                    done.skipped.push(step.kind.clone());
                }
                continue;
            };
            let called = if known.inline {
                contain::catching(|| known.middleware.call(activity.clone(), channel, &step.options))
                    .unwrap_or_else(|panic| Err(Stop::Crash(panic.into())))
            } else {
                on_a_thread(known, step, activity, channel, clock, deadline).await
            };
            done.result = match called {
                Ok(activity) if activity.as_str().len() > limits::TRANSFORMED_BYTES => {
                    Err(Outcome::Halted(too_large()))
                }
                Ok(activity) => Ok(activity),
                Err(Stop::Halt(why)) => Err(Outcome::Halted(why)),
                Err(Stop::Retry(why)) => {
                    Err(Outcome::unavailable(format!("{}: {why}", step.kind), Trouble::Middleware))
                }
                Err(Stop::Crash(crash)) => {
                    let why = format!("middleware crashed: {}: {}", step.kind, crash.reason);
                    done.exception = Some(Exception { middleware: known.name, step: step.kind.clone(), crash });
                    Err(Outcome::Halted(why))
                }
            };
        }
        done
    }
}

pub(super) fn too_large() -> String {
    format!("the transformed activity is over the limit of {} bytes", limits::TRANSFORMED_BYTES)
}

/// A thread cannot be stopped, so a step that outlasts the limit is left behind and its result is dropped.
async fn on_a_thread(
    known: &Registered,
    step: &Step,
    activity: &Activity,
    channel: &ChannelInfo,
    clock: &dyn Clock,
    deadline: Time,
) -> Result<Activity, Stop> {
    let (middleware, activity, channel, options) =
        (known.middleware.clone(), activity.clone(), channel.clone(), step.options.clone());
    let (sender, receiver) = oneshot::channel();
    std::thread::Builder::new()
        .spawn(move || sender.send(contain::catching(|| middleware.call(activity, &channel, &options))).ok())
        .map_err(|error| Stop::Retry(format!("could not start a thread: {error}")))?;
    match select(receiver, pin!(clock.sleep(deadline.since(clock.now())))).await {
        Either::Left((Ok(caught), _)) => caught.unwrap_or_else(|panic| Err(Stop::Crash(panic.into()))),
        _ => Err(Stop::Crash(Crash {
            kind: "timeout",
            reason: format!("exceeded the time limit of {}", Span(CHAIN_TIME_LIMIT)),
            stacktrace: String::new(),
        })),
    }
}
