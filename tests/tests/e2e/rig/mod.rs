//! What the tests stand on: the command, an endpoint, and Doorstep running embedded or on LocalStack.

mod aws;
mod cli;
mod endpoint;
mod http;
mod process;
mod served;
mod stack;
mod system;
mod wait;

pub use self::{
    aws::Aws,
    cli::Cli,
    endpoint::{Endpoint, Reply},
    http::call,
    process::Process,
    served::{Client, Served, from_now},
    stack::{Build, Outage, SOURCE},
    system::{System, channel, message, text, time},
    wait::{block_on, until},
};

/// The longest delay of one ticket on both runtimes, lowered from 900 s so that waits of a few seconds are chained.
pub const MAX_DELAY_SECONDS: u64 = 3;
