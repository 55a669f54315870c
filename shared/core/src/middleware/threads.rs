//! Runs the steps of one type on threads of their own, and caps the threads that are left behind.
//!
//! A thread cannot be stopped, so a step that nobody waits for any more runs on. Each type has its own count, and each
//! channel a smaller one within it, so a leak holds up neither other types nor, at first, other channels.

use std::{
    pin::pin,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use futures_util::future::{Either, select};
use tokio::sync::oneshot;

use super::{
    ChannelInfo,
    contain::{self, Panic},
};
use crate::{
    domain::ChannelKey,
    store::{lock, ports::Clock},
};

const LEFT_PER_TYPE: usize = 32;
const LEFT_PER_CHANNEL: usize = 8;

/// The threads that one type has left behind. Each holds the strong end of its `Weak` while it runs.
#[derive(Default)]
pub(super) struct Threads(Mutex<Vec<(ChannelKey, Weak<()>)>>);

pub(super) enum NoResult {
    NotStarted(String),
    Panicked(Panic),
    TimedOut,
}

impl Threads {
    pub async fn run<T: Send + 'static>(
        &self,
        channel: &ChannelInfo,
        clock: &dyn Clock,
        wait: Duration,
        step: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, NoResult> {
        let channel = ChannelKey::new(&channel.tenant, &channel.id);
        self.check_room(&channel).map_err(NoResult::NotStarted)?;
        let (running, (sender, receiver)) = (Arc::new(()), oneshot::channel());
        let _waiting = Waiting { threads: self, channel, running: Arc::downgrade(&running) };
        std::thread::Builder::new()
            .spawn(move || {
                let caught = contain::catching(step);
                drop(running);
                sender.send(caught).ok();
            })
            .map_err(|error| NoResult::NotStarted(format!("Doorstep could not start a thread: {error}")))?;
        match select(receiver, pin!(clock.sleep(wait))).await {
            Either::Left((Ok(caught), _)) => caught.map_err(NoResult::Panicked),
            _ => Err(NoResult::TimedOut),
        }
    }

    fn check_room(&self, channel: &ChannelKey) -> Result<(), String> {
        let mut left = lock(&self.0);
        left.retain(|(_, running)| running.strong_count() > 0);
        let of_channel = left.iter().filter(|(key, _)| key == channel).count();
        let limit = if of_channel >= LEFT_PER_CHANNEL {
            format!("{LEFT_PER_CHANNEL} for a channel")
        } else if left.len() >= LEFT_PER_TYPE {
            format!("{LEFT_PER_TYPE} for a type")
        } else {
            return Ok(());
        };
        Err(format!("earlier calls still run past their time limit, and Doorstep allows {limit}"))
    }
}

/// Counts the thread on drop, because a wait also ends when the invocation's deadline cancels it.
struct Waiting<'a> {
    threads: &'a Threads,
    channel: ChannelKey,
    running: Weak<()>,
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        if self.running.strong_count() > 0 {
            lock(&self.threads.0).push((self.channel.clone(), self.running.clone()));
        }
    }
}
