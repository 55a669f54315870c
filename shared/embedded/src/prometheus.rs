//! The engine's metrics since this process began, in Prometheus's text format.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
};

use doorstep_core::{
    admin,
    domain::time::Time,
    flow::Instance,
    store::{
        metrics::{Count, Report, Timing},
        ports::{AlertKind, Metrics, Queue},
    },
};
use strum::VariantArray;

const BUCKETS_MS: [u64; 12] = [5, 10, 25, 50, 100, 250, 500, 1000, 2500, 10_000, 60_000, 600_000];

/// Adds up each report, and passes it on.
pub struct Prometheus {
    totals: Mutex<Totals>,
    next: Arc<dyn Metrics>,
}

#[derive(Clone, Default)]
struct Totals {
    counts: BTreeMap<Count, u64>,
    timings: BTreeMap<Timing, Histogram>,
}

#[derive(Clone, Copy, Default)]
struct Histogram {
    /// The last has no bound.
    buckets: [u64; BUCKETS_MS.len() + 1],
    sum_ms: u64,
}

impl Metrics for Prometheus {
    fn emit(&self, report: &Report, at: Time) {
        self.next.emit(report, at);
        let mut totals = self.totals.lock().unwrap_or_else(PoisonError::into_inner);
        for (metric, count) in &report.counts {
            *totals.counts.entry(*metric).or_default() += count;
        }
        for (metric, values) in &report.timings_ms {
            let histogram = totals.timings.entry(*metric).or_default();
            values.iter().for_each(|ms| histogram.buckets[BUCKETS_MS.partition_point(|bound| bound < ms)] += 1);
            histogram.sum_ms += values.iter().sum::<u64>();
        }
    }
}

/// Each sample is what follows the name, and its value. Every label is a word of ours, and needs no escaping.
fn family(name: &str, kind: &str, help: &str, samples: impl IntoIterator<Item = (String, f64)>) -> String {
    let name = format!("doorstep_{}", name.replace('.', "_"));
    let lines: String = samples.into_iter().map(|(rest, value)| format!("{name}{rest} {value}\n")).collect();
    format!("# HELP {name} {help}\n# TYPE {name} {kind}\n{lines}")
}

impl Prometheus {
    pub(crate) fn before(next: Arc<dyn Metrics>) -> Self {
        Self { totals: Mutex::default(), next }
    }

    pub async fn text(&self, engine: &Instance) -> String {
        let totals = self.totals.lock().unwrap_or_else(PoisonError::into_inner).clone();
        totals.counters() + &totals.histograms() + &gauges(engine).await
    }
}

impl Totals {
    fn counters(&self) -> String {
        let (mut text, mut by_reason) = (String::new(), Vec::new());
        for metric in Count::all() {
            let (name, value) = (metric.name(), self.counts.get(&metric).copied().unwrap_or_default() as f64);
            let help = format!("The count of {name}.");
            match metric {
                Count::DeadLettered => {}
                Count::DeadLetteredFor(reason) => by_reason.push((format!(r#"{{reason="{reason}"}}"#), value)),
                _ => text += &family(&format!("{name}.total"), "counter", &help, [(String::new(), value)]),
            }
        }
        text + &family("deliveries.dead_lettered.total", "counter", "Dead letters, as they are filed.", by_reason)
    }

    fn histograms(&self) -> String {
        let one = |metric: Timing| {
            let Histogram { buckets, sum_ms } = self.timings.get(&metric).copied().unwrap_or_default();
            let bounds = BUCKETS_MS.iter().map(|ms| (*ms as f64 / 1000.0).to_string()).chain(["+Inf".into()]);
            let up_to = |n: usize| buckets[..=n].iter().sum::<u64>() as f64;
            let samples = bounds.enumerate().map(|(n, bound)| (format!(r#"_bucket{{le="{bound}"}}"#), up_to(n)));
            let totals = [("_sum".into(), sum_ms as f64 / 1000.0), ("_count".into(), up_to(BUCKETS_MS.len()))];
            let name = metric.name();
            family(&format!("{name}.seconds"), "histogram", &format!("The timing {name}."), samples.chain(totals))
        };
        Timing::ALL.map(one).concat()
    }
}

async fn gauges(engine: &Instance) -> String {
    let (problems, mut depths) = (admin::status::problems(engine).await, Vec::new());
    // Behind a lock, a depth would be as stuck as everything else.
    for queue in Queue::every().filter(|_| problems.iter().all(|problem| problem.kind != AlertKind::Locked)) {
        let Ok(depth) = engine.ports.queues.depth(queue).await else { continue };
        for (state, count) in [("ready", depth.ready), ("in_flight", depth.in_flight), ("delayed", depth.delayed)] {
            depths.push((format!(r#"{{queue="{}",state="{state}"}}"#, queue.name()), count as f64));
        }
    }
    let has = |kind: &AlertKind| {
        let (word, found): (&str, _) = (kind.into(), problems.iter().any(|problem| problem.kind == *kind));
        (format!(r#"{{kind="{word}"}}"#), f64::from(u8::from(found)))
    };
    let kinds = AlertKind::VARIANTS.iter().map(has);
    family("queue.messages", "gauge", "Messages on each queue.", depths)
        + &family("problem", "gauge", "1 while /health reports a problem of this kind.", kinds)
}
