//! An activity as JavaScript values, with a note of the text that each came from, for the writer.

use std::collections::HashMap;

use doorstep_core::domain::json;
use rquickjs::{Array, Ctx, Function, IntoJs, Object, Symbol, Value, object::Property};
use serde_json::value::RawValue;

use super::{failure::ScriptError, numbers, sandbox::Sandbox};

pub(super) struct Reader<'a, 'js> {
    ctx: Ctx<'js>,
    wide: Function<'js>,
    /// Under this key an object or an array holds its place in `texts`. Spread and `Object.assign` copy it, and
    /// `Object.keys` and `JSON.stringify` pass over it.
    mark: Symbol<'js>,
    texts: Vec<&'a str>,
    /// By a double's bits. A copied number has no identity, so its value is all that leads back to its spelling.
    spellings: HashMap<u64, &'a str>,
}

impl<'a, 'js> Reader<'a, 'js> {
    pub fn new(sandbox: &Sandbox<'_, 'js>) -> Result<Self, ScriptError> {
        let (ctx, wide) = (sandbox.ctx.clone(), sandbox.prelude.get("wide")?);
        Ok(Self { mark: ctx.eval("Symbol('source')")?, ctx, wide, texts: Vec::new(), spellings: HashMap::new() })
    }

    pub fn read(&mut self, json: &'a str) -> Result<Value<'js>, ScriptError> {
        let container = match json.as_bytes()[0] {
            b'{' => {
                let object = Object::new(self.ctx.clone())?;
                for (key, raw) in json::fields(json)? {
                    // Defined, not assigned, so that `__proto__` is a key like any other.
                    object.prop(key, Property::from(self.read(raw.get())?).writable().enumerable().configurable())?;
                }
                object
            }
            b'[' => {
                let array = Array::new(self.ctx.clone())?;
                for (n, raw) in serde_json::from_str::<Vec<&RawValue>>(json)?.into_iter().enumerate() {
                    array.set(n, self.read(raw.get())?)?;
                }
                array.into_object()
            }
            b'-' | b'0'..=b'9' => return self.number(json),
            b'"' if !json.contains('\\') => return Ok(json[1..json.len() - 1].into_js(&self.ctx)?),
            // The engine's own parser, because a Rust string cannot hold half of a surrogate pair.
            _ => return Ok(self.ctx.json_parse(json)?),
        };
        container.set(self.mark.clone(), self.texts.len())?;
        self.texts.push(json);
        Ok(container.into_value())
    }

    fn number(&mut self, json: &'a str) -> Result<Value<'js>, ScriptError> {
        let Some(double) = numbers::as_double(json) else { return Ok(self.wide.call((json,))?) };
        // Not `2.0`: a count that the script works out must not turn into that because a price has the same value.
        if double.fract() != 0.0 || double.abs() > numbers::MAX_SAFE {
            self.spellings.entry(double.to_bits()).or_insert(json);
        }
        Ok(Value::new_float(self.ctx.clone(), double))
    }

    /// The text of the activity's object or array that this one is, or is a copy of.
    pub fn source_of(&self, container: &Object<'js>) -> Result<Option<&'a str>, ScriptError> {
        let place: Option<usize> = container.get(self.mark.clone())?;
        Ok(place.and_then(|place| self.texts.get(place).copied()))
    }

    pub fn spelling_of(&self, double: f64) -> Option<&'a str> {
        self.spellings.get(&double.to_bits()).copied()
    }
}
