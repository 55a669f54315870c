//! The invariants that are checked at every request and send.

use std::time::Duration;

use doorstep_core::{
    domain::{
        channel::Tracking,
        ids::{Carrier, DeliveryId},
        policy::{Backoff, PolicyKeys},
        record::State::Held,
    },
    store::{
        event::Event,
        layout,
        ports::{About, Outgoing, Queue, Request},
        ticket::{Ticket, Wakes},
    },
};

use super::{
    endpoints::destination, faults::Fault, invariants::Invariant, ledger::Story, link::MOST_SKEW, reply::Reply,
    state::State, workload,
};

/// The wait after that many attempts, as the manual gives it, from a channel's keys and then the deployment's.
fn least_wait(keys: [&PolicyKeys; 2], attempts: u32, retry_after: Option<Duration>) -> Duration {
    if let Some(asked) = retry_after {
        return asked.max(Duration::from_secs(1)).min(Duration::from_secs(86_400));
    }
    if let Some(schedule) = keys.iter().find_map(|keys| keys.schedule.as_ref()) {
        return schedule.iter().take(attempts as usize).next_back().map_or(Duration::ZERO, |wait| wait.0);
    }
    let base_of =
        |keys: &&PolicyKeys| keys.base_ms.map(|ms| ms as f64).or(keys.base_backoff_seconds.map(|s| s * 1000.0));
    let base = keys.iter().find_map(base_of).unwrap_or(10_000.0);
    let wait = match keys.iter().find_map(|keys| keys.backoff) {
        Some(Backoff::Fixed) => base,
        Some(Backoff::Linear) => base * f64::from(attempts),
        Some(Backoff::Exponential) | None => base * 3f64.powi(attempts as i32),
    };
    Duration::from_millis((wait as u64).min(keys.iter().find_map(|keys| keys.max_ms).unwrap_or(3_600_000)))
}

impl State {
    pub fn allow_for_faults(&mut self) {
        (self.ledger.gentle, self.ledger.skewed) = (self.faults.are_gentle(), self.faults.has(Fault::ClockSkew));
        self.expect_prompt_calls();
    }

    /// How far ahead an instance's clock may be.
    pub fn allowance(&self) -> Duration {
        if self.ledger.skewed { MOST_SKEW } else { Duration::ZERO }
    }

    pub fn story(&mut self, id: &DeliveryId) -> &mut Story {
        self.ledger.stories.entry(id.clone()).or_default()
    }

    pub fn require(&mut self, holds: bool, invariant: Invariant, id: &DeliveryId, otherwise: &str) {
        if !holds {
            self.violate(invariant, format!("{id} {otherwise}"));
        }
    }

    pub fn saw_request(&mut self, request: &Request, about: &About, reply: &Reply, tracked: bool) {
        let (id, now, body) = (request.id, self.now(), request.activity.as_str());
        let intact = self.ledger.bodies.get(id).is_none_or(|bodies| bodies.contains_key(body));
        self.require(intact, Invariant::BytesIntact, id, "sent a body that its chain does not give");
        self.saw_shape(&request.channel.id, body);
        let claim = self.tables.record(id).and_then(|record| Some((record.lease()?.claim.clone(), record.attempts)));
        let allowance = self.allowance();
        let counted = claim.as_ref().map_or(0, |(_, attempts)| *attempts);
        let asked = reply.retry_after.filter(|_| reply.after <= request.timeout);
        let wait = least_wait([&request.channel.retry_policy, &self.setup.settings.retry_policy], counted, asked);
        let wait = if reply.reset && reply.after <= request.timeout { Duration::ZERO } else { wait };
        let text = body.strip_prefix(r#"{"type":"paid", "of":"#).and_then(|rest| rest.split('"').nth(5));
        let told = text.is_none_or(|text| about.traceparent.as_deref() == workload::trace_of(text));
        self.require(
            told && (!tracked || about.attempt == counted),
            Invariant::Described,
            id,
            "has a wrong trace or number",
        );
        self.check_secrets(request);
        self.check_order(id);
        // Such a first attempt is made without a look at the table, so it knows nothing of a cancel or a new time.
        let unrecorded = !tracked && claim.is_none() && request.channel.tracking() == Tracking::Failures;
        let blind = unrecorded && !self.ledger.allowed.get(id).is_some_and(|allowed| allowed.was_scheduled);
        self.check_times(id, blind);
        self.check_not_withdrawn(id, blind);
        let story = self.story(id);
        story.last_request = (destination(request.channel), body.into());
        story.taken.extend(reply.is_success().then(|| body.to_string()));
        if !tracked {
            story.untracked = true;
            if claim.is_none() && request.channel.tracking() == Tracking::Ids {
                let again = std::mem::replace(&mut story.went_reserved, true);
                self.require(!again, Invariant::IdReserved, id, "was sent again with no claim");
            }
            return self.reach("a first attempt went untracked");
        }
        let (ends, life) = (now + reply.after.min(request.timeout), &mut story.life);
        let (overlaps, early, succeeded) = (now < story.busy_until, now + allowance < life.not_before, life.succeeded);
        let (requests, repeats) = (life.requests + 1, life.taken);
        life.backoff = claim.map(|(claim, _)| (claim, ends + wait));
        (life.requests, life.taken, story.busy_until) = (requests, repeats || reply.is_success(), ends);
        if repeats {
            self.reach("the gap: a request was repeated after the endpoint took it");
        }
        self.require(!succeeded, Invariant::NoRequestAfterSuccess, id, "was sent after its success was recorded");
        self.require(!overlaps, Invariant::NoOverlap, id, "was sent while another request for it was under way");
        self.require(!early, Invariant::NoEarlyRetry, id, "was retried before its backoff was over");
        let bounded = requests <= counted && counted <= request.policy.max_attempts;
        self.require(bounded, Invariant::AttemptsBounded, id, "made a request that is uncounted or one too many");
    }

    pub fn saw_event(&mut self, event: &Event) {
        if let Some(first) = self.ledger.announced.insert(event.id.clone(), self.ledger.events.len()) {
            if self.ledger.events[first].to_json() != event.to_json() {
                self.violate(Invariant::Announced, format!("{} was announced again with other bytes", event.id));
            }
            self.reach("an event was announced again");
        }
        self.ledger.events.push(event.clone());
    }

    pub fn saw_send(&mut self, queue: Queue, id: String, message: &Outgoing) {
        match Ticket::parse(&message.body).map(|ticket| ticket.wakes) {
            Some(Wakes::Delivery { id, version }) => {
                let (tick, current) = (self.tick, self.tables.record(&id).map(|record| record.version));
                let ticketed = &mut self.story(&id).ticketed;
                if current == Some(version) && ticketed.0 != version {
                    *ticketed = (version, tick);
                }
                if self.tables.record(&id).is_some_and(layout::is_far) {
                    self.reach("a long wait got its ticket from the sweep");
                }
            }
            Some(Wakes::Held { ids }) => {
                for id in ids {
                    if let Some(held) = self.tables.record(&id).filter(|it| matches!(it.state(), Held { .. })) {
                        self.story(&id).ticketed = (held.version, self.tick);
                    }
                }
            }
            Some(Wakes::Gate { .. }) => drop(self.ledger.gates_tickets.insert(Carrier::of(&id))),
            Some(Wakes::Erasure { job }) => self.saw_erasures_ticket(job),
            None if queue == Queue::Intake => {
                self.owe_an_event(id.clone(), &message.body);
                self.owe_a_kept_message(id, &message.body);
            }
            _ => {}
        }
    }
}
