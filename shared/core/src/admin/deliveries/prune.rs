//! Forgetting the partitions of names that have neither a channel nor a record. Format 1 remembered every name that a
//! dead letter ever had, and each costs every page a few reads.

use std::{collections::BTreeSet, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    Result,
    domain::{Channel, DAY, Status, Time},
    flow::Instance,
    store::{
        Document, concurrently,
        directory::Partitioned,
        index::{IndexQuery, Partition},
    },
};

/// A listing that reads the partitions of more channels than this prunes first.
pub(super) const WORTH_PRUNING: usize = 32;
const AT_MOST_EVERY: Duration = Duration::from_secs(3600);
/// By then no message is left that could lead to a record which no index shows yet.
const UNUSED_FOR: Duration = DAY.saturating_mul(15);

#[derive(Serialize, Deserialize)]
struct Pruned {
    at: Time,
}

impl Document for Pruned {
    const KIND: &str = "pooled";
}

/// False if it was done lately.
pub(super) async fn prune(instance: &Instance) -> Result<bool> {
    let (documents, at) = (instance.documents(), instance.now());
    let take_turn =
        |last: Option<Pruned>| Ok(last.is_none_or(|last| last.at + AT_MOST_EVERY < at).then_some(Pruned { at }));
    if documents.update("pruned", take_turn).await?.is_none() {
        return Ok(false);
    }
    let mut unused: Vec<Partitioned> = documents.read_all("").await?;
    let channels: BTreeSet<_> = documents.read_all("").await?.iter().map(Channel::key).collect();
    unused.retain(|own| own.registered_at + UNUSED_FOR < at && !channels.contains(&own.channel));
    let removals = unused.iter().map(|own| remove_if_empty(instance, own)).collect();
    concurrently(removals).await.into_iter().collect::<Result<()>>().map(|()| true)
}

async fn remove_if_empty(instance: &Instance, own: &Partitioned) -> Result<()> {
    for status in [Status::Failed, Status::Sent, Status::Pending, Status::Paused] {
        for shard in 0..own.shards {
            let partition = Partition::by_channel(&own.channel, status, shard);
            let any = IndexQuery { partition, low: "0".into(), high: "~".into(), newest_first: true, limit: 1 };
            if !instance.ports.deliveries.page(&any).await?.is_empty() {
                return Ok(());
            }
        }
    }
    instance.documents().remove(&own.channel.to_string(), |stored: &Partitioned| stored == own).await.map(drop)
}
