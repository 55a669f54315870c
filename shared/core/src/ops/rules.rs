//! Looking after routing rules.

use super::channels::check_size;
use crate::{
    Engine, Error, Fault, Result,
    channel::Channel,
    ids::{self, ChannelKey},
    rules::{self, Rule},
};

pub(super) fn rule_key(tenant: &str, id: &str) -> String {
    format!("{tenant}/{id}")
}

impl Engine {
    /// By tenant, in the order in which they run.
    pub async fn rules(&self, tenant: Option<&str>) -> Result<Vec<Rule>> {
        let mut all: Vec<Rule> = self.read_tenants(tenant).await?;
        rules::sort(&mut all);
        all.sort_by(|a, b| a.tenant.cmp(&b.tenant));
        Ok(all)
    }

    pub async fn rule(&self, tenant: &str, id: &str) -> Result<Rule> {
        let valid = ids::check_name(tenant).and(ids::check_name(id)).is_ok();
        let found = if valid { self.read(&rule_key(tenant, id)).await? } else { None };
        found.ok_or_else(|| Error::NotFound("there is no such rule".into()))
    }

    pub(super) fn check_rule(&self, rule: &Rule, exists: impl Fn(&str) -> bool) -> Result<(), Fault> {
        check_size(rule)?;
        if let Some((n, missing)) = rule.channels.iter().enumerate().find(|(_, channel)| !exists(channel)) {
            return Err(Fault::new(format!("channels[{n}]"), ChannelKey::new(&rule.tenant, missing).unknown()));
        }
        self.middleware.check(&rule.transformations)
    }

    /// Creates or replaces a rule.
    pub async fn put_rule(&self, rule: &Rule) -> Result<()> {
        let channels: Vec<Channel> = self.read_tenants(Some(&rule.tenant)).await?;
        let channels: std::collections::BTreeSet<_> = channels.iter().map(|channel| channel.id.as_str()).collect();
        self.check_rule(rule, |id| channels.contains(id)).map_err(|fault| Error::Invalid(fault.to_string()))?;
        self.update(&rule_key(&rule.tenant, &rule.id), |_| Ok(Some(rule.clone()))).await.map(drop)
    }

    pub async fn delete_rule(&self, tenant: &str, id: &str) -> Result<()> {
        self.rule(tenant, id).await?;
        self.remove(&rule_key(tenant, id), |_: &Rule| true).await.map(drop)
    }
}
