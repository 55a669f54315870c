//! Metrics in CloudWatch's embedded format: one line of JSON on standard output for each batch.

use std::io::Write;

use doorstep_core::{
    domain::time::Time,
    store::{metrics::Report, ports::Metrics},
};
use serde_json::{Map, Value, json};

pub const NAMESPACE: &str = "Doorstep";
/// The format's limit on the values of one metric.
const MOST_VALUES: usize = 100;

/// The stack is the only dimension, because every combination of dimensions is billed as a metric.
pub struct EmbeddedMetrics {
    pub stack: String,
}

/// For an operator's own process, whose output is not read by CloudWatch.
pub struct NoMetrics;

impl EmbeddedMetrics {
    pub fn line(&self, report: &Report, at: Time) -> Value {
        let counts = report.counts.iter().map(|(metric, count)| (metric.name(), "Count", json!(count)));
        let timings = report.timings_ms.iter().map(|(metric, values)| {
            let sample: Vec<_> = values.iter().step_by(values.len().div_ceil(MOST_VALUES).max(1)).collect();
            (metric.name().to_string(), "Milliseconds", json!(sample))
        });
        let (mut line, mut definitions) = (Map::new(), Vec::new());
        for (name, unit, value) in counts.chain(timings) {
            definitions.push(json!({"Name": name, "Unit": unit}));
            line.insert(name, value);
        }
        let directive = json!({"Namespace": NAMESPACE, "Dimensions": [["Stack"]], "Metrics": definitions});
        line.insert("Stack".into(), self.stack.as_str().into());
        line.insert("_aws".into(), json!({"Timestamp": at.0, "CloudWatchMetrics": [directive]}));
        line.into()
    }
}

impl Metrics for EmbeddedMetrics {
    fn emit(&self, report: &Report, at: Time) {
        // A metric that cannot be written is no reason to fail a batch.
        std::io::stdout().write_all(format!("{}\n", self.line(report, at)).as_bytes()).ok();
    }
}

impl Metrics for NoMetrics {
    fn emit(&self, _: &Report, _: Time) {}
}
