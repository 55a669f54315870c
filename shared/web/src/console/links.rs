//! The console's URLs, and filters on their way into and out of them.

use doorstep_core::{
    admin::{Filter, TypedFilter},
    ids::{self, DeliveryId},
};
use url::form_urlencoded::Serializer;

use super::visitor::Fields;

pub const HOME: &str = "/console";
pub const SIGN_IN: &str = "/console/sign-in";
pub const DELIVERIES: &str = "/console/deliveries";
pub const DEAD_LETTERS: &str = "/console/dead-letters";
pub const SELECTED: &str = "/console/dead-letters/selected";
pub const CHANNELS: &str = "/console/channels";

pub fn delivery(id: &DeliveryId) -> String {
    format!("{DELIVERIES}/{id}")
}

/// `None` for what a message named that no channel could be called. A real name needs no escaping.
pub fn channel(tenant: &str, id: &str) -> Option<String> {
    ids::check_name(tenant).and(ids::check_name(id)).ok().map(|()| format!("{CHANNELS}/{tenant}/{id}"))
}

/// A place to go back to that a form names, unless it is somewhere else.
pub fn within_console(url: Option<&str>) -> &str {
    url.filter(|url| url.starts_with(HOME) && url.bytes().all(|b| b.is_ascii_graphic())).unwrap_or(HOME)
}

pub fn with<'a>(path: &str, pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    match Serializer::new(String::new()).extend_pairs(pairs).finish() {
        query if query.is_empty() => path.into(),
        query => format!("{path}?{query}"),
    }
}

pub fn filtered(path: &str, filter: &TypedFilter) -> String {
    with(path, pairs(filter))
}

/// The keys that are set.
pub fn pairs(filter: &TypedFilter) -> Vec<(&'static str, &str)> {
    let TypedFilter { tenant, channel, status, reason, error, message_id, since, until } = filter;
    let keys = ["tenant", "channel", "status", "reason", "error", "message_id", "since", "until"];
    let values = [tenant, channel, status, reason, error, message_id, since, until];
    keys.into_iter()
        .zip(values)
        .filter_map(|(key, value)| Some((key, value.as_deref().filter(|v| !v.is_empty())?)))
        .collect()
}

pub fn read_filter(fields: &Fields) -> TypedFilter {
    let get = |key| fields.get(key).map(String::from);
    TypedFilter {
        tenant: get("tenant"),
        channel: get("channel"),
        status: get("status"),
        reason: get("reason"),
        error: get("error"),
        message_id: get("message_id"),
        since: get("since"),
        until: get("until"),
    }
}

/// The filter with its times spelled out, so that it means the same later.
pub fn pinned(filter: &Filter) -> TypedFilter {
    let Filter { tenant, channel, status, reason, error, message_id, since, until } = filter.clone();
    let (status, reason) = (status.map(|word| word.to_string()), reason.map(|word| word.to_string()));
    let (since, until) = (since.map(String::from), until.map(String::from));
    TypedFilter { tenant, channel, status, reason, error, message_id, since, until }
}

pub fn of_channel(tenant: &str, channel: &str) -> TypedFilter {
    TypedFilter { tenant: Some(tenant.into()), channel: Some(channel.into()), ..TypedFilter::default() }
}
