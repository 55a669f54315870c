//! Which chains with scripts or extra middleware may run now. Each takes a thread, and a script a process.
//!
//! No tenant and no channel can hold every permit. A free one goes to whoever holds the fewest, and among equals in
//! turn, so the length of one channel's backlog costs the others nothing. There is no clock and no thread here.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use tokio::sync::oneshot;

use crate::{domain::ChannelKey, store::lock};

const PERMITS: usize = 8;
const PER_TENANT: usize = 6;

#[derive(Clone, Default)]
pub(super) struct Permits(Arc<Mutex<Ledger>>);

/// Leave to run one chain. Dropping it lets the next one go.
#[must_use = "the permit is given back when it is dropped"]
pub struct Permit(pub(super) Option<(Permits, Ticket)>);

type Ticket = u64;

#[derive(Default)]
struct Ledger {
    last_ticket: Ticket,
    holders: Vec<(Ticket, ChannelKey)>,
    /// In the order of their turns. None is empty.
    lines: Vec<Line>,
}

/// The chains of one channel that wait, oldest first.
struct Line {
    channel: ChannelKey,
    waiting: VecDeque<(Ticket, oneshot::Sender<()>)>,
}

impl Permits {
    pub async fn take(&self, channel: ChannelKey) -> Permit {
        let (sender, granted) = oneshot::channel();
        // Made before the wait, so that a caller who gives up leaves the line, or hands on what it was just granted.
        let permit = Permit(Some((self.clone(), lock(&self.0).join(channel, sender))));
        granted.await.expect("only the permit's drop takes it out of its line");
        permit
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if let Some((permits, ticket)) = &self.0 {
            lock(&permits.0).leave(*ticket);
        }
    }
}

impl Ledger {
    fn join(&mut self, channel: ChannelKey, granted: oneshot::Sender<()>) -> Ticket {
        self.last_ticket += 1;
        let waiter = (self.last_ticket, granted);
        match self.lines.iter_mut().find(|line| line.channel == channel) {
            Some(line) => line.waiting.push_back(waiter),
            None => self.lines.push(Line { channel, waiting: [waiter].into() }),
        }
        self.grant();
        self.last_ticket
    }

    fn leave(&mut self, ticket: Ticket) {
        if let Some(place) = self.holders.iter().position(|(holder, _)| *holder == ticket) {
            self.holders.swap_remove(place);
            return self.grant();
        }
        self.lines.retain_mut(|line| {
            line.waiting.retain(|(waiter, _)| *waiter != ticket);
            !line.waiting.is_empty()
        });
    }

    fn grant(&mut self) {
        while let Some(next) = self.next_line() {
            let mut line = self.lines.remove(next);
            let (ticket, granted) = line.waiting.pop_front().expect("no line is empty");
            self.holders.push((ticket, line.channel.clone()));
            granted.send(()).ok();
            // The whole tenant goes to the back, or it would get a turn for each of its channels.
            self.lines.sort_by_key(|other| other.channel.tenant == line.channel.tenant);
            if !line.waiting.is_empty() {
                self.lines.push(line);
            }
        }
    }

    fn next_line(&self) -> Option<usize> {
        let free = PERMITS - self.holders.len();
        let with_room = self.lines.iter().enumerate().filter_map(|(place, Line { channel, .. })| {
            let of_tenant = self.holders.iter().filter(|(_, held)| held.tenant == channel.tenant).count();
            let of_channel = self.holders.iter().filter(|(_, held)| held == channel).count();
            // A channel takes no more than it leaves, so one that has just come usually finds a permit free.
            (of_channel < free.min(PER_TENANT - of_tenant)).then_some((of_tenant, of_channel, place))
        });
        with_room.min().map(|(.., place)| place)
    }
}
