//! What adapters take from an activity. What the channel sets, the activity cannot change.

use doorstep_core::{
    Fault,
    domain::{activity::Activity, json},
};
use serde_json::Value;

use crate::config::{self, Keys};

const PHONE_NUMBER: &str = "must be a phone number with its country code, such as \"+16505551234\"";

/// The activity's `text`, which must be there.
pub fn text(activity: &Activity, service: &str) -> Result<String, String> {
    let text = activity.text()?.filter(|text| !text.trim().is_empty());
    text.ok_or_else(|| format!("the activity has no `text` to send to {service}"))
}

pub fn at_most(text: String, characters: usize, service: &str) -> Result<String, String> {
    match text.chars().count() {
        length if length <= characters => Ok(text),
        length => Err(format!("the text has {length} characters, and {service} takes {characters}: use truncate_text")),
    }
}

/// Null if the activity has none.
pub fn field(activity: &Activity, key: &str) -> Result<Value, String> {
    Ok(activity.fields()?.get(key).and_then(|raw| json::parse(raw.get()).ok()).unwrap_or_default())
}

/// Whom a channel's messages go to: its own choice, or each activity's.
pub struct Recipient<T> {
    key: &'static str,
    form: &'static str,
    parse: fn(&Value) -> Option<T>,
    fixed: Option<T>,
}

impl<T: Clone> Recipient<T> {
    /// `form` says what `parse` takes.
    pub fn read(
        keys: Keys,
        key: &'static str,
        form: &'static str,
        parse: fn(&Value) -> Option<T>,
    ) -> Result<Self, Fault> {
        let fixed = keys.get(key).map(|given| parse(given).ok_or_else(|| Fault::new(key, form))).transpose()?;
        Ok(Self { key, form, parse, fixed })
    }

    pub fn is_fixed(&self) -> bool {
        self.fixed.is_some()
    }

    pub fn of(&self, activity: &Activity) -> Result<T, String> {
        let Self { key, form, parse, fixed } = self;
        if let Some(fixed) = fixed {
            return Ok(fixed.clone());
        }
        match field(activity, key)? {
            Value::Null => Err(format!("no recipient: set `{key}` in the channel's config or in the activity")),
            given => parse(&given).ok_or_else(|| format!("the activity's `{key}` {form}")),
        }
    }
}

impl Recipient<String> {
    pub fn phone(keys: Keys) -> Result<Self, Fault> {
        Self::read(keys, "to", PHONE_NUMBER, phone_number)
    }
}

/// Always with its `+`. Without one, a provider puts the sender's own country code first, and may reach a stranger.
pub fn phone_number(value: &Value) -> Option<String> {
    // In `+44 (0)20 …` the zero is only for calls from inside the country.
    let number =
        config::scalar(value)?.replace("(0)", "").replace(|c: char| c.is_whitespace() || "-().".contains(c), "");
    let digits = number.strip_prefix('+').or(number.strip_prefix("00")).unwrap_or(&number);
    let plausible = (7..=15).contains(&digits.len()) && digits.bytes().all(|b| b.is_ascii_digit());
    (plausible && !digits.starts_with('0') && !value.to_string().starts_with('-')).then(|| format!("+{digits}"))
}
