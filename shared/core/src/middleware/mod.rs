//! The middleware contract, and the registry that gives each type of step its meaning.

mod affix;
mod chain;
mod contain;
mod content_filter;
mod contract;
mod permits;
mod registry;
mod set_metadata;
mod text_replace;
mod threads;
mod truncate_text;

pub use self::{
    chain::{CHAIN_TIME_LIMIT, CHAIN_WAIT_LIMIT, Chain, Exception, Transformed},
    contract::{ChannelInfo, Crash, Isolated, Middleware, Ran, Stop},
    permits::Permit,
    registry::Registry,
};
pub use crate::domain::{
    activity::Activity,
    step::{Options, Step},
};
