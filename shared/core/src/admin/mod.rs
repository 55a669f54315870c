//! What operators and tenants can do. The command line, the API and the console add nothing but presentation.
//!
//! Each call runs under a [`Scope`], and what lies outside it is not found.

mod apply;
mod by_hand;
mod by_id;
mod channels;
mod diff;
mod explain;
mod keys;
mod many;
mod prune;
mod publish;
mod quarantine;
mod rules;
mod show;
mod status;
mod summary;

pub use self::{
    apply::*, by_hand::*, by_id::*, channels::*, explain::*, keys::*, many::*, publish::*, quarantine::*, rules::*,
    show::*, status::*, summary::*,
};
pub use crate::{
    domain::scope::Scope,
    flow::remedy::{Bulk, Remedy, Tally},
    store::{
        filter::{Filter, TypedFilter},
        listing::{Listing, Page, View},
    },
    worker::jobs::Job,
};
