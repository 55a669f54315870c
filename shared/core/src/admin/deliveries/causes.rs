//! Dead letters grouped by channel and cause, so that thousands read as a few problems.

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    domain::{DeliveryId, Reason, Time},
    store::{
        Summary,
        filter::{LIKE, shape},
    },
};

/// Past this many groups, further errors are pooled under their channel and reason.
const MOST_GROUPS: usize = 1000;

#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct Cause {
    pub count: u64,
    pub tenant: String,
    pub channel: String,
    pub reason: Option<Reason>,
    /// The newest error of the group.
    pub error: String,
    /// How every error of the group begins. As a filter, it finds them all, and perhaps others.
    pub error_start: String,
    /// The `error` filter that finds exactly this group among its channel's. Null for a pool of various errors.
    pub error_filter: Option<String>,
    pub first_at: Time,
    pub last_at: Time,
    pub example: DeliveryId,
}

/// Takes dead letters newest first, as a listing gives them.
#[derive(Debug, Default)]
pub struct Causes(BTreeMap<(String, String, Option<Reason>, String), Cause>);

impl Causes {
    pub fn add(&mut self, dead: &Summary) {
        let (error, at) = (dead.last_error.as_deref().unwrap_or_default(), dead.failed_at.unwrap_or(dead.updated_at));
        let mut key = (dead.tenant.clone(), dead.channel.clone(), dead.reason, shape(error).into_owned());
        let pooled = self.0.len() >= MOST_GROUPS && !self.0.contains_key(&key);
        if pooled {
            key.3.clear();
        }
        let cause = self.0.entry(key).or_insert_with(|| Cause {
            count: 0,
            tenant: dead.tenant.clone(),
            channel: dead.channel.clone(),
            reason: dead.reason,
            error: if pooled { "(various other errors)" } else { error }.into(),
            error_start: error.into(),
            error_filter: (!pooled).then(|| format!("{LIKE}{error}")),
            first_at: at,
            last_at: at,
            example: dead.id.clone(),
        });
        let shared = cause.error_start.bytes().zip(error.bytes()).take_while(|(a, b)| a == b).count();
        cause.error_start.truncate(error.floor_char_boundary(shared));
        cause.count += 1;
        (cause.first_at, cause.last_at) = (at.min(cause.first_at), at.max(cause.last_at));
    }

    pub fn largest_first(self) -> Vec<Cause> {
        let mut causes: Vec<_> = self.0.into_values().collect();
        causes.sort_by_key(|cause| std::cmp::Reverse(cause.count));
        causes
    }
}
