//! Runs on a schedule, and hands off again whatever is overdue.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), doorstep_aws::lambda::Error> {
    doorstep_aws::lambda::serve_sweep().await
}
