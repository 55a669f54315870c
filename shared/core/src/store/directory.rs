//! Which index partitions may hold a channel's records.
//!
//! A record has one index entry by its time of creation, so a page over all channels must read every partition that is
//! in use. The first few channels, and those with `index_shards`, have partitions of their own. All others share a
//! fixed number of pools. A tenant's page would have to read past all its neighbours there, so a pooled channel that is
//! made with a subscription is listed apart as well, at one more write unit for each entry.
//!
//! A name that is no channel's is never registered: its records are among the strays.

use serde::{Deserialize, Serialize};

use super::documents::{Document, Documents};
use crate::{
    Result,
    domain::{Channel, ChannelKey, DAY, Time, limits},
};

/// The channels that get partitions of their own unasked, and the pooled ones that a listing reads one by one.
const FEW: usize = 8;

/// A channel that has partitions of its own. It outlives the channel.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Partitioned {
    pub channel: ChannelKey,
    /// The most `index_shards` that the channel has ever had.
    pub shards: u8,
    /// When it was last needed, to within a day.
    #[serde(default)]
    pub registered_at: Time,
}

impl Document for Partitioned {
    const KIND: &str = "lane";
}

/// The first channels to join a group. `of/TENANT/CHANNEL` holds one pooled channel. `all`, `tenant/NAME` and
/// `channel/NAME` hold those that a filter matches, and one more than [`FEW`] means many. `seats` holds the unpooled.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Group {
    channels: Vec<ChannelKey>,
    /// The channel is listed apart, or some of the tenant's are. Those are not among its `channels`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub apart: bool,
}

impl Group {
    /// `None` if they are many.
    pub fn few(self) -> Option<Vec<ChannelKey>> {
        (self.channels.len() <= FEW).then_some(self.channels)
    }
}

impl Document for Group {
    const KIND: &str = "pooled";
}

#[derive(Serialize, Deserialize)]
struct Gated {
    channel: ChannelKey,
}

impl Document for Gated {
    const KIND: &str = "gate";
}

pub struct Placed {
    pub pooled: bool,
    pub apart: bool,
    /// The name has had records, or a channel, before.
    pub known: bool,
}

pub async fn register(documents: Documents<'_>, channel: &ChannelKey, shards: u8) -> Result<()> {
    let registered_at = documents.now();
    let widen = |old: Option<Partitioned>| {
        let (had, current) = old.map_or((0, false), |old| (old.shards, registered_at < old.registered_at + DAY));
        let widened = Partitioned { channel: channel.clone(), shards: shards.max(had), registered_at };
        Ok((had < shards || !current).then_some(widened))
    };
    documents.update(&channel.to_string(), widen).await.map(drop)
}

/// Decides where a channel's records go, and tells listings.
pub async fn place(documents: Documents<'_>, channel: &ChannelKey, shards: u8, subscribes: bool) -> Result<Placed> {
    let own = documents.read::<Partitioned>(&channel.to_string()).await?.is_some();
    let listed = documents.read::<Group>(&format!("of/{channel}")).await?;
    let (known, mut apart) = (own || listed.is_some(), listed.map_or(subscribes, |group| group.apart));
    let pooled = !own && shards == 1 && (known || !join(documents, "seats", channel, FEW).await?);
    if !pooled {
        register(documents, channel, shards).await?;
    } else if !known {
        for group in ["all".into(), format!("channel/{}", channel.channel)] {
            join(documents, &group, channel, FEW + 1).await?;
        }
        let tenant = format!("tenant/{}", channel.tenant);
        if apart {
            let mark = |old: Option<Group>| {
                Ok(Some(old.unwrap_or_default()).filter(|old| !old.apart).map(|old| Group { apart, ..old }))
            };
            documents.update(&tenant, mark).await?;
        } else {
            join(documents, &tenant, channel, FEW + 1).await?;
        }
        // Of two who make the channel at once, the first decides.
        let decide = |old: Option<Group>| {
            apart = old.as_ref().map_or(subscribes, |first| first.apart);
            Ok(old.is_none().then(|| Group { channels: vec![channel.clone()], apart }))
        };
        documents.update(&format!("of/{channel}"), decide).await?;
    }
    Ok(Placed { pooled, apart: pooled && apart, known })
}

/// The tenants that have a channel of this id. `None` if they are many.
pub async fn tenants_with(documents: Documents<'_>, channel: &str) -> Result<Option<Vec<String>>> {
    let (among, mut tenants) = (Among { documents, tenant: None, channel: Some(channel) }, Vec::new());
    let Some(pooled) = among.pooled().await?.few() else { return Ok(None) };
    for key in among.own().await?.into_iter().map(|own| own.channel).chain(pooled) {
        if !tenants.contains(&key.tenant) && documents.exists::<Channel>(&key.to_string()).await? {
            tenants.push(key.tenant);
        }
    }
    Ok(Some(tenants))
}

/// False if the group is full without it.
async fn join(documents: Documents<'_>, group: &str, channel: &ChannelKey, most: usize) -> Result<bool> {
    let mut member = false;
    let add = |old: Option<Group>| {
        let Group { mut channels, apart } = old.unwrap_or_default();
        let joins = !channels.contains(channel) && channels.len() < most;
        channels.extend(joins.then(|| channel.clone()));
        member = channels.contains(channel);
        Ok(joins.then_some(Group { channels, apart }))
    };
    documents.update(group, add).await?;
    Ok(member)
}

/// The channels of one tenant, or of one id, or both, or all.
#[derive(Clone, Copy)]
pub(super) struct Among<'a> {
    pub documents: Documents<'a>,
    pub tenant: Option<&'a str>,
    pub channel: Option<&'a str>,
}

impl Among<'_> {
    /// Those with partitions of their own.
    pub async fn own(self) -> Result<Vec<Partitioned>> {
        self.read("", |own: &Partitioned| &own.channel).await
    }

    pub async fn pooled(self) -> Result<Group> {
        let group = match (self.tenant, self.channel) {
            (_, Some(channel)) if channel.len() > limits::NAME_BYTES => return Ok(Group::default()),
            (Some(tenant), Some(channel)) => format!("of/{tenant}/{channel}"),
            (Some(tenant), None) => format!("tenant/{tenant}"),
            (None, Some(channel)) => format!("channel/{channel}"),
            (None, None) => "all".into(),
        };
        Ok(self.documents.read(&group).await?.unwrap_or_default())
    }

    /// All of the tenant's pooled channels; `None` if they are more than `most`.
    pub async fn tenants_pooled(self, most: usize) -> Result<Option<Vec<ChannelKey>>> {
        let prefix = format!("of/{}/", self.tenant.unwrap_or_default());
        let groups: Vec<Group> = self.documents.page(&prefix, None, most + 1).await?;
        Ok((groups.len() <= most).then(|| groups.into_iter().flat_map(|one| one.channels).collect()))
    }

    pub async fn all_pooled(self) -> Result<Vec<ChannelKey>> {
        Ok(self.read("of/", |one: &Group| &one.channels[0]).await?.into_iter().flat_map(|one| one.channels).collect())
    }

    /// Only a channel with a gate can have a backlog.
    pub async fn gated(self) -> Result<Vec<ChannelKey>> {
        Ok(self.read("", |gate: &Gated| &gate.channel).await?.into_iter().map(|gate| gate.channel).collect())
    }

    async fn read<T: Document>(self, under: &str, key: impl Fn(&T) -> &ChannelKey) -> Result<Vec<T>> {
        let mut found = match (self.tenant, self.channel) {
            (_, Some(channel)) if channel.len() > limits::NAME_BYTES => Vec::new(),
            (Some(tenant), Some(channel)) => {
                Vec::from_iter(self.documents.read(&format!("{under}{tenant}/{channel}")).await?)
            }
            (Some(tenant), None) => self.documents.read_all(&format!("{under}{tenant}/")).await?,
            (None, _) => self.documents.read_all(under).await?,
        };
        found.retain(|one| self.channel.is_none_or(|channel| channel == key(one).channel));
        Ok(found)
    }
}
