//! What a tenant's rules used to be. A first claim is in no index, so only its message can lead back to it, and after
//! a change of the rules the message must still lead to every channel that it may have been claimed for.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use crate::{
    Result,
    domain::{Activity, Attributes, DAY, Rule, Scope, Time, ids, rules},
    store::{Document, Documents, MOST_RACES, documents::busy},
};

/// How long after a change is noted a new message may still meet what was there before. It covers a slow write,
/// caches, clocks that differ, and the changes that share one note.
const SETTLING: Duration = Duration::from_secs(300);
const ONE_NOTE: Duration = Duration::from_secs(30);
/// Longer than the queues can keep a message.
const REMEMBERED: Duration = DAY.saturating_mul(60);

/// Under the tenant's name, the time of its last change. Under `tenant/hash`, a rule as it was until that time.
#[derive(Serialize, Deserialize)]
struct Replaced {
    at: Time,
    rule: Option<Rule>,
}

impl Document for Replaced {
    const KIND: &str = "former-rule";

    fn expires_at(&self) -> Option<Time> {
        Some(self.at + REMEMBERED)
    }
}

/// Whether a message may be handled both under what was there before a change and under what came of it.
pub fn spans(sent_at: Time, changed_at: Time) -> bool {
    sent_at < changed_at + SETTLING
}

/// Stores a rule, or deletes it, once the change is in the history.
pub async fn set(documents: Documents<'_>, tenant: &str, id: &str, wanted: Option<&Rule>) -> Result<()> {
    let key = Rule::key(tenant, id);
    for _ in 0..MOST_RACES {
        let old: Option<Rule> = documents.read(&key).await?;
        if old.as_ref() == wanted {
            return Ok(());
        }
        let rerouted = |old: &&Rule| wanted.is_none_or(|new| (&new.when, &new.channels) != (&old.when, &old.channels));
        if let Some(old) = old.as_ref().filter(rerouted) {
            let rule = Some(Rule { transformations: Vec::new(), ..old.clone() });
            let key = format!("{tenant}/{}", ids::hash(&[&serde_json::json!(rule).to_string()], 16));
            documents.update(&key, |_| Ok(Some(Replaced { at: documents.now(), rule: rule.clone() }))).await?;
        }
        let note = |last: Option<Replaced>| {
            let at = documents.now();
            Ok(last.is_none_or(|last| last.at + ONE_NOTE < at).then_some(Replaced { at, rule: None }))
        };
        documents.update(tenant, note).await?;
        let done = match wanted {
            Some(new) => documents.update(&key, |stored| Ok((stored == old).then(|| new.clone()))).await?.is_some(),
            None => documents.remove(&key, |stored| Some(stored) == old.as_ref()).await?,
        };
        if done {
            return Ok(());
        }
    }
    Err(busy::<Rule>(&key))
}

/// A tenant's rules as they were read. Their history is read afterwards, so it holds every change that they show.
pub struct RuleSet {
    /// In the order in which they run.
    pub rules: Vec<Rule>,
    tenant: String,
    changed_at: OnceCell<Option<Time>>,
    former: OnceCell<Vec<Replaced>>,
}

impl RuleSet {
    pub async fn read(documents: Documents<'_>, tenant: &str) -> Result<Self> {
        let mut rules = documents.read_in(Scope::Tenant(tenant)).await?;
        rules::sort(&mut rules);
        Ok(Self { rules, tenant: tenant.into(), changed_at: OnceCell::new(), former: OnceCell::new() })
    }

    /// Every channel that the rules may have given the activity since it was sent. `None` if they have not changed.
    pub async fn reach_since(
        &self,
        documents: Documents<'_>,
        sent_at: Time,
        activity: &Activity,
        attributes: &Attributes,
    ) -> Result<Option<Vec<String>>> {
        let last_change = async || Ok(documents.read(&self.tenant).await?.map(|last: Replaced| last.at));
        let changed_at: Result<_> = self.changed_at.get_or_try_init(last_change).await;
        if !changed_at?.is_some_and(|at| spans(sent_at, at)) {
            return Ok(None);
        }
        let former = self.former.get_or_try_init(|| documents.read_in(Scope::Tenant(&self.tenant))).await?;
        let former = former.iter().filter(|old| spans(sent_at, old.at)).filter_map(|old| old.rule.as_ref());
        let all: Vec<_> = former.chain(&self.rules).collect();
        Ok(Some(rules::reach(all, activity, attributes).into_iter().map(Into::into).collect()))
    }
}
