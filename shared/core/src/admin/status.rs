//! The state of things at a glance: the queues, and the channels in trouble.

use std::{collections::BTreeMap, time::Duration};

use serde::Serialize;
use utoipa::ToSchema;

use super::many::list;
use crate::{
    Result,
    domain::{Address, Channel, ChannelKey, Scope},
    flow::{ChannelState, Gate, Health, Instance, backlog},
    store::{Depth, Filter, Queue, View, concurrently},
};

/// Counts stop here, so that the status costs the same however bad things are.
const COUNTED: usize = 1000;
const RECENT: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Overview {
    /// Shared by all tenants.
    pub queues: Vec<QueueDepth>,
    pub channels: Vec<Trouble>,
    /// The most that `held`, and `recent_dead_letters` in all, count to.
    pub counted_up_to: usize,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct QueueDepth {
    pub queue: Queue,
    #[serde(flatten)]
    pub depth: Depth,
}

#[derive(Debug, Clone, Default, Serialize, ToSchema)]
pub struct Trouble {
    #[serde(flatten)]
    pub key: ChannelKey,
    #[serde(flatten)]
    pub health: Health,
    pub held: usize,
    /// In the last hour.
    pub recent_dead_letters: usize,
}

pub async fn status(instance: &Instance, scope: Scope<'_>) -> Result<Overview> {
    let (now, mut queues, mut troubles) = (instance.now(), Vec::new(), BTreeMap::<ChannelKey, Trouble>::new());
    for queue in Queue::ALL {
        queues.push(QueueDepth { queue, depth: instance.ports.queues.depth(queue).await? });
    }
    for gate in instance.documents().read_in::<Gate>(scope).await? {
        let held = backlog::held(&instance.ports, &gate.channel, None, COUNTED).await?.len();
        let health = gate.health(now);
        if health.state != ChannelState::Active || held > 0 {
            troubles.insert(gate.channel, Trouble { health, held, ..Trouble::default() });
        }
    }
    let recent = Filter { since: Some(now - RECENT), ..Filter::default() };
    for dead in list(instance, scope, View::DeadLetters, &recent, None).await?.take(COUNTED).await? {
        troubles.entry(ChannelKey::new(dead.tenant, dead.channel)).or_default().recent_dead_letters += 1;
    }
    let mut channels: Vec<_> = troubles.into_iter().map(|(key, trouble)| Trouble { key, ..trouble }).collect();
    let notes = channels
        .iter_mut()
        .filter(|trouble| trouble.health.why.is_none())
        .map(|trouble| note_if_unknown(instance, trouble));
    concurrently(notes.collect()).await.into_iter().collect::<Result<()>>()?;
    Ok(Overview { queues, channels, counted_up_to: COUNTED })
}

/// Dead letters can name a channel that does not exist, which must not look healthy.
async fn note_if_unknown(instance: &Instance, trouble: &mut Trouble) -> Result<()> {
    if instance.documents().read::<Channel>(&trouble.key.to_string()).await?.is_none() {
        let why = match trouble.key.clone().into() {
            Address::Tenantless => "no tenant could be read from these bodies",
            Address::Unrouted { .. } => "these messages never reached a channel",
            Address::Channel(_) => "there is no such channel",
        };
        trouble.health = Health { state: ChannelState::Unknown, why: Some(why.into()), ..Health::default() };
    }
    Ok(())
}
