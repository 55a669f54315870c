//! `doorstep backup`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use indicatif::HumanBytes;
use serde_json::json;

use crate::context::Context;

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  doorstep backup backups/monday\n  doorstep --data-dir backups/monday dev   # runs on it"
)]
pub struct Args {
    /// A new or empty directory. It will hold the channels' secrets
    #[arg(value_name = "DIR")]
    to: PathBuf,
}

pub async fn run(context: &Context, Args { to }: Args) -> Result<()> {
    let embedded = context.global.stack.is_none();
    ensure!(embedded, "this copies a data directory; a stack's tables have DynamoDB's own backups");
    let from = std::path::absolute(context.data_dir())?;
    ensure!(!context.lacks_data(), "there is no data directory at {}; --data-dir names another", from.display());
    let bytes = doorstep_embedded::backup(&context.directory(), &to).await?;
    let text = format!("Copied {} to {} ({}).", from.display(), to.display(), HumanBytes(bytes));
    context.out.say(&json!({"from": from, "to": to, "bytes": bytes}), text)
}
