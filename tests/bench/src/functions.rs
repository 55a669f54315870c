//! A stack's worth of instances, fed from the stand-in queues as event source mappings would feed them.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use doorstep_core::store::ports::Queue;
use futures_util::future::try_join_all;
use tokio::time::sleep;

use crate::{
    Setup,
    cloud::Cloud,
    lambda::{FunctionInstance, TIMEOUT, Used},
    process::PATIENCE,
};

/// What a busy stack is advised to set.
pub const INTAKE_BATCH: usize = 50;
const TICKET_BATCH: usize = 10;

pub struct Functions(Vec<(Queue, usize, FunctionInstance)>);

impl Functions {
    pub async fn start(setup: &Setup, cloud: &Cloud, intake_batch: usize) -> Result<Self> {
        let mut instances = Vec::new();
        for (function, queue, batch, count) in [
            ("first-attempt", Queue::Intake, intake_batch, 2),
            ("retry", Queue::Retry, TICKET_BATCH, 4),
            ("dead-letter", Queue::DeadLetter, TICKET_BATCH, 1),
        ] {
            for _ in 0..count {
                instances.push((queue, batch, FunctionInstance::start(setup, function, cloud).await?));
            }
        }
        Ok(Self(instances))
    }

    /// Runs until `done` holds and no invocation is under way. Nothing here should make a function give a message back,
    /// so that is an error.
    pub async fn run(&mut self, cloud: &Cloud, done: impl Fn() -> bool) -> Result<()> {
        let (began, done) = (Instant::now(), &done);
        let feeds = self.0.iter_mut().map(|(queue, batch, instance)| async move {
            while !(done() && cloud.messaging().under_way == 0) {
                ensure!(began.elapsed() < PATIENCE, "gave up waiting for the functions");
                let Some(event) = cloud.messaging().take(*queue, *batch) else {
                    sleep(Duration::from_millis(10)).await;
                    continue;
                };
                let returned = instance.invoke(event, TIMEOUT).await?;
                ensure!(returned == 0, "{returned} messages went back to the {} queue", queue.name());
                cloud.messaging().under_way -= 1;
            }
            Ok(())
        });
        try_join_all(feeds).await.map(drop)
    }

    pub fn used(&self) -> Result<Used> {
        self.0.iter().try_fold(Used::default(), |sum, (_, _, instance)| {
            let Used { invocations, busy, cpu, log_bytes } = instance.used()?;
            Ok(Used {
                invocations: sum.invocations + invocations,
                busy: sum.busy + busy,
                cpu: sum.cpu + cpu,
                log_bytes: sum.log_bytes + log_bytes,
            })
        })
    }

    /// Of the largest instance.
    pub fn peak(&self) -> Result<f64> {
        self.0.iter().try_fold(0.0, |most, (_, _, instance)| Ok(instance.process.peak()?.max(most)))
    }
}
