//! The process's idle workers, and what a worker's fate means for the job that it had.
//!
//! A worker is kept only after it has reported, so no job meets the remains of another. Nothing runs for an idle one,
//! so the process may be frozen at any time.

use std::{
    io,
    os::unix::process::ExitStatusExt,
    process::ExitStatus,
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use doorstep_core::middleware::{Activity, Ran, Stop};

use super::{
    child::{self, Child},
    failure, os,
    wire::{Job, Report},
};

/// As many as there are chains that may run at once.
const MOST_IDLE: usize = 8;
/// An allocator keeps much of what is freed. After a job this long a new worker costs little, and frees it all.
const RETIRE_AFTER: Duration = Duration::from_millis(100);

static IDLE: Mutex<Vec<Child>> = Mutex::new(Vec::new());

pub(super) fn run(job: &Job, activity: &str, wait: Duration) -> Ran {
    let deadline = Instant::now() + wait;
    let mut kept = idle().pop();
    loop {
        let reused = kept.is_some();
        let mut worker = match kept.take().map_or_else(|| Child::start(deadline), Ok) {
            Ok(worker) => worker,
            Err(error) => {
                return Ran::NotStarted(format!("Doorstep could not start a process for the script: {error}"));
            }
        };
        let stop = match worker.ask(job, activity, deadline) {
            Ok((Report { stop, spent }, output)) => {
                let stop = stop.map(Stop::from);
                keep(worker, stop.as_ref(), spent);
                let parse = || Activity::parse(&output).map_err(|why| failure::crash("error", why, String::new()));
                return Ran::Finished { result: stop.map_or_else(parse, Err), spent };
            }
            Err(error) if child::is_timeout(&error) => return Ran::Starved,
            Err(_) => cause_of_death(worker.end()),
        };
        // It may have been killed while it was idle. A script has no effects, so it can be run again.
        if !(reused && matches!(stop, Stop::Retry(_))) {
            return Ran::Finished { result: Err(stop), spent: Duration::ZERO };
        }
    }
}

fn keep(worker: Child, stop: Option<&Stop>, spent: Duration) {
    let filled_its_memory = matches!(stop, Some(Stop::Crash(crash)) if crash.kind == "memory");
    if spent < RETIRE_AFTER && !filled_its_memory {
        let mut idle = idle();
        if idle.len() < MOST_IDLE {
            idle.push(worker);
        }
    }
}

fn cause_of_death(status: io::Result<ExitStatus>) -> Stop {
    let said = status.as_ref().map_or_else(ToString::to_string, ToString::to_string);
    match status.ok().and_then(|status| status.signal()) {
        Some(os::OUT_OF_CPU_TIME) => failure::crash("timeout", failure::out_of_time(), String::new()),
        Some(signal) if os::FAULTS.contains(&signal) => {
            failure::crash("error", format!("the script engine failed ({said})"), String::new())
        }
        // By an operator, or by the kernel when the machine is out of memory.
        _ => Stop::Retry(format!("the script's process was ended ({said})")),
    }
}

fn idle() -> MutexGuard<'static, Vec<Child>> {
    IDLE.lock().unwrap_or_else(PoisonError::into_inner)
}
