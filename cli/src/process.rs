//! What the process is given from outside: its variables and its signals.

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

pub fn environment(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

/// Ends on Ctrl-C or SIGTERM. The signals are caught from the moment of the call.
pub fn interrupted() -> Result<impl Future<Output = ()> + Send + use<>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
