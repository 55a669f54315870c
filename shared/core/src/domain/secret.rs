//! Signing secrets, and what is kept of those that were replaced.

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::domain::{
    ids,
    time::{DAY, Time},
};

/// What stands in for a secret wherever a channel is shown.
pub const MASK: &str = "***";
/// How long the secret before a rotation goes on signing, unless the rotation says otherwise.
pub const ROTATION_OVERLAP: Duration = DAY;
/// How many replaced secrets are recognised if they come back.
const REMEMBERED: usize = 100;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

/// How a channel's secret signs. Its prefix tells.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, ToSchema, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(ascii_case_insensitive)]
pub enum Scheme {
    /// The receiver shares the secret.
    Hmac,
    /// The receiver has only the public key.
    Ed25519,
}

impl Scheme {
    pub fn of(secret: &str) -> Self {
        if secret.trim().starts_with(Self::Ed25519.prefix()) { Self::Ed25519 } else { Self::Hmac }
    }

    pub fn prefix(self) -> &'static str {
        match self {
            Self::Hmac => "whsec_",
            Self::Ed25519 => "whsk_",
        }
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(MASK)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Retiring {
    pub secret: Secret,
    pub until: Time,
}

/// What becomes of a channel's secrets when it gets a new one.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Grace {
    /// How long the replaced secret goes on signing.
    pub span: Duration,
    /// Ends the grace of the secrets before that one.
    pub revoke_older: bool,
}

impl Default for Grace {
    fn default() -> Self {
        Self { span: ROTATION_OVERLAP, revoke_older: false }
    }
}

/// A channel's earlier secrets, but for the last, which has a place of its own.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FormerSecrets {
    /// Newest first.
    pub(super) retiring: Vec<Retiring>,
    digests: Vec<String>,
}

impl FormerSecrets {
    pub(super) fn remember(&mut self, secret: &Secret) {
        if !self.knows(secret) {
            self.digests.insert(0, digest(secret));
            self.digests.truncate(REMEMBERED);
        }
    }

    pub(super) fn knows(&self, secret: &Secret) -> bool {
        self.digests.contains(&digest(secret))
    }
}

/// A masked URL with a mark of the real one. The mark is too short to test guesses against.
pub fn marked(shown: &str, real: &str) -> String {
    if shown.contains(MASK) { format!("{shown}#{}", ids::hash(&[real.trim()], 2)) } else { shown.into() }
}

fn digest(secret: &Secret) -> String {
    ids::hash(&[secret.expose().trim()], 8)
}
