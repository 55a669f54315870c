//! Which records a listing or a bulk operation is about.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Error, Result,
    domain::{Reason, Status, Time, ids},
    store::delivery::Summary,
};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Filter {
    pub tenant: Option<String>,
    pub channel: Option<String>,
    pub status: Option<Status>,
    pub reason: Option<Reason>,
    /// Part of the last error, in any letter case.
    pub error: Option<String>,
    pub message_id: Option<String>,
    /// Both bounds are included. They are on the time of failure for dead letters, and of creation otherwise.
    pub since: Option<Time>,
    pub until: Option<Time>,
}

/// A filter as a person types it. An empty value means none, as a form sends it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TypedFilter {
    pub tenant: Option<String>,
    pub channel: Option<String>,
    pub status: Option<String>,
    pub reason: Option<String>,
    pub error: Option<String>,
    pub message_id: Option<String>,
    pub since: Option<String>,
    pub until: Option<String>,
}

impl TypedFilter {
    pub fn parse(&self, now: Time) -> Result<Filter> {
        fn read<T>(key: &str, value: &Option<String>, parse: impl Fn(&str) -> Result<T, String>) -> Result<Option<T>> {
            let value = value.as_deref().filter(|value| !value.is_empty());
            value.map(parse).transpose().map_err(|why| Error::Invalid(format!("{key}: {why}")))
        }
        let text =
            |value: &str| if value.len() <= 1024 { Ok(value.to_string()) } else { Err("is over 1024 bytes".into()) };
        let filter = Filter {
            tenant: read("tenant", &self.tenant, |name| ids::check_name(name).map(|()| name.into()))?,
            channel: read("channel", &self.channel, text)?,
            status: read("status", &self.status, str::parse)?,
            reason: read("reason", &self.reason, str::parse)?,
            error: read("error", &self.error, text)?,
            message_id: read("message_id", &self.message_id, text)?,
            since: read("since", &self.since, |typed| Time::parse_typed(typed, now))?,
            until: read("until", &self.until, |typed| Time::parse_typed(typed, now))?,
        };
        match (filter.since, filter.until) {
            (Some(since), Some(until)) if since > until => {
                Err(Error::Invalid(format!("since ({since}) is after until ({until})")))
            }
            _ => Ok(filter),
        }
    }
}

impl Filter {
    /// Ends the filter at this moment, so that what dies again during a bulk replay is not picked up by it.
    pub fn as_of(&self, now: Time) -> Filter {
        Filter { until: self.until.into_iter().chain([now]).min(), ..self.clone() }
    }

    /// Everything but the times, which are a range of the index.
    pub(super) fn admits(&self, record: &Summary) -> bool {
        let error = || record.last_error.as_deref().unwrap_or_default().to_lowercase();
        self.tenant.as_ref().is_none_or(|tenant| *tenant == record.tenant)
            && self.channel.as_ref().is_none_or(|channel| *channel == record.channel)
            && self.status.is_none_or(|status| status == record.status)
            && self.reason.is_none_or(|reason| Some(reason) == record.reason)
            && self.message_id.as_ref().is_none_or(|id| *id == record.message_id)
            && self.error.as_ref().is_none_or(|part| error().contains(&part.to_lowercase()))
    }
}
