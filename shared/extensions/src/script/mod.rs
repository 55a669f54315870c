//! `script`: a user's JavaScript as a step. It runs in a worker process, which can be stopped wherever it is. Each call
//! gets an engine of its own there, so nothing is kept between deliveries, and nothing is set up until a script runs.

mod child;
mod failure;
mod numbers;
mod os;
mod pool;
mod read;
mod sandbox;
mod wire;
mod worker;
mod write;

use std::time::Duration;

use doorstep_core::{
    Fault,
    middleware::{Activity, CHAIN_WAIT_LIMIT, ChannelInfo, Isolated, Middleware, Options, Ran, Stop},
};
use serde::Deserialize;
use serde_json::json;

use self::wire::Job;

pub(crate) struct Script;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Source {
    source: String,
}

impl Middleware for Script {
    /// Runs the top level, which alone tells whether it defines `transform`.
    fn check(&self, options: &Options) -> Result<(), Fault> {
        let Source { source } = options.parse()?;
        let cause = match activity_of(pool::run(&Job::Check { source }, "{}", CHAIN_WAIT_LIMIT)) {
            Ok(_) => return Ok(()),
            Err(Stop::Crash(crash)) => crash.reason,
            Err(Stop::Halt(_)) => "halt() is called outside `transform`, so every delivery would halt".into(),
            Err(Stop::Retry(why)) => format!("could not be checked, so try again: {why}"),
        };
        Err(Fault::new("source", cause))
    }

    fn call(&self, activity: Activity, channel: &ChannelInfo, options: &Options) -> Result<Activity, Stop> {
        activity_of(self.run(activity, channel, None, options, CHAIN_WAIT_LIMIT))
    }

    fn isolated(&self) -> Option<&dyn Isolated> {
        Some(self)
    }
}

impl Isolated for Script {
    fn run(
        &self,
        activity: Activity,
        channel: &ChannelInfo,
        message_id: Option<&str>,
        options: &Options,
        wait: Duration,
    ) -> Ran {
        let Source { source } = match options.parse() {
            Ok(source) => source,
            Err(fault) => return Ran::Finished { result: Err(fault.into()), spent: Duration::ZERO },
        };
        let (channel, message) = (json!(channel).to_string(), json!({"id": message_id}).to_string());
        pool::run(&Job::Transform { source, channel, message }, activity.as_str(), wait)
    }
}

/// A run that did not finish is worth another try.
fn activity_of(ran: Ran) -> Result<Activity, Stop> {
    match ran {
        Ran::Finished { result, .. } => result,
        Ran::NotStarted(why) => Err(Stop::Retry(why)),
        _ => Err(Stop::Retry("the script got too little CPU time to finish".into())),
    }
}
