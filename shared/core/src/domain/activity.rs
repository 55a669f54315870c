//! An activity is kept as the text that was published. A change splices one value into that text, so every other
//! byte survives: key order, escapes, and numbers of any length.

use std::{borrow::Cow, ops::Range, sync::Arc};

use serde::Serialize;
use serde_json::value::RawValue;

pub use crate::domain::json::Fields;
use crate::domain::{json, limits, scan};

/// A JSON object, as text. Cloning it is cheap.
#[derive(Debug, Clone)]
pub struct Activity {
    text: Arc<str>,
    /// Known where the text had to be checked.
    outline: Option<Outline>,
}

/// What every first attempt asks of its activity.
#[derive(Debug, Clone)]
struct Outline {
    /// Where the value of the last `type` is.
    kind: Option<Range<usize>>,
    spaced: bool,
}

impl Outline {
    /// `None` if the object nests deeper than the limit.
    fn of(object: &str, limit: usize) -> Option<Self> {
        let mut kind = None;
        let spaced = scan::members(object, limit, |key, value| {
            let escaped = || key.contains('\\') && json::parse::<String>(key).is_ok_and(|key| key == "type");
            if key.trim_ascii() == r#""type""# || escaped() {
                kind = Some(place(value, object));
            }
        })?;
        Some(Self { kind, spaced })
    }
}

fn place(part: &str, whole: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

impl PartialEq for Activity {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Activity {}

impl Activity {
    pub fn parse(json: &str) -> Result<Self, String> {
        Self::from_raw(serde_json::from_str(json).map_err(|error| format!("the activity is not JSON: {error}"))?)
    }

    pub fn from_raw(raw: &RawValue) -> Result<Self, String> {
        if !raw.get().starts_with('{') {
            return Err("the activity must be a JSON object".into());
        }
        match Outline::of(raw.get(), limits::NESTING) {
            None => Err(format!("the activity nests deeper than the limit of {} levels", limits::NESTING)),
            outline => Ok(Self { text: raw.get().into(), outline }),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn fields(&self) -> Result<Fields<'_>, String> {
        json::fields(&self.text).map_err(|error| format!("the activity is not JSON: {error}"))
    }

    /// The `text` field; `None` if it is missing or null.
    pub fn text(&self) -> Result<Option<String>, String> {
        let Some(raw) = self.fields()?.get("text").copied() else { return Ok(None) };
        json::parse(raw.get()).map_err(|_| "the activity's `text` is not a string".into())
    }

    /// This activity with `key` set. A new key goes last.
    pub fn with(&self, key: &str, value: &(impl Serialize + ?Sized)) -> Result<Self, String> {
        let value = serde_json::to_string(value).map_err(|error| error.to_string())?;
        let (text, fields) = (self.as_str(), self.fields()?);
        let spliced = match fields.get(key) {
            Some(old) => {
                let old = place(old.get(), text);
                [&text[..old.start], &value, &text[old.end..]].concat()
            }
            None => {
                let comma = if fields.is_empty() { "" } else { "," };
                format!("{}{comma}{}:{value}}}", &text[..text.len() - 1], serde_json::Value::from(key))
            }
        };
        Ok(Self::trusted(spliced.into()))
    }

    pub fn to_raw(&self) -> Box<RawValue> {
        RawValue::from_string(self.text.to_string()).expect("an activity is JSON")
    }

    pub(crate) fn shared(&self) -> Arc<str> {
        self.text.clone()
    }

    /// Text that was an activity when it was stored.
    pub(crate) fn trusted(text: Arc<str>) -> Self {
        Self { text, outline: None }
    }

    /// The `type` field, if it is a string.
    pub(crate) fn kind(&self) -> Option<String> {
        let outline = self.outline.clone().or_else(|| Outline::of(&self.text, usize::MAX))?;
        json::parse(&self.text[outline.kind?]).ok()
    }

    /// The text without the white space between its tokens.
    pub(crate) fn compact(&self) -> Cow<'_, str> {
        match self.outline {
            Some(Outline { spaced: false, .. }) => self.as_str().into(),
            _ => json::compact(&self.text),
        }
    }
}
