//! What a script returned, as JSON. A value that is as it was published is written as the text that it came from, and
//! one that JSON cannot hold is an error, where `JSON.stringify` would write `null` or `{}`.

use std::collections::{HashMap, HashSet};

use doorstep_core::domain::{activity::Fields, json, limits, text::one_line};
use rquickjs::{Coerced, Object, Value, atom::PredefinedAtom, function::This};
use serde_json::value::RawValue;

use super::{failure::ScriptError, numbers, read::Reader, sandbox::Sandbox};

pub(super) struct Writer<'a, 'js> {
    sandbox: &'a Sandbox<'a, 'js>,
    reader: &'a Reader<'a, 'js>,
    /// `Object.prototype`.
    plain: Object<'js>,
    json: String,
    path: Vec<String>,
}

impl<'a, 'js> Writer<'a, 'js> {
    pub fn new(sandbox: &'a Sandbox<'a, 'js>, reader: &'a Reader<'a, 'js>) -> Result<Self, ScriptError> {
        Ok(Self { sandbox, reader, plain: sandbox.prelude.get("plain")?, json: String::new(), path: Vec::new() })
    }

    pub fn activity(mut self, value: Value<'js>, published: &'a str) -> Result<String, ScriptError> {
        self.value(value, Some(published))?;
        Ok(self.json)
    }

    /// `was` is the published text at this place, if there was any.
    fn value(&mut self, mut value: Value<'js>, was: Option<&'a str>) -> Result<(), ScriptError> {
        if let Some(object) = value.as_object()
            && let Some(convert) = object.get::<_, Value>(PredefinedAtom::ToJSON)?.into_function()
        {
            value = convert.call((This(value),))?;
        }
        match value.as_object() {
            Some(object) => self.container(object, was)?,
            None => {
                let json = self.scalar(value, was)?;
                self.json += &json;
            }
        }
        if self.json.len() > limits::TRANSFORMED_BYTES {
            let why = format!("the transformed activity is over the limit of {} bytes", limits::TRANSFORMED_BYTES);
            return Err(ScriptError::Refused(why));
        }
        Ok(())
    }

    fn scalar(&self, value: Value<'js>, was: Option<&str>) -> Result<String, ScriptError> {
        let ctx = &self.sandbox.ctx;
        if let Some(double) = value.as_number() {
            let unchanged = was.filter(|was| numbers::as_double(was) == Some(double));
            if let Some(spelling) = unchanged.or_else(|| self.reader.spelling_of(double)) {
                return Ok(spelling.into());
            }
            let digits = value.get::<Coerced<String>>()?.0;
            return match double {
                _ if !double.is_finite() => Err(self.refusal(&format!("{digits}, which JSON cannot hold"))),
                _ if double.abs() > numbers::MAX_SAFE => {
                    Err(self.refusal(&format!("{digits}, which may have been rounded: use a BigInt past 2^53")))
                }
                _ => Ok(digits),
            };
        }
        if value.is_symbol() {
            return Err(self.refusal("a Symbol, which JSON cannot hold"));
        }
        if value.is_big_int() {
            return Ok(value.get::<Coerced<String>>()?.0);
        }
        if let (Some(text), Some(was)) = (value.as_string(), was.filter(|was| was.starts_with('"'))) {
            let unchanged = if was.contains('\\') {
                ctx.json_parse(was)?.strict_eq(&value)
            } else {
                text.to_string().is_ok_and(|text| text == was[1..was.len() - 1])
            };
            if unchanged {
                return Ok(was.into());
            }
        }
        // Only a gap in an array has no JSON here.
        Ok(ctx.json_stringify(value)?.map_or(Ok("null".into()), |json| json.to_string())?)
    }

    fn container(&mut self, object: &Object<'js>, was: Option<&'a str>) -> Result<(), ScriptError> {
        let kind = match object.get_prototype() {
            _ if object.is_array() => "Array".to_string(),
            Some(prototype) if prototype == self.plain => "Object".into(),
            _ => self.sandbox.kind_of(object)?,
        };
        let (start, source) = (self.json.len(), self.reader.source_of(object)?.or(was));
        let unchanged = match kind.as_str() {
            "raw" => {
                self.json += &object.get::<_, String>("rawJSON")?;
                false
            }
            "Array" | "Object" if self.path.len() >= limits::NESTING => {
                let limit = limits::NESTING;
                let why = format!("the activity holds itself, or nests deeper than the limit of {limit} levels");
                return Err(ScriptError::Refused(why));
            }
            "Array" => self.array(object, source.filter(|text| text.starts_with('[')))?,
            "Object" => self.object(object, source, was)?,
            _ => return Err(self.refusal(&format!("of type {kind}, which JSON cannot hold"))),
        };
        if let Some(text) = source.filter(|_| unchanged) {
            self.json.replace_range(start.., text);
        }
        Ok(())
    }

    /// True if the array equals `source`.
    fn array(&mut self, array: &Object<'js>, source: Option<&'a str>) -> Result<bool, ScriptError> {
        let old: Vec<&RawValue> = serde_json::from_str(source.unwrap_or("[]"))?;
        let length: u32 = array.get("length")?;
        let mut unchanged = source.is_some() && old.len() == length as usize;
        self.json.push('[');
        for n in 0..length {
            self.json += if n == 0 { "" } else { "," };
            unchanged &= self.member(n.to_string(), array.get(n)?, old.get(n as usize).copied())?;
        }
        self.json.push(']');
        Ok(unchanged)
    }

    /// True if the object equals `source`.
    fn object(
        &mut self,
        object: &Object<'js>,
        source: Option<&'a str>,
        was: Option<&'a str>,
    ) -> Result<bool, ScriptError> {
        let is_object = |text: &&str| text.starts_with('{');
        let source = source.filter(is_object);
        let mut old = json::fields(source.unwrap_or("{}"))?;
        let published = old.len();
        // A merge of two objects bears the mark of the last, and may have keys of the one whose place it takes.
        if let Some(replaced) = was.filter(is_object).filter(|was| Some(*was) != source) {
            for (key, raw) in json::fields(replaced)? {
                old.entry(key).or_insert(raw);
            }
        }
        let (mut unchanged, mut written) = (source.is_some(), 0);
        self.json.push('{');
        for key in in_published_order(object.keys().collect::<Result<_, _>>()?, &old) {
            let value: Value = object.get(key.as_str())?;
            if value.is_undefined() {
                continue;
            }
            self.json += if written == 0 { "" } else { "," };
            self.json += &serde_json::to_string(&key)?;
            self.json.push(':');
            let (place, raw) = old.get_full(&key).map(|(place, _, raw)| (place, *raw)).unzip();
            unchanged &= self.member(key, value, raw)? && place == Some(written);
            written += 1;
        }
        self.json.push('}');
        Ok(unchanged && written == published)
    }

    /// True if the member came out as it was.
    fn member(&mut self, key: String, value: Value<'js>, was: Option<&'a RawValue>) -> Result<bool, ScriptError> {
        let (start, was) = (self.json.len(), was.map(RawValue::get));
        self.path.push(key);
        self.value(value, was)?;
        self.path.pop();
        Ok(was == Some(&self.json[start..]))
    }

    fn refusal(&self, what: &str) -> ScriptError {
        let path = one_line(&self.path.join("."), 120);
        let subject = if path.is_empty() { "the result".into() } else { format!("`{path}`") };
        ScriptError::Refused(format!("{subject} is {what}"))
    }
}

/// JavaScript lists keys such as `"7"` first, in ascending order. Each goes back behind the key that it followed, and
/// new ones go last. All other keys stay in the order that the script gave them.
fn in_published_order(keys: Vec<String>, published: &Fields) -> Vec<String> {
    let is_index = |key: &String| key.parse::<u32>().is_ok_and(|n| n.to_string() == *key);
    if !keys.iter().any(is_index) {
        return keys;
    }
    let present: HashSet<&String> = keys.iter().collect();
    let (mut followers, mut leader) = (HashMap::<_, Vec<_>>::new(), None);
    for key in published.keys().filter(|key| present.contains(key)) {
        if is_index(key) {
            followers.entry(leader).or_default().push(key);
        } else {
            leader = Some(key);
        }
    }
    let mut ordered = followers.remove(&None).unwrap_or_default();
    for key in keys.iter().filter(|key| !is_index(key)) {
        ordered.push(key);
        ordered.extend(followers.remove(&Some(key)).unwrap_or_default());
    }
    ordered.extend(keys.iter().filter(|key| is_index(key) && !published.contains_key(*key)));
    ordered.into_iter().cloned().collect()
}
