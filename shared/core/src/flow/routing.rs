//! What a tenant's rules, as they are stored, make of a message.

use std::sync::Arc;

use super::{
    cache::{Cached, Fresh},
    rule_history::RuleSet,
};
use crate::{
    Result,
    domain::{Activity, Attributes, Record, RuleRef, Step, rules},
};

pub enum Routed {
    /// Each channel with the rule that reached it. A rule that only stops processing leaves this empty.
    To(Vec<(String, Option<Arc<RuleRef>>)>),
    Unmatched,
    NoRules,
}

/// With the rules that decided. A message is called unmatched only by rules read afresh.
pub async fn route(
    cached: &Cached<'_>,
    tenant: &str,
    activity: &Activity,
    attributes: &Attributes,
) -> Result<(Routed, Arc<RuleSet>)> {
    let mut set = cached.rules(tenant, Fresh::Enough).await?;
    loop {
        let routing = rules::route_with(&set.rules, activity, attributes);
        if !routing.targets.is_empty() {
            let mut shared = std::collections::BTreeMap::new();
            let targets = routing.targets.into_iter().map(|(channel, rule)| {
                let new = || Arc::new(RuleRef { id: rule.id.clone(), reshapes: !rule.transformations.is_empty() });
                (channel.into(), Some(shared.entry(&rule.id).or_insert_with(new).clone()))
            });
            return Ok((Routed::To(targets.collect()), set.clone()));
        }
        let nowhere = match routing.matched() {
            true => Routed::To(Vec::new()),
            false if set.rules.is_empty() => Routed::NoRules,
            false => Routed::Unmatched,
        };
        let fresh = cached.rules(tenant, Fresh::ThisBatch).await?;
        if Arc::ptr_eq(&set, &fresh) || set.rules == fresh.rules {
            return Ok((nowhere, fresh));
        }
        set = fresh;
    }
}

/// The steps of the rule that routed this delivery, as they are now. The inner error says that the rule is gone though
/// it reshaped the activity, perhaps to take something out of it.
pub async fn rule_steps(cached: &Cached<'_>, record: &Record) -> Result<Result<Vec<Step>, String>> {
    let Some(routed_by) = &record.rule else { return Ok(Ok(Vec::new())) };
    for fresh in [Fresh::Enough, Fresh::ThisBatch] {
        let set = cached.rules(&record.address.key().tenant, fresh).await?;
        if let Some(rule) = set.rules.iter().find(|rule| rule.id == routed_by.id) {
            return Ok(Ok(rule.transformations.clone()));
        }
    }
    let gone = format!("the rule `{}`, whose transformations this needs, no longer exists", routed_by.id);
    Ok(if routed_by.reshapes { Err(gone) } else { Ok(Vec::new()) })
}
