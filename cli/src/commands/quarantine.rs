//! `doorstep quarantine`.

use anyhow::{Result, ensure};
use doorstep_core::{admin, text::one_line};

use crate::{context::Context, output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the messages in the quarantine queue, and leave them there
    List {
        /// At most this many [default: 50, or all with --json]
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Empty the queue: retries are scheduled again, and unfinished messages become `stranded` dead letters
    Drain,
}

pub async fn run(context: &Context, command: Command) -> Result<()> {
    ensure!(context.tenant().is_none(), "the quarantine queue is shared by all tenants, so this takes no --tenant");
    let engine = &context.engine().await?;
    let Command::List { limit } = command else {
        let drained = admin::drain_quarantine(engine, context.scope()).await?;
        if context.json() {
            output::json(&drained)?;
        } else {
            let count = output::count(drained.drained as u64, "message");
            output::line(format!(
                "Drained {count}. `doorstep dead list --reason stranded` shows those that need a replay."
            ))?;
        }
        ensure!(
            drained.left == 0,
            "{} could not be dealt with, and stay in the queue; is DynamoDB reachable?",
            drained.left
        );
        return Ok(());
    };
    let (mut rows, mut printed, json) = (Vec::new(), Ok(()), context.json());
    let limit = limit.unwrap_or(if json { usize::MAX } else { 50 });
    admin::read_quarantine(engine, context.scope(), limit, |message| match json {
        true if printed.is_ok() => printed = output::json(&message),
        true => {}
        false => rows.push([
            message.id,
            message.kind.into(),
            output::or_dash(message.sent_at.map(output::time)),
            one_line(&message.body, 120),
        ]),
    })
    .await?;
    match json {
        true => printed,
        false if rows.is_empty() => output::line("The quarantine queue is empty."),
        false => output::table(["ID", "KIND", "SENT", "BODY"], rows),
    }
}
