//! The endpoint of `doorstep verify`, which is inside the function and makes no request.
//!
//! An activity says how many of its attempts fail, and whether it is one that the channel's `reject` refuses.

use async_trait::async_trait;
use doorstep_core::{
    Fault, Result,
    domain::outcome::{Answer, Outcome, Trouble},
    store::ports::{About, Request},
};
use serde_json::{Map, Value};

use crate::Adapter;

pub struct Canary;

#[async_trait]
impl Adapter for Canary {
    fn check(&self, _: &Map<String, Value>) -> Result<(), Fault> {
        Ok(())
    }

    fn shown(&self, _: &str, value: &Value) -> Option<Value> {
        Some(value.clone())
    }

    async fn send(&self, request: &Request<'_>) -> Result<Answer, Fault> {
        self.send_with(request, &About::default()).await
    }

    async fn send_with(&self, request: &Request<'_>, about: &About) -> Result<Answer, Fault> {
        let asked: Value = serde_json::from_str(request.activity.as_str()).unwrap_or_default();
        let outcome = if asked["rejectable"] == true && request.channel.config.contains_key("reject") {
            Outcome::Rejected("a canary, refused on purpose".into())
        } else if asked["failures"].as_u64() >= Some(about.attempt.into()) {
            Outcome::unavailable("a canary, failed on purpose", Trouble::Endpoint)
        } else {
            Outcome::Accepted { provider_id: None }
        };
        Ok(Answer { outcome, status: None, excerpt: Some(doorstep_core::VERSION.into()) })
    }
}
