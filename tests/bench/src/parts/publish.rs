//! Whether `doorstep publish` needs more memory for a longer file.

use std::{
    fs::File,
    io::{BufWriter, Write},
};

use anyhow::{Result, ensure};
use doorstep_core::store::ports::Queue;
use serde_json::json;

use crate::{
    Setup,
    endpoint::{Behaviour, Endpoint},
    local::Directory,
    report, workload,
};

pub async fn run(setup: &Setup) -> Result<()> {
    let (endpoint, mut rows) = (Endpoint::start(Behaviour::Healthy).await?, Vec::new());
    for lines in [1000, setup.count(30_000), setup.count(1_000_000)] {
        let directory = Directory::with(&[workload::channel("orders", &endpoint.url, json!({}))]).await?;
        let mut file = BufWriter::new(File::create(directory.path("messages"))?);
        (0..lines).try_for_each(|number| writeln!(file, "{}", workload::message("orders", number, 150)))?;
        file.flush()?;
        let (seconds, peak) = directory.doorstep(setup, &["publish", "messages"], "output")?.finish().await?;
        let queued = directory.depth(Queue::Intake).await?.ready;
        ensure!(queued == lines as u64, "{queued} of {lines} messages are on the queue");
        rows.push(vec![lines.to_string(), format!("{seconds:.2}"), format!("{peak:.1}")]);
    }
    report::table("doorstep publish", &["lines", "seconds", "peak MiB"], rows);
    Ok(())
}
