//! A receipt that names a provider's id may come before we have recorded that id. So both write to one document, and
//! whichever comes second finds the other there.

use serde::{Deserialize, Serialize};

use super::run::Run;
use crate::{
    Result,
    domain::{DeliveryId, Receipt, Record, Time},
    store::Document,
};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Link {
    delivery: Option<DeliveryId>,
    /// The furthest of the receipts that came first.
    early: Option<Receipt>,
    expires_at: Time,
}

impl Document for Link {
    const KIND: &str = "receipt";

    fn expires_at(&self) -> Option<Time> {
        Some(self.expires_at)
    }
}

/// Answers the receipt that came first, if one did.
pub async fn link(run: &Run<'_>, record: &Record) -> Result<Option<Receipt>> {
    let Some(provider_id) = &record.provider_id else { return Ok(None) };
    let key = format!("{}/{provider_id}", record.address.key().tenant);
    Ok(amend(run, &key, |link| link.delivery = Some(record.id.clone())).await?.early)
}

/// The delivery that a receipt is about. If its provider's id is not known yet, the receipt is kept.
pub async fn find(run: &Run<'_>, tenant: &str, receipt: &Receipt) -> Result<Option<DeliveryId>> {
    let Some(provider_id) = &receipt.provider_id else { return Ok(receipt.delivery_id.clone()) };
    let keep = |link: &mut Link| {
        if link.delivery.is_none() && link.early.as_ref().is_none_or(|early| early.status < receipt.status) {
            link.early = Some(receipt.clone());
        }
    };
    Ok(amend(run, &format!("{tenant}/{provider_id}"), keep).await?.delivery)
}

async fn amend(run: &Run<'_>, key: &str, note: impl Fn(&mut Link) + Sync) -> Result<Link> {
    let (mut link, expires_at) = (Link::default(), run.now() + run.settings.sent_retention);
    let change = |old: Option<Link>| {
        link = old.clone().unwrap_or_default();
        note(&mut link);
        Ok((old.as_ref() != Some(&link)).then(|| Link { expires_at, ..link.clone() }))
    };
    run.documents.update(key, change).await?;
    Ok(link)
}
