//! The log lines and metrics of an attempt.

use crate::{
    domain::{Activity, Attempted, ChannelKey, Outcome, Record, Time, Trouble, one_line},
    flow::Run,
    middleware::Transformed,
    store::{Count, Timing},
};

/// Answers the chain's result.
pub fn chain(run: &Run<'_>, record: &Record, done: Transformed) -> Result<Activity, Outcome> {
    let (delivery_id, ChannelKey { tenant, channel: channel_id }) = (&record.id.0, &record.address.key());
    for step in done.skipped {
        run.count(Count::MiddlewareSkipped);
        tracing::warn!(event = "middleware.skipped", "type" = step, delivery_id, channel_id, tenant);
    }
    if let Some(exception) = done.exception {
        run.count(Count::MiddlewareException);
        tracing::error!(
            event = "middleware.exception",
            count = 1,
            middleware = exception.middleware,
            "type" = exception.step,
            activity_id = record.message_id,
            channel_id,
            kind = exception.crash.kind,
            reason = one_line(&exception.crash.reason, 2000),
            stacktrace = exception.crash.stacktrace,
            delivery_id,
            tenant,
        );
    }
    done.result
}

pub fn attempt(run: &Run<'_>, claimed: &Record, attempted: &Attempted, due_since: Option<Time>) {
    let &Attempted { answer, policy, started, ended, .. } = attempted;
    let ChannelKey { tenant, channel } = claimed.address.key();
    let (outcome, count) = match answer.outcome {
        Outcome::Unavailable { trouble: Trouble::Local, .. } => {
            let (delivery_id, error) = (&claimed.id.0, answer.outcome.error());
            tracing::error!(event = "deliveries.not_started", delivery_id, tenant, channel, error);
            return run.count(Count::NotStarted);
        }
        Outcome::Accepted { .. } => ("sent", Some(Count::Sent)),
        Outcome::Unavailable { .. } if policy.exhausted(claimed.attempts) => ("exhausted", None),
        Outcome::Unavailable { .. } => ("retry", Some(Count::Retried)),
        Outcome::Rejected(_) | Outcome::Gone(_) => ("rejected", None),
        Outcome::Halted(_) => ("halted", None),
    };
    count.inspect(|&count| run.count(count));
    run.time(Timing::Attempt, ended.since(started));
    due_since.inspect(|&due| run.time(Timing::Lag, started.since(due)));
    tracing::info!(
        event = "attempt",
        delivery_id = claimed.id.0,
        tenant,
        channel,
        attempt = claimed.attempts,
        outcome,
        status_code = answer.status,
        duration_ms = ended.since(started).as_millis() as u64,
        error = answer.outcome.error(),
        traceparent = claimed.attributes.traceparent(),
    );
}
