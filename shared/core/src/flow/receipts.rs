//! A provider's word on a message that it took from us, from the intake queue or the API.

use std::time::Duration;

use super::{provider_ids, run::Run, shell};
use crate::{
    Result,
    domain::{Event, Receipt, State},
};

/// The inner error says that the tenant has no such delivery.
pub async fn take(run: &Run<'_>, tenant: &str, receipt: &Receipt) -> Result<Result<(), String>> {
    let Some(id) = provider_ids::find(run, tenant, receipt).await? else { return Ok(Ok(())) };
    let found = shell::read(run.ports, &id).await?;
    let Some(record) = found.filter(|record| record.address.key().tenant == tenant && !record.is_gone(run.now()))
    else {
        return Ok(Err(format!("the receipt is for {id}, which the tenant `{tenant}` does not have")));
    };
    let changed = shell::apply(run, Some(record.clone()), Event::Receipt(receipt)).await?.is_ok();
    // It may be here again because the hand-off of its own change failed.
    if !changed && matches!(record.state(), State::Sent { .. } | State::Dead { .. }) {
        shell::hand_off_again(run, record, Duration::ZERO).await?;
    }
    Ok(Ok(()))
}
