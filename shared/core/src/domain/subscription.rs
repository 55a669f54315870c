//! A channel's subscription: the messages that it takes when they name no channel.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Fault,
    domain::{
        labels::{self, Labels},
        limits,
    },
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Subscription {
    pub channel: String,
    pub event_types: Vec<String>,
    /// If there are any, a message must have one of them.
    pub tags: Vec<String>,
    /// It is a customer's, so it takes only types of the catalog, if there is one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    pub catalog_only: bool,
}

impl Subscription {
    /// Routing also asks the catalog.
    pub fn takes(&self, labels: &Labels) -> bool {
        self.event_types.iter().any(|pattern| labels::is_like(pattern, labels.event_type.as_deref()))
            && (self.tags.is_empty() || labels.tags.iter().any(|tag| self.tags.contains(tag)))
    }
}

/// Checks a channel's two keys as they were written.
pub(super) fn check(event_types: Option<&[String]>, tags: &[String]) -> Result<(), Fault> {
    let each = |key: &str, texts: &[String], check: fn(&str) -> Result<(), String>| {
        let most = limits::PATTERNS_PER_SUBSCRIPTION;
        Fault::unless(texts.len() <= most, key, &format!("can hold at most {most}"))?;
        let check_one = |(n, text): (usize, &String)| check(text).map_err(|why| Fault::new(format!("{key}[{n}]"), why));
        texts.iter().enumerate().try_for_each(check_one)
    };
    let cause = "is empty: name an event type, give \"*\" for all, or leave the key out";
    Fault::unless(event_types.is_none_or(|types| !types.is_empty()), "event_types", cause)?;
    Fault::unless(event_types.is_some() || tags.is_empty(), "tags", "narrow a subscription, so they need event_types")?;
    each("event_types", event_types.unwrap_or_default(), labels::check_event_type)?;
    each("tags", tags, labels::check_tag)
}
