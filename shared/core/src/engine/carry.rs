//! Carries a batch's tasks to their next resting state, concurrently, and settles races with other workers.

use std::{collections::BTreeMap, pin::pin, sync::Arc, time::Duration};

use futures_util::future::{join, join_all, select};
use tokio::sync::oneshot;

use super::{
    Run, Saved,
    admit::Route,
    record::keeps_changing,
    task::{Origin, Task},
};
use crate::{
    Error, Result,
    decide::{self, Standing},
    delivery::{Delivery, Reason, State},
    documents::MOST_RACES,
    ids::ChannelKey,
    metrics::Count,
};

/// After one crash, this is how long a delivery runs alone before the next starts. It covers the chain, where a payload
/// can kill the process, without making a slow endpoint's deliveries wait for each other.
const HEAD_START: Duration = Duration::from_millis(250);

type Routed = (Task, Option<Arc<Route>>);

impl Run<'_> {
    pub(super) async fn deliver(&self, tasks: Vec<Task>) {
        let mut by_channel = BTreeMap::<ChannelKey, Vec<Task>>::new();
        for task in tasks {
            by_channel.entry(task.record.key.clone()).or_default().push(task);
        }
        let channels: Vec<_> = by_channel.into_iter().map(|(key, tasks)| self.deliver_to(key, tasks)).collect();
        let suspects = join_all(channels).await.into_iter().flatten().collect();
        Box::pin(self.deliver_apart(suspects)).await;
    }

    /// Answers the tasks that must run apart.
    async fn deliver_to(&self, key: ChannelKey, mut tasks: Vec<Task>) -> Vec<Routed> {
        let route = match Box::pin(self.open_route(&key, &mut tasks)).await {
            Ok(route) => route.map(Arc::new),
            Err(error) => {
                self.end_work(&[], &key.to_string(), Err(error));
                return Vec::new();
            }
        };
        let carrying: Vec<_> = tasks.into_iter().map(|task| self.carry(task, route.as_deref(), false)).collect();
        join_all(carrying).await.into_iter().flatten().map(|task| (task, route.clone())).collect()
    }

    /// A delivery whose lease ran out may be what killed the process. These start one by one, after the others are
    /// recorded, so that a further crash costs the rest no attempt.
    async fn deliver_apart(&self, suspects: Vec<Routed>) {
        let (mut before, mut running) = (None::<oneshot::Receiver<()>>, Vec::new());
        for (task, route) in suspects {
            let (give_way, next) = oneshot::channel();
            let before = before.replace(next);
            running.push(async move {
                if let Some(before) = before {
                    before.await.ok();
                }
                let repeated = task.record.detail.crashes > 1;
                let _alone = if repeated { Some(self.engine.isolation.lock().await) } else { None };
                let (finished, on_finish) = oneshot::channel::<()>();
                let work = async {
                    self.carry(task, route.as_deref(), true).await;
                    drop(finished);
                };
                let head_start = async {
                    select(on_finish, pin!(self.engine.sleep(HEAD_START))).await;
                    drop(give_way);
                };
                join(work, head_start).await;
            });
        }
        join_all(running).await;
    }

    /// Gives the task back if it turns out that it must run apart.
    async fn carry(&self, mut task: Task, route: Option<&Route>, apart: bool) -> Option<Task> {
        if !apart && task.record.detail.crashes > 0 {
            return Some(task);
        }
        let _turn = self.await_turn(&task, route).await;
        match Box::pin(self.race(&mut task, route, apart)).await {
            Ok(false) => return Some(task),
            done => self.end_work(&task.messages, &task.record.id.0, done.map(drop)),
        }
        None
    }

    /// True once the task is at rest and handed off.
    async fn race(&self, task: &mut Task, route: Option<&Route>, apart: bool) -> Result<bool> {
        for _ in 0..MOST_RACES {
            match self.step(task, route).await? {
                Saved::Won(record) => return self.hand_off(&record, task.queue_lag).await.map(|()| true),
                Saved::Lost(found) => {
                    let at_rest = !self.reconcile(task, found).await?;
                    if at_rest || (!apart && task.record.detail.crashes > 0) {
                        return Ok(at_rest);
                    }
                }
            }
        }
        Err(keeps_changing())
    }

    /// Brings the task up to date with the stored record. True if the task still has a step to take.
    pub(super) async fn reconcile(&self, task: &mut Task, found: Option<Delivery>) -> Result<bool> {
        let now = self.now();
        let (record, ticket) = match (&mut task.origin, found) {
            (Origin::Intake(new), Some(record)) if !record.expired(now) => {
                if record.detail.activity.digest != new.detail.activity.digest {
                    let why = format!("the id was already used for a different activity, in {}", record.id);
                    new.id = new.id.beside(&new.detail.activity.digest);
                    (task.record, task.doom) = ((**new).clone(), Some((Reason::IdConflict, why)));
                    return Ok(true);
                }
                (record, None)
            }
            // DynamoDB deletes late, so an expired record may have to be written over.
            (Origin::Intake(new), expired) => {
                let (token, version) = expired.map_or((None, 0), |old| (old.token, old.version));
                task.record = Delivery { token, version, ..(**new).clone() };
                return Ok(true);
            }
            (Origin::Ticket { version }, Some(record)) => (record, Some(*version)),
            // The probe's own result, whose first write seemed to fail.
            (Origin::Probe, Some(record)) if record.detail.carrier == task.carrier => {
                return self.hand_off(&record, task.queue_lag).await.map(|()| false);
            }
            (Origin::Ticket { .. }, None) | (Origin::Probe, _) => return Ok(false),
        };
        let carrier = task.copies.iter().find(|copy| **copy == record.detail.carrier).unwrap_or(&task.carrier);
        match decide::standing(&record, carrier, ticket, now) {
            Standing::Due => task.record = record,
            Standing::Abandoned => task.record = decide::after_crash(&record, now),
            Standing::Busy => return Err(Error::Conflict("another attempt holds the lease".into())),
            Standing::HandOff => return self.hand_off(&record, task.queue_lag).await.map(|()| false),
            Standing::Settled => {
                self.count(Count::Duplicate);
                tracing::debug!(event = "duplicate", delivery_id = record.id.0);
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Makes an attempt, or writes why there is none.
    async fn step(&self, task: &Task, route: Option<&Route>) -> Result<Saved> {
        let (record, now) = (&task.record, self.now());
        let next = match (&task.doom, route) {
            // A receipt has shown that the attempt which was cut short got through.
            _ if matches!(record.detail.state, State::Sent { .. }) => record.clone(),
            (Some((reason, why)), _) => record.killed(*reason, why, now),
            (None, None) => record.killed(Reason::UnknownChannel, &record.key.unknown(), now),
            (None, Some(route)) if route.policy.exhausted(record.attempts) => {
                record.to(State::dead(Reason::Exhausted, now))
            }
            (None, Some(route)) => match self.admit(task, route).await? {
                Some(deferred) => record.to(deferred),
                None => return self.attempt(task, route).await,
            },
        };
        self.write(task, next).await
    }

    /// Writes the task's next state in the name of its message.
    pub(super) async fn write(&self, task: &Task, mut next: Delivery) -> Result<Saved> {
        next.detail.carrier = task.carrier.clone();
        self.advance(next, &task.payload).await
    }
}
