//! Most seeds are a dozen messages for three channels. Some add traffic of another shape, which is too slow for all.

use doorstep_core::domain::channel::Channel;
use fastrand::Rng;
use serde_json::json;

use super::{
    state::State,
    workload::{self, HANGS, LIMITED, TENANT, WELL, pick},
};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Shape {
    Plain,
    /// Messages that go to many channels that hang, and to one that is well.
    Crowd,
    /// A burst for an endpoint that limits its rate.
    Burst,
    /// Thousands of messages over dozens of channels.
    Large,
}

impl Shape {
    pub fn of(seed: u64) -> Self {
        match (seed % 200, seed % 1000) {
            (21, _) => Shape::Crowd,
            (22, _) => Shape::Burst,
            (_, 999) => Shape::Large,
            _ => Shape::Plain,
        }
    }

    pub(super) fn channels(self, rng: &mut Rng) -> Vec<Channel> {
        let default = |id: &str| Channel::parse(&json!({"id": id, "tenant": TENANT})).expect("the channel is valid");
        match self {
            Shape::Plain => Vec::new(),
            Shape::Crowd => {
                (0..rng.u8(8..=14)).map(|n| default(&format!("{HANGS}{n}"))).chain([default(WELL)]).collect()
            }
            Shape::Burst => vec![default(LIMITED)],
            Shape::Large => (0..rng.u8(20..=60)).map(|n| workload::channel(rng, TENANT, &format!("c{n}"))).collect(),
        }
    }

    /// What is published beside each of the first four ordinary messages.
    pub(super) fn publish(self, state: &mut State, channels: &[Channel], round: usize) {
        let names: Vec<_> = channels.iter().map(|channel| channel.id.as_str()).collect();
        let count = match (self, round) {
            (Shape::Crowd, 0) => 30,
            (Shape::Burst, 0) => state.rng.usize(100..=200),
            (Shape::Large, 0..4) => state.rng.usize(400..=700),
            _ => 0,
        };
        for n in 0..count {
            let to = if self == Shape::Large { vec![pick(&mut state.rng, &names)] } else { names.clone() };
            workload::send(state, TENANT, Some(format!("x{round}-{n}")), &to, "text");
        }
    }
}
