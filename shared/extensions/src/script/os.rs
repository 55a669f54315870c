//! What a worker needs from the operating system and `std` does not offer.

// Signals, CPU timers and closing descriptors that nothing in this process owns have no safe form.
#![allow(unsafe_code)]

use std::{
    fs, io, mem,
    os::fd::RawFd,
    ptr,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

/// What a process ends with when its CPU time is up.
pub(super) const OUT_OF_CPU_TIME: i32 = libc::SIGPROF;
/// The signals that a process brings on itself.
pub(super) const FAULTS: [i32; 6] =
    [libc::SIGABRT, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGSEGV, libc::SIGTRAP];

/// The kernel's timer charges each tick to whatever runs just then. On a busy machine it was seen a third ahead of the
/// time really used, so it only says when to look at the exact clock.
const LOOK_EVERY: Duration = Duration::from_millis(10);
/// In nanoseconds of the process's CPU time.
static END_AT: AtomicU64 = AtomicU64::new(u64::MAX);

/// Undoes what survives `exec`: descriptors without close-on-exec, and a blocked or ignored [`OUT_OF_CPU_TIME`].
/// Only for a worker's first step.
pub(super) fn shed_inheritance() -> io::Result<()> {
    // Lambda has no `/dev/fd`.
    let listing = fs::read_dir(if cfg!(target_os = "linux") { "/proc/self/fd" } else { "/dev/fd" })?;
    let open: Vec<RawFd> = listing.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|descriptor| *descriptor > libc::STDERR_FILENO) {
        // SAFETY: a worker has opened nothing yet but the listing, which is closed, and `main` will never run.
        unsafe { libc::close(descriptor) };
    }
    // SAFETY: `sigemptyset` initialises the set, and the handler is async-signal-safe.
    unsafe {
        let mut none = mem::zeroed();
        libc::sigemptyset(&mut none);
        libc::pthread_sigmask(libc::SIG_SETMASK, &none, ptr::null_mut());
        libc::signal(OUT_OF_CPU_TIME, end_if_due as extern "C" fn(i32) as libc::sighandler_t);
    }
    Ok(())
}

/// The CPU time that this thread has used.
pub(super) fn cpu_time() -> Duration {
    read_clock(libc::CLOCK_THREAD_CPUTIME_ID)
}

fn process_nanoseconds() -> u64 {
    read_clock(libc::CLOCK_PROCESS_CPUTIME_ID).as_nanos() as u64
}

fn read_clock(clock: libc::clockid_t) -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live `timespec`.
    let failed = unsafe { libc::clock_gettime(clock, &mut time) } != 0;
    assert!(!failed, "there is no CPU clock: {}", io::Error::last_os_error());
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

extern "C" fn end_if_due(signal: i32) {
    if process_nanoseconds() >= END_AT.load(Relaxed) {
        // SAFETY: both calls are async-signal-safe, and the default action runs none of our code.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
}

/// Ends this process, wherever it is, once it has used that much more CPU time. `None` calls that off.
pub(super) fn end_after_cpu_time(limit: Option<Duration>) {
    END_AT.store(limit.map_or(u64::MAX, |limit| process_nanoseconds() + limit.as_nanos() as u64), Relaxed);
    let every = libc::timeval { tv_sec: 0, tv_usec: limit.map_or(0, |_| LOOK_EVERY.subsec_micros() as _) };
    let timer = libc::itimerval { it_value: every, it_interval: every };
    // SAFETY: the pointer is to a live `itimerval`, and the old value may be null.
    let failed = unsafe { libc::setitimer(libc::ITIMER_PROF, &timer, ptr::null_mut()) } != 0;
    assert!(!failed, "there is no CPU timer: {}", io::Error::last_os_error());
}

/// Ends the process without the exit handlers of a program that never started.
pub(super) fn exit() -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(0) }
}
