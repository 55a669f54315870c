//! `doorstep channels stats`.

use anyhow::Result;
use doorstep_core::admin::channels::{ChannelStats, Counts, Period};

use crate::output::{self, row};

const BARS: [char; 9] = ['·', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

pub fn show(stats: ChannelStats) -> Result<()> {
    let rows = [row("day", &stats.day), row("week", &stats.week)];
    output::table(["LAST", "SENT", "FAILED", "WAITING", "MEDIAN", "95% WITHIN", "DELIVERIES OVER TIME"], rows)?;
    stats.note.inspect(|note| eprintln!("note: {note}"));
    Ok(())
}

fn row(name: &str, period: &Period) -> [String; 7] {
    let count = |count: u64| format!("{count}{}", if period.complete { "" } else { "+" });
    let (median, most) = period.response_ms.map(|ms| (format!("{} ms", ms.p50), format!("{} ms", ms.p95))).unzip();
    let top = period.buckets.iter().map(|bucket| bucket.counts.total()).max().unwrap_or(0).max(1);
    let bars = period.buckets.iter().map(|bucket| BARS[(bucket.counts.total() * 8).div_ceil(top) as usize]);
    let Counts { sent, failed, waiting } = period.counts;
    row![name, count(sent), count(failed), count(waiting), median, most, String::from_iter(bars)]
}
