//! `doorstep keys`: keys for the HTTP API and the console.

use anyhow::Result;
use clap::Subcommand;
use doorstep_core::admin::{self, KeyView};
use serde_json::json;

use crate::{
    context::Context,
    output::{self, or_dash},
};

#[derive(Subcommand)]
pub enum Command {
    /// Make a key and print it, this once. It is for --tenant, or without that for all tenants
    Create {
        /// What the key is for. Replays and pauses are recorded under it
        #[arg(long)]
        name: Option<String>,
        /// Let the key only read
        #[arg(long)]
        read_only: bool,
    },
    /// List the keys' ids, names and rights
    List,
    /// End a key and its console sessions, at once
    Revoke {
        /// The key's id, or the key itself
        id: String,
    },
}

fn rights(key: &KeyView) -> &'static str {
    if key.read_only { "read-only" } else { "read and write" }
}

pub async fn run(context: &Context, command: Command) -> Result<()> {
    let engine = &context.engine().await?;
    match command {
        Command::Create { name, read_only } => {
            let new = admin::create_key(engine, context.scope(), name.as_deref(), read_only).await?;
            if context.json() {
                return output::json(&new);
            }
            let whose = context.tenant().map_or("all tenants".into(), |tenant| format!("the tenant `{tenant}`"));
            // The key is alone on standard output, for `KEY=$(doorstep keys create)`.
            eprintln!("Made {} for {whose}, {}. It is shown only this once:", new.view.id, rights(&new.view));
            output::line(new.key)
        }
        Command::List => {
            let keys = admin::keys(engine, context.scope()).await?;
            if context.json() {
                return keys.iter().try_for_each(output::json);
            }
            if keys.is_empty() {
                return output::line("No keys. `doorstep keys create` makes one.");
            }
            let row = |key: &KeyView| {
                let tenant = key.tenant.clone().unwrap_or_else(|| "(all)".into());
                [key.id.clone(), or_dash(key.name.as_ref()), tenant, rights(key).into(), output::time(key.created_at)]
            };
            output::table(["ID", "NAME", "TENANT", "RIGHTS", "CREATED"], keys.iter().map(row))
        }
        Command::Revoke { id } => {
            let id = admin::revoke_key(engine, context.scope(), id.trim()).await?;
            if context.json() {
                return output::json(&json!({"id": id, "revoked": true}));
            }
            output::line(format!("Revoked {id}."))
        }
    }
}
