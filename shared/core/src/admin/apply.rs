//! Making the stored configuration match a file. The whole file is checked before anything is written.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

use super::{
    channels::{check_channel, remove_channel, save_channel, settle},
    diff::{self, Masked},
    rules::check_rule,
};
use crate::{
    Fault, Result,
    domain::{Channel, ChannelKey, Config, MASK, Rule, Scope, Tenant},
    flow::{Instance, rule_history},
    store::concurrently,
};

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Create,
    Update,
    Unchanged,
    Delete,
}

#[derive(Debug, Clone, Serialize)]
pub struct Change {
    /// `channel`, `rule` or `tenant`.
    pub kind: &'static str,
    pub tenant: String,
    pub id: String,
    pub action: Action,
    /// With secrets masked.
    pub diff: Vec<String>,
    #[serde(skip)]
    entry: Entry,
}

/// In an order in which nothing ever names a channel that is not there.
#[derive(Debug, Clone)]
pub struct Plan {
    pub changes: Vec<Change>,
}

#[derive(Debug, Clone, PartialEq)]
enum Entry {
    Channel(Box<Channel>),
    Rule(Box<Rule>),
    Tenant(Tenant),
}

impl Entry {
    fn name(&self) -> (&'static str, String, String) {
        match self {
            Entry::Channel(channel) => ("channel", channel.tenant.clone(), channel.id.clone()),
            Entry::Rule(rule) => ("rule", rule.tenant.clone(), rule.id.clone()),
            Entry::Tenant(tenant) => ("tenant", tenant.id.clone(), tenant.id.clone()),
        }
    }

    fn all(channels: Vec<Channel>, rules: Vec<Rule>, tenants: Vec<Tenant>) -> Vec<Entry> {
        let channels = channels.into_iter().map(|channel| Entry::Channel(Box::new(channel)));
        channels
            .chain(rules.into_iter().map(|rule| Entry::Rule(Box::new(rule))))
            .chain(tenants.into_iter().map(Entry::Tenant))
            .collect()
    }

    fn change(self, action: Action, diff: Vec<String>) -> Change {
        let (kind, tenant, id) = self.name();
        Change { kind, tenant, id, action, diff, entry: self }
    }
}

/// With `prune`, what the file does not have is deleted: from the file's one tenant if it was read for one, and
/// otherwise from all.
pub async fn plan(instance: &Instance, scope: Scope<'_>, config: &Config, prune: bool) -> Result<Plan> {
    let scope =
        config.tenant.as_deref().map_or(Ok(scope), |tenant| scope.require(tenant).map(|()| Scope::Tenant(tenant)))?;
    let documents = instance.documents();
    let channels: Vec<Channel> = documents.read_in(scope).await?;
    let staying = config.channels.iter().chain(channels.iter().filter(|_| !prune));
    check_config(instance, config, &staying.map(Channel::key).collect())?;

    let stored = Entry::all(channels, documents.read_in(scope).await?, documents.read_in(scope).await?);
    let mut stored: BTreeMap<_, _> = stored.into_iter().map(|entry| (entry.name(), entry)).collect();
    let mut changes = Vec::new();
    for wanted in Entry::all(config.channels.clone(), config.rules.clone(), config.tenants.clone()) {
        let old = stored.remove(&wanted.name());
        let settled = match (&wanted, &old) {
            (Entry::Channel(new), Some(Entry::Channel(old))) => {
                Entry::Channel(Box::new(settle(instance, (**new).clone(), Some(old))))
            }
            _ => wanted.clone(),
        };
        let action =
            old.as_ref().map_or(Action::Create, |old| if *old == settled { Action::Unchanged } else { Action::Update });
        let before = old.map_or(Masked { real: Value::Null, shown: Value::Null }, |old| masked(instance, &old));
        changes.push(wanted.change(action, diff::lines(&before, &masked(instance, &settled))));
    }
    if prune {
        changes.extend(stored.into_values().rev().map(|entry| entry.change(Action::Delete, Vec::new())));
    }
    Ok(Plan { changes })
}

fn check_config(instance: &Instance, config: &Config, channels: &BTreeSet<ChannelKey>) -> Result<()> {
    let exists = |tenant: &str, channel: &str| channels.contains(&ChannelKey::new(tenant, channel));
    let mut faults = Vec::new();
    let mut note = |section: &str, n: usize, checked: Result<(), Fault>| {
        faults.extend(checked.err().map(|fault| fault.under(&format!("{section}[{n}]"))));
    };
    for (n, channel) in config.channels.iter().enumerate() {
        note("channels", n, check_channel(instance, channel));
    }
    for (n, rule) in config.rules.iter().enumerate() {
        note("rules", n, check_rule(instance, rule, |channel| exists(&rule.tenant, channel)));
    }
    for (n, Tenant { id, events_channel }) in config.tenants.iter().enumerate() {
        if let Some(channel) = events_channel {
            let unknown = ChannelKey::new(id, channel).unknown();
            note("tenants", n, Fault::unless(exists(id, channel), "events_channel", &unknown));
        }
    }
    if faults.is_empty() { Ok(()) } else { Err(config.refusal(faults)) }
}

fn masked(instance: &Instance, entry: &Entry) -> Masked {
    let plain = |real: Value| Masked { shown: real.clone(), real };
    match entry {
        Entry::Rule(rule) => plain(json!(rule)),
        Entry::Tenant(tenant) => plain(json!(tenant)),
        Entry::Channel(channel) => {
            let mut both = plain(json!(channel.as_written()));
            both.shown["config"] = instance.ports.destinations.masked(channel).into();
            both.shown["secret"] = MASK.into();
            both
        }
    }
}

/// An apply that is cut short can be run again.
pub async fn apply(instance: &Instance, scope: Scope<'_>, plan: &Plan) -> Result<()> {
    plan.changes.iter().try_for_each(|change| scope.require(&change.tenant))?;
    for stage in
        plan.changes.chunk_by(|a, b| a.kind == b.kind && (a.action == Action::Delete) == (b.action == Action::Delete))
    {
        concurrently(stage.iter().map(|change| carry_out(instance, scope, change)).collect())
            .await
            .into_iter()
            .collect::<Result<()>>()?;
    }
    Ok(())
}

async fn carry_out(instance: &Instance, scope: Scope<'_>, change: &Change) -> Result<()> {
    let tenant = Tenant::key(&change.tenant);
    match (&change.entry, change.action) {
        (_, Action::Unchanged) => Ok(()),
        (Entry::Channel(channel), Action::Delete) => remove_channel(instance, scope, &channel.key()).await,
        (Entry::Rule(_), Action::Delete) => {
            rule_history::set(instance.documents(), &change.tenant, &change.id, None).await
        }
        (Entry::Tenant(_), Action::Delete) => instance.documents().remove(&tenant, |_: &Tenant| true).await.map(drop),
        (Entry::Channel(channel), _) => {
            save_channel(instance, scope, &channel.key(), |_| Ok((**channel).clone())).await
        }
        (Entry::Rule(wanted), _) => {
            rule_history::set(instance.documents(), &change.tenant, &change.id, Some(wanted)).await
        }
        (Entry::Tenant(wanted), _) => {
            instance.documents().update(&tenant, |_| Ok(Some(wanted.clone()))).await.map(drop)
        }
    }
}
