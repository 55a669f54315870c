//! `text_replace`: every occurrence of a literal pattern.

use serde::Deserialize;

use super::{Activity, ChannelInfo, Middleware, Options, Stop, chain::too_large};
use crate::{Fault, domain::limits};

pub(super) struct TextReplace;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Replace {
    pattern: String,
    replacement: String,
}

impl Middleware for TextReplace {
    fn check(&self, options: &Options) -> Result<(), Fault> {
        Fault::unless(!options.parse::<Replace>()?.pattern.is_empty(), "pattern", "must not be empty")
    }

    fn call(&self, activity: Activity, _: &ChannelInfo, options: &Options) -> Result<Activity, Stop> {
        let Replace { pattern, replacement } = options.parse()?;
        let text = activity.text()?.unwrap_or_default();
        match text.matches(&pattern).count() {
            0 => Ok(activity),
            // Refused before it is built: the result could be thousands of times the input.
            found if found.saturating_mul(replacement.len()) > limits::TRANSFORMED_BYTES => {
                Err(Stop::Halt(too_large()))
            }
            _ => Ok(activity.with("text", &text.replace(&pattern, &replacement))?),
        }
    }
}
