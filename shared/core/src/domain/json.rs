//! Reading the strings and keys of any valid JSON. JSON can hold half of a surrogate pair, as JavaScript writes a string
//! that was cut inside an emoji, and a Rust string cannot. Each such half is read as U+FFFD.

use std::{borrow::Cow, fmt};

use indexmap::IndexMap;
use serde::{
    Deserializer,
    de::{DeserializeOwned, Error, MapAccess, Visitor},
};
use serde_json::{Result, value::RawValue};

use super::scan;

/// An object's fields with their values unparsed. Of two equal keys the last counts, as for most receivers.
pub type Fields<'a> = IndexMap<String, &'a RawValue>;

pub fn parse<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(&without_halves(json))
}

/// The values are slices of `json`.
pub fn fields(json: &str) -> Result<Fields<'_>> {
    let mut reader = serde_json::Deserializer::from_str(json);
    let fields = reader.deserialize_map(Object)?;
    reader.end().map(|()| fields)
}

/// The member of an object under `key`, or the item of a list at that position.
pub fn child<'a>(parent: &'a RawValue, key: &str) -> Option<&'a RawValue> {
    if parent.get().starts_with('[') {
        serde_json::from_str::<Vec<&RawValue>>(parent.get()).ok()?.get(key.parse::<usize>().ok()?).copied()
    } else {
        fields(parent.get()).ok()?.get(key).copied()
    }
}

/// The text without the white space between its tokens. It is borrowed if there is none.
pub fn compact(json: &str) -> Cow<'_, str> {
    if !scan::has_spacing(json) {
        return json.into();
    }
    let (mut kept, mut from, mut in_string) = (String::new(), 0, false);
    let mut bytes = json.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => in_string = !in_string,
            b' ' | b'\t' | b'\n' | b'\r' if !in_string => {
                kept += &json[from..at];
                from = at + 1;
            }
            _ => {}
        }
    }
    (kept + &json[from..]).into()
}

/// For `skip_serializing_if`.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

struct Object;

impl<'de> Visitor<'de> for Object {
    type Value = Fields<'de>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> std::result::Result<Self::Value, A::Error> {
        let mut fields = Fields::new();
        while let Some((key, value)) = entries.next_entry::<&RawValue, _>()? {
            fields.insert(parse(key.get()).map_err(A::Error::custom)?, value);
        }
        Ok(fields)
    }
}

fn without_halves(json: &str) -> Cow<'_, str> {
    let unit = |at: usize| u16::from_str_radix(json.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let (mut mended, mut read_to) = (Cow::Borrowed(json), 0);
    for (at, _) in json.match_indices('\\') {
        if at < read_to {
            continue;
        }
        read_to = match unit(at) {
            Some(0xD800..0xDC00) if matches!(unit(at + 6), Some(0xDC00..0xE000)) => at + 12,
            Some(0xD800..0xE000) => {
                mended.to_mut().replace_range(at..at + 6, "\\ufffd");
                at + 6
            }
            _ => at + 2,
        };
    }
    mended
}
