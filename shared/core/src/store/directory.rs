//! Which index partitions may hold a channel's records.

use serde::{Deserialize, Serialize};

use super::documents::{Document, Documents};
use crate::{Result, domain::ChannelKey};

/// Tells listings that a channel may have records. It outlives the channel, and exists for unknown channels too.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Partitioned {
    pub channel: ChannelKey,
    /// The most `index_shards` that the channel has ever had.
    pub shards: u8,
}

impl Document for Partitioned {
    const KIND: &str = "lane";
}

pub async fn register(documents: Documents<'_>, channel: &ChannelKey, shards: u8) -> Result<()> {
    let widen = |old: Option<Partitioned>| {
        Ok(old.is_none_or(|old| old.shards < shards).then(|| Partitioned { channel: channel.clone(), shards }))
    };
    documents.update(&channel.to_string(), widen).await.map(drop)
}
