//! `doorstep dead replay` and `doorstep dead discard`.

use std::{pin::pin, time::Duration};

use anyhow::{Context as _, Result, bail, ensure};
use doorstep_core::{
    Engine,
    admin::{self, Chosen, Filter, Intent, Manner, Remedy, Tally, View},
    channel::Rate,
    error::with_causes,
    ids::DeliveryId,
    time::Time,
};
use futures_util::FutureExt;
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use super::{dead, deliveries};
use crate::{
    context::{Context, interrupted},
    filters::{Filters, Paging},
    output::{self, count},
};

const PAGE: usize = 200;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").args(["ids", "all"]).required(true))]
pub struct Args {
    /// Delivery ids
    #[arg(value_name = "ID")]
    ids: Vec<DeliveryId>,
    /// Every dead letter that matches the filters and had failed when the command began
    #[arg(long)]
    all: bool,
    /// Show what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// At most this many a second, or a rate such as 600/m
    #[arg(long, value_parser = rate)]
    rate: Option<Rate>,
    /// Do not ask for confirmation
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    seen: Seen,
}

#[derive(clap::Args)]
pub struct Seen {
    /// With one id: refuse unless its `updated` time is still this one
    #[arg(long, value_name = "TIME", value_parser = |text: &str| Time::try_from(text.trim().to_string()))]
    seen: Option<Time>,
}

impl Seen {
    pub fn of(&self, ids: Vec<DeliveryId>) -> Result<Vec<Chosen>> {
        ensure!(self.seen.is_none() || ids.len() == 1, "--seen goes with exactly one id");
        Ok(ids.into_iter().map(|id| Chosen { id, seen: self.seen }).collect())
    }
}

fn rate(text: &str) -> Result<Rate, String> {
    if text.contains('/') { text.parse() } else { format!("{text}/s").parse() }
}

/// The verb, and its past participle.
fn words(intent: &Intent) -> (&'static str, &'static str) {
    match intent {
        Intent::Discard => ("discard", "discarded"),
        Intent::SendAgain { .. } => ("resend", "requeued"),
        Intent::Replay { .. } | Intent::Either { .. } => ("replay", "replayed"),
    }
}

pub async fn run(context: &Context, engine: &Engine, remedy: Remedy, args: Args) -> Result<()> {
    let interval = args.rate.map_or(Duration::ZERO, |rate| Duration::from_micros(rate.interval_us() as u64));
    let (intent, chosen) = (Intent::from(&remedy), args.seen.of(args.ids)?);
    if !args.all {
        ensure!(args.filters == Filters::default(), "filters go with --all, not with ids");
        return named(context, engine, &intent, &chosen, Manner { dry_run: args.dry_run, interval }).await;
    }
    let filter = args.filters.parse(context, engine)?.as_of(engine.now());
    if args.dry_run && context.json() {
        return deliveries::list(context, engine, View::DeadLetters, &filter, Paging::default()).await;
    }
    let causes = dead::causes(context, engine, &filter).await?;
    let total = causes.iter().map(|cause| cause.count).sum();
    let what = format!("{} {}", words(&intent).0, count(total, "dead letter"));
    if !context.json() && total > 0 && (args.dry_run || !args.yes) {
        dead::table(&causes)?;
    }
    if args.dry_run {
        return output::line(format!("Dry run: would {what}."));
    }
    output::confirm(&format!("Really {what}?"), args.yes || total == 0)?;
    all(context, engine, remedy, &filter, total, interval).await
}

pub async fn named(
    context: &Context,
    engine: &Engine,
    intent: &Intent,
    chosen: &[Chosen],
    manner: Manner,
) -> Result<()> {
    let ((verb, done), mut printed, mut seen, mut failures) = (words(intent), Ok(()), 0, 0);
    admin::act_on_each(engine, context.scope(), chosen, intent, manner, |id, result| {
        seen += 1;
        let line = match result {
            Ok(_) if context.json() => output::json(&json!({"id": id, done: !manner.dry_run})),
            Ok(_) if manner.dry_run => output::line(format!("Dry run: would {verb} {id}.")),
            Ok(_) => output::line(format!("{id} {done}.")),
            Err(error) if chosen.len() == 1 => Err(error.into()),
            Err(error) => {
                failures += 1;
                return eprintln!("error: {}", with_causes(&error));
            }
        };
        printed = std::mem::replace(&mut printed, Ok(())).and(line);
    })
    .await;
    printed?;
    ensure!(failures == 0, "{failures} of {seen} could not be {done}");
    Ok(())
}

async fn all(
    context: &Context,
    engine: &Engine,
    remedy: Remedy,
    filter: &Filter,
    total: u64,
    interval: Duration,
) -> Result<()> {
    let (verb, done) = words(&(&remedy).into());
    let (mut bulk, mut stop) =
        (admin::bulk(engine, context.scope(), remedy, filter, None).await?, pin!(interrupted()?));
    let bar = output::progress(Some(total), "{wide_bar} {human_pos}/{human_len}  {eta} left")?;
    // A tenth of a second's worth at a time.
    let page = Duration::from_millis(100)
        .as_micros()
        .checked_div(interval.as_micros())
        .map_or(PAGE, |n| (n as usize).clamp(1, PAGE));
    let finished = loop {
        let (began, before) = (Instant::now(), bulk.tally.seen());
        // A page is never cut short, so that no record is left waiting for the sweep to send its ticket.
        let more = bulk.step(page).await;
        let more =
            more.with_context(|| format!("{} were {done}; run the command again for the rest", bulk.tally.done))?;
        bar.set_position(bulk.tally.seen());
        if more.is_none() || stop.as_mut().now_or_never().is_some() {
            break more.is_none();
        }
        tokio::select! {
            () = sleep_until(began + interval * (bulk.tally.seen() - before) as u32) => {}
            () = &mut stop => break false,
        }
    };
    drop(bar);
    let Tally { done: succeeded, taken, refused, first_refusal } = bulk.tally;
    if context.json() {
        output::json(&json!({done: succeeded, "taken_by_others": taken, "refused": refused}))?;
    } else {
        let others = if taken > 0 { format!(" Someone else had dealt with {taken} more.") } else { String::new() };
        output::line(format!("{} {done}.{others}", count(succeeded, "dead letter")))?;
    }
    ensure!(finished, "interrupted; run the command again to {verb} the rest");
    match first_refusal.map(|first| format!("{refused} could not be {done}, and stay as they are. The first: {first}"))
    {
        Some(refusal) if succeeded == 0 => bail!(refusal),
        Some(refusal) => eprintln!("warning: {refusal}"),
        None => {}
    }
    Ok(())
}
