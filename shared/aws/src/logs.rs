//! Structured logs: one JSON object on a line.

use doorstep_core::{
    Error, Result,
    domain::settings::{Variables, variable},
};
use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, layer::SubscriberExt, util::SubscriberInitExt};

/// `DOORSTEP_LOG` is the level of our own crates only: below warnings, the libraries log whole events and requests.
pub fn filter(variables: Variables) -> Result<Targets> {
    let level = match variable(variables, "DOORSTEP_LOG") {
        Some(word) => word
            .parse()
            .map_err(|_| Error::invalid(format!("DOORSTEP_LOG must be error, warn, info or debug, not `{word}`")))?,
        None => Level::INFO,
    };
    Ok(Targets::new().with_default(Level::WARN).with_target("doorstep", level))
}

pub fn json_to_stdout(variables: Variables) -> Result<()> {
    let lines =
        fmt::layer().json().flatten_event(true).with_target(false).with_current_span(false).with_span_list(false);
    let logs = tracing_subscriber::registry().with(lines).with(filter(variables)?);
    logs.try_init().map_err(|error| Error::machinery("start logging", error))
}
