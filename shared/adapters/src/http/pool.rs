//! Idle connections, bounded over all hosts together. They are bare sockets: no task runs for them.

use std::{
    collections::VecDeque,
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, SystemTime},
};

use super::{Target, stream::Stream};
use crate::DescriptorBudget;

/// Well within the time after which NAT gateways and load balancers forget a connection without a word.
const IDLE_FOR: Duration = Duration::from_secs(30);

/// Oldest first.
#[derive(Default)]
pub struct Pool(Mutex<VecDeque<Idle>>);

struct Idle {
    tls: bool,
    authority: String,
    /// By the wall clock, since a monotonic one may stand still while the process is frozen.
    since: SystemTime,
    stream: Stream,
}

impl Pool {
    /// The most recently used connection to the target that still looks alive.
    pub fn take(&self, target: &Target) -> Option<Stream> {
        let (tls, authority) = (target.is_tls(), target.authority());
        loop {
            let mut idle = self.lock();
            while idle.front().is_some_and(|oldest| !oldest.since.elapsed().is_ok_and(|age| age < IDLE_FOR)) {
                idle.pop_front();
            }
            let at = idle.iter().rposition(|one| one.tls == tls && one.authority == authority)?;
            let mut stream = idle.remove(at)?.stream;
            drop(idle);
            if stream.wake() {
                return Some(stream);
            }
        }
    }

    pub fn put(&self, target: &Target, stream: Stream) {
        let mut idle = self.lock();
        // A Lambda process has 1,024 file descriptors, and one message can go to 1,000 hosts.
        if idle.len() >= DescriptorBudget::of_this_process().idle_connections {
            idle.pop_front();
        }
        let (tls, authority) = (target.is_tls(), target.authority().into());
        idle.push_back(Idle { tls, authority, since: SystemTime::now(), stream });
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<Idle>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
