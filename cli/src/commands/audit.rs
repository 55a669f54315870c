//! `doorstep audit`.

use anyhow::Result;
use doorstep_core::admin::audit::{self, AuditEntry};

use crate::{context::Session, filters::Paging, output::row};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the entries of the last 400 days, newest first
    List(Paging),
}

pub async fn run(Session { who, instance, out }: &Session, Command::List(paging): Command) -> Result<()> {
    let read = async |after: Option<&str>, limit| audit::list(who, instance, after, limit).await;
    let header = ["WHEN", "ACTION", "TENANT", "OF", "BY", "FRONT", "DETAIL"];
    let row = |it: &AuditEntry| row![it.at, it.action, it.tenant, it.subject, it.by, it.front.to_string(), it.detail];
    paging.print(*out, read, |it| it.id.clone(), |page| out.list(page, "The audit log is empty.", header, row)).await
}
