//! Typed documents in the configuration table, changed only by compare-and-swap.

use std::sync::Arc;

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::ports::{Clock, ConfigStore, Entry, Ports, Put, Slice};
use crate::{
    Error, Fault, Result,
    domain::{Channel, EventType, Rule, Scope, Tenant, Time, Token},
};

/// How often a write may lose to other writers before it gives up.
pub(crate) const MOST_RACES: usize = 16;

pub trait Document: Serialize + DeserializeOwned + Send + Sync {
    /// The partition key. The template's IAM policies grant access by it.
    const KIND: &str;
    /// It holds types that users write, which refuse unknown keys.
    const IS_STRICT: bool = false;

    fn expires_at(&self) -> Option<Time> {
        None
    }
}

impl Document for Channel {
    const KIND: &str = "channel";
    const IS_STRICT: bool = true;
}

impl Document for Rule {
    const KIND: &str = "rule";
    const IS_STRICT: bool = true;
}

impl Document for Tenant {
    const KIND: &str = "tenant";
    const IS_STRICT: bool = true;
}

impl Document for EventType {
    const KIND: &str = "event-type";
    const IS_STRICT: bool = true;
}

/// Never inlined, so that the crates above share each type's code rather than compile it again.
#[inline(never)]
fn decode<T: Document>(entry: &Entry) -> Result<T> {
    let without = || if T::IS_STRICT { without_unknown_keys(&entry.json) } else { None };
    // serde's message could quote a secret, so only the place is kept.
    serde_json::from_str(&entry.json).or_else(|error| without().ok_or(error)).map_err(|error| {
        let place = format!("unexpected content at column {}", error.column());
        Error::machinery(format!("read the stored {} {}", T::KIND, entry.key), place)
    })
}

/// A later release may have stored keys that are unknown here. A rule's condition is
/// left whole, since it would mean something else without one.
fn without_unknown_keys<T: Document>(json: &str) -> Option<T> {
    let mut document: Value = serde_json::from_str(json).ok()?;
    loop {
        let fault = match Fault::parse(&document) {
            Ok(read) => return Some(read),
            Err(fault) => fault,
        };
        let (unknown, _) =
            fault.cause.split_once("unknown key `").filter(|_| fault.key != "when")?.1.split_once('`')?;
        let mut parents =
            fault.key.strip_suffix(unknown).unwrap_or(&fault.key).split('.').filter(|key| !key.is_empty());
        parents.try_fold(&mut document, |value, key| value.get_mut(key))?.as_object_mut()?.remove(unknown)?;
    }
}

pub type Decoded<T> = Arc<(String, T)>;

#[derive(Clone, Copy)]
pub struct Documents<'a> {
    config: &'a dyn ConfigStore,
    clock: &'a (dyn Clock + 'static),
}

impl<'a> Documents<'a> {
    pub fn new(ports: &'a Ports) -> Self {
        Self { config: &*ports.config, clock: &*ports.clock }
    }

    pub(super) fn on(config: &'a dyn ConfigStore, clock: &'a (dyn Clock + 'static)) -> Self {
        Self { config, clock }
    }

    /// For entries that are no [`Document`].
    pub fn config(self) -> &'a dyn ConfigStore {
        self.config
    }

    pub fn token(self) -> Token {
        self.clock.token()
    }

    pub fn now(self) -> Time {
        self.clock.now()
    }

    pub async fn read<T: Document>(self, key: &str) -> Result<Option<T>> {
        self.config.get(T::KIND, key).await?.as_ref().map(decode).transpose()
    }

    /// The same with its text, which saves decoding it if that is still the text of `before`.
    pub async fn read_again<T: Document>(self, key: &str, before: Option<Decoded<T>>) -> Result<Option<Decoded<T>>> {
        let Some(entry) = self.config.get(T::KIND, key).await? else { return Ok(None) };
        match before.filter(|before| before.0 == entry.json) {
            None => decode(&entry).map(|read| Some(Arc::new((entry.json, read)))),
            same => Ok(same),
        }
    }

    pub async fn exists<T: Document>(self, key: &str) -> Result<bool> {
        Ok(self.config.get(T::KIND, key).await?.is_some())
    }

    /// Whether any key begins with `prefix`.
    pub async fn any<T: Document>(self, prefix: &str) -> Result<bool> {
        Ok(!Slice::under(prefix, None, false, 1).read(self.config, T::KIND).await?.is_empty())
    }

    pub async fn read_all<T: Document>(self, prefix: &str) -> Result<Vec<T>> {
        self.config.list(T::KIND, prefix).await?.iter().map(decode).collect()
    }

    /// Up to `limit` of those whose keys begin with `prefix`, in key order, from after the key `after`.
    pub async fn page<T: Document>(self, prefix: &str, after: Option<&str>, limit: usize) -> Result<Vec<T>> {
        self.slice(&Slice::under(prefix, after, false, limit)).await
    }

    pub async fn slice<T: Document>(self, slice: &Slice) -> Result<Vec<T>> {
        slice.read(self.config, T::KIND).await?.iter().map(decode).collect()
    }

    /// For the kinds whose keys begin with `tenant/`.
    pub async fn read_in<T: Document>(self, scope: Scope<'_>) -> Result<Vec<T>> {
        self.read_all(&scope.tenant().map(|tenant| format!("{tenant}/")).unwrap_or_default()).await
    }

    /// Writes what `change` makes of the stored document, and answers it. `change` declines with `None`, and is called
    /// again after a lost race.
    pub async fn update<T: Document>(
        self,
        key: &str,
        mut change: impl FnMut(Option<T>) -> Result<Option<T>> + Send,
    ) -> Result<Option<T>> {
        let mut stored = self.config.get(T::KIND, key).await?;
        for _ in 0..MOST_RACES {
            let Some(next) = change(stored.as_ref().map(decode).transpose()?)? else { return Ok(None) };
            let json = serde_json::to_string(&next).expect("a document is plain data");
            let entry = Entry { key: key.into(), json, token: self.clock.token(), expires_at: next.expires_at() };
            match self.config.put(T::KIND, &entry, stored.as_ref().map(|old| &old.token)).await? {
                Put::Found(found) if found.as_ref().is_none_or(|found| found.token != entry.token) => stored = found,
                _ => return Ok(Some(next)),
            }
        }
        Err(busy::<T>(key))
    }

    /// Deletes the document if `unwanted` says so. True if it did.
    pub async fn remove<T: Document>(self, key: &str, unwanted: impl Fn(&T) -> bool + Send) -> Result<bool> {
        for _ in 0..MOST_RACES {
            let Some(entry) = self.config.get(T::KIND, key).await? else { return Ok(false) };
            if !unwanted(&decode(&entry)?) {
                return Ok(false);
            }
            if self.config.delete(T::KIND, key, &entry.token).await? {
                return Ok(true);
            }
        }
        Err(busy::<T>(key))
    }
}

pub(crate) fn busy<T: Document>(key: &str) -> Error {
    Error::Conflict(format!("the {} {key} is being changed by others; try again", T::KIND))
}
