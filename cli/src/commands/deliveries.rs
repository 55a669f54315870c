//! `doorstep deliveries`, and the listing and the record that `doorstep dead` shows too.

use anyhow::Result;
use doorstep_core::{
    Engine,
    admin::{self, Filter, Intent, Manner, Shown, View},
    delivery::Summary,
    ids::{DEFAULT_TENANT, DeliveryId},
    text::one_line,
};

use super::remedy;
use crate::{
    context::Context,
    filters::{Filters, Paging},
    output::{self, or_dash},
};

const DEFAULT_LIMIT: usize = 50;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List deliveries, newest first
    #[command(
        after_help = "Examples:\n  doorstep deliveries list --channel orders --since 2h\n  doorstep --json deliveries list --message-id evt-1041"
    )]
    List {
        #[command(flatten)]
        filters: Filters,
        #[command(flatten)]
        paging: Paging,
    },
    /// Show one delivery with its activity and every attempt
    Show { id: DeliveryId },
    /// Send a sent delivery again, under the same id; its channel needs `tracking: full`
    SendAgain {
        #[arg(value_name = "ID", required = true)]
        ids: Vec<DeliveryId>,
        #[command(flatten)]
        seen: remedy::Seen,
    },
}

pub async fn run(context: &Context, command: Command) -> Result<()> {
    let engine = context.engine().await?;
    match command {
        Command::List { filters, paging } => {
            list(context, &engine, View::Deliveries, &filters.parse(context, &engine)?, paging).await
        }
        Command::Show { id } => show(context, &engine, &id).await,
        Command::SendAgain { ids, seen } => {
            let intent = Intent::SendAgain { by: context.operator().await };
            remedy::named(context, &engine, &intent, &seen.of(ids)?, Manner::default()).await
        }
    }
}

pub async fn list(context: &Context, engine: &Engine, view: View, filter: &Filter, paging: Paging) -> Result<()> {
    let mut listing = admin::list(engine, context.scope(), view, filter, paging.cursor.as_deref()).await?;
    if context.json() {
        for _ in 0..paging.limit.unwrap_or(usize::MAX) {
            let Some(record) = listing.next().await? else { break };
            output::json(&record)?;
        }
    } else {
        match (listing.take(paging.limit.unwrap_or(DEFAULT_LIMIT)).await?, view) {
            (none, View::Deliveries) if none.is_empty() => output::line("No deliveries match.")?,
            (none, View::DeadLetters) if none.is_empty() => output::line("No dead letters match.")?,
            (records, _) => table(view, &records)?,
        }
    }
    if let Some(cursor) = listing.cursor() {
        eprintln!("There may be more: add --cursor {cursor}");
    }
    Ok(())
}

/// The tenant is left out where it is the default.
pub fn channel_name(tenant: &str, channel: &str) -> String {
    let channel = or_dash(Some(channel));
    match tenant {
        DEFAULT_TENANT => channel,
        "" => "(no tenant)".into(),
        _ => format!("{tenant}/{channel}"),
    }
}

pub fn table(view: View, records: &[Summary]) -> Result<()> {
    let (state, time) = if view == View::DeadLetters { ("REASON", "FAILED") } else { ("STATUS", "CREATED") };
    let row = |record: &Summary| {
        let (state, time) = match view {
            View::DeadLetters => (or_dash(record.reason), record.failed_at.unwrap_or(record.updated_at)),
            View::Deliveries => (record.status.to_string(), record.created_at),
        };
        [
            record.id.to_string(),
            one_line(&record.message_id, 40),
            channel_name(&record.tenant, &record.channel),
            state,
            record.attempts.to_string(),
            output::time(time),
            one_line(&or_dash(record.last_error.as_ref()), 90),
        ]
    };
    output::table(["ID", "MESSAGE", "CHANNEL", state, "ATTEMPTS", time, "LAST ERROR"], records.iter().map(row))
}

pub async fn show(context: &Context, engine: &Engine, id: &DeliveryId) -> Result<()> {
    let shown = admin::show(engine, context.scope(), id).await?;
    if context.json() {
        return output::json(&shown);
    }
    let Shown { summary, rule, provider_id, last_replay, activity, attributes, history } = shown;
    let replays =
        last_replay.map(|last| format!("{}, last by {} at {}", summary.replays, last.by, output::time(last.at)));
    output::fields([
        ("id", Some(summary.id.0)),
        ("message id", Some(summary.message_id)),
        ("tenant", Some(or_dash(Some(summary.tenant)))),
        ("channel", Some(or_dash(Some(summary.channel)))),
        ("rule", rule),
        ("status", Some(summary.status.to_string())),
        ("reason", summary.reason.map(|reason| reason.to_string())),
        ("last error", summary.last_error),
        ("attempts", Some(summary.attempts.to_string())),
        ("replays", replays),
        ("provider id", provider_id),
        ("attributes", (!attributes.is_empty()).then(|| serde_json::json!(attributes).to_string())),
        ("next attempt", summary.next_attempt_at.map(output::time)),
        ("created", Some(output::time(summary.created_at))),
        ("updated", Some(summary.updated_at.to_string())),
    ])?;
    if !history.is_empty() {
        let rows = history.into_iter().map(|attempt| {
            let number = attempt
                .replayed_by
                .map_or(attempt.attempt.to_string(), |by| format!("{} (replayed by {by})", attempt.attempt));
            let duration = format!("{} ms", attempt.duration_ms);
            [
                number,
                output::time(attempt.at),
                or_dash(attempt.status_code),
                duration,
                or_dash(attempt.error),
                or_dash(attempt.response),
            ]
        });
        output::line("")?;
        output::table(["ATTEMPT", "AT", "CODE", "TOOK", "ERROR", "RESPONSE"], rows)?;
    }
    match activity {
        Some(activity) => output::line(format!("\nACTIVITY\n{}", output::plain(activity.get()))),
        None => {
            output::line("\nThe activity is not stored. `tracking: full` keeps it after a first attempt that succeeds.")
        }
    }
}
