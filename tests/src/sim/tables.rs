//! The tables in memory, with indexes that can lag. The contract suite holds them to the DynamoDB store.

use async_trait::async_trait;
use doorstep_core::{
    Result,
    domain::{
        ids::{Carrier, DEFAULT_TENANT, DeliveryId, Token},
        record::ActivityRef,
        status::Reason,
        time::Time,
    },
    store::{
        delivery::{self, Delivery, Summary},
        index::IndexQuery,
        origin::{ErasureTarget, Origin, SHARED, Subject},
        ports::{Activities, ConfigStore, Deliveries, Entry, Put, Removal},
    },
};

use super::{
    Fault, Sabotage,
    link::{Access, Link},
    services::is_reservation,
    state::State,
};

/// Records in a page of a scan. Most seeds have more.
const SCANNED: usize = 25;

impl State {
    fn forget(&mut self, key: &str) {
        if self.setup.sabotage != Some(Sabotage::Removal) {
            self.tables.activities.remove(key);
            self.tables.origins.remove(key);
        }
    }

    fn replace(&mut self, id: &DeliveryId, new: Option<&Delivery>) {
        let old = match new {
            Some(new) => self.tables.records.insert(id.clone(), new.clone()),
            None => self.tables.records.remove(id),
        };
        let live = |record: &&Delivery| record.detail.state != delivery::State::Vacant;
        match (old.as_ref().filter(live), new.filter(live)) {
            (None, None) if new.is_some_and(is_reservation) => {
                new.inspect(|reservation| self.note_arrival(reservation));
                self.reach("an id was reserved")
            }
            (None, None) => self.reach("a former channel was fenced"),
            (old, new) => self.saw_write(old, new),
        }
        let from = if self.strikes(Fault::StaleIndex) { self.now() + self.millis(..30_000) } else { self.now() };
        self.tables.unindexed.push_back((from + self.setup.index_lag, old, new.cloned()));
    }

    /// The record as the table answers it, which under sabotage is not as it is stored.
    fn read(&self, id: &DeliveryId) -> Option<Delivery> {
        let mut record = self.tables.records.get(id)?.clone();
        match (self.setup.sabotage, &mut record.detail.state) {
            (Some(Sabotage::Lease), delivery::State::Sending { lease_until, .. }) => *lease_until = Time(0),
            (Some(Sabotage::Times), _) => (record.detail.schedule.start, record.detail.schedule.end) = (None, None),
            (Some(Sabotage::Cancel), delivery::State::Dead { reason: reason @ Reason::Cancelled, .. }) => {
                *reason = Reason::Exhausted
            }
            (Some(Sabotage::Expiry), delivery::State::Dead { .. }) => record.detail.schedule.end = None,
            (Some(Sabotage::Discard), delivery::State::Vacant) if !record.message_id.is_empty() => {
                record.detail.activity = ActivityRef::default()
            }
            (Some(Sabotage::RepeatedHandOff), _) => record.detail.carrier = Carrier::default(),
            _ => {}
        }
        Some(record)
    }

    fn put(&mut self, record: &Delivery, over: Option<&Token>) -> Put<Delivery> {
        let stored = self.tables.records.get(&record.id).and_then(|stored| stored.token.as_ref());
        let own = stored == record.token.as_ref();
        if stored == over || self.setup.sabotage == Some(Sabotage::VersionCheck) {
            if self.actor.is_none() {
                self.reach("a write that landed late won");
            }
            let mut record = record.clone();
            if self.setup.sabotage == Some(Sabotage::Tenantless) && record.key.tenant.is_empty() {
                record.key.tenant = DEFAULT_TENANT.into();
            }
            self.replace(&record.id, Some(&record));
            return Put::Written;
        }
        self.reach(if own { "a repeated write found itself" } else { "a write lost a race" });
        let mut found = self.read(&record.id);
        if let Some(found) = found.as_mut().filter(|_| own && self.setup.sabotage == Some(Sabotage::ClaimToken)) {
            found.token = Some(Token("another".into()));
            if let delivery::State::Sending { claim, .. } = &mut found.detail.state {
                *claim = Token("another".into());
            }
        }
        Put::Found(found)
    }
}

#[async_trait]
impl Deliveries for Link {
    async fn get(&self, id: &DeliveryId) -> Result<Option<Delivery>> {
        let (call, id) = (("deliveries.get", id.0.as_str()), id.clone());
        self.call(call, Access::Read, move |state| state.read(&id)).await
    }

    async fn put(&self, record: &Delivery, over: Option<&Token>) -> Result<Put<Delivery>> {
        let (call, record, over) = (("deliveries.put", record.message_id.as_str()), record.clone(), over.cloned());
        self.call(call, Access::Write, move |state| state.put(&record, over.as_ref())).await
    }

    async fn delete(&self, id: &DeliveryId, token: &Token) -> Result<bool> {
        let (call, id, token) = (("deliveries.delete", id.0.as_str()), id.clone(), token.clone());
        self.call(call, Access::Write, move |state| {
            if state.tables.records.get(&id).is_some_and(|stored| stored.token.as_ref() == Some(&token)) {
                state.replace(&id, None);
            }
            !state.tables.records.contains_key(&id)
        })
        .await
    }

    async fn page(&self, query: &IndexQuery) -> Result<Vec<Summary>> {
        let (call, query) = (("deliveries.page", query.partition.key.as_str()), query.clone());
        self.call(call, Access::Read, move |state| {
            let now = state.now();
            state.tables.catch_up(now);
            let Some(partition) = state.tables.listed.get(&query.partition) else { return Vec::new() };
            let range = partition.range(query.low.clone()..=query.high.clone()).map(|(_, summary)| summary.clone());
            let page: Vec<_> = match query.newest_first {
                true => range.rev().take(query.limit).collect(),
                false => range.take(query.limit).collect(),
            };
            state.spend("index entries read", page.len());
            page
        })
        .await
    }

    async fn due(&self, shard: u8, until: Time, limit: usize) -> Result<Vec<DeliveryId>> {
        let read = move |state: &mut State| -> Vec<_> {
            let now = state.now();
            state.tables.catch_up(now);
            let due = state.tables.due[usize::from(shard)].iter().take_while(|(at, _)| *at <= until);
            due.take(limit).map(|(_, id)| id.clone()).collect()
        };
        // Nearly every read of a sweep finds nothing. Those skip the network, so that seeds stay quick.
        if read(&mut self.shared.lock()).is_empty() {
            return Ok(Vec::new());
        }
        self.call(("deliveries.due", ""), Access::Read, read).await
    }

    async fn scan(&self, target: &ErasureTarget, cursor: Option<&str>) -> Result<(Vec<DeliveryId>, Option<String>)> {
        let (target, after) = (target.clone(), DeliveryId(cursor.unwrap_or_default().into()));
        self.call(("deliveries.scan", ""), Access::Read, move |state| {
            let page = Vec::from_iter(state.tables.live().filter(|record| record.id > after).take(SCANNED));
            let of_another = |it: &Delivery| matches!(&target.subject, Subject::Message(id) if *id != it.message_id);
            let taken = page.iter().filter(|it| it.key.tenant == target.tenant && !of_another(it));
            (taken.map(|it| it.id.clone()).collect(), page.get(SCANNED - 1).map(|last| last.id.0.clone()))
        })
        .await
    }
}

#[async_trait]
impl Activities for Link {
    async fn keep(&self, key: &str, text: &str, until: Time, origin: Option<&Origin>) -> Result<()> {
        let (call, key, text, origin) = (("activities.keep", key), key.to_string(), text.to_string(), origin.cloned());
        self.call(call, Access::Write, move |state| {
            state.tables.keep(&key, &text, until);
            let Some(origin) = &origin else { return };
            state.saw_text(&key, &text, origin);
            let noted = state.tables.origins.entry(key.clone()).or_insert_with(|| origin.clone());
            if noted.marks != origin.marks {
                *noted = Origin { marks: SHARED.into(), since: origin.since };
            }
        })
        .await
    }

    async fn remove(&self, key: &str, _: usize, origin: Option<&Origin>) -> Result<Removal> {
        let (call, key, marks) = (("activities.remove", key), key.to_string(), origin.map(|it| it.marks.clone()));
        self.call(call, Access::Write, move |state| {
            let tables = &state.tables;
            if !tables.activities.contains_key(&key) {
                return Removal::Absent;
            }
            if marks.is_some() && marks.as_ref() != tables.origins.get(&key).map(|noted| &noted.marks) {
                return Removal::Shared;
            }
            state.forget(&key);
            Removal::Removed
        })
        .await
    }

    fn purges_unused(&self) -> bool {
        false
    }

    async fn purge(&self, target: &ErasureTarget, _: Option<&str>) -> Result<(u64, Option<String>)> {
        let target = target.clone();
        self.call(("activities.purge", ""), Access::Write, move |state| {
            let (tables, keys) = (&state.tables, state.tables.activities.keys());
            let taken = Vec::from_iter(keys.filter(|key| target.takes_text(key, tables.origins.get(*key))).cloned());
            taken.iter().for_each(|key| state.forget(key));
            (taken.len() as u64, None)
        })
        .await
    }

    async fn extend(&self, key: &str, _: usize, until: Time) -> Result<bool> {
        let (call, key) = (("activities.extend", key), key.to_string());
        self.call(call, Access::Write, move |state| {
            let now = state.now();
            state.tables.activity(&key, now).map(|(_, expiry)| *expiry = until.max(*expiry)).is_some()
        })
        .await
    }

    async fn get(&self, key: &str, bytes: usize) -> Result<Option<String>> {
        let (call, key) = (("activities.get", key), key.to_string());
        self.call(call, Access::Read, move |state| {
            let now = state.now();
            state.tables.activity(&key, now).map(|(text, _)| text.clone()).filter(|text| text.len() == bytes)
        })
        .await
    }
}

#[async_trait]
impl ConfigStore for Link {
    async fn get(&self, kind: &str, key: &str) -> Result<Option<Entry>> {
        let (call, kind, key) = (("config.get", kind), kind.to_string(), key.to_string());
        self.call(call, Access::Read, move |state| state.tables.config.get(&kind)?.get(&key).cloned()).await
    }

    async fn list(&self, kind: &str, prefix: &str) -> Result<Vec<Entry>> {
        let (call, kind, prefix) = (("config.list", kind), kind.to_string(), prefix.to_string());
        self.call(call, Access::Read, move |state| {
            let entries = state.tables.config.get(&kind).into_iter().flat_map(|all| all.range(prefix.clone()..));
            let entries: Vec<_> =
                entries.map_while(|(key, entry)| key.starts_with(&prefix).then(|| entry.clone())).collect();
            state.spend("documents listed", entries.len());
            entries
        })
        .await
    }

    async fn between(&self, kind: &str, bounds: (&str, &str), descending: bool, limit: usize) -> Result<Vec<Entry>> {
        let (call, kind, keys) = (("config.list", kind), kind.to_string(), bounds.0.to_string()..=bounds.1.into());
        let is_line = kind.starts_with("line#");
        let read = move |state: &State| -> Vec<_> {
            let all =
                state.tables.config.get(&kind).filter(|_| !(is_line && state.setup.sabotage == Some(Sabotage::Line)));
            let all = all.into_iter().flat_map(|all| all.range(keys.clone())).map(|(_, entry)| entry.clone());
            if descending { all.rev().take(limit).collect() } else { all.take(limit).collect() }
        };
        // As for `due`.
        if is_line && self.role == Some("SweepRole") && read(&self.shared.lock()).is_empty() {
            return Ok(Vec::new());
        }
        self.call(call, Access::Read, move |state| {
            let entries = read(state);
            state.spend("documents listed", if is_line { 0 } else { entries.len() });
            entries
        })
        .await
    }

    async fn put(&self, kind: &str, entry: &Entry, over: Option<&Token>) -> Result<Put<Entry>> {
        let (call, kind, entry, over) = (("config.put", kind), kind.to_string(), entry.clone(), over.cloned());
        self.call(call, Access::Write, move |state| {
            let entries = state.tables.config.entry(kind.clone()).or_default();
            let stored = entries.get(&entry.key);
            if stored.map(|stored| &stored.token) != over.as_ref() {
                return Put::Found(stored.cloned());
            }
            let json = match (state.setup.sabotage, kind.as_str()) {
                (Some(Sabotage::FormerRules), "former-rule") => return Put::Written,
                (Some(Sabotage::Pace), "gate") => entry.json.replace(r#""active":true"#, r#""active":false"#),
                _ => entry.json.clone(),
            };
            entries.insert(entry.key.clone(), Entry { json, ..entry.clone() });
            match kind.as_str() {
                "gate" => state.saw_gate(&entry.json),
                "rule" => state.saw_rules(),
                _ => {}
            }
            state.note(|| format!("  {} = {}", entry.key, entry.json));
            Put::Written
        })
        .await
    }

    async fn delete(&self, kind: &str, key: &str, token: &Token) -> Result<bool> {
        let (call, kind, key, token) = (("config.delete", kind), kind.to_string(), key.to_string(), token.clone());
        self.call(call, Access::Write, move |state| {
            let entries = state.tables.config.entry(kind.clone()).or_default();
            if entries.get(&key).is_some_and(|entry| entry.token == token) {
                entries.remove(&key);
            }
            let gone = !entries.contains_key(&key);
            if kind == "rule" {
                state.saw_rules();
            }
            gone
        })
        .await
    }

    async fn reserve(&self, key: &str, now: i64, span: i64, _: bool) -> Result<i64> {
        let (call, key) = (("config.reserve", key), key.to_string());
        self.call(call, Access::Write, move |state| {
            let end = state.tables.timelines.entry(key.clone()).or_default();
            *end = now.max(*end) + span;
            *end - span
        })
        .await
    }

    fn sealing_key(&self) -> Option<&str> {
        None
    }

    async fn stale_channels(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}
