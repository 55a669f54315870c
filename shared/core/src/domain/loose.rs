//! Reading settings as people type them. The type that is wanted decides: `"8"` and `8.0` are a whole number, `"True"`
//! is a flag, and `2024` is text.

use serde::{
    Deserializer,
    de::{
        IntoDeserializer, Visitor,
        value::{MapDeserializer, SeqDeserializer},
    },
};
use serde_json::{Error, Number, Result, Value};

/// The largest whole number that a float holds exactly, with all below it.
const EXACT: f64 = 9_007_199_254_740_991.0;
/// More than any spelling of a number needs.
const NUMBER_BYTES: usize = 64;

pub fn flag(value: &Value) -> Option<bool> {
    match value.as_str().map(|word| word.trim().to_ascii_lowercase()).as_deref() {
        Some("true" | "yes" | "on" | "1") => Some(true),
        Some("false" | "no" | "off" | "0") => Some(false),
        _ => value.as_bool().or(value.as_u64().filter(|digit| *digit < 2).map(|digit| digit == 1)),
    }
}

/// A number in any of YAML's spellings, and without a fraction if it has none.
pub fn number(value: &Value) -> Option<Number> {
    let number = match value.as_str().map(str::trim) {
        Some(text) if text.len() > NUMBER_BYTES => return None,
        Some(text) => (text.parse::<i64>().ok().map(Number::from))
            .or_else(|| Number::from_f64(text.parse().ok()?))
            .or_else(|| serde_saphyr::from_str::<i64>(text).ok().map(Number::from))?,
        None => value.as_number()?.clone(),
    };
    let whole = number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() <= EXACT);
    Some(whole.map_or(number, |float| (float as i64).into()))
}

pub fn text(value: &Value) -> Option<String> {
    value.as_str().map(Into::into).or_else(|| (value.is_number() || value.is_boolean()).then(|| value.to_string()))
}

#[derive(Clone, Copy)]
pub(super) struct Loose<'a>(pub &'a Value);

impl<'de> IntoDeserializer<'de, Error> for Loose<'de> {
    type Deserializer = Self;
    fn into_deserializer(self) -> Self {
        self
    }
}

/// Each of these reads the value as `$read` makes it, or else as it is, which gives serde's usual error.
macro_rules! converting {
    ($read:expr => $($method:ident)+) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            match $read(self.0) {
                Some(read) => Value::from(read).$method(visitor),
                None => self.0.$method(visitor),
            }
        }
    )+};
}

impl<'de> Deserializer<'de> for Loose<'de> {
    type Error = Error;

    converting!(flag => deserialize_bool);
    converting!(|value: &Value| text(value).filter(|_| !value.is_string()) => deserialize_str deserialize_string);
    converting!(number => deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_f32);
    converting!(number => deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_f64);

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.0 {
            Value::Array(items) => SeqDeserializer::new(items.iter().map(Loose)).deserialize_any(visitor),
            Value::Object(map) => visitor.visit_map(MapDeserializer::new(map.iter().map(|(k, v)| (&**k, Loose(v))))),
            scalar => scalar.deserialize_any(visitor),
        }
    }

    /// An outside middleware's options may be a map whose keys are numbers, which only serde_json reads.
    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let is_word = |key: &String| key.parse::<f64>().is_err() && key.parse::<bool>().is_err();
        match self.0.as_object() {
            Some(map) if map.keys().all(is_word) => self.deserialize_any(visitor),
            _ => self.0.deserialize_map(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value> {
        self.0.deserialize_newtype_struct(name, visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        let typed = self.0.as_str().filter(|word| !variants.contains(word));
        match typed.and_then(|word| variants.iter().find(|variant| variant.eq_ignore_ascii_case(word.trim()))) {
            Some(variant) => visitor.visit_enum(variant.into_deserializer()),
            None => self.0.deserialize_enum(name, variants, visitor),
        }
    }

    serde::forward_to_deserialize_any! {
        i128 u128 char bytes byte_buf unit unit_struct seq tuple tuple_struct struct identifier ignored_any
    }
}
