//! A deterministic simulation: the real engine, on in-memory ports and a virtual clock.
//!
//! A [`World`] is a deployment that checks the promises at every effect. [`run_seed`] gives one a random workload and
//! random faults, heals it, and requires that everything finishes. Nothing but the seed decides what happens.

mod asks;
mod audit;
mod buttons;
mod campaign;
mod endpoints;
mod evidence;
mod faults;
mod flow;
mod hand_offs;
mod invariants;
mod ledger;
mod limiter;
mod link;
mod operators;
mod order;
mod people;
mod policies;
mod queues;
mod reply;
mod requests;
mod seed;
mod services;
mod setup;
mod shapes;
mod shop;
mod state;
mod tables;
mod tenants;
mod times;
mod withdrawals;
mod workers;
mod workload;
mod world;
mod writes;

pub use self::{
    campaign::{Campaign, run_seeds},
    faults::{Fault, Sabotage},
    invariants::{Invariant, Violation},
    limiter::Limiter,
    people::{Person, of_channel},
    reply::{Reply, Seen},
    seed::{Verdict, run_seed},
    services::Posted,
    setup::Setup,
    shapes::Shape,
    world::World,
};
