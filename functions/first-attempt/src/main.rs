//! Takes messages from the intake queue and makes each delivery's first attempt.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), doorstep_aws::lambda::Error> {
    doorstep_aws::lambda::serve_first_attempt(doorstep_extensions::middleware()).await
}
