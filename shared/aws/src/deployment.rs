//! Where one stack's tables, queues and topic are, and an engine on them.

use std::{sync::Arc, time::Duration};

use aws_config::{
    BehaviorVersion, SdkConfig, retry::RetryConfig, stalled_stream_protection::StalledStreamProtectionConfig,
    timeout::TimeoutConfig,
};
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use doorstep_adapters::{Adapters, DefaultTargets};
use doorstep_core::{
    Engine, Error, Result,
    middleware::Registry,
    ports::{Metrics, Ports},
    settings::{Settings, Variables, variable},
};

use crate::{
    SnsTopic, SqsQueues, SystemClock,
    dynamo::{Store, Tables},
};

#[derive(Debug, Clone)]
pub struct Deployment {
    pub tables: Tables,
    /// In the order of `Queue::ALL`.
    pub queue_urls: [String; 4],
    pub topic_arn: String,
}

/// The standard AWS configuration, with timeouts. The SDK has none of its own, and a call that hangs must leave time to
/// try again within a lease.
pub async fn sdk_config() -> SdkConfig {
    let timeouts = TimeoutConfig::builder()
        .connect_timeout(Duration::from_secs(2))
        .operation_attempt_timeout(Duration::from_secs(5))
        .operation_timeout(Duration::from_secs(15));
    aws_config::defaults(BehaviorVersion::latest())
        .http_client(
            aws_smithy_http_client::Builder::new().tls_provider(Provider::Rustls(CryptoMode::Ring)).build_https(),
        )
        .retry_config(RetryConfig::standard().with_max_attempts(4).with_initial_backoff(Duration::from_millis(50)))
        .timeout_config(timeouts.build())
        // It watches the flow of every body, and the attempt's timeout ends a stalled one as soon.
        .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
        .load()
        .await
}

impl Deployment {
    /// From the variables that the template gives each function.
    pub fn from_variables(variables: Variables) -> Result<Self> {
        let need = |name: &str| variable(variables, name).ok_or_else(|| Error::Invalid(format!("{name} is not set")));
        Ok(Self {
            tables: Tables {
                deliveries: need("DOORSTEP_DELIVERIES_TABLE")?,
                activities: need("DOORSTEP_ACTIVITIES_TABLE")?,
                config: need("DOORSTEP_CONFIG_TABLE")?,
            },
            queue_urls: [
                need("DOORSTEP_INTAKE_QUEUE_URL")?,
                need("DOORSTEP_RETRY_QUEUE_URL")?,
                need("DOORSTEP_DEAD_LETTER_QUEUE_URL")?,
                need("DOORSTEP_QUARANTINE_QUEUE_URL")?,
            ],
            topic_arn: need("DOORSTEP_STATUS_TOPIC_ARN")?,
        })
    }

    pub fn ports(self, sdk: &SdkConfig, variables: Variables, metrics: Arc<dyn Metrics>) -> Result<Ports> {
        let store = Arc::new(Store::configured(sdk.into(), self.tables));
        let shared = sdk.clone();
        let for_adapters = Arc::new(move || Box::pin(std::future::ready(shared.clone())) as _);
        Ok(Ports {
            deliveries: store.clone(),
            activities: store.clone(),
            catalog: store,
            queues: Arc::new(SqsQueues::new(sdk, self.queue_urls)),
            topic: Arc::new(SnsTopic::new(sdk, self.topic_arn)),
            destinations: Arc::new(Adapters::new(variables, DefaultTargets::Public, for_adapters)?),
            clock: Arc::new(SystemClock),
            metrics,
        })
    }

    /// An engine on the stack that `variables` describe.
    pub fn engine(
        sdk: &SdkConfig,
        variables: Variables,
        middleware: Registry,
        metrics: Arc<dyn Metrics>,
    ) -> Result<Engine> {
        let ports = Self::from_variables(variables)?.ports(sdk, variables, metrics)?;
        Ok(Engine::new(ports, Settings::default().with(variables)?, middleware))
    }
}
