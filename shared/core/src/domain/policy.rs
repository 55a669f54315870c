//! The retry policy: which answers are retried, how often, and after how long.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{
    Fault,
    domain::{
        loose,
        time::{DAY, Span},
    },
};

const MOST_ATTEMPTS: u32 = 100;
const LONGEST_WAIT: Duration = DAY.saturating_mul(7);
const STANDARD_SECONDS: [u64; 9] = [5, 300, 1800, 7200, 18_000, 36_000, 50_400, 72_000, 86_400];

/// The keys that a deployment or a channel sets.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields, expecting = "a mapping of retry settings")]
pub struct PolicyKeys {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preset: Option<Preset>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_attempts: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backoff: Option<Backoff>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_backoff_seconds: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<Vec<Span>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jitter: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_on: Option<Vec<Statuses>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Backoff {
    Exponential,
    Linear,
    Fixed,
}

/// A schedule by its name.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Preset {
    /// The one in the Standard Webhooks specification: ten attempts over three days.
    Standard,
}

/// One HTTP status, or a class such as `4xx`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(into = "Value", try_from = "Value")]
pub enum Statuses {
    One(u16),
    Class(u16),
}

/// A channel's keys over the deployment's over the defaults.
#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct RetryPolicy {
    pub max_attempts: u32,
    pub backoff: Backoff,
    pub base_ms: u64,
    pub max_ms: u64,
    pub schedule: Option<Vec<Span>>,
    pub jitter: f64,
    pub timeout_ms: u64,
    pub retry_on: Vec<Statuses>,
}

impl PolicyKeys {
    pub fn check(&self) -> Result<(), Fault> {
        let longest = LONGEST_WAIT.as_millis() as u64;
        let within = |key, value: Option<u64>, least, most| {
            let fits = value.is_none_or(|value| (least..=most).contains(&value));
            Fault::unless(fits, key, &format!("must be from {least} to {most}"))
        };
        within("max_attempts", self.max_attempts.map(u64::from), 1, MOST_ATTEMPTS.into())?;
        within("base_ms", self.base_ms, 0, longest)?;
        within("max_ms", self.max_ms, 0, longest)?;
        within("timeout_ms", self.timeout_ms, 1, 30_000)?;
        let seconds = self.base_backoff_seconds.is_none_or(|s| (0.0..=LONGEST_WAIT.as_secs_f64()).contains(&s));
        Fault::unless(seconds, "base_backoff_seconds", "must be from 0 to 604800")?;
        Fault::unless(self.jitter.is_none_or(|j| (0.0..=1.0).contains(&j)), "jitter", "must be from 0 to 1")?;
        let has_both = self.preset.is_some() && self.schedule.is_some();
        Fault::unless(!has_both, "preset", "is a schedule: give one of the two")?;
        let Some(schedule) = self.waits() else { return Ok(()) };
        Fault::unless(schedule.len() < MOST_ATTEMPTS as usize, "schedule", "can hold at most 99 waits")?;
        Fault::unless(schedule.iter().all(|wait| wait.0 <= LONGEST_WAIT), "schedule", "a wait can be at most 7d")?;
        let agrees = self.max_attempts.is_none_or(|most| most as usize == schedule.len() + 1);
        let cause = "takes the place of max_attempts, backoff, base_ms and max_ms: give it or them";
        let key = if self.preset.is_some() { "preset" } else { "schedule" };
        Fault::unless(agrees && !self.shapes_backoff(), key, cause)
    }

    fn waits(&self) -> Option<Vec<Span>> {
        let standard = || STANDARD_SECONDS.map(|seconds| Span(Duration::from_secs(seconds))).into();
        self.schedule.clone().or(self.preset.map(|Preset::Standard| standard()))
    }

    /// Whether it says how many attempts there are, or when.
    pub fn sets_schedule(&self) -> bool {
        self.attempts().is_some() || self.shapes_backoff()
    }

    fn shapes_backoff(&self) -> bool {
        self.backoff.is_some() || self.base().is_some() || self.max_ms.is_some()
    }

    fn base(&self) -> Option<u64> {
        self.base_ms.or(self.base_backoff_seconds.map(|seconds| (seconds * 1000.0).round() as u64))
    }

    fn attempts(&self) -> Option<u32> {
        self.max_attempts.or(self.waits().map(|waits| waits.len() as u32 + 1))
    }

    /// These keys merged over the deployment's. A channel that shapes its own backoff sets aside the deployment's
    /// schedule, which would otherwise silence it.
    pub fn over(&self, deployment: &PolicyKeys) -> RetryPolicy {
        let inherited = deployment.waits().filter(|_| !self.shapes_backoff());
        RetryPolicy {
            max_attempts: self.attempts().or(deployment.attempts()).unwrap_or(5),
            backoff: self.backoff.or(deployment.backoff).unwrap_or(Backoff::Exponential),
            base_ms: self.base().or(deployment.base()).unwrap_or(10_000),
            max_ms: self.max_ms.or(deployment.max_ms).unwrap_or(3_600_000),
            schedule: self.waits().or(inherited),
            jitter: self.jitter.or(deployment.jitter).unwrap_or(0.1),
            timeout_ms: self.timeout_ms.or(deployment.timeout_ms).unwrap_or(10_000),
            retry_on: self.retry_on.as_ref().or(deployment.retry_on.as_ref()).cloned().unwrap_or_default(),
        }
    }
}

impl RetryPolicy {
    pub fn exhausted(&self, attempts: u32) -> bool {
        attempts >= self.max_attempts
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_millis(self.timeout_ms)
    }

    /// Whether an answer that is not 2xx is worth another attempt.
    pub fn retries(&self, status: u16) -> bool {
        matches!(status, 408 | 425 | 429 | 500..=599)
            || self.retry_on.iter().any(|s| *s == Statuses::One(status) || *s == Statuses::Class(status / 100))
    }

    /// The wait after attempt number `failed`, from 1. `chance` is in `0..1`.
    pub fn wait(&self, failed: u32, retry_after: Option<Duration>, chance: f64) -> Duration {
        if let Some(asked) = retry_after {
            return hold_retry_after(asked);
        }
        let stretch = 1.0 + self.jitter * chance;
        if let Some(waits) = &self.schedule {
            let wait = waits.get(failed.saturating_sub(1) as usize).or(waits.last());
            return wait.map_or(Duration::ZERO, |wait| wait.0.mul_f64(stretch));
        }
        let factor = match self.backoff {
            Backoff::Exponential => 3u64.saturating_pow(failed),
            Backoff::Linear => failed.into(),
            Backoff::Fixed => 1,
        };
        let wait = (self.base_ms.saturating_mul(factor) as f64 * stretch) as u64;
        Duration::from_millis(wait.min(self.max_ms))
    }

    /// Every wait, without jitter.
    pub fn waits(&self) -> Vec<Span> {
        (1..self.max_attempts).map(|failed| Span(self.wait(failed, None, 0.0))).collect()
    }
}

/// What an endpoint's `Retry-After` may ask of us.
pub fn hold_retry_after(asked: Duration) -> Duration {
    asked.clamp(Duration::from_secs(1), DAY)
}

impl TryFrom<Value> for Statuses {
    type Error = String;
    fn try_from(value: Value) -> Result<Self, String> {
        let value = loose::number(&value).map_or(value, Value::from);
        let text = value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_ascii_lowercase());
        match (text.strip_suffix("xx").map(str::parse), text.parse()) {
            (Some(Ok(class @ 3..=5)), _) => Ok(Self::Class(class)),
            (_, Ok(status @ 300..=599)) => Ok(Self::One(status)),
            _ => Err(format!("`{text}` is not a status from 300 to 599, or a class such as 4xx")),
        }
    }
}

impl From<Statuses> for Value {
    fn from(statuses: Statuses) -> Value {
        match statuses {
            Statuses::One(status) => status.into(),
            Statuses::Class(class) => format!("{class}xx").into(),
        }
    }
}
