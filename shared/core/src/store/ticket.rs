//! Our own messages on the retry and dead-letter queues. A ticket only wakes something; it holds no state.

use serde::{Deserialize, Serialize};

use crate::{
    Error,
    domain::{ChannelKey, DeliveryId, FORMAT, Time, Token},
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ticket {
    doorstep_format: u32,
    pub wakes: Wakes,
    /// When it should come off the queue, which tells a worker how late the queue runs.
    pub visible_at: Time,
    /// SQS delays by whole seconds. A queue that can do better may let the ticket out as early as this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub due_at: Option<Time>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wakes {
    Delivery {
        id: DeliveryId,
        version: u64,
    },
    /// Part of a backlog's wave. It stands for each of them that is held when it comes.
    Held {
        ids: Vec<DeliveryId>,
    },
    Gate {
        channel: ChannelKey,
        turn: Token,
    },
    Job {
        id: String,
        step: u64,
    },
    /// Deliveries whose long waits are nearly over, of which there are too many for one sweep.
    LongWaits {
        ids: Vec<DeliveryId>,
    },
    /// Channels that had deliveries in an hour that is counted. Those with `statements` are sent theirs.
    Statements {
        hour: Time,
        channels: Vec<ChannelKey>,
    },
    /// An erasure's first ticket. The time at which the queue took it is the erasure's, by the clock that messages have.
    Erasure {
        job: String,
    },
}

impl Ticket {
    /// No record has it. A ticket with this leads only to a record that it has carried itself.
    pub const NO_VERSION: u64 = u64::MAX;

    pub fn new(wakes: Wakes, visible_at: Time) -> Self {
        Self { doorstep_format: FORMAT, wakes, visible_at, due_at: None }
    }

    pub fn parse(body: &str) -> Option<Self> {
        serde_json::from_str::<Self>(body).ok().filter(|ticket| ticket.doorstep_format <= FORMAT)
    }

    /// For a body that [`parse`](Self::parse) has refused. It must come back, for a newer function.
    pub fn is_of_a_later_release(body: &str) -> bool {
        serde_json::from_str::<serde_json::Value>(body).is_ok_and(|ticket| ticket["doorstep_format"].is_u64())
    }

    pub(crate) fn too_new() -> Error {
        Error::Conflict("a later release wrote this ticket: upgrade Doorstep".into())
    }

    pub fn to_body(&self) -> String {
        serde_json::to_string(self).expect("a ticket is plain data")
    }
}
