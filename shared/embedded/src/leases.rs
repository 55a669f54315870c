//! A process that is known to be dead holds no lease. A claim names its process, and is read as ended once that has.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use doorstep_aws::{SystemClock, dynamo::Store};
use doorstep_core::{
    Result,
    domain::{
        ids::{DeliveryId, Token},
        time::Time,
    },
    store::{
        delivery::{Delivery, State, Summary},
        index::IndexQuery,
        origin::ErasureTarget,
        ports::{Clock, Deliveries, Put},
    },
};

use crate::peers::Peers;

/// The deliveries table and the clock, as one of several processes has them.
pub(crate) struct Leases {
    pub store: Arc<Store>,
    pub peers: Arc<Peers>,
}

impl Leases {
    fn freed(&self, mut record: Delivery) -> Delivery {
        if let State::Sending { claim, lease_until, .. } = &mut record.detail.state
            && claim.0.split_once('.').is_some_and(|(_, holder)| self.peers.is_dead(holder))
        {
            *lease_until = record.updated_at;
        }
        record
    }
}

#[async_trait]
impl Deliveries for Leases {
    async fn get(&self, id: &DeliveryId) -> Result<Option<Delivery>> {
        Ok(self.store.get(id).await?.map(|record| self.freed(record)))
    }

    async fn put(&self, record: &Delivery, over: Option<&Token>) -> Result<Put<Delivery>> {
        Ok(match self.store.put(record, over).await? {
            Put::Found(found) => Put::Found(found.map(|record| self.freed(record))),
            written => written,
        })
    }

    async fn delete(&self, id: &DeliveryId, token: &Token) -> Result<bool> {
        self.store.delete(id, token).await
    }

    async fn page(&self, query: &IndexQuery) -> Result<Vec<Summary>> {
        self.store.page(query).await
    }

    async fn due(&self, shard: u8, until: Time, limit: usize) -> Result<Vec<DeliveryId>> {
        self.store.due(shard, until, limit).await
    }

    async fn scan(&self, target: &ErasureTarget, cursor: Option<&str>) -> Result<(Vec<DeliveryId>, Option<String>)> {
        self.store.scan(target, cursor).await
    }
}

#[async_trait]
impl Clock for Leases {
    fn now(&self) -> Time {
        SystemClock.now()
    }

    async fn sleep(&self, span: Duration) {
        SystemClock.sleep(span).await;
    }

    fn fill_random(&self, bytes: &mut [u8]) {
        SystemClock.fill_random(bytes);
    }

    fn holder(&self) -> Option<&str> {
        Some(&self.peers.name)
    }
}
