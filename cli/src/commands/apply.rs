//! `doorstep apply`.

use std::{fs::File, io::Read, path::PathBuf};

use anyhow::{Context as _, Result, anyhow};
use doorstep_core::{
    Error,
    admin::{self, Action, Change},
    config::Config,
    ids::DEFAULT_TENANT,
    limits,
};

use crate::{
    context::{Context, environment},
    output,
};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  doorstep apply doorstep.yaml --dry-run\n  doorstep --stack prod --tenant acme apply acme.yaml --prune"
)]
pub struct Args {
    /// YAML or JSON; - is standard input
    file: PathBuf,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Delete what the file does not have: from every tenant, or only from --tenant
    #[arg(long)]
    prune: bool,
    /// Do not ask before deleting
    #[arg(long, short)]
    yes: bool,
}

pub async fn run(context: &Context, Args { file, dry_run, prune, yes }: Args) -> Result<()> {
    let (text, source) = match file.to_str() {
        Some("-") => (read(std::io::stdin()), "standard input".into()),
        _ => (File::open(&file).and_then(read), file.display().to_string()),
    };
    let text = text.with_context(|| format!("could not read {source}"))?;
    let refused = |error| match error {
        Error::Invalid(faults) => {
            anyhow!("{source} was not applied, and nothing was changed:\n{}", output::plain(&faults))
        }
        other => other.into(),
    };
    let config = Config::parse(&text, context.tenant(), &environment).map_err(refused)?;
    config.warnings().iter().for_each(|warning| eprintln!("warning: {}", output::plain(warning)));
    let engine = &context.engine().await?;
    let plan = admin::plan(engine, context.scope(), &config, prune).await.map_err(refused)?;
    let count = |action| plan.changes.iter().filter(|change| change.action == action).count();
    if !dry_run {
        if count(Action::Delete) > 0 {
            let doomed: Vec<_> =
                plan.changes.iter().filter(|change| change.action == Action::Delete).map(name).collect();
            output::confirm(&format!("Delete {}?", doomed.join(", ")), yes)?;
        }
        admin::apply(engine, context.scope(), &plan)
            .await
            .context("the file was applied only in part; applying it again is safe")?;
    }
    if context.json() {
        return plan.changes.iter().try_for_each(output::json);
    }
    for change in &plan.changes {
        let sign = match change.action {
            Action::Unchanged => continue,
            Action::Create => '+',
            Action::Update => '~',
            Action::Delete => '-',
        };
        output::line(format!("{sign} {}", name(change)))?;
        for line in change.diff.iter().filter(|_| dry_run || change.action == Action::Update) {
            output::line(format!("    {}", output::plain(line)))?;
        }
    }
    let [created, updated, deleted, unchanged] =
        [Action::Create, Action::Update, Action::Delete, Action::Unchanged].map(count);
    output::line(match dry_run {
        true => {
            format!("Dry run: {created} to create, {updated} to update, {deleted} to delete, {unchanged} unchanged.")
        }
        false => format!("{created} created, {updated} updated, {deleted} deleted, {unchanged} unchanged."),
    })
}

fn read(input: impl Read) -> std::io::Result<String> {
    std::io::read_to_string(input.take(limits::CONFIG_FILE_BYTES as u64 + 1))
}

fn name(Change { kind, tenant, id, .. }: &Change) -> String {
    if tenant == DEFAULT_TENANT || *kind == "tenant" {
        format!("{kind} {id}")
    } else {
        format!("{kind} {id} (tenant {tenant})")
    }
}
