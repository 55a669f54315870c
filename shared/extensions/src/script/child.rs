//! One worker, as its parent holds it: how it is started, and an exchange with it that ends by a deadline. Dropping it
//! kills the process and waits for it.

use std::{
    env,
    io::{self, BufReader, Read, Write},
    os::{
        fd::OwnedFd,
        unix::{net::UnixStream, process::CommandExt},
    },
    path::PathBuf,
    process::{self, Command, ExitStatus, Stdio},
    time::{Duration, Instant},
};

use super::{
    wire::{self, Job, Report},
    worker,
};

/// All that a worker gets of the environment: what the loader needs to start it, and the zone of a script's dates.
const PASSED_ON: [&str; 4] = ["LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "DYLD_FALLBACK_LIBRARY_PATH", "TZ"];

pub(super) struct Child {
    process: process::Child,
    socket: UnixStream,
}

impl Child {
    /// A worker that is ready for a job.
    pub fn start(deadline: Instant) -> io::Result<Self> {
        // The reference keeps the constructor in the program, whatever the linker prunes.
        std::hint::black_box(&worker::CONSTRUCTOR);
        if env::var_os(worker::VARIABLE).is_some() {
            return Err(io::Error::other("this process was meant to be one"));
        }
        let (socket, theirs) = UnixStream::pair()?;
        let process = Command::new(this_program()?)
            .arg0("doorstep")
            // It names the process in `ps`, and a program that did reach its `main` would refuse it.
            .arg("--script-worker")
            .env_clear()
            .envs(PASSED_ON.into_iter().filter_map(|name| Some((name, env::var_os(name)?))))
            .env(worker::VARIABLE, "1")
            // Ctrl-C goes to the whole group, and the parent then still finishes its deliveries.
            .process_group(0)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let mut child = Self { process, socket };
        match wire::receive::<String>(&mut Until { socket: &child.socket, deadline }) {
            Ok((version, _)) if version == wire::VERSION => Ok(child),
            Ok((version, _)) => Err(io::Error::other(format!("the program is now version {version}, so restart it"))),
            Err(error) if is_timeout(&error) => Err(io::Error::other("it was not ready in time")),
            Err(_) => Err(io::Error::other(format!("it ended before it was ready ({})", child.end()?))),
        }
    }

    pub fn ask(&self, job: &Job, activity: &str, deadline: Instant) -> io::Result<(Report, String)> {
        let mut socket = Until { socket: &self.socket, deadline };
        wire::send(&mut socket, job, activity)?;
        wire::receive(&mut BufReader::new(socket))
    }

    /// A process that was already ending keeps its own status.
    pub fn end(&mut self) -> io::Result<ExitStatus> {
        self.process.kill().ok();
        self.process.wait()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.end().ok();
    }
}

/// On Linux, the very file that is running, even if it has been replaced or deleted since.
fn this_program() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { env::current_exe() }
}

pub(super) fn is_timeout(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::TimedOut | io::ErrorKind::WouldBlock)
}

/// A socket whose reads and writes share one deadline.
struct Until<'a> {
    socket: &'a UnixStream,
    deadline: Instant,
}

impl Until<'_> {
    fn left(&self) -> io::Result<Duration> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        if left.is_zero() { Err(io::ErrorKind::TimedOut.into()) } else { Ok(left) }
    }
}

impl Read for Until<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.socket.set_read_timeout(Some(self.left()?))?;
        self.socket.read(bytes)
    }
}

impl Write for Until<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.socket.set_write_timeout(Some(self.left()?))?;
        self.socket.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
