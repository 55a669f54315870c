//! What a worker and its parent say to each other. A message is a head, as JSON, and a body, which is an activity's
//! text and travels as it is. The worker opens with its version, and then answers each job with a report.

use std::{
    io::{self, Read, Write},
    time::Duration,
};

use doorstep_core::middleware::{Crash, Stop};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::failure::KINDS;

/// Where a program is found by its path, an upgrade can put another release there while it runs.
pub(super) const VERSION: &str = env!("CARGO_PKG_VERSION");
/// More than a script's memory can hold, as JSON.
const PART_BYTES: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
pub(super) enum Job {
    /// Runs the top level alone, and gives the activity back.
    Check { source: String },
    /// `channel` and `message` are JSON.
    Transform { source: String, channel: String, message: String },
}

#[derive(Serialize, Deserialize)]
pub(super) struct Report {
    pub stop: Option<Stopped>,
    /// CPU time.
    pub spent: Duration,
}

/// A [`Stop`], whose crash has a `&'static str` that cannot be deserialised.
#[derive(Serialize, Deserialize)]
pub(super) enum Stopped {
    Halt(String),
    Retry(String),
    Crash { kind: String, reason: String, stacktrace: String },
}

impl From<Stop> for Stopped {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Halt(why) => Self::Halt(why),
            Stop::Retry(why) => Self::Retry(why),
            Stop::Crash(Crash { kind, reason, stacktrace }) => Self::Crash { kind: kind.into(), reason, stacktrace },
        }
    }
}

impl From<Stopped> for Stop {
    fn from(stopped: Stopped) -> Self {
        match stopped {
            Stopped::Halt(why) => Self::Halt(why),
            Stopped::Retry(why) => Self::Retry(why),
            Stopped::Crash { kind, reason, stacktrace } => {
                let kind = KINDS.into_iter().find(|known| *known == kind).unwrap_or("error");
                Self::Crash(Crash { kind, reason, stacktrace })
            }
        }
    }
}

pub(super) fn send(to: &mut impl Write, head: &impl Serialize, body: &str) -> io::Result<()> {
    // One write, so that the other side wakes once.
    let mut message = Vec::new();
    for part in [&serde_json::to_vec(head)?, body.as_bytes()] {
        message.extend((part.len() as u64).to_le_bytes());
        message.extend(part);
    }
    to.write_all(&message)
}

pub(super) fn receive<Head: DeserializeOwned>(from: &mut impl Read) -> io::Result<(Head, String)> {
    let head = serde_json::from_slice(&part(from)?)?;
    Ok((head, String::from_utf8(part(from)?).map_err(io::Error::other)?))
}

fn part(from: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 8];
    from.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    if length > PART_BYTES {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut bytes = vec![0; length as usize];
    from.read_exact(&mut bytes)?;
    Ok(bytes)
}
