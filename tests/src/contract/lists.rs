//! The part of the contract of [`Deliveries`] that differs between a store that reads by key and one with real columns.

use doorstep_core::{
    domain::{
        ids::ChannelKey,
        record::{Event, Record, Schedule},
        status::Status,
        time::{DAY, Time},
    },
    store::{
        index::{Due, Index, IndexQuery, Partition, Placement, Rows},
        ports::{Deliveries, Put},
        summary::Summary,
    },
};

use super::records::{AT, arrived, life, orders, then, token, waiting, with};

async fn put(store: &dyn Deliveries, record: &Record, placement: &Placement) {
    let over = store.get(&record.id).await.unwrap().and_then(|old| old.token.clone());
    assert_eq!(store.put(record, placement, over.as_ref()).await.unwrap(), Put::Written);
}

async fn whole(store: &dyn Deliveries, partition: &Partition) -> Vec<Summary> {
    let (partition, low, high) = (partition.clone(), "0".into(), "~".into());
    store.page(&IndexQuery { partition, low, high, newest_first: false, limit: 100 }).await.unwrap()
}

fn exact(tenant: Option<&str>, channel: Option<&str>, rows: Rows) -> Partition {
    Partition::Exact { tenant: tenant.map(Into::into), channel: channel.map(Into::into), rows }
}

pub async fn a_record_is_listed_where_it_is_placed(store: &dyn Deliveries) {
    use Index::*;
    let lists = [(ByChannel, "a"), (ByChannel, "b"), (ByTenant, "a"), (DeadLetters, "acme/orders"), (DeadByTime, "3")];
    let lists = lists.map(|(index, key)| (index, key.to_string()));
    for (name, record) in life() {
        let places: &[usize] = match name {
            "first claim" | "reserved" | "vacant" => &[],
            "held" => &[1],
            "filed" => &[1, 2, 3, 4],
            _ => &[0, 2],
        };
        put(store, &record, &Placement { lists: places.iter().map(|&n| lists[n].clone()).collect(), due: None }).await;
        for (n, (index, key)) in lists.iter().cloned().enumerate() {
            let expected = Vec::from_iter(places.contains(&n).then(|| Summary::of(&record)));
            assert_eq!(whole(store, &Partition::Keyed { index, key }).await, expected, "{name} in {:?}", lists[n]);
        }
    }
}

pub async fn a_record_is_listed_where_its_columns_say(store: &dyn Deliveries) {
    let statuses = [Status::Pending, Status::Paused, Status::Sent, Status::Failed].map(Rows::Status);
    let all = Vec::from_iter(statuses.into_iter().chain([Rows::DeadLetters]));
    let own = [(None, None), (Some("acme"), None), (Some("acme"), Some("orders"))];
    let others = [(Some("ac"), None), (Some("acme"), Some("order")), (Some("other"), Some("orders"))];
    for (name, record) in life() {
        let places: &[usize] = match name {
            "reserved" | "vacant" => &[],
            "held" => &[1],
            "sent" | "read" => &[2],
            "unfiled" => &[3],
            "filed" => &[3, 4],
            _ => &[0],
        };
        put(store, &record, &Placement::default()).await;
        for (n, rows) in all.iter().enumerate() {
            for (tenant, channel) in own.into_iter().chain(others) {
                let (partition, listed) = (exact(tenant, channel, *rows), own.contains(&(tenant, channel)));
                let expected = Vec::from_iter((listed && places.contains(&n)).then(|| Summary::of(&record)));
                assert_eq!(whole(store, &partition).await, expected, "{name} in {partition:?}");
            }
        }
    }
}

async fn pages(store: &dyn Deliveries, partition: Partition, placement: &Placement) {
    for n in [3, 0, 4, 1, 2] {
        put(store, &waiting(n, "a"), placement).await;
    }
    let position = |n| partition.position(&Summary::of(&waiting(n, "a")));
    let read = async |low, high, newest_first, limit| {
        let query = IndexQuery { partition: partition.clone(), low, high, newest_first, limit };
        store.page(&query).await.unwrap().into_iter().map(|summary| summary.message_id).collect::<Vec<_>>()
    };
    assert_eq!(read(position(1), position(3), false, 10).await, ["m1", "m2", "m3"]);
    assert_eq!(read(position(1), position(3), true, 2).await, ["m3", "m2"]);
    assert_eq!(read(position(2), position(2), true, 2).await, ["m2"]);
    assert!(read(position(7), position(9), false, 2).await.is_empty());
    // A listing goes on from just past a position, and a filter's times are bounds with no id.
    assert_eq!(read(format!("{}~", position(1)), "~".into(), false, 2).await, ["m2", "m3"]);
    let time = |n| Time(AT.0 + n).to_string();
    assert_eq!(read(time(1), format!("{}~", time(2)), true, 9).await, ["m2", "m1"]);
    assert_eq!(read(time(1), format!("{} ", time(3)), true, 9).await, ["m2", "m1"]);
    assert!(store.delete(&waiting(2, "a").id, &token("a")).await.unwrap());
    assert_eq!(read(position(1), position(3), false, 10).await, ["m1", "m3"]);
}

pub async fn a_keyed_page_keeps_to_its_bounds_order_and_limit(store: &dyn Deliveries) {
    let (index, key) = (Index::ByChannel, "a".to_string());
    pages(store, Partition::Keyed { index, key: key.clone() }, &Placement { lists: vec![(index, key)], due: None })
        .await
}

pub async fn an_exact_page_keeps_to_its_bounds_order_and_limit(store: &dyn Deliveries) {
    let pending = exact(Some("acme"), None, Rows::Status(Status::Pending));
    pages(store, pending.clone(), &Placement::default()).await;
    let claim = Event::Claim { claim: &token("claim"), lease: DAY, listed: true };
    put(store, &then(Some(&waiting(2, "a")), claim, Time(AT.0 + 9)), &Placement::default()).await;
    let listed = Vec::from_iter(whole(store, &pending).await.into_iter().map(|summary| summary.message_id));
    assert_eq!(listed, ["m0", "m1", "m2", "m3", "m4"], "one that is being sent keeps its place");
}

/// `apart` is overdue, and is in the second list.
async fn due(store: &dyn Deliveries, lists: [Due; 2], apart: Record) {
    let checked = |record: &Record, after: Option<i64>| {
        with(record, |it| (it.token, it.check_at) = (token(&format!("{after:?}")), after.map(|ms| Time(AT.0 + ms))))
    };
    let write = async |record: &Record, list| {
        let due = if let Due::Keyed(key) = list { record.check_at.and(Some(key)) } else { None };
        put(store, record, &Placement { lists: Vec::new(), due }).await
    };
    let records = [(0, Some(2)), (1, Some(1)), (2, Some(3)), (3, None)].map(|(n, at)| checked(&waiting(n, "a"), at));
    for record in &records {
        write(record, lists[0]).await;
    }
    write(&checked(&apart, Some(0)), lists[1]).await;
    let ids = |places: &[usize]| Vec::from_iter(places.iter().map(|&n| records[n].id.clone()));
    let due = async |list: usize, after, limit| store.due(lists[list], Time(AT.0 + after), limit).await.unwrap();
    assert_eq!(due(0, 2, 10).await, ids(&[1, 0]));
    assert_eq!(due(0, 9, 1).await, ids(&[1]));
    assert_eq!(due(0, 0, 10).await, []);
    assert_eq!(due(1, 9, 10).await, std::slice::from_ref(&apart.id));
    write(&checked(&records[1], None), lists[0]).await;
    assert_eq!(due(0, 9, 10).await, ids(&[0, 2]));
}

pub async fn the_due_of_a_partition_come_oldest_first(store: &dyn Deliveries) {
    due(store, [Due::Keyed(0), Due::Keyed(511)], waiting(9, "a")).await
}

pub async fn the_due_come_oldest_first_and_long_waits_apart(store: &dyn Deliveries) {
    let key = ChannelKey { channel: "later".into(), ..orders() };
    let far = arrived(key, 9, &Schedule { start: Some(AT + DAY), ..Schedule::default() });
    due(store, [false, true].map(|far| Due::Exact { far }), far).await
}
