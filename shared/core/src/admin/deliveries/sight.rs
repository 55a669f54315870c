//! Which deliveries exist for a principal, and in what words.

use crate::{
    Error, Result,
    admin::{
        channels::find::lookup,
        principal::{Principal, Right},
    },
    domain::{DeliveryId, Record, Role, record::NO_RESULT},
    flow::Instance,
    store::{Delivery, misfiled::is_misfiled},
};

/// A customer has only what went to one of their endpoints, or is owed to it by now.
pub async fn find(who: &Principal, instance: &Instance, id: &DeliveryId) -> Result<Record> {
    who.require(Right::SeeEndpoints)?;
    let (documents, now) = (instance.documents(), instance.now());
    let found = instance.ports.deliveries.get(id).await?;
    if let Some(stored) = found.filter(|record| !record.is_gone(now) && who.scope().admits(&record.key.tenant)) {
        let (summary, record) = (Delivery::summary(&stored), Record::from(stored));
        let visible = match who.role {
            Role::Customer => {
                let endpoint = lookup(who, documents, &summary.channel).await?;
                record.is_its_receivers(now) && endpoint.is_some_and(|endpoint| endpoint.id == summary.channel)
            }
            _ => !who.at(&summary.tenant).hidden(documents).await?.contains(&summary.channel),
        };
        if visible && (who.tenant().is_none() || !is_misfiled(&instance.ports, &summary).await?) {
            return Ok(record);
        }
    }
    Err(Error::NotFound(format!("there is no delivery {id}")))
}

/// An attempt's error without our own workings. `requested` says that it came as far as the adapter.
pub fn for_a_customer(error: &str, requested: bool) -> String {
    let cause = error.split_once(": add it to DOORSTEP_").map_or(error, |(cause, _)| cause);
    match () {
        _ if !requested => "It was not sent".into(),
        _ if error == NO_RESULT => "No answer was recorded".into(),
        _ if ["DOORSTEP_", "Secrets Manager", "proxy"].iter().any(|ours| cause.contains(ours)) => {
            "It could not be sent".into()
        }
        _ => cause.replace("channel", "endpoint"),
    }
}
