//! A middleware and an adapter as a user wrote them for the first release. Their code must never need a change.

use std::sync::Arc;

use async_trait::async_trait;
use doorstep_adapters::{Adapter, Adapters, DefaultTargets};
use doorstep_core::{
    Engine, Fault,
    config::Config,
    decide::{Answer, Outcome, Trouble},
    delivery::Status,
    middleware::{Activity, ChannelInfo, Middleware, Options, Stop},
    ops::{Filter, View},
    ports::{Incoming, Ports, Request},
    settings::Settings,
};
use serde_json::{Map, Value};

struct Stamp;

impl Middleware for Stamp {
    fn check(&self, options: &Options) -> Result<(), Fault> {
        options.parse::<Map<String, Value>>().map(drop)
    }

    fn call(&self, activity: Activity, channel: &ChannelInfo, _: &Options) -> Result<Activity, Stop> {
        Ok(activity.with("for", &channel.id)?)
    }
}

struct Pager;

#[async_trait]
impl Adapter for Pager {
    fn check(&self, config: &Map<String, Value>) -> Result<(), Fault> {
        Fault::unless(config.contains_key("team"), "team", "is missing")
    }

    fn shown(&self, key: &str, value: &Value) -> Option<Value> {
        (key == "team").then(|| value.clone())
    }

    async fn send(&self, request: &Request<'_>) -> Result<Answer, Fault> {
        let outcome = match (request.activity.as_str(), request.channel.config["team"].as_str()) {
            (r#"{"for":"night"}"#, Some("ops")) => Outcome::Accepted { provider_id: None },
            _ => Outcome::Unavailable { why: "busy".into(), retry_after: None, trouble: Trouble::Endpoint },
        };
        Ok(Answer { outcome, status: None, excerpt: None })
    }
}

#[tokio::test]
async fn they_compile_and_deliver() {
    let (directory, middleware) =
        (tempfile::tempdir().unwrap(), doorstep_extensions::middleware().register("stamp", Stamp));
    let runtime = doorstep_embedded::Runtime::open(directory.path(), &|_| None, middleware.clone()).await.unwrap();
    let adapters = Adapters::new(&|_| None, DefaultTargets::Loopback, Arc::new(|| unreachable!())).unwrap();
    let ports = Ports { destinations: Arc::new(adapters.with("pager", Pager)), ..runtime.engine.ports.clone() };
    let engine = Engine::new(ports, Settings::default(), middleware);

    let file = "channels: [{id: night, type: pager, config: {team: ops}, transformations: [{type: stamp}]}]";
    engine.apply(&engine.plan(&Config::parse(file, None, &|_| None).unwrap(), false).await.unwrap()).await.unwrap();
    let body = r#"{"channel":"night","activity":{}}"#.into();
    let message = Incoming { id: "q1".into(), body, sent_at: None, handle: String::new() };
    engine.first_attempt(&[message], engine.now() + std::time::Duration::from_secs(60)).await;
    let listed = engine.list(View::Deliveries, &Filter::default(), None).await.unwrap().take(9).await.unwrap();
    assert_eq!(Vec::from_iter(listed.iter().map(|delivery| delivery.status)), [Status::Sent]);
}
