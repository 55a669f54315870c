//! Doorstep without its surroundings: the domain, the [`Engine`] that the functions run, and the operations that the
//! command line, the API and the console share. Storage, queues, HTTP, time and randomness come in through [`ports`].

pub mod activity;
pub mod channel;
pub mod config;
pub mod decide;
pub mod delivery;
pub mod documents;
pub mod engine;
pub mod error;
pub mod event;
pub mod gate;
pub mod ids;
pub mod index;
pub mod limits;
pub mod message;
pub mod metrics;
pub mod middleware;
mod nesting;
pub mod ops;
pub mod policy;
pub mod ports;
pub mod rules;
mod schema;
pub mod settings;
mod sources;
pub mod text;
pub mod ticket;
pub mod time;

pub use engine::Engine;
pub use error::{Error, Fault, Result};
