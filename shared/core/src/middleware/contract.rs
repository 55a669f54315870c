//! What a middleware implements, is given, and may answer.

use std::time::Duration;

use serde::Serialize;

use crate::{
    Fault,
    domain::{Activity, Channel, step::Options},
};

/// One kind of step. An extra middleware runs on a thread of its own and may block, within [`CHAIN_TIME_LIMIT`](super::CHAIN_TIME_LIMIT).
pub trait Middleware: Send + Sync + 'static {
    /// Called when a channel or a rule is saved.
    fn check(&self, _options: &Options) -> Result<(), Fault> {
        Ok(())
    }

    fn call(&self, activity: Activity, channel: &ChannelInfo, options: &Options) -> Result<Activity, Stop>;

    /// `Some` if it can stop its own work. A chain then runs that instead of `call`.
    fn isolated(&self) -> Option<&dyn Isolated> {
        None
    }
}

/// Why a step gives no activity back.
#[derive(Debug, Clone, PartialEq)]
pub enum Stop {
    /// Ends the delivery as a dead letter.
    Halt(String),
    /// Uses an attempt, and tries again under the channel's retry policy.
    Retry(String),
    /// A fault of the step itself. It is reported like a panic.
    Crash(Crash),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Crash {
    /// `panic`, `timeout`, or a word of the middleware's own.
    pub kind: &'static str,
    pub reason: String,
    pub stacktrace: String,
}

/// An activity that a step cannot work on halts the delivery.
impl From<String> for Stop {
    fn from(why: String) -> Self {
        Stop::Halt(why)
    }
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Stop::Halt(format!("wrong options: {fault}"))
    }
}

/// What a step may know of its channel: no config and no secret.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ChannelInfo {
    pub id: String,
    pub name: String,
    pub tenant: String,
    #[serde(rename = "type")]
    pub kind: String,
}

impl From<&Channel> for ChannelInfo {
    fn from(channel: &Channel) -> Self {
        let (id, tenant, kind) = (channel.id.clone(), channel.tenant.clone(), channel.kind.clone());
        Self { id, name: channel.display_name().into(), tenant, kind }
    }
}

/// A middleware that does its work where it can be stopped, as `script` does in a child process. It is judged by the
/// CPU time that it uses, so a small or busy machine never halts it.
pub trait Isolated {
    /// Takes the place of [`Middleware::call`]. It applies a CPU limit of its own, and has
    /// stopped all of its work when it returns, which is within `wait`.
    fn run(
        &self,
        activity: Activity,
        channel: &ChannelInfo,
        message_id: Option<&str>,
        options: &Options,
        wait: Duration,
    ) -> Ran;
}

/// How a call of an [`Isolated`] middleware ended.
#[derive(Debug)]
#[non_exhaustive]
pub enum Ran {
    /// `spent` counts towards the [`CHAIN_TIME_LIMIT`](super::CHAIN_TIME_LIMIT).
    Finished { result: Result<Activity, Stop>, spent: Duration },
    /// The wait ended before the step had used its CPU time.
    Starved,
    /// This process lacks something that the step needs, such as a thread or a descriptor.
    NotStarted(String),
}
