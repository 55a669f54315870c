//! A record as the tables hold it, and its summary as the indexes do. [`Record`] says what each field means.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::domain::{
    ActivityRef, Attempt, Attributes, Authority, Carrier, ChannelKey, DeliveryId, Destination, Facts, Filing, Labels,
    Lease, Reason, Receipt, Record, Replay, RuleRef, Schedule, Slot, Status, Time, Token, ids, json::is_default,
    record, record::Stage,
};

#[derive(Debug, Clone, PartialEq)]
pub struct Delivery {
    pub id: DeliveryId,
    pub message_id: String,
    pub key: ChannelKey,
    pub version: u64,
    pub token: Option<Token>,
    pub attempts: u32,
    pub replays: u32,
    pub last_error: Option<String>,
    pub created_at: Time,
    pub updated_at: Time,
    pub check_at: Option<Time>,
    pub expires_at: Option<Time>,
    pub activity_start: Option<String>,
    pub detail: Detail,
}

/// The part of a record that no index needs. It is stored as one JSON attribute.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Detail {
    pub state: State,
    pub carrier: Carrier,
    pub activity: ActivityRef,
    #[serde(default, skip_serializing_if = "Attributes::is_empty")]
    pub attributes: Attributes,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule: Option<RuleRef>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub shard: u8,
    #[serde(default, skip_serializing_if = "is_default")]
    pub crashes: u8,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provider_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_replay: Option<Replay>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Attempt>,
    #[serde(default, skip_serializing_if = "Destination::is_empty")]
    pub aim: Destination,
    #[serde(default, rename = "terms", skip_serializing_if = "Schedule::is_empty")]
    pub schedule: Schedule,
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: Labels,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tagged_until: Option<Time>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub erased: bool,
    #[serde(default, skip_serializing_if = "Authority::is_operator")]
    pub cancelled_by: Authority,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// The slot is a rate limit's interval in microseconds, or 0 for a place in a paced wave.
    Waiting {
        due_at: Time,
        slot: Option<i64>,
    },
    /// A first claim is one whose activity has no `kept_until`.
    Sending {
        claim: Token,
        lease_until: Time,
        receipt: Option<Receipt>,
    },
    Held {
        until: Time,
    },
    InLine {
        until: Time,
    },
    /// It owes if the record has a `check_at`.
    Sent {
        at: Time,
        stage: Stage,
    },
    Dead {
        reason: Reason,
        at: Time,
        filing: Filing,
    },
    Vacant,
}

/// A record as lists, events and `--json` show it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Summary {
    pub id: DeliveryId,
    pub message_id: String,
    pub tenant: String,
    pub channel: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub event_type: Option<String>,
    pub status: Status,
    pub attempts: u32,
    pub last_error: Option<String>,
    pub reason: Option<Reason>,
    pub replays: u32,
    pub next_attempt_at: Option<Time>,
    pub created_at: Time,
    pub updated_at: Time,
    pub failed_at: Option<Time>,
    /// DynamoDB deletes late, so readers pass over what has expired.
    #[serde(skip)]
    pub expires_at: Option<Time>,
    /// The [`order_mark`] of its order key.
    #[serde(skip)]
    pub order_mark: Option<String>,
}

impl Summary {
    /// A first attempt that waits for a rate limit looks the same.
    pub fn looks_scheduled(&self, now: Time) -> bool {
        self.attempts == 0 && self.next_attempt_at > Some(now)
    }
}

impl Delivery {
    pub fn is_first_claim(&self) -> bool {
        matches!(self.state(), record::State::FirstClaim(_))
    }

    pub fn is_gone(&self, now: Time) -> bool {
        self.detail.state == State::Vacant || self.expires_at.is_some_and(|at| at <= now)
    }

    pub fn activity_key(&self) -> String {
        activity_key(&self.key, &self.detail.activity)
    }

    fn state(&self) -> record::State {
        match self.detail.state.clone() {
            State::Waiting { due_at, slot } => {
                let slot =
                    slot.map(|interval_us| if interval_us == 0 { Slot::Pace } else { Slot::Limit { interval_us } });
                record::State::Waiting { due_at, slot }
            }
            State::Sending { claim, lease_until: until, receipt } => match self.detail.activity.kept_until {
                None => record::State::FirstClaim(Lease { claim, until, receipt }),
                Some(_) => record::State::Sending(Lease { claim, until, receipt }),
            },
            State::Held { until } => record::State::Held { until },
            State::InLine { until } => record::State::InLine { until },
            State::Sent { at, stage } => record::State::Sent { at, stage, owes: self.check_at.is_some() },
            State::Dead { reason, at, filing } => record::State::Dead { reason, at, filing },
            State::Vacant => record::State::Vacant,
        }
    }

    pub fn summary(&self) -> Summary {
        let (next_attempt_at, reason, failed_at) = match self.detail.state {
            State::Waiting { due_at, .. } => (Some(due_at), None, None),
            State::Dead { reason, at, .. } => (None, Some(reason), Some(at)),
            _ => (None, None, None),
        };
        Summary {
            id: self.id.clone(),
            message_id: self.message_id.clone(),
            tenant: self.key.tenant.clone(),
            channel: self.key.channel.clone(),
            event_type: self.detail.labels.event_type.clone(),
            status: self.state().status(),
            attempts: self.attempts,
            last_error: self.last_error.clone(),
            reason,
            replays: self.replays,
            next_attempt_at,
            created_at: self.created_at,
            updated_at: self.updated_at,
            failed_at,
            expires_at: self.expires_at,
            order_mark: self.detail.schedule.position.as_ref().map(|position| order_mark(&position.key)),
        }
    }
}

/// What an index holds of an order key.
pub fn order_mark(order_key: &str) -> String {
    ids::hash(&[order_key], 6)
}

/// Where a record's activity is stored. A tenant's deliveries of one text share it.
pub fn activity_key(key: &ChannelKey, activity: &ActivityRef) -> String {
    format!("{}/{}", key.tenant, activity.digest)
}

#[rustfmt::skip]
impl From<Delivery> for Record {
    fn from(stored: Delivery) -> Self {
        let state = stored.state();
        let Delivery {
            id, message_id, key, version, token, attempts, replays, last_error, created_at, updated_at, check_at,
            expires_at, activity_start, detail,
        } = stored;
        let Detail {
            carrier, activity, attributes, rule, shard, crashes, provider_id, last_replay, history, aim, schedule,
            labels, tagged_until, erased, cancelled_by, state: _,
        } = detail;
        let facts = Facts {
            id, message_id, address: key.into(), version, token, attempts, replays, last_error, created_at, updated_at,
            check_at, expires_at, activity_start, carrier, activity, rule, shard, crashes, provider_id, last_replay,
            history, aim, attributes, schedule, labels, tagged_until, erased, cancelled_by,
        };
        Record::restore(facts, state)
    }
}

#[rustfmt::skip]
impl From<&Record> for Delivery {
    fn from(record: &Record) -> Self {
        let state = match record.state().clone() {
            record::State::Waiting { due_at, slot } => {
                let slot = slot.map(|slot| if let Slot::Limit { interval_us } = slot { interval_us } else { 0 });
                State::Waiting { due_at, slot }
            }
            record::State::FirstClaim(lease) | record::State::Sending(lease) => {
                State::Sending { claim: lease.claim, lease_until: lease.until, receipt: lease.receipt }
            }
            record::State::Held { until } => State::Held { until },
            record::State::InLine { until } => State::InLine { until },
            record::State::Sent { at, stage, .. } => State::Sent { at, stage },
            record::State::Dead { reason, at, filing } => State::Dead { reason, at, filing },
            record::State::Vacant => State::Vacant,
        };
        let Facts {
            id, message_id, address, version, token, attempts, replays, last_error, created_at, updated_at, check_at,
            expires_at, activity_start, carrier, activity, rule, shard, crashes, provider_id, last_replay, history,
            aim, attributes, schedule, labels, tagged_until, erased, cancelled_by,
        } = Facts::clone(record);
        let detail = Detail {
            state, carrier, activity, attributes, rule, shard, crashes, provider_id, last_replay, history, aim, schedule,
            labels, tagged_until, erased, cancelled_by,
        };
        Delivery {
            id, message_id, key: address.key(), version, token, attempts, replays, last_error, created_at, updated_at,
            check_at, expires_at, activity_start, detail,
        }
    }
}
