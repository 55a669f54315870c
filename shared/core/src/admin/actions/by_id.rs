//! Acting on the deliveries that someone names.

use std::{collections::BTreeSet, time::Duration};

use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    Error, Fault, Result,
    admin::{
        audit::AuditEvent,
        deliveries::{show::Timing, sight::find},
        principal::{Principal, Right},
    },
    domain::{DeliveryId, Event, Refusal, Status, Time, with_causes},
    flow::{
        Action, Command, Instance, Run, acting,
        action::{Options, Picked},
        shell,
    },
    store::concurrently,
};

pub const IDS_PER_REQUEST: usize = 100;

#[derive(Debug, Clone, PartialEq)]
pub struct Chosen {
    pub id: DeliveryId,
    /// The `updated_at` that they were shown. If the delivery has changed since, the action is refused.
    pub seen: Option<Time>,
}

impl From<DeliveryId> for Chosen {
    fn from(id: DeliveryId) -> Self {
        Self { id, seen: None }
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct RunOptions {
    /// Only say whether each would be taken, as far as its record shows.
    pub dry_run: bool,
    /// From one delivery to the next. With zero, they go at once.
    pub interval: Duration,
    /// For `reschedule`.
    pub deliver_at: Option<Time>,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
#[schema(as = Remedied)]
pub struct Acted {
    pub id: DeliveryId,
    pub done: bool,
    /// Why not.
    pub error: Option<String>,
    /// For a replay that is out of order, or must wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

fn refused(id: &DeliveryId, refusal: Refusal) -> Error {
    match refusal {
        Refusal::Operators => Error::Forbidden(format!("{id} {refusal}")),
        Refusal::NotDead(Status::Sent) => Error::Conflict(format!("{id} {refusal}; send-again sends it once more")),
        _ => Error::Conflict(format!("{id} {refusal}")),
    }
}

pub async fn act(
    who: &Principal,
    instance: &Instance,
    action: Action,
    chosen: &Chosen,
    options: RunOptions,
) -> Result<Acted> {
    who.require(Right::Act(action))?;
    let (run, id, row, at) = (&Run::new(instance), &chosen.id, action.row(), options.deliver_at);
    Fault::unless(row.choice.takes_ids(), "", &format!("{} takes no delivery's id", row.name))?;
    Fault::unless(at.is_some() || action != Action::Reschedule, "deliver_at", "is required")?;
    Fault::unless(at.is_none() || action == Action::Reschedule, "deliver_at", "goes only with reschedule")?;
    Fault::unless(at.is_none_or(|at| at <= run.now().a_year_on()), "deliver_at", "can be at most a year ahead")?;
    let record = find(who, instance, id).await?;
    let asked = Options { by: who.name().await, authority: who.authority(), at, ..Options::default() };
    let command = Command { action, options: asked };
    let event = command.event(&record, chosen.seen.unwrap_or(record.updated_at), Picked::ById, run.now());
    acting::check(run, &record, event).await?.map_err(|refusal| refused(id, refusal))?;
    let key = record.address.key();
    let mut note = at.filter(|at| *at <= run.now()).map(|at| format!("It is due at once, since {at} has passed."));
    if !options.dry_run {
        acting::carry_out(run, record, action, event).await?.map_err(|refusal| match refusal {
            Refusal::Missing | Refusal::Changed(_) => {
                Error::Conflict(format!("{id} was replayed or discarded by someone else just now"))
            }
            _ => refused(id, refusal),
        })?;
        let audited = format!("delivery.{}", row.audited);
        AuditEvent::new(&audited, &*key.tenant, &id.0).saying(&key.channel).note(who, instance).await;
        acting::hasten_gate(run, &key, action).await?;
        // The replay has been made, so a failure to read is not reported.
        if let Event::Replay(_) | Event::SendAgain(_) = event
            && let Ok(Some(replayed)) = shell::read(run.ports, id).await
        {
            note = Timing::of(instance, &replayed).await.ok().and_then(|timing| timing.after_a_replay(run.now()));
        }
    }
    Ok(Acted { id: id.clone(), done: true, error: None, note })
}

/// Replays a dead letter, sends a sent delivery again, or hurries one that waits.
pub async fn resend(who: &Principal, instance: &Instance, chosen: &Chosen) -> Result<Acted> {
    let action = Action::to_resend(&find(who, instance, &chosen.id).await?);
    act(who, instance, action, chosen, RunOptions::default()).await
}

/// Acts once on each delivery, however often it is named, and reports each in order.
pub async fn act_on_each(
    who: &Principal,
    instance: &Instance,
    action: Action,
    chosen: &[Chosen],
    options: RunOptions,
    mut report: impl FnMut(&DeliveryId, Result<Acted>) + Send,
) {
    let mut named = BTreeSet::new();
    let distinct: Vec<_> = chosen.iter().filter(|chosen| named.insert(&chosen.id)).collect();
    for some in distinct.chunks(if options.interval.is_zero() { 100 } else { 1 }) {
        let next = instance.now() + options.interval;
        let acts = some.iter().map(|chosen| act(who, instance, action, chosen, options)).collect();
        concurrently(acts).await.into_iter().zip(some).for_each(|(result, chosen)| report(&chosen.id, result));
        instance.ports.clock.sleep(next.since(instance.now())).await;
    }
}

fn failed(id: &DeliveryId, error: Error) -> Acted {
    let why = if let Error::Machinery { .. } = error {
        tracing::error!(event = "request.failed", error = with_causes(&error));
        "a table or a queue did not answer; try again".into()
    } else {
        error.to_string()
    };
    Acted { id: id.clone(), done: false, error: Some(why), note: None }
}

/// Acts on each, for one request. If one of them does not exist, nothing is done.
pub async fn act_on_list(
    who: &Principal,
    instance: &Instance,
    action: Action,
    chosen: &[Chosen],
    options: RunOptions,
) -> Result<Vec<Acted>> {
    who.require(Right::Act(action))?;
    Fault::unless(
        (1..=IDS_PER_REQUEST).contains(&chosen.len()),
        "ids",
        &format!("give 1 to {IDS_PER_REQUEST} of them"),
    )?;
    let found = concurrently(chosen.iter().map(|chosen| find(who, instance, &chosen.id)).collect()).await;
    found.into_iter().try_for_each(|found| found.map(drop))?;
    let mut results = Vec::new();
    let report = |id: &DeliveryId, result: Result<Acted>| results.push(result.unwrap_or_else(|why| failed(id, why)));
    act_on_each(who, instance, action, chosen, options, report).await;
    Ok(results)
}

/// Takes out what one attempt was answered.
pub async fn redact_attempt(who: &Principal, instance: &Instance, id: &DeliveryId, attempt_at: Time) -> Result<()> {
    who.require(Right::Act(Action::Erase))?;
    let record = find(who, instance, id).await?;
    let key = record.address.key();
    let done = shell::apply(&Run::new(instance), Some(record), Event::Redact { attempt_at }).await?;
    done.map_err(|_| Error::NotFound(format!("{id} has no such attempt")))?;
    let which = format!("of the attempt at {attempt_at}");
    AuditEvent::new("answer.erased", &*key.tenant, &id.0).saying(which).note(who, instance).await;
    Ok(())
}
