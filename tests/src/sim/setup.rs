//! The choices that make a deployment.

use std::time::Duration;

use doorstep_core::domain::settings::Settings;

use super::faults::Sabotage;

#[derive(Debug, Clone)]
pub struct Setup {
    pub seed: u64,
    pub settings: Settings,
    /// Instances of each function that run at once. With none, a test calls the handlers itself.
    pub workers: usize,
    pub batch: usize,
    /// The requests that one instance can have under way.
    pub request_limit: usize,
    pub visibility: Duration,
    /// Receives before SQS redrives a message.
    pub max_receives: u32,
    /// How late every message comes off its queue.
    pub queue_lag: Duration,
    /// How late the indexes show every write.
    pub index_lag: Duration,
    pub sweep_every: Option<Duration>,
    pub sabotage: Option<Sabotage>,
    pub trace: bool,
}

impl Default for Setup {
    /// With no sweep, so that it cannot cover for a missing ticket.
    fn default() -> Self {
        Self {
            seed: 0,
            settings: Settings::default(),
            workers: 2,
            batch: 10,
            request_limit: 400,
            visibility: Duration::from_secs(360),
            max_receives: 5,
            queue_lag: Duration::ZERO,
            index_lag: Duration::ZERO,
            sweep_every: None,
            sabotage: None,
            trace: false,
        }
    }
}
