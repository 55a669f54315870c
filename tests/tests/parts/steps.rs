//! Runs and checks chains that are written as JSON, on tokio's clock.

use std::time::Duration;

use async_trait::async_trait;
use doorstep_core::{
    domain::time::Time,
    middleware::{Activity, ChannelInfo, Registry, Step, Transformed},
    store::ports::Clock,
};
use serde_json::Value;
use tokio::time::Instant;

pub struct TokioClock(pub Instant);

#[async_trait]
impl Clock for TokioClock {
    fn now(&self) -> Time {
        Time(0) + self.0.elapsed()
    }

    async fn sleep(&self, span: Duration) {
        tokio::time::sleep(span).await;
    }

    fn holder(&self) -> Option<&str> {
        None
    }

    fn fill_random(&self, bytes: &mut [u8]) {
        fastrand::fill(bytes);
    }
}

pub fn parse(steps: Value) -> Vec<Step> {
    serde_json::from_value(steps).unwrap()
}

pub async fn run_async(registry: &Registry, steps: Value, activity: &str) -> Transformed {
    let channel =
        ChannelInfo { id: "orders".into(), name: "Order events".into(), tenant: "acme".into(), kind: "webhook".into() };
    registry.chain(&parse(steps)).run(Activity::parse(activity).unwrap(), &channel, &TokioClock(Instant::now())).await
}

pub fn run_with(registry: &Registry, steps: Value, activity: &str) -> Transformed {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(run_async(registry, steps, activity))
}

/// What would be sent, or the record's `last_error`.
pub fn result(done: &Transformed) -> Result<String, String> {
    done.result.as_ref().map(|activity| activity.as_str().into()).map_err(|outcome| outcome.error().unwrap())
}

pub fn run(steps: Value, activity: &str) -> Result<String, String> {
    result(&run_with(&doorstep_extensions::middleware(), steps, activity))
}

pub fn check(steps: Value) -> Result<(), String> {
    doorstep_extensions::middleware().check(&parse(steps)).map_err(|fault| fault.to_string())
}
