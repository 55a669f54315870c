//! One process: its ports, its settings, and what it remembers between batches. No promise needs that memory.

use super::{cache::Caches, places::Places, slots::Timelines, streak::Streaks};
use crate::{
    domain::{Channel, RetryPolicy, Settings, Time},
    middleware::Registry,
    store::{Documents, Ports},
};

pub struct Instance {
    pub ports: Ports,
    pub settings: Settings,
    pub middleware: Registry,
    pub(crate) caches: Caches,
    pub(crate) places: Places,
    pub(crate) streaks: Streaks,
    pub(crate) timelines: Timelines,
    /// Held by a delivery that has been present at two crashes in a row.
    pub(crate) isolation: tokio::sync::Mutex<()>,
}

impl Instance {
    pub fn new(ports: Ports, settings: Settings, middleware: Registry) -> Self {
        let (caches, streaks, timelines, isolation) = Default::default();
        let places = Places::new(ports.destinations.request_limit());
        Self { ports, settings, middleware, caches, places, streaks, timelines, isolation }
    }

    pub fn now(&self) -> Time {
        self.ports.clock.now()
    }

    /// The channel's retry policy under this deployment.
    pub fn policy(&self, channel: &Channel) -> RetryPolicy {
        channel.retry_policy.over(&self.settings.retry_policy)
    }

    pub fn random<const N: usize>(&self) -> [u8; N] {
        self.ports.clock.random()
    }

    pub fn mint_message_id(&self) -> String {
        format!("msg_{}", hex::encode(self.random::<12>()))
    }

    pub(crate) fn documents(&self) -> Documents<'_> {
        Documents::new(&self.ports)
    }
}
