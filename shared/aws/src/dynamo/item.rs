//! Reading and writing an item's attributes, and the format version that every item carries.

use std::{collections::HashMap, str::FromStr};

use aws_sdk_dynamodb::types::AttributeValue;
use doorstep_core::{Error, Result, domain::time::Time};

/// An item carries the earliest format that can hold it, so that older functions can read what they understand.
pub(super) const FORMAT: u32 = 1;
/// Adds records that are vacant or in a pool.
pub(super) const POOLED_FORMAT: u32 = 2;
/// Adds documents that are spread, and channels that are sealed or name secrets.
pub(super) const SPREAD_FORMAT: u32 = 3;
/// Adds records that are ordered, have a time to start or to expire, or were cancelled.
pub(super) const ORDERED_FORMAT: u32 = 4;
/// Adds records that are tagged, erased, unmatched or listed by tenant, and the documents of subscriptions, tenants, keys
/// that expire and failing channels.
pub(super) const LATEST_FORMAT: u32 = 5;

pub(super) struct Item(pub HashMap<String, AttributeValue>);

pub(super) fn text(value: impl Into<String>) -> AttributeValue {
    AttributeValue::S(value.into())
}

pub(super) fn number(value: impl ToString) -> AttributeValue {
    AttributeValue::N(value.to_string())
}

pub(super) fn unreadable(why: impl ToString) -> Error {
    Error::machinery("read a stored item", why.to_string())
}

impl Item {
    pub fn new() -> Self {
        let mut item = Self(HashMap::with_capacity(24));
        item.set("format", number(FORMAT));
        item
    }

    /// `None` leaves the attribute out.
    pub fn set(&mut self, name: &str, value: impl Into<Option<AttributeValue>>) {
        self.0.extend(value.into().map(|value| (name.to_string(), value)));
    }

    /// TTL wants epoch seconds.
    pub fn set_expiry(&mut self, at: Option<Time>) {
        self.set("expires_at", at.map(|at| number(at.seconds())));
    }

    pub fn check_format(&mut self) -> Result<()> {
        match self.parsed::<u32>("format")? {
            FORMAT..=LATEST_FORMAT => Ok(()),
            other => Err(unreadable(format!(
                "it has format {other} and this build reads up to {LATEST_FORMAT}: upgrade Doorstep"
            ))),
        }
    }

    pub fn optional(&mut self, name: &str) -> Option<String> {
        match self.0.remove(name)? {
            AttributeValue::S(value) | AttributeValue::N(value) => Some(value),
            _ => None,
        }
    }

    pub fn required(&mut self, name: &str) -> Result<String> {
        self.optional(name).ok_or_else(|| unreadable(format!("it has no `{name}`")))
    }

    pub fn parsed<T: FromStr>(&mut self, name: &str) -> Result<T> {
        self.required(name)?.parse().map_err(|_| wrong(name))
    }

    pub fn parsed_optional<T: FromStr>(&mut self, name: &str) -> Result<Option<T>> {
        self.optional(name).map(|value| value.parse().map_err(|_| wrong(name))).transpose()
    }

    pub fn expiry(&mut self) -> Result<Option<Time>> {
        Ok(self.parsed_optional::<i64>("expires_at")?.map(|seconds| Time(seconds.saturating_mul(1000))))
    }
}

fn wrong(name: &str) -> Error {
    unreadable(format!("its `{name}` is not valid"))
}
