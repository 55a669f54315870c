//! `doorstep quarantine`.

use anyhow::{Result, ensure};
use doorstep_core::{
    admin::quarantine::{self, Drained},
    domain::text::one_line,
};

use crate::{
    context::Session,
    output::{self, row},
};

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

pub async fn run(Session { who, instance, out }: &Session, command: Command) -> Result<()> {
    ensure!(who.tenant().is_none(), "the quarantine queue is shared by all tenants, so this takes no --tenant");
    let Command::List { limit } = command else {
        let result @ Drained { drained, left } = quarantine::drain(who, instance).await?;
        let next = "`doorstep dead list --reason stranded` shows those that need a replay.";
        out.say(&result, format!("Drained {}. {next}", output::count(drained as u64, "message")))?;
        ensure!(left == 0, "{left} could not be dealt with, and stay in the queue; is DynamoDB reachable?");
        return Ok(());
    };
    let (mut found, mut printed) = (Vec::new(), Ok(()));
    let each = |message| match out.json {
        true if printed.is_ok() => printed = output::json(&message),
        true => {}
        false => found.push(message),
    };
    quarantine::read(who, instance, out.limit(limit), each).await?;
    printed.and(out.list(&found, "The quarantine queue is empty.", ["ID", "KIND", "SENT", "BODY"], |it| {
        row![it.id, it.kind, it.sent_at, one_line(&it.body, 120)]
    }))
}
