//! What a worker needs from the operating system and `std` does not offer. All of the crate's unsafe code is here.

// A worker has to start in any program that links this crate, with no call from its `main`. `fork` without `exec` is
// not sound once there are threads, so the program is started again and a constructor takes over. Placing a
// constructor has no safe form, and neither has closing descriptors that nothing in this process owns.
#![allow(unsafe_code)]

use std::{fs, io, mem, os::fd::RawFd, ptr, time::Duration};

/// The loader calls this before `main`, once the C library is ready. What it runs needs nothing that Rust's `main`
/// sets up, and cannot unwind out of an `extern "C"` function.
#[used]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func,mod_init_funcs"))]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
pub(super) static CONSTRUCTOR: extern "C" fn() = super::worker::serve_if_asked;

/// What the kernel ends a process with when its CPU time is up.
pub(super) const OUT_OF_CPU_TIME: i32 = libc::SIGPROF;
/// The signals that a process brings on itself.
pub(super) const FAULTS: [i32; 6] =
    [libc::SIGABRT, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGSEGV, libc::SIGTRAP];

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
    // SAFETY: `sigemptyset` initialises the set, and the default action runs none of our code.
    unsafe {
        let mut none = mem::zeroed();
        libc::sigemptyset(&mut none);
        libc::pthread_sigmask(libc::SIG_SETMASK, &none, ptr::null_mut());
        libc::signal(OUT_OF_CPU_TIME, libc::SIG_DFL);
    }
    Ok(())
}

/// The CPU time that this thread has used.
pub(super) fn cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live `timespec`.
    let failed = unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) } != 0;
    assert!(!failed, "there is no CPU clock: {}", io::Error::last_os_error());
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Has the kernel end this process once it has used that much more CPU time. `None` calls that off.
pub(super) fn end_after_cpu_time(limit: Option<Duration>) {
    let timeval = |span: Duration| libc::timeval { tv_sec: span.as_secs() as _, tv_usec: span.subsec_micros() as _ };
    let timer = libc::itimerval { it_value: timeval(limit.unwrap_or_default()), it_interval: timeval(Duration::ZERO) };
    // SAFETY: the pointer is to a live `itimerval`, and the old value may be null.
    let failed = unsafe { libc::setitimer(libc::ITIMER_PROF, &timer, ptr::null_mut()) } != 0;
    assert!(!failed, "there is no CPU timer: {}", io::Error::last_os_error());
}

/// Ends the process without the exit handlers of a program that never started.
pub(super) fn exit() -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(0) }
}
