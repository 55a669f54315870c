//! A tenant's own settings. A tenant needs none to exist.

use serde::{Deserialize, Serialize};

use crate::domain::ids;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a mapping with a tenant's id and events_channel")]
pub struct Tenant {
    #[serde(deserialize_with = "ids::name")]
    pub id: String,
    /// The tenant's own channel for status events.
    pub events_channel: Option<String>,
}

impl Tenant {
    /// With the slash, so that it is found by the same prefix as the tenant's other documents.
    pub(crate) fn key(id: &str) -> String {
        format!("{id}/")
    }
}
