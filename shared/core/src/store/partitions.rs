//! Where a listing must look.

use std::collections::BTreeSet;

use super::{
    directory::{Among, Partitioned},
    documents::Documents,
    filter::Filter,
    index::{self, DEAD_SHARDS, FIRST_POOL, Partition, STRAYS},
};
use crate::{
    Result,
    domain::{ChannelKey, DeliveryId, Status},
};

/// The dead letters of a tenant with more channels are picked from those of all tenants.
const READ_ONE_BY_ONE: usize = 100;

#[derive(Default)]
pub(super) struct Reading {
    pub partitions: BTreeSet<Partition>,
    /// Records that are read by their ids.
    pub ids: BTreeSet<DeliveryId>,
    /// How many channels with partitions of their own that takes in.
    pub own: usize,
}

fn among<'a>(documents: Documents<'a>, filter: &'a Filter) -> Among<'a> {
    Among { documents, tenant: filter.tenant.as_deref(), channel: filter.channel.as_deref() }
}

pub(super) async fn of_dead_letters(documents: Documents<'_>, filter: &Filter) -> Result<Reading> {
    let (among, mut reading) = (among(documents, filter), Reading::default());
    let few = match (among.tenant, among.channel) {
        (Some(tenant), Some(channel)) => {
            reading.partitions.insert(Partition::dead_in(&ChannelKey::new(tenant, channel)));
            return Ok(reading);
        }
        (None, None) => None,
        _ => match among.pooled().await? {
            group if group.apart => among.tenants_pooled(READ_ONE_BY_ONE).await?,
            group => group.few(),
        },
    };
    reading.partitions.extend([Partition::dead_shard(DEAD_SHARDS), Partition::dead_on_arrival(among.tenant)]);
    match few {
        None => reading.partitions.extend((0..DEAD_SHARDS).map(Partition::dead_shard)),
        Some(pooled) => {
            let own = among.own().await?;
            reading.partitions.extend(own.iter().map(|own| &own.channel).chain(&pooled).map(Partition::dead_in));
            reading.own = own.len();
        }
    }
    Ok(reading)
}

pub(super) async fn of_deliveries(documents: Documents<'_>, filter: &Filter) -> Result<Reading> {
    let among = among(documents, filter);
    let (own, group) = (among.own().await?, among.pooled().await?);
    let apart = among.tenant.filter(|_| group.apart);
    let few = if apart.and(among.channel).is_some() { Some(Vec::new()) } else { group.few() };
    let mut reading = Reading { own: own.len(), ..Reading::default() };
    let statuses = match &filter.status.0[..] {
        _ if filter.message_id.is_some() || filter.reason.is_some() => vec![Status::Failed],
        [] => vec![Status::Pending, Status::Paused, Status::Sent, Status::Failed],
        words => words.iter().flat_map(|word| word.listed_as()).collect(),
    };
    let pools: Vec<_> =
        few.as_ref().map_or((FIRST_POOL..STRAYS).collect(), |few| few.iter().map(index::pool).collect());
    reading.partitions.extend(statuses.contains(&Status::Failed).then(|| Partition::dead_on_arrival(among.tenant)));
    for status in statuses {
        let mut add =
            |channel: &ChannelKey, shard| reading.partitions.insert(Partition::by_channel(channel, status, shard));
        for Partitioned { channel, shards, .. } in &own {
            (0..*shards).for_each(|shard| _ = add(channel, shard));
        }
        if status != Status::Paused {
            pools.iter().chain([&STRAYS]).for_each(|&pool| _ = add(&ChannelKey::default(), pool));
            reading.partitions.extend(apart.map(|tenant| Partition::by_tenant(tenant, status)));
        } else if !pools.is_empty() || apart.is_some() {
            among.gated().await?.iter().for_each(|channel| _ = add(channel, 0));
        }
    }
    // A message's deliveries have ids that can be worked out, but for a conflict, a malformed body or a stray, which
    // begin as dead letters.
    if filter.message_id.is_some() {
        let pooled = if let Some(few) = few.filter(|_| apart.is_none()) { few } else { among.all_pooled().await? };
        for channel in own.iter().map(|own| &own.channel).chain(&pooled) {
            reading.ids.extend(filter.message_ids().map(|message_id| DeliveryId::of(channel, message_id)));
        }
    }
    Ok(reading)
}
