//! Doorstep without its surroundings. Storage, queues, HTTP, time and randomness come in through [`ports`].
//!
//! Each layer uses only those declared before it.

pub mod domain;
pub mod store;

pub mod middleware;

pub mod flow;
pub mod worker;

pub mod admin;

pub mod engine;

pub use self::{
    admin as ops,
    domain::{
        activity, channel, config, error,
        error::{Error, Fault, Result},
        ids, limits, message, outcome as decide, policy, rules, settings, text, time,
    },
    engine::Engine,
    flow::gate,
    store::{delivery, documents, event, index, metrics, ports, ticket},
};

/// The type of a channel that names none.
pub const DEFAULT_CHANNEL_TYPE: &str = "webhook";
