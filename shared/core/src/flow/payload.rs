//! An activity's text, shared by the deliveries of one message so that it is read and stored once.

use std::sync::Arc;

use tokio::sync::{Mutex, OnceCell};

use crate::{
    Result,
    domain::{ActivityRef, Reason, Record, State, Time, ids, one_line},
    store::{Activities, budget::event_type_bytes, delivery::activity_key, origin::Origin, ports::Removal},
};

const START_BYTES: usize = 160;

#[derive(Default)]
pub struct Payload {
    text: OnceCell<Arc<str>>,
    /// How long this run has made sure that it is kept.
    kept_until: Mutex<Option<Time>>,
}

impl Payload {
    pub fn holding(text: Arc<str>) -> Self {
        Self { text: OnceCell::new_with(Some(text)), kept_until: Mutex::default() }
    }

    /// The digest of an intake message's text as it is, of which the id of a conflict is made.
    pub fn exact_digest(&self) -> String {
        ids::hash(&[self.text.get().map_or("", |text| text)], 16)
    }

    /// `None` if it was never stored or has expired.
    pub async fn load(&self, store: &dyn Activities, record: &Record) -> Result<Option<Arc<str>>> {
        if !self.text.initialized()
            && record.activity.kept_until.is_some()
            && let Some(text) = store.get(&key(record), record.activity.bytes).await?
        {
            self.text.set(text.into()).ok();
        }
        Ok(self.text.get().cloned())
    }

    /// Answers how long the activity is now kept, which is less than `needed` only if it is gone.
    pub async fn keep(
        &self,
        store: &dyn Activities,
        record: &Record,
        needed: Time,
        until: Time,
    ) -> Result<Option<Time>> {
        let ActivityRef { bytes, kept_until: before, .. } = record.activity;
        if before >= Some(needed) {
            return Ok(before);
        }
        let mut kept_until = self.kept_until.lock().await;
        if *kept_until < Some(needed) {
            match self.text.get() {
                Some(text) => store.keep(&key(record), text, until, Some(&Origin::of(record))).await?,
                None if before.is_some() && store.extend(&key(record), bytes, until).await? => {}
                None => return Ok(before),
            }
            *kept_until = Some(until);
        }
        Ok(*kept_until)
    }

    /// Deletes the record's activity, unless another message has stored it too.
    pub async fn remove(store: &dyn Activities, record: &Record) -> Result<Removal> {
        store.remove(&key(record), record.activity.bytes, Some(&Origin::of(record))).await
    }

    /// What the record's item shows of the activity.
    pub async fn start_for(&self, store: &dyn Activities, record: &Record) -> Result<Option<String>> {
        let text = match record.state() {
            State::Sent { .. } | State::FirstClaim(_) | State::Vacant => return Ok(None),
            _ if record.erased => return Ok(None),
            _ if record.activity_start.is_some() => return Ok(record.activity_start.clone()),
            State::Dead { reason: Reason::Undelivered, .. } => self.load(store, record).await?,
            _ => self.text.get().cloned(),
        };
        let room = START_BYTES - event_type_bytes(&record.labels).min(START_BYTES / 2);
        Ok(text.map(|text| one_line(&text, room)))
    }
}

fn key(record: &Record) -> String {
    activity_key(&record.address.key(), &record.activity)
}
