//! A rule's `when`: parsed and compiled once, then tested against activities.

use std::{cmp::Ordering, collections::BTreeMap};

use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};
use wildmatch::WildMatch;

use crate::{
    Fault,
    domain::{
        activity::{Activity, Fields},
        json, loose,
        message::Attributes,
    },
};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(into = "Value", try_from = "Value")]
pub struct Condition {
    written: Value,
    test: Test,
}

#[derive(Debug, Clone)]
enum Test {
    All(Vec<Test>),
    Any(Vec<Test>),
    Not(Box<Test>),
    Field(String, Op),
    Attribute(String, Op),
}

#[derive(Debug, Clone)]
enum Op {
    OneOf(Vec<Value>),
    Contains(Value),
    Glob(WildMatch),
    Regex(Regex),
    Exists,
    Compares(Ordering, Value),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "{field, op, value}, or one of all, any and not")]
struct Leaf {
    field: Option<String>,
    attribute: Option<String>,
    op: String,
    #[serde(default)]
    value: Value,
}

impl Test {
    fn parse(value: &Value) -> Result<Test, Fault> {
        let only = value.as_object().filter(|map| map.len() == 1).and_then(|map| map.iter().next());
        let list = |key: &str, items: &Value| -> Result<Vec<Test>, Fault> {
            let items = items.as_array().filter(|items| !items.is_empty());
            let items = items.ok_or_else(|| Fault::new(key, "must be a list of one or more conditions"))?;
            let parse = |(n, item)| Test::parse(item).map_err(|fault| fault.under(&format!("{key}[{n}]")));
            items.iter().enumerate().map(parse).collect()
        };
        match only.map(|(key, inner)| (key.as_str(), inner)) {
            Some(("all", items)) => list("all", items).map(Test::All),
            Some(("any", items)) => list("any", items).map(Test::Any),
            Some(("not", inner)) => Ok(Test::Not(Box::new(Test::parse(inner).map_err(|f| f.under("not"))?))),
            _ => Test::leaf(Fault::parse(value)?, value.get("value").is_some()),
        }
    }

    fn leaf(Leaf { field, attribute, op, value }: Leaf, has_value: bool) -> Result<Test, Fault> {
        let is_path = field.iter().flat_map(|path| path.split('.')).all(|part| !part.is_empty());
        Fault::unless(is_path, "field", "must be a path such as order.total")?;
        let is_pattern = ["glob", "regex"].contains(&op.to_ascii_lowercase().as_str());
        let value = loose::text(&value).filter(|_| is_pattern).map_or(value, Value::from);
        let needs = |what: &str| Err(Fault::new("value", format!("`{op}` needs {what}")));
        let (test, negated) = match (op.to_ascii_lowercase().as_str(), value) {
            ("exists", Value::Null) => (Op::Exists, false),
            ("exists", wanted) => match loose::flag(&wanted) {
                Some(wanted) => (Op::Exists, !wanted),
                None => return needs("true, false or no value"),
            },
            ("eq" | "neq" | "contains", _) if !has_value => return needs("a value"),
            ("eq", value) => (Op::OneOf(vec![value]), false),
            ("neq", value) => (Op::OneOf(vec![value]), true),
            ("contains", value) => (Op::Contains(value), false),
            ("in", Value::Array(values)) => (Op::OneOf(values), false),
            ("in", _) => return needs("a list"),
            ("glob", Value::String(pattern)) => (Op::Glob(WildMatch::new(&pattern)), false),
            ("regex", Value::String(pattern)) => {
                let regex = RegexBuilder::new(&pattern).size_limit(1 << 21).build();
                (Op::Regex(regex.map_err(|error| Fault::new("value", regex_cause(&error)))?), false)
            }
            ("glob" | "regex", _) => return needs("a string"),
            ("gt", bound @ (Value::Number(_) | Value::String(_))) => (Op::Compares(Ordering::Greater, bound), false),
            ("lt", bound @ (Value::Number(_) | Value::String(_))) => (Op::Compares(Ordering::Less, bound), false),
            ("gt" | "lt", _) => return needs("a number or a string"),
            _ => {
                let cause =
                    format!("unknown operator `{op}`: use eq, neq, in, contains, glob, regex, exists, gt or lt");
                return Err(Fault::new("op", cause));
            }
        };
        let test = match (field, attribute) {
            (Some(path), None) => Test::Field(path, test),
            (None, Some(name)) => Test::Attribute(name, test),
            _ => return Err(Fault::new("", "needs either `field` or `attribute`")),
        };
        Ok(if negated { Test::Not(Box::new(test)) } else { test })
    }

    fn holds(&self, subject: &mut Subject) -> bool {
        match self {
            Test::All(tests) => tests.iter().all(|test| test.holds(subject)),
            Test::Any(tests) => tests.iter().any(|test| test.holds(subject)),
            Test::Not(test) => !test.holds(subject),
            Test::Field(path, op) => subject.at(path).is_some_and(|found| op.accepts(found)),
            Test::Attribute(name, op) => subject.attributes.0.get(name).is_some_and(|found| {
                // Producers send most attributes as strings, whatever they hold.
                let meant = found.as_str().and_then(|text| serde_json::from_str(text).ok());
                op.accepts(found) || meant.is_some_and(|meant| op.accepts(&meant))
            }),
        }
    }
}

impl Op {
    fn accepts(&self, found: &Value) -> bool {
        match (self, found) {
            (Op::Exists, _) => true,
            (Op::OneOf(values), _) => values.iter().any(|value| equal(found, value)),
            (Op::Contains(Value::String(part)), Value::String(text)) => text.contains(part),
            (Op::Contains(Value::Number(digits)), Value::String(text)) => text.contains(&digits.to_string()),
            (Op::Contains(wanted), Value::Array(items)) => items.iter().any(|item| equal(item, wanted)),
            (Op::Glob(glob), Value::String(text)) => glob.matches(text),
            (Op::Regex(regex), Value::String(text)) => regex.is_match(text),
            (Op::Compares(wanted, bound), Value::Number(number)) => {
                loose::number(bound).and_then(|bound| order(number, &bound)) == Some(*wanted)
            }
            (Op::Compares(wanted, Value::String(bound)), Value::String(text)) => text.cmp(bound) == *wanted,
            _ => false,
        }
    }
}

/// The last line says what is wrong. Those before it draw the pattern.
fn regex_cause(error: &regex::Error) -> String {
    let text = error.to_string();
    let cause = text.lines().last().unwrap_or_default().trim_start_matches("error: ");
    format!("not a usable regular expression: {cause}")
}

fn equal(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => order(a, b) == Some(Ordering::Equal),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| equal(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| equal(a, b)))
        }
        _ => a == b,
    }
}

/// Integers of 64 bits compare exactly, which they would not as floats.
fn order(a: &Number, b: &Number) -> Option<Ordering> {
    match (a.as_i128(), b.as_i128()) {
        (Some(a), Some(b)) => Some(a.cmp(&b)),
        _ => a.as_f64()?.partial_cmp(&b.as_f64()?),
    }
}

/// An activity whose fields are each looked up once, however many rules ask.
pub(super) struct Subject<'a> {
    fields: Fields<'a>,
    attributes: &'a Attributes,
    found: BTreeMap<String, Option<Value>>,
}

impl<'a> Subject<'a> {
    pub(super) fn new(activity: &'a Activity, attributes: &'a Attributes) -> Self {
        Self { fields: activity.fields().unwrap_or_default(), attributes, found: BTreeMap::new() }
    }

    fn at(&mut self, path: &str) -> Option<&Value> {
        if !self.found.contains_key(path) {
            let mut parts = path.split('.');
            let first = parts.next().and_then(|key| self.fields.get(key).copied());
            let raw = first.and_then(|first| parts.try_fold(first, json::child));
            // A value that cannot be represented, such as 1e999, still exists.
            self.found.insert(path.into(), raw.map(|raw| json::parse(raw.get()).unwrap_or_default()));
        }
        self.found[path].as_ref()
    }
}

impl Condition {
    pub(super) fn holds(&self, subject: &mut Subject) -> bool {
        self.test.holds(subject)
    }
}

impl TryFrom<Value> for Condition {
    type Error = Fault;
    fn try_from(written: Value) -> Result<Self, Fault> {
        Ok(Self { test: Test::parse(&written)?, written })
    }
}

impl From<Condition> for Value {
    fn from(condition: Condition) -> Value {
        condition.written
    }
}

impl PartialEq for Condition {
    fn eq(&self, other: &Self) -> bool {
        self.written == other.written
    }
}
