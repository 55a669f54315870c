//! The handle that a program holds: an [`Instance`], with the handlers and the operations as its methods.

use serde_json::{Value, value::RawValue};

pub use crate::worker::Swept;
use crate::{
    Result,
    admin::{self, *},
    domain::{Activity, Channel, ChannelKey, Config, DeliveryId, Receipt, Rule, Secret, Settings, Time},
    flow::Instance,
    middleware::Registry,
    store::{Incoming, Ports, QueueAttributes, Summary},
    worker,
};

pub struct Engine(Instance);

impl std::ops::Deref for Engine {
    type Target = Instance;
    fn deref(&self) -> &Instance {
        &self.0
    }
}

/// Each line is a method that calls the function of its name. In brackets is the scope that it runs under.
macro_rules! methods {
    ($layer:ident: $($name:ident($($own:ident)? [$($scope:expr)?] $(, $argument:ident: $kind:ty)*) -> $answer:ty;)+) => {$(
        pub async fn $name(&self, $($own: Option<&str>,)? $($argument: $kind),*) -> $answer {
            $layer::$name(self, $($scope,)? $($argument),*).await
        }
    )+};
}

impl Engine {
    pub fn new(ports: Ports, settings: Settings, middleware: Registry) -> Self {
        Self(Instance::new(ports, settings, middleware))
    }

    pub async fn first_attempt(&self, messages: &[Incoming], deadline: Time) -> Vec<String> {
        worker::first_attempt(self, messages, &QueueAttributes::new(), deadline).await
    }

    pub async fn dead_letter(&self, messages: &[Incoming], deadline: Time) -> Vec<String> {
        worker::dead_letter(self, messages, &QueueAttributes::new(), deadline).await
    }

    methods! { worker:
        retry([], messages: &[Incoming], deadline: Time) -> Vec<String>;
        sweep([], deadline: Time) -> Result<Swept>;
    }

    methods! { admin:
        plan([Scope::All], config: &Config, prune: bool) -> Result<Plan>;
        apply([Scope::All], plan: &Plan) -> Result<()>;
        channels(tenant [tenant.into()]) -> Result<Vec<ChannelView>>;
        channel([Scope::All], key: &ChannelKey) -> Result<ChannelView>;
        channel_with_secrets([Scope::All], key: &ChannelKey) -> Result<Channel>;
        channel_users([Scope::All], key: &ChannelKey) -> Result<Vec<String>>;
        create_channel([Scope::All], wanted: Channel) -> Result<ChannelView>;
        patch_channel([Scope::All], key: &ChannelKey, patch: &Value) -> Result<ChannelView>;
        rotate_secret([Scope::All], key: &ChannelKey) -> Result<Secret>;
        pause_channel([Scope::All], key: &ChannelKey, why: &str) -> Result<bool>;
        resume_channel([Scope::All], key: &ChannelKey, why: &str) -> Result<bool>;
        test_channel([Scope::All], key: &ChannelKey, sample: Option<Activity>) -> Result<ChannelTest>;
        rules(tenant [tenant.into()]) -> Result<Vec<Rule>>;
        rule([Scope::All], tenant: &str, id: &str) -> Result<Rule>;
        put_rule([Scope::All], rule: &Rule) -> Result<()>;
        delete_rule([Scope::All], tenant: &str, id: &str) -> Result<()>;
        create_key(tenant [tenant.into()], name: Option<&str>, read_only: bool) -> Result<NewKey>;
        keys(tenant [tenant.into()]) -> Result<Vec<KeyView>>;
        revoke_key(tenant [tenant.into()], id_or_key: &str) -> Result<String>;
        check_key([], key: &str) -> Result<Option<KeyView>>;
        open_session([], key: &str) -> Result<Option<String>>;
        check_session([], session: &str) -> Result<Option<KeyView>>;
        publish([], messages: &[Prepared]) -> Vec<Result<()>>;
        receipt([Scope::All], tenant: &str, receipt: Receipt) -> Result<()>;
        status(tenant [tenant.into()]) -> Result<Overview>;
        list([Scope::All], view: View, filter: &Filter, cursor: Option<&str>) -> Result<Listing<'_>>;
        show(tenant [tenant.into()], id: &DeliveryId) -> Result<Shown>;
        preview(tenant [tenant.into()], id: &DeliveryId) -> Result<Preview>;
        bulk([Scope::All], remedy: Remedy, filter: &Filter, cursor: Option<&str>) -> Result<Bulk<'_>>;
        start_job([Scope::All], remedy: Remedy, filter: &Filter, rate: Option<u32>, expected: Option<u64>) -> Result<Job>;
        job(tenant [tenant.into()], id: &str) -> Result<Job>;
        read_quarantine([Scope::All], limit: usize, show: impl FnMut(Quarantined) + Send) -> Result<()>;
        drain_quarantine([Scope::All]) -> Result<Drained>;
        by_hand([Scope::All], event: &Value) -> Result<Box<RawValue>>;
    }

    pub async fn delete_channel(&self, key: &ChannelKey) -> Result<()> {
        admin::remove_channel(self, Scope::All, key).await
    }

    pub fn prepare(&self, body: &str, publish_as: PublishAs) -> Result<Prepared> {
        admin::prepare(self, body, publish_as)
    }

    pub fn as_of_now(&self, filter: &Filter) -> Filter {
        filter.as_of(self.now())
    }

    pub async fn explain(&self, body: &str, tenant: Option<&str>) -> Result<Explanation> {
        admin::explain(self, tenant.into(), body).await
    }

    pub async fn remedy(&self, tenant: Option<&str>, id: &DeliveryId, remedy: &Remedy) -> Result<()> {
        admin::act(self, tenant.into(), &id.clone().into(), &remedy.into(), false).await.map(drop)
    }

    pub async fn check_remedy(&self, tenant: Option<&str>, id: &DeliveryId, remedy: &Remedy) -> Result<Summary> {
        admin::act(self, tenant.into(), &id.clone().into(), &remedy.into(), true).await
    }
}
