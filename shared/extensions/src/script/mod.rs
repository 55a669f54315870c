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

use self::{
    pool::{Done, Undone},
    wire::Job,
};

const STARVED: &str = "the script got too little CPU time to finish";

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
        let unchecked = |why: &str| format!("could not be checked, so try again: {why}");
        let cause = match pool::run(&Job::Check { source }, "", CHAIN_WAIT_LIMIT).map(|done| done.output) {
            Ok(Ok(_)) => return Ok(()),
            Ok(Err(Stop::Crash(crash))) => crash.reason,
            Ok(Err(Stop::Halt(_))) => "halt() is called outside `transform`, so every delivery would halt".into(),
            Ok(Err(Stop::Retry(why))) | Err(Undone::NotStarted(why)) => unchecked(&why),
            Err(Undone::Starved) => unchecked(STARVED),
        };
        Err(Fault::new("source", cause))
    }

    fn call(&self, activity: Activity, channel: &ChannelInfo, options: &Options) -> Result<Activity, Stop> {
        match self.run(activity, channel, None, options, CHAIN_WAIT_LIMIT) {
            Ran::Finished { result, .. } => result,
            Ran::NotStarted(why) => Err(Stop::Retry(why)),
            _ => Err(Stop::Retry(STARVED.into())),
        }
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
        let job = match job(channel, message_id, options) {
            Ok(job) => job,
            Err(stop) => return Ran::Finished { result: Err(stop), spent: Duration::ZERO },
        };
        let parse = |json: String| Activity::parse(&json).map_err(|why| failure::crash("error", why, String::new()));
        match pool::run(&job, activity.as_str(), wait) {
            Ok(Done { output, spent }) => Ran::Finished { result: output.and_then(parse), spent },
            Err(Undone::Starved) => Ran::Starved,
            Err(Undone::NotStarted(why)) => Ran::NotStarted(why),
        }
    }
}

fn job(channel: &ChannelInfo, message_id: Option<&str>, options: &Options) -> Result<Job, Stop> {
    let Source { source } = options.parse()?;
    Ok(Job::Transform { source, channel: json!(channel).to_string(), message: json!({"id": message_id}).to_string() })
}
