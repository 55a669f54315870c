//! Files and announces dead letters, and answers an operator's test events.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), doorstep_aws::lambda::Error> {
    doorstep_aws::lambda::serve_dead_letter().await
}
