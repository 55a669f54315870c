//! Routing rules: where a message goes when it names no channel.

mod condition;

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

pub use self::condition::Condition;
use self::condition::Subject;
use crate::{
    Fault,
    domain::{activity::Activity, ids, limits, message::Attributes, step::Step},
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a mapping with a rule's id, when and channels")]
pub struct Rule {
    #[serde(deserialize_with = "ids::name")]
    pub id: String,
    #[serde(default = "ids::default_tenant", deserialize_with = "ids::name")]
    pub tenant: String,
    /// Higher runs first.
    #[serde(default)]
    pub priority: i64,
    /// Orders rules of equal priority. A file gives each rule its place in the file.
    #[serde(default)]
    pub position: u32,
    /// A rule without one matches everything.
    pub when: Option<Condition>,
    #[serde(deserialize_with = "ids::names")]
    pub channels: Vec<String>,
    #[serde(default)]
    pub stop_processing: bool,
    #[serde(default)]
    pub transformations: Vec<Step>,
}

impl Rule {
    pub fn names_any(&self, channels: &std::collections::BTreeSet<String>) -> bool {
        self.channels.iter().any(|channel| channels.contains(channel))
    }

    pub(crate) fn key(tenant: &str, id: &str) -> String {
        format!("{tenant}/{id}")
    }

    pub fn parse(value: &Value) -> Result<Self, Fault> {
        let rule: Self = Fault::parse(value).map_err(|fault| {
            // serde has made text of a fault inside the condition, and its key is what leads to the line.
            let inner = (fault.key == "when").then(|| Condition::try_from(value["when"].clone()).err()).flatten();
            inner.map_or(fault, |inner| inner.under("when"))
        })?;
        let cause = "is empty, which is of use only with stop_processing: true";
        Fault::unless(!rule.channels.is_empty() || rule.stop_processing, "channels", cause)?;
        let cause = format!("names more than the limit of {} channels", limits::CHANNELS_PER_MESSAGE);
        Fault::unless(rule.channels.len() <= limits::CHANNELS_PER_MESSAGE, "channels", &cause)?;
        Ok(rule)
    }
}

/// Puts rules in the order in which they run.
pub fn sort(rules: &mut [Rule]) {
    rules.sort_by(|a, b| (b.priority, a.position, &a.id).cmp(&(a.priority, b.position, &b.id)));
}

#[derive(Debug, Default)]
pub struct Routing<'r> {
    /// Each rule that was looked at, and whether it matched.
    pub tried: Vec<(&'r Rule, bool)>,
    /// Each channel, with the first rule that reached it.
    pub targets: IndexMap<&'r str, &'r Rule>,
}

impl Routing<'_> {
    pub fn matched(&self) -> bool {
        self.tried.iter().any(|(_, matched)| *matched)
    }

    /// Whether a rule keeps the message from further rules, and from the subscriptions.
    pub fn stopped(&self) -> bool {
        self.tried.last().is_some_and(|(rule, matched)| *matched && rule.stop_processing)
    }
}

/// Runs sorted rules over an activity.
pub fn route<'r>(rules: &'r [Rule], activity: &Activity, attributes: &Attributes) -> Routing<'r> {
    let (mut subject, mut routing) = (Subject::new(activity, attributes), Routing::default());
    for rule in rules {
        let matched = rule.when.as_ref().is_none_or(|when| when.holds(&mut subject));
        routing.tried.push((rule, matched));
        if matched {
            for channel in &rule.channels {
                routing.targets.entry(channel).or_insert(rule);
            }
            if rule.stop_processing {
                break;
            }
        }
    }
    routing
}

/// Every channel that some order or selection of these rules would give the activity to.
pub fn reach<'r>(
    rules: impl IntoIterator<Item = &'r Rule>,
    activity: &Activity,
    attributes: &Attributes,
) -> BTreeSet<&'r str> {
    let mut subject = Subject::new(activity, attributes);
    let matching = rules.into_iter().filter(|rule| rule.when.as_ref().is_none_or(|when| when.holds(&mut subject)));
    matching.flat_map(|rule| &rule.channels).map(String::as_str).collect()
}
