//! Deliveries as their receiver should have got them, for a customer who has missed some.

use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::{preview::of_record, sight::find};
use crate::{Error, Result, admin::principal::Principal, flow::Instance, store::Summary};

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Exported {
    #[serde(flatten)]
    pub summary: Summary,
    /// After the transformations as they are now, since those may take out what the receiver must not see.
    #[schema(value_type = Value)]
    pub activity: Option<Box<RawValue>>,
    /// Why there is no activity.
    pub withheld: Option<String>,
}

/// `None` if it was discarded after it was listed.
pub async fn export(who: &Principal, instance: &Instance, summary: Summary) -> Result<Option<Exported>> {
    let record = match find(who, instance, &summary.id).await {
        Err(Error::NotFound(_)) => return Ok(None),
        record => record?,
    };
    if !record.is_its_receivers(instance.now()) {
        let withheld =
            record.withdrawal(instance.now()).map_or("its time has not come".into(), |why| format!("it {why}"));
        return Ok(Some(Exported { summary, activity: None, withheld: Some(withheld) }));
    }
    let made = of_record(instance, &record).await?;
    // Without one of its steps, the chain may have left in what that step takes out.
    if !made.skipped.is_empty() {
        let withheld = Some(format!("these steps are not registered here: {}", made.skipped.join(", ")));
        return Ok(Some(Exported { summary, activity: None, withheld }));
    }
    Ok(Some(Exported { summary, activity: made.activity, withheld: made.error }))
}
