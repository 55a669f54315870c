//! `doorstep export`.

use std::{fs::File, io::Write, os::unix::fs::OpenOptionsExt, path::PathBuf};

use anyhow::{Context as _, Result};
use doorstep_core::admin::config::{self, ExportedConfig};

use crate::{
    context::Session,
    output::{self, count},
};

#[derive(clap::Args)]
#[command(after_help = "Example:
  doorstep export --secrets secrets.env > doorstep.yaml
  . ./secrets.env && doorstep apply doorstep.yaml --dry-run")]
pub struct Args {
    /// Only what this owner has, in a file that names it
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,
    /// Write the value of each ${NAME} to this new file, for a shell to read
    #[arg(long, value_name = "FILE")]
    secrets: Option<PathBuf>,
}

pub async fn run(Session { who, instance, out }: &Session, Args { owner, secrets: path }: Args) -> Result<()> {
    let ExportedConfig { file, secrets } = config::export(who, instance, owner.as_deref(), path.is_some()).await?;
    if let Some(path) = path {
        let values = secrets.iter().filter_map(|(name, value)| Some((name, value.as_ref()?.expose())));
        let export = |(name, value): (_, &str)| format!("export {name}='{}'\n", value.replace('\'', r"'\''"));
        let lines = String::from_iter(values.map(export));
        let created = File::options().write(true).create_new(true).mode(0o600).open(&path);
        let written = created.and_then(|mut new| new.write_all(lines.as_bytes()));
        written.with_context(|| format!("could not write {}", path.display()))?;
    } else if !secrets.is_empty() {
        eprintln!("The file names {}. --secrets FILE writes their values.", count(secrets.len() as u64, "variable"));
    }
    out.show(file, |file| output::line(serde_saphyr::to_string(&file)?.strip_suffix('\n').unwrap_or_default()))
}
