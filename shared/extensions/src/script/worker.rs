//! The life of a worker: a copy of this program that runs scripts for its parent, one at a time, and never reaches
//! `main`. Its standard input is a socket to the parent, and it ends when that closes.

use std::{fs::File, io, os::fd::AsFd, panic, process, sync::mpsc, thread};

use doorstep_core::middleware::Stop;
use rquickjs::Value;

use super::{
    failure::{STACK_MIB, ScriptError},
    os,
    read::Reader,
    sandbox,
    wire::{self, Job, Report},
    write::Writer,
};

/// Set in a worker's environment.
pub(super) const VARIABLE: &str = "DOORSTEP_SCRIPT_WORKER";

/// A worker has to start in any program that links this crate, with no call from its `main`. `fork` without `exec` is
/// not sound once there are threads, so the program is started again and this takes over. The loader calls it once the
/// C library is ready. What it runs needs nothing that Rust's `main` sets up, and cannot unwind out of it.
#[used]
#[allow(unsafe_code)]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func,mod_init_funcs"))]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
pub(super) static CONSTRUCTOR: extern "C" fn() = serve_if_asked;

/// Runs before `main` in every program that has scripts, and returns unless the process is a worker.
extern "C" fn serve_if_asked() {
    if std::env::var_os(VARIABLE).is_some() {
        serve().ok();
        os::exit();
    }
}

/// This thread only listens, so it sees the parent die, however it dies, even while a script runs.
fn serve() -> io::Result<()> {
    os::shed_inheritance()?;
    let replies = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (jobs, queued) = mpsc::channel::<(Job, String)>();
    thread::Builder::new().stack_size((2 * STACK_MIB) << 20).spawn(move || {
        // The parent reads an abort as a crash of the script in hand.
        panic::catch_unwind(|| work(&replies, queued).ok()).unwrap_or_else(|_| process::abort());
        os::exit();
    })?;
    let mut socket = io::stdin().lock();
    while jobs.send(wire::receive(&mut socket)?).is_ok() {}
    Ok(())
}

fn work(mut socket: &File, jobs: mpsc::Receiver<(Job, String)>) -> io::Result<()> {
    wire::send(&mut socket, &wire::VERSION, "")?;
    for (job, activity) in jobs {
        let started = os::cpu_time();
        let (output, stop) = match run(&job, &activity) {
            Ok(output) => (output, None),
            Err(stop) => (String::new(), Some(stop.into())),
        };
        wire::send(&mut socket, &Report { stop, spent: os::cpu_time() - started }, &output)?;
    }
    Ok(())
}

fn run(job: &Job, activity: &str) -> Result<String, Stop> {
    match job {
        Job::Check { source } => sandbox::run(source, |sandbox| sandbox.load().map(|_| activity.into())),
        Job::Transform { source, channel, message } => sandbox::run(source, |sandbox| {
            let mut reader = Reader::new(sandbox)?;
            let parse = |json: &str| sandbox.ctx.json_parse(json);
            let arguments = (reader.read(activity)?, parse(channel)?, parse(message)?);
            let returned: Value = sandbox.load()?.call(arguments)?;
            if let Some(wrong) = not_an_activity(&returned) {
                return Err(ScriptError::Refused(format!("`transform` returned {wrong}")));
            }
            Writer::new(sandbox, &reader)?.activity(returned, activity)
        }),
    }
}

fn not_an_activity(value: &Value) -> Option<String> {
    let what = match value {
        _ if value.is_promise() => "a promise",
        _ if value.is_undefined() => "nothing",
        _ if value.is_null() => "null",
        _ if value.is_array() => "an array",
        _ if value.is_function() => "a function",
        _ if value.is_object() => return None,
        _ if value.is_string() => "a string",
        _ if value.is_bool() => "a boolean",
        _ if value.is_symbol() => "a symbol",
        _ => "a number",
    };
    Some(format!("{what}: return the activity, an object, or call halt(reason)"))
}
