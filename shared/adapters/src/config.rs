//! Reading an adapter's config in place, and masking it. No fault made here quotes a value, which may be a secret.

use std::borrow::Cow;

use doorstep_core::{
    Fault,
    domain::{channel::MASK, loose, text::one_line},
};
use reqwest::header::HeaderValue;
use serde_json::{Map, Value};

use crate::http::{self, EndpointUrl};

/// A mapping whose keys are all known. A null counts as absent.
#[derive(Clone, Copy)]
pub struct Keys<'a>(&'a Map<String, Value>);

impl<'a> Keys<'a> {
    pub fn of(map: &'a Map<String, Value>, known: &[&str]) -> Result<Self, Fault> {
        match map.keys().find(|key| !known.contains(&key.as_str())) {
            Some(key) => Err(Fault::new(one_line(key, 60), format!("unknown key: use {}", known.join(", ")))),
            None => Ok(Self(map)),
        }
    }

    pub fn get(self, key: &str) -> Option<&'a Value> {
        self.0.get(key).filter(|value| !value.is_null())
    }

    pub fn text(self, key: &str) -> Result<Option<Cow<'a, str>>, Fault> {
        let Some(value) = self.get(key) else { return Ok(None) };
        let text = scalar(value).ok_or_else(|| Fault::new(key, "must be text"))?;
        Fault::unless(!text.is_empty(), key, "is empty")?;
        Ok(Some(text))
    }

    pub fn required(self, key: &str) -> Result<Cow<'a, str>, Fault> {
        self.text(key)?.ok_or_else(|| Fault::new(key, "is required"))
    }

    fn mapping(self, key: &str) -> Result<Option<&'a Map<String, Value>>, Fault> {
        self.get(key).map(|value| value.as_object().ok_or_else(|| Fault::new(key, "must be a mapping"))).transpose()
    }

    /// The mapping under `key`, as `read` makes it.
    pub fn section<T>(
        self,
        key: &str,
        read: impl FnOnce(&'a Map<String, Value>) -> Result<T, Fault>,
    ) -> Result<Option<T>, Fault> {
        self.mapping(key)?.map(read).transpose().map_err(|fault| fault.under(key))
    }

    /// What goes with the word under `key`, which may be in any letter case.
    pub fn one_of<T: Clone>(self, key: &str, choices: &[(&str, T)]) -> Result<Option<T>, Fault> {
        let Some(given) = self.text(key)? else { return Ok(None) };
        let found =
            choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(&given)).map(|(_, choice)| choice.clone());
        found.map(Some).ok_or_else(|| {
            let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
            let (last, others) = words.split_last().expect("there is a choice");
            Fault::new(key, format!("must be {} or {last}", others.join(", ")))
        })
    }

    pub fn switch(self, key: &str) -> Result<bool, Fault> {
        self.get(key).map_or(Some(false), loose::flag).ok_or_else(|| Fault::new(key, "must be true or false"))
    }

    /// The `Authorization` value for the token under `key`.
    pub fn bearer(self, key: &str) -> Result<HeaderValue, Fault> {
        http::bearer(&self.required(key)?)
            .ok_or_else(|| Fault::new(key, "cannot hold a line break or another control character"))
    }

    /// `path` under the channel's `base_url`, or under the provider's own.
    pub fn api_url(self, default_base: &str, path: &str) -> Result<EndpointUrl, Fault> {
        let base = self.text("base_url")?.unwrap_or(default_base.into());
        let target = EndpointUrl::parse(&format!("{}/{path}", base.trim_end_matches('/')));
        let target = target.map_err(|cause| Fault::new("base_url", cause))?;
        let plain = !target.has_credentials() && !base.contains(['?', '#']);
        Fault::unless(plain, "base_url", "cannot hold a login, a query or a fragment").map(|()| target)
    }

    pub fn url(self, key: &str) -> Result<EndpointUrl, Fault> {
        EndpointUrl::parse(&self.required(key)?).map_err(|cause| Fault::new(key, cause))
    }
}

/// Text without the spaces around it, or what YAML took for a number or a switch.
pub fn scalar(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::String(text) => Some(text.trim().into()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string().into()),
        _ => None,
    }
}

/// Saving a channel as it was shown would replace its credentials with asterisks.
pub fn refuse_masks(map: &Map<String, Value>) -> Result<(), Fault> {
    map.iter().try_for_each(|(key, value)| match value {
        Value::String(text) if text.trim_end().ends_with(MASK) => {
            Err(Fault::new(key, format!("ends in {MASK}, which only stands for a hidden value: give the real one")))
        }
        Value::Object(inner) => refuse_masks(inner).map_err(|fault| fault.under(key)),
        _ => Ok(()),
    })
}

/// `map` with every value masked but those that `shown` lets through.
pub fn masked(map: &Map<String, Value>, shown: impl Fn(&str, &Value) -> Option<Value>) -> Map<String, Value> {
    let show = |key, value: &Value| if value.is_null() { Some(Value::Null) } else { shown(key, value) };
    map.iter().map(|(key, value)| (key.clone(), show(key, value).unwrap_or_else(|| MASK.into()))).collect()
}

/// What may be shown of a config whose `open` keys hold no credential.
pub fn shown(open: &[&str], key: &str, value: &Value) -> Option<Value> {
    if key == "url" || key.ends_with("_url") {
        return Some(EndpointUrl::parse(value.as_str()?).ok()?.masked().into());
    }
    open.contains(&key).then(|| value.clone())
}
