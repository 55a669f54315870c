//! What is noted about a tenant's channels as a whole.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::documents::{Document, Documents};
use crate::{Result, domain::Time};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Roster {
    /// The internal ones. One that is deleted stays here, since its deliveries outlive it.
    pub internal: BTreeSet<String>,
    /// Endpoints that were lately given a place under `max_endpoints`, and may not be stored yet.
    pub adding: BTreeMap<String, Time>,
}

impl Document for Roster {
    const KIND: &str = "alias";
}

impl Roster {
    /// No uid has a `#`.
    pub fn key(tenant: &str) -> String {
        format!("{tenant}/#roster")
    }

    pub async fn read(documents: Documents<'_>, tenant: &str) -> Result<Self> {
        Ok(documents.read(&Self::key(tenant)).await?.unwrap_or_default())
    }

    /// `change` answers whether it changed anything.
    pub async fn change(
        documents: Documents<'_>,
        tenant: &str,
        mut change: impl FnMut(&mut Self) -> Result<bool> + Send,
    ) -> Result<()> {
        let changed = |old: Option<Self>| {
            let mut roster = old.unwrap_or_default();
            Ok(change(&mut roster)?.then_some(roster))
        };
        documents.update(&Self::key(tenant), changed).await.map(drop)
    }
}
