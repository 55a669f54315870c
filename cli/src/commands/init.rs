//! `doorstep init`.

use std::{fs::File, io::Write, path::PathBuf};

use anyhow::{Context, Result};
use doorstep_aws::SystemClock;
use doorstep_core::store::ports::Clock;

use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// The file to write; one that exists is never overwritten
    #[arg(default_value = "doorstep.yaml")]
    file: PathBuf,
}

pub fn run(Args { file }: Args) -> Result<()> {
    // Two files with one owner would prune each other's channels.
    let mut drawn = [0; 4];
    SystemClock.fill_random(&mut drawn);
    let owner = format!("owner: file-{:08x}", u32::from_be_bytes(drawn));
    let text = include_str!("init.yaml").replace("owner: doorstep", &owner);
    let written = File::create_new(&file).and_then(|mut new| new.write_all(text.as_bytes()));
    written.with_context(|| format!("could not write {}", file.display()))?;
    output::line(format!(
        "Wrote {0}. To try it:\n  doorstep apply {0}\n  doorstep dev                       # in a second terminal\n  \
         doorstep listen --channel orders   # in a third\n  \
         echo '{{\"channel\": \"orders\", \"activity\": {{\"text\": \"Hello\"}}}}' | doorstep publish",
        file.display()
    ))
}
