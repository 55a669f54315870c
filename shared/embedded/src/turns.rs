//! A channel at which tasks take turns, so that a batch with many calls waiting does not hold up another batch's.

use std::{
    collections::{HashSet, VecDeque},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc,
    },
    time::{Duration, Instant},
};

use tokio::task;

/// While this many tasks call within that time, and [`WAITING`] calls wait at once, their calls are gathered: waking for each
/// costs more than its work.
const CROWD: (usize, Duration) = (24, Duration::from_millis(20));
const WAITING: usize = 16;

/// Whether there is a crowd. Each caller holds it while it waits, which counts them.
pub(crate) type Crowd = Arc<AtomicBool>;

pub(crate) struct Sender<T> {
    calls: mpsc::Sender<(Option<task::Id>, T)>,
    pub crowd: Crowd,
}

pub(crate) struct Receiver<T> {
    arriving: mpsc::Receiver<(Option<task::Id>, T)>,
    waiting: VecDeque<(Option<task::Id>, VecDeque<T>)>,
    /// The tasks that have called, and the most calls that have waited, since then.
    lately: (HashSet<task::Id>, usize, Instant),
    pub crowd: Crowd,
    gathered_for: Duration,
    taken_at: Instant,
}

pub(crate) fn channel<T>(gathered_for: Duration) -> (Sender<T>, Receiver<T>) {
    let ((calls, arriving), crowd, now) = (mpsc::channel(), Crowd::default(), Instant::now());
    let (waiting, lately) = (VecDeque::new(), (HashSet::new(), 0, now));
    (Sender { calls, crowd: crowd.clone() }, Receiver { arriving, waiting, lately, crowd, gathered_for, taken_at: now })
}

impl<T> Sender<T> {
    pub fn send(&self, call: T) {
        self.calls.send((task::try_id(), call)).ok();
    }
}

impl<T> Receiver<T> {
    /// Waits for a call, and takes up to `most`, one from each task in turn. `None` once the sender is gone.
    pub fn take(&mut self, most: usize) -> Option<Vec<T>> {
        let (tasks, waited, since) = &mut self.lately;
        *waited = (*waited).max(Arc::strong_count(&self.crowd).saturating_sub(2));
        if since.elapsed() > CROWD.1 {
            let are_many = (tasks.drain().len() >= CROWD.0) & (std::mem::take(waited) >= WAITING);
            self.crowd.store(are_many && since.elapsed() < CROWD.1 * 2, Relaxed);
            *since = Instant::now();
        }
        if self.crowd.load(Relaxed) && self.waiting.is_empty() {
            std::thread::sleep(self.gathered_for.saturating_sub(self.taken_at.elapsed()));
        }
        let first = if self.waiting.is_empty() { Some(self.arriving.recv().ok()?) } else { None };
        self.taken_at = Instant::now();
        for (task, call) in first.into_iter().chain(self.arriving.try_iter()) {
            tasks.extend(task);
            match self.waiting.iter_mut().find(|(waiting, _)| *waiting == task) {
                Some((_, calls)) => calls.push_back(call),
                None => self.waiting.push_back((task, [call].into())),
            }
        }
        let next = || {
            let (task, mut calls) = self.waiting.pop_front()?;
            let call = calls.pop_front();
            if !calls.is_empty() {
                self.waiting.push_back((task, calls));
            }
            call
        };
        Some(std::iter::from_fn(next).take(most).collect())
    }
}
