//! `doorstep status`.

use anyhow::Result;
use doorstep_core::admin::{Overview, Trouble};

use super::deliveries::channel_name;
use crate::{
    context::Context,
    output::{self, or_dash},
};

pub async fn run(context: &Context) -> Result<()> {
    let overview = context.engine().await?.status(context.tenant()).await?;
    if context.json() {
        return output::json(&overview);
    }
    let Overview { queues, channels, counted_up_to } = overview;
    let rows = queues.iter().map(|row| {
        [
            row.queue.name().into(),
            row.depth.ready.to_string(),
            row.depth.in_flight.to_string(),
            row.depth.delayed.to_string(),
        ]
    });
    output::table(["QUEUE", "READY", "IN FLIGHT", "DELAYED"], rows)?;
    output::line("")?;
    if channels.is_empty() {
        return output::line("No channel is in trouble.");
    }
    let all_dead_counted = channels.iter().map(|channel| channel.recent_dead_letters).sum::<usize>() < counted_up_to;
    let at_least = |count: usize, exact: bool| format!("{count}{}", if exact { "" } else { "+" });
    let row = |Trouble { key, health, held, recent_dead_letters }| {
        [
            channel_name(&key.tenant, &key.channel),
            health.state.as_str().into(),
            at_least(held, held < counted_up_to),
            at_least(recent_dead_letters, all_dead_counted),
            or_dash(health.since.map(output::time)),
            or_dash(health.until.map(output::time)),
            or_dash(health.why),
        ]
    };
    output::table(["CHANNEL", "STATE", "HELD", "DEAD IN 1H", "SINCE", "NEXT TRY", "WHY"], channels.into_iter().map(row))
}
