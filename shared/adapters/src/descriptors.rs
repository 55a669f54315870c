//! This process's file descriptors: how they are shared out, and how to tell that it has run short.

use std::{error::Error, io, iter, sync::LazyLock};

/// The most idle connections that are kept, over all hosts. A process with under 1,024 descriptors keeps fewer.
pub const IDLE_CONNECTIONS: usize = 256;
const SDK_CONNECTIONS: usize = 200;
/// Standard streams, the runtime, SQLite, script workers and the API's sockets.
const OTHER_DESCRIPTORS: usize = 96;
const MOST_REQUESTS: usize = 4096;

/// What a number of descriptors allows.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct DescriptorBudget {
    /// In flight at once. At least one.
    pub requests: usize,
    pub idle_connections: usize,
}

impl DescriptorBudget {
    pub fn of(descriptors: usize) -> Self {
        let idle_connections = IDLE_CONNECTIONS.min(descriptors / 4);
        let sdk = SDK_CONNECTIONS.min(descriptors / 5);
        let left = (descriptors - idle_connections - sdk).saturating_sub(OTHER_DESCRIPTORS);
        // A fifth is spare, for name lookups and for the second socket of a request that races two addresses.
        let requests = (left - left / 5).max(descriptors / 32).clamp(1, MOST_REQUESTS);
        Self { requests, idle_connections }
    }

    pub(crate) fn of_this_process() -> Self {
        static BUDGET: LazyLock<DescriptorBudget> = LazyLock::new(|| {
            let limit = rlimit::increase_nofile_limit(u64::MAX).or_else(|_| rlimit::Resource::NOFILE.get_soft());
            // The lowest default of any system that we run on.
            DescriptorBudget::of(limit.unwrap_or(256).try_into().unwrap_or(usize::MAX))
        });
        *BUDGET
    }
}

/// How many requests this process can have in flight. The first call raises its soft limit on descriptors to the hard
/// one.
pub fn request_limit() -> usize {
    DescriptorBudget::of_this_process().requests
}

/// What ran out, if the error or one of its causes says that this process or its machine is short of something.
pub(crate) fn shortage(error: &(dyn Error + 'static)) -> Option<&'static str> {
    iter::successors(Some(error), |&error| error.source()).find_map(|error| {
        match error.downcast_ref::<io::Error>()?.raw_os_error()? {
            libc::EMFILE => Some("open files"),
            libc::ENFILE => Some("open files on its machine"),
            libc::ENOBUFS => Some("network buffers"),
            libc::ENOMEM => Some("memory"),
            _ => None,
        }
    })
}
