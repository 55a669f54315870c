//! The adapters as the engine calls them, with a resolver that never leaves the process.

use std::{
    collections::VecDeque,
    io,
    net::{IpAddr, Ipv4Addr},
    sync::{Arc, Mutex},
    time::{Duration, UNIX_EPOCH},
};

use async_trait::async_trait;
use doorstep_adapters::{Adapters, AwsConfig, DefaultTargets, Resolver};
use doorstep_core::{
    domain::{
        activity::Activity,
        channel::Channel,
        ids::DeliveryId,
        outcome::{Answer, Outcome, Trouble},
        policy::PolicyKeys,
        time::Time,
    },
    store::ports::{About, Destinations, Request},
};
use serde_json::{Value, json};

pub const SECRET: &str = "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY=";
pub const ID: &str = "dlv_0123456789abcdef0123456789abcdef";
pub const TRACE: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
pub const SENT: Outcome = Outcome::Accepted { provider_id: None };

/// Gives its scripted answers in turn, and 127.0.0.1 after them. An empty answer is a failure.
#[derive(Default)]
pub struct Names {
    pub answers: Mutex<VecDeque<Vec<IpAddr>>>,
    /// How many more it can make before it is out of descriptors.
    pub good_lookups: Mutex<Option<usize>>,
}

#[async_trait]
impl Resolver for Names {
    async fn resolve(&self, _: &str) -> io::Result<Vec<IpAddr>> {
        const EMFILE: i32 = 24;
        if let Some(left) = &mut *self.good_lookups.lock().unwrap() {
            *left = left.checked_sub(1).ok_or(io::Error::from_raw_os_error(EMFILE))?;
        }
        let addresses = self.answers.lock().unwrap().pop_front().unwrap_or(vec![Ipv4Addr::LOCALHOST.into()]);
        if addresses.is_empty() { Err(io::Error::other("no such name")) } else { Ok(addresses) }
    }
}

pub struct Sender {
    pub adapters: Adapters,
    pub names: Arc<Names>,
    pub now: Time,
    pub about: About,
}

pub fn no_aws() -> AwsConfig {
    Arc::new(|| panic!("only a channel that sends to AWS may load the AWS configuration"))
}

impl Sender {
    pub fn new() -> Self {
        Self::with(&[])
    }

    pub fn with(variables: &[(&str, &str)]) -> Self {
        Self::build(variables, DefaultTargets::Loopback, no_aws()).unwrap()
    }

    pub fn build(variables: &[(&str, &str)], default: DefaultTargets, aws: AwsConfig) -> doorstep_core::Result<Self> {
        let lookup = |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string());
        let names = Arc::<Names>::default();
        let adapters = Adapters::with_resolver(&lookup, default, aws, names.clone())?;
        Ok(Self { adapters, names, now: Time(0) + UNIX_EPOCH.elapsed().unwrap(), about: About::default() })
    }

    pub fn resolves_next(&self, addresses: &[&str]) {
        self.names
            .answers
            .lock()
            .unwrap()
            .push_back(addresses.iter().map(|address| address.parse().unwrap()).collect());
    }

    pub fn refusal(&self, channel: &Channel) -> String {
        self.adapters.check(channel).expect_err("the channel is refused").to_string()
    }

    pub fn masked(&self, channel: &Channel) -> Value {
        self.adapters.masked(channel).into()
    }

    pub async fn send(&self, channel: &Channel) -> Answer {
        self.send_activity(channel, r#"{"text":"hi"}"#).await
    }

    pub async fn send_activity(&self, channel: &Channel, activity: &str) -> Answer {
        let (id, activity) = (&DeliveryId(ID.into()), &Activity::parse(activity).unwrap());
        let policy = &channel.retry_policy.over(&PolicyKeys::default());
        let request = Request { id, channel, activity, policy, timeout: policy.timeout(), now: self.now };
        let sent =
            tokio::time::timeout(policy.timeout() + Duration::from_secs(20), self.adapters.send(request, &self.about));
        sent.await.expect("the send ends")
    }
}

pub fn channel(kind: &str, config: Value) -> Channel {
    Channel::parse(&json!({"id": "orders", "type": kind, "config": config, "secret": SECRET})).unwrap()
}

pub fn webhook(url: impl AsRef<str>) -> Channel {
    channel("webhook", json!({"url": url.as_ref()}))
}

pub fn with_policy(channel: Channel, policy: Value) -> Channel {
    Channel { retry_policy: serde_json::from_value(policy).unwrap(), ..channel }
}

pub fn retried(why: &str) -> Outcome {
    Outcome::unavailable(why, Trouble::Endpoint)
}

pub fn stale(why: &str) -> Outcome {
    Outcome::unavailable(why, Trouble::Stale)
}

pub fn throttled(why: &str, seconds: Option<f64>) -> Outcome {
    Outcome::Unavailable {
        why: why.into(),
        retry_after: seconds.map(Duration::from_secs_f64),
        trouble: Trouble::Throttled,
    }
}

pub fn rejected(why: &str) -> Outcome {
    Outcome::Rejected(why.into())
}
