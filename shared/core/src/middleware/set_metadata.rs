//! `set_metadata`: a shallow merge into `metadata`, in which the step's values win.

use serde::Deserialize;
use serde_json::{Map, Value, value::to_raw_value};

use super::{Activity, ChannelInfo, Middleware, Options, Stop};
use crate::{Fault, domain::json};

pub(super) struct SetMetadata;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Merge {
    values: Map<String, Value>,
}

impl Middleware for SetMetadata {
    fn check(&self, options: &Options) -> Result<(), Fault> {
        options.parse::<Merge>().map(drop)
    }

    fn call(&self, activity: Activity, _: &ChannelInfo, options: &Options) -> Result<Activity, Stop> {
        let values = to_raw_value(&options.parse::<Merge>()?.values).map_err(|error| error.to_string())?;
        let old = activity.fields()?.get("metadata").map(|raw| raw.get()).filter(|old| *old != "null");
        let mut merged =
            json::fields(old.unwrap_or("{}")).map_err(|_| "the activity's `metadata` is not an object".to_string())?;
        merged.extend(json::fields(values.get()).map_err(|error| error.to_string())?);
        Ok(activity.with("metadata", &merged)?)
    }
}
