//! Many seeds, on several threads, and what they reached in all.

use std::{
    collections::BTreeMap,
    fmt,
    ops::Range,
    panic::catch_unwind,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

use super::{Sabotage, run_seed};

/// A campaign stops early once it has this many failures to show.
const MOST_FAILURES: usize = 20;

#[derive(Debug, Default)]
pub struct Campaign {
    pub seeds: u64,
    /// The first violation of each seed that failed.
    pub failures: BTreeMap<u64, String>,
    /// For each fault, path and metric: in how many seeds it came up, and how often in all.
    pub reached: BTreeMap<String, (u64, u64)>,
}

pub fn run_seeds(seeds: Range<u64>, threads: usize, sabotage: Option<Sabotage>) -> Campaign {
    let (next, campaign) = (AtomicU64::new(seeds.start), Mutex::new(Campaign::default()));
    let work = || {
        while let seed = next.fetch_add(1, Ordering::Relaxed)
            && seed < seeds.end
        {
            let verdict = catch_unwind(|| run_seed(seed, sabotage, false));
            let mut campaign = campaign.lock().expect("nothing panics under this lock");
            campaign.seeds += 1;
            let failure = verdict.map_or(Some("it panicked".into()), |verdict| {
                for (name, count) in verdict.reached {
                    let (seeds, times) = campaign.reached.entry(name).or_default();
                    (*seeds, *times) = (*seeds + 1, *times + count);
                }
                verdict.violations.first().map(ToString::to_string)
            });
            campaign.failures.extend(failure.map(|failure| (seed, failure)));
            if campaign.failures.len() >= MOST_FAILURES {
                break;
            }
        }
    };
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    campaign.into_inner().expect("nothing panics under this lock")
}

impl fmt::Display for Campaign {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:>8} {:>9}", "seeds", "times")?;
        for (name, (seeds, times)) in &self.reached {
            writeln!(f, "{seeds:>8} {times:>9}  {name}")?;
        }
        for (seed, failure) in &self.failures {
            writeln!(f, "seed {seed} failed: {failure}")?;
        }
        write!(f, "{} seeds, {} failed", self.seeds, self.failures.len())
    }
}
