//! Format 1 filed every body that it could not read under the default tenant, whoever it may have been meant for.

use super::{
    delivery::{Delivery, Summary},
    index::STRAYS,
    ports::Ports,
};
use crate::{
    Result,
    domain::{DEFAULT_TENANT, Reason, message},
};

/// Whether the record is one of those, and its body does not belong to that tenant.
pub async fn is_misfiled(ports: &Ports, listed: &Summary) -> Result<bool> {
    if listed.reason != Some(Reason::Malformed) || listed.tenant != DEFAULT_TENANT {
        return Ok(false);
    }
    let stored = ports.deliveries.get(&listed.id).await?;
    let Some(record) = stored.filter(|record: &Delivery| !record.is_gone(ports.clock.now())) else { return Ok(true) };
    if record.detail.shard == STRAYS {
        return Ok(false);
    }
    let body = ports.activities.get(&record.activity_key(), record.detail.activity.bytes).await?;
    Ok(body.and_then(|body| message::owner(&body)).is_none_or(|owner| owner != DEFAULT_TENANT))
}
