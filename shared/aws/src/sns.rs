//! The status topic.

use std::sync::OnceLock;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_sns::{Client, types::MessageAttributeValue};
use doorstep_core::{
    Error, Result,
    store::{event::Event, ports::Topic},
};

pub struct SnsTopic {
    sdk: SdkConfig,
    /// Built on first use, which most instances of `first-attempt` never reach.
    client: OnceLock<Client>,
    arn: String,
}

impl SnsTopic {
    pub fn new(sdk: &SdkConfig, arn: String) -> Self {
        Self { sdk: sdk.clone(), client: OnceLock::new(), arn }
    }
}

#[async_trait]
impl Topic for SnsTopic {
    async fn publish(&self, event: &Event) -> Result<()> {
        const DOING: &str = "publish to the status topic";
        let client = self.client.get_or_init(|| Client::new(&self.sdk));
        let mut request = client.publish().topic_arn(&self.arn).message(event.to_json());
        for (name, value) in event.attributes() {
            let value = MessageAttributeValue::builder().data_type("String").string_value(value).build();
            request = request.message_attributes(name, value.map_err(|error| Error::machinery(DOING, error))?);
        }
        request.send().await.map(drop).map_err(|error| Error::machinery(DOING, error))
    }
}
