//! Takes tickets from the retry queue: later attempts, held backlogs and bulk replays.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), doorstep_aws::lambda::Error> {
    doorstep_aws::lambda::serve_retry(doorstep_extensions::middleware()).await
}
