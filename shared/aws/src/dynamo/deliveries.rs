//! The deliveries table.

use async_trait::async_trait;
use doorstep_core::{
    Result,
    domain::{
        ids::{DeliveryId, Token},
        time::Time,
    },
    store::{
        delivery::{Delivery, Summary},
        index::IndexQuery,
        origin::{ErasureTarget, Subject},
        ports::{Deliveries, Put},
    },
};

use super::{
    SCANNED_PAGES, Store, failed,
    item::{Item, number, text},
    record,
    schema::{self, DUE},
};

#[async_trait]
impl Deliveries for Store {
    async fn get(&self, id: &DeliveryId) -> Result<Option<Delivery>> {
        let table = &self.tables.deliveries;
        if let Some(items) = self.read_by_shortcut(table, &id.0).await {
            return items?.pop().map(record::decode).transpose();
        }
        let request = self.client.get_item().table_name(table).key("id", text(&id.0)).consistent_read(true);
        request
            .send()
            .await
            .map_err(|error| failed("read", table, error))?
            .item
            .map(Item)
            .map(record::decode)
            .transpose()
    }

    async fn put(&self, record: &Delivery, over: Option<&Token>) -> Result<Put<Delivery>> {
        let (table, item) = (&self.tables.deliveries, record::encode(record));
        if let Some(shortcut) = &self.shortcut
            && let Some(put) = shortcut.put_record(&item.0, over).await
        {
            return Ok(match put.map_err(|error| failed("write to", table, error))? {
                Put::Written => Put::Written,
                Put::Found(found) => Put::Found(found.map(Item).map(record::decode).transpose()?),
            });
        }
        self.put_over(table, item, over, record::decode).await
    }

    async fn delete(&self, id: &DeliveryId, token: &Token) -> Result<bool> {
        self.delete_over(&self.tables.deliveries, self.client.delete_item().key("id", text(&id.0)), token).await
    }

    async fn page(&self, query: &IndexQuery) -> Result<Vec<Summary>> {
        let keys = schema::index(query.partition.index);
        let request = self
            .client
            .query()
            .index_name(keys.name)
            .key_condition_expression(format!(
                "{} = :partition AND {} BETWEEN :low AND :high",
                keys.partition, keys.sort
            ))
            .expression_attribute_values(":partition", text(&query.partition.key))
            .expression_attribute_values(":low", text(&query.low))
            .expression_attribute_values(":high", text(&query.high))
            .scan_index_forward(!query.newest_first);
        self.query(&self.tables.deliveries, request, Some(query.limit))
            .await?
            .into_iter()
            .map(record::summary)
            .collect()
    }

    async fn due(&self, shard: u8, until: Time, limit: usize) -> Result<Vec<DeliveryId>> {
        let request = self
            .client
            .query()
            .index_name(DUE.name)
            .key_condition_expression(format!("{} = :shard AND {} <= :until", DUE.partition, DUE.sort))
            .expression_attribute_values(":shard", text(shard.to_string()))
            .expression_attribute_values(":until", number(until.0));
        let mut items = self.query(&self.tables.deliveries, request, Some(limit)).await?;
        items.iter_mut().map(|item| item.required("id").map(DeliveryId)).collect()
    }

    async fn scan(&self, target: &ErasureTarget, cursor: Option<&str>) -> Result<(Vec<DeliveryId>, Option<String>)> {
        let (table, mut cursor) = (&self.tables.deliveries, cursor.map(String::from));
        let scan = self.client.scan().table_name(table).consistent_read(true).projection_expression("id");
        let scan = scan.expression_attribute_values(":tenant", text(&target.tenant));
        let scan = match &target.subject {
            Subject::Message(id) => scan
                .filter_expression("tenant = :tenant AND message_id = :message")
                .expression_attribute_values(":message", text(id)),
            _ => scan.filter_expression("tenant = :tenant"),
        };
        let mut found = Vec::new();
        for _ in 0..SCANNED_PAGES {
            let page = scan.clone().set_exclusive_start_key(cursor.map(|id| [("id".into(), text(id))].into()));
            let page = page.send().await.map_err(|error| failed("scan", table, error))?;
            let id = |item| Item(item).required("id");
            cursor = page.last_evaluated_key.filter(|key| !key.is_empty()).map(id).transpose()?;
            found = page.items.into_iter().flatten().map(|item| id(item).map(DeliveryId)).collect::<Result<_>>()?;
            if cursor.is_none() || !found.is_empty() {
                break;
            }
        }
        Ok((found, cursor))
    }
}
