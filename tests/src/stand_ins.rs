//! A clock and an endpoint for tests that run the engine on the real tables.

use std::{sync::Mutex, time::Duration};

use async_trait::async_trait;
use doorstep_aws::SystemClock;
use doorstep_core::{
    Fault, Result,
    domain::{
        channel::{Channel, Tracking},
        outcome::{Answer, Outcome},
        time::Time,
    },
    store::ports::{About, Clock, Destinations, Request},
};
use serde_json::{Map, Value};

/// It stands still until a test moves it. Its sleeps are real.
pub struct StoppedClock(Mutex<Time>);

impl StoppedClock {
    pub fn at(time: Time) -> Self {
        Self(time.into())
    }

    pub fn advance(&self, span: Duration) {
        *self.0.lock().unwrap() = self.now() + span;
    }
}

#[async_trait]
impl Clock for StoppedClock {
    fn now(&self) -> Time {
        *self.0.lock().unwrap()
    }

    async fn sleep(&self, span: Duration) {
        SystemClock.sleep(span).await;
    }

    fn fill_random(&self, bytes: &mut [u8]) {
        SystemClock.fill_random(bytes);
    }

    fn holder(&self) -> Option<&str> {
        None
    }
}

/// Takes any channel, and keeps what it is sent.
#[derive(Default)]
pub struct AnyEndpoint {
    /// The next answers, last first. After them, requests are accepted.
    pub answers: Mutex<Vec<Answer>>,
    pub bodies: Mutex<Vec<String>>,
}

pub fn accepted(excerpt: &str) -> Answer {
    Answer { outcome: Outcome::Accepted { provider_id: None }, status: Some(200), excerpt: Some(excerpt.into()) }
}

#[async_trait]
impl Destinations for AnyEndpoint {
    fn check(&self, _: &Channel) -> Result<(), Fault> {
        Ok(())
    }

    fn masked(&self, _: &Channel) -> Map<String, Value> {
        Map::new()
    }

    fn destination(&self, channel: &Channel) -> Option<String> {
        let host = channel.config.get("host").and_then(Value::as_str).unwrap_or("hooks.example.com");
        Some(format!("https://{host}/***#abcd"))
    }

    fn tracking(&self, channel: &Channel) -> Tracking {
        channel.tracking()
    }

    fn public_key(&self, _: &Channel) -> Option<String> {
        None
    }

    async fn resolve(&self, channel: Channel) -> Result<Channel> {
        Ok(channel)
    }

    fn request_limit(&self) -> usize {
        400
    }

    async fn send(&self, request: Request<'_>, _: &About) -> Answer {
        self.bodies.lock().unwrap().push(request.activity.as_str().into());
        self.answers.lock().unwrap().pop().unwrap_or_else(|| accepted("ok"))
    }
}
