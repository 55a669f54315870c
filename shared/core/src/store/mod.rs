//! The ports, and the form in which everything is stored, queued and read back. Nothing here decides.

pub mod aliases;
pub mod budget;
pub(crate) mod concurrency;
pub mod delivery;
pub mod directory;
pub mod documents;
pub mod event;
pub mod filter;
pub mod index;
pub mod listing;
pub mod metrics;
pub mod misfiled;
pub mod origin;
mod partitions;
pub mod ports;
pub mod repeats;
pub mod request;
pub mod roster;
pub mod statuses;
pub mod tags;
pub mod ticket;

// The layers that use this one name these without their modules.
pub(crate) use self::{
    budget::fit_one_write_unit,
    concurrency::{CALLS_AT_ONCE, concurrently, lock, remembered},
    delivery::{Delivery, Summary},
    documents::{Document, Documents, MOST_RACES},
    event::Event,
    filter::{Filter, TypedFilter},
    index::{DUE_SHARDS, Index},
    listing::{Direction, Listing, View},
    metrics::{Count, Report, Timing},
    ports::{
        About, Activities, Alert, ConfigStore, Depth, Incoming, Outgoing, Ports, Put, Queue, QueueAttributes, Request,
    },
    request::{KeptRequest, RequestRecorder, SentRequest},
    ticket::{Ticket, Wakes},
};
