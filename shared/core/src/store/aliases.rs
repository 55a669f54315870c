//! One namespace for the ids and the `uid`s of tenants, and one for those of each tenant's channels.
//!
//! A name is claimed before its object is written and given up after, so an alias may lead nowhere, and whoever follows
//! one checks what it finds. A new id is claimed too, until its object exists, so that no uid can take it meanwhile.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    documents::{Document, Documents},
    ports::Ports,
};
use crate::{
    Error, Result,
    domain::{Channel, ChannelKey, DEFAULT_TENANT, Tenant, Time, ids},
};

/// After this long, a claim whose object is still missing was cut short.
const CLAIM_LIFE: Duration = Duration::from_secs(30);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Alias {
    id: String,
    at: Time,
}

impl Document for Alias {
    const KIND: &str = "alias";
}

#[derive(Clone, Copy)]
pub enum Namespace<'a> {
    Tenants,
    ChannelsOf(&'a str),
}

/// The channels of any tenant that have the uid.
pub async fn channels_with(ports: &Ports, uid: &str) -> Result<Vec<ChannelKey>> {
    let mut found = Vec::new();
    for alias in ports.config.list(Alias::KIND, "").await? {
        if let Some((tenant, _)) = alias.key.split_once('/').filter(|(tenant, name)| !tenant.is_empty() && *name == uid)
        {
            let id = Namespace::ChannelsOf(tenant).find(Documents::new(ports), uid).await?;
            found.extend(id.map(|id| ChannelKey::new(tenant, id)));
        }
    }
    Ok(found)
}

impl Namespace<'_> {
    pub fn key(self, name: &str) -> String {
        format!("{}/{name}", if let Self::ChannelsOf(tenant) = self { tenant } else { "" })
    }

    /// The id of the object that has the uid.
    pub async fn find(self, documents: Documents<'_>, uid: &str) -> Result<Option<String>> {
        let alias = if ids::check_uid(uid).is_ok() { documents.read(&self.key(uid)).await? } else { None };
        let Some(Alias { id, .. }) = alias else { return Ok(None) };
        Ok(self.has(documents, &id, uid).await?.then_some(id))
    }

    /// A name as an id, if it is one or a uid.
    pub async fn resolve(self, documents: Documents<'_>, name: &str) -> Result<Option<String>> {
        if self.is_an_id(documents, name).await? { Ok(Some(name.into())) } else { self.find(documents, name).await }
    }

    pub async fn is_an_id(self, documents: Documents<'_>, name: &str) -> Result<bool> {
        Ok(ids::check_name(name).is_ok()
            && match self {
                Self::ChannelsOf(_) => documents.exists::<Channel>(&self.key(name)).await?,
                // A tenant may have been stored as its channels alone.
                Self::Tenants => {
                    name == DEFAULT_TENANT
                        || documents.exists::<Tenant>(&Tenant::key(name)).await?
                        || documents.any::<Channel>(&Tenant::key(name)).await?
                }
            })
    }

    async fn has(self, documents: Documents<'_>, id: &str, uid: &str) -> Result<bool> {
        let own = match self {
            Self::Tenants => documents.read::<Tenant>(&Tenant::key(id)).await?.and_then(|tenant| tenant.uid),
            Self::ChannelsOf(tenant) => {
                documents.read::<Channel>(&ChannelKey::new(tenant, id).to_string()).await?.and_then(|it| it.uid)
            }
        };
        Ok(own.as_deref() == Some(uid))
    }

    /// Takes a name for the object `id`: that id itself, or a uid.
    pub async fn claim(self, documents: Documents<'_>, id: &str, name: &str) -> Result<()> {
        let (key, at) = (self.key(name), documents.now());
        let taken = |by: &str| {
            Error::Conflict(format!("{}: `{name}` is in use already, by `{by}`", if name == id { "id" } else { "uid" }))
        };
        let found: Option<Alias> = documents.read(&key).await?;
        if let Some(other) = found.as_ref().filter(|found| found.id != id)
            && (at < other.at + CLAIM_LIFE || self.has(documents, &other.id, name).await?)
        {
            return Err(taken(&other.id));
        }
        let take = |stored: Option<Alias>| match stored {
            Some(other) if other.id != id && Some(&other) != found.as_ref() => Err(taken(&other.id)),
            Some(own) if own.id == id && at < own.at + CLAIM_LIFE / 2 => Ok(None),
            _ => Ok(Some(Alias { id: id.into(), at })),
        };
        documents.update(&key, take).await?;
        if name != id && self.is_an_id(documents, name).await? {
            return self.release(documents, id, name).await.and(Err(taken(name)));
        }
        Ok(())
    }

    /// Gives up a name, unless it is still the object's uid.
    pub async fn release(self, documents: Documents<'_>, id: &str, name: &str) -> Result<()> {
        if !self.has(documents, id, name).await? {
            documents.remove(&self.key(name), |alias: &Alias| alias.id == id).await?;
        }
        Ok(())
    }
}
