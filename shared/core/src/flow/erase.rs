//! Erasing one delivery: what its record holds, and the texts that it names.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    payload::Payload,
    run::Run,
    shell::{self, Saved},
};
use crate::{
    Result,
    domain::{Event, Record, Refusal, transition},
    store::{KeptRequest, MOST_RACES, ports::Removal},
};

/// What an erasure has removed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Erased {
    /// Records that lost their activity, their tags and the excerpts of their answers.
    pub deliveries: u64,
    /// Those of them that were still to be sent.
    pub cancelled: u64,
    /// Stored activities, malformed bodies and requests as they were sent.
    pub texts: u64,
    /// Messages that were still on a queue of the embedded runtime.
    pub queued: u64,
    /// Deliveries whose activity stays until it expires, since another message has the same bytes or may have.
    pub shared: u64,
}

impl std::ops::AddAssign for Erased {
    fn add_assign(&mut self, more: Self) {
        self.deliveries += more.deliveries;
        self.cancelled += more.cancelled;
        self.texts += more.texts;
        self.queued += more.queued;
        self.shared += more.shared;
    }
}

pub async fn erase(run: &Run<'_>, record: Record, by: &str) -> Result<Result<Erased, Refusal>> {
    let (store, mut found, mut erased) = (&run.ports.activities, Some(record), Erased::default());
    for _ in 0..MOST_RACES {
        let change = match transition(found.as_ref(), Event::Erase { by }, &run.context(None)) {
            Ok(change) => change,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let old = found.expect("a record that is missing refuses every event");
        // Only the record leads to a request of an earlier release, so those go first.
        for past in &old.history {
            let Some(bytes) = past.aim.request_bytes else { continue };
            let removal = store.remove(&KeptRequest::key(&old.id, past.at), bytes, None).await?;
            erased.texts += u64::from(removal == Removal::Removed);
        }
        let change = match shell::write(run, change, &Payload::default()).await? {
            Saved::Won(change) => change,
            Saved::Lost(newer) => {
                found = newer;
                continue;
            }
        };
        shell::hand_off(run, &change, std::time::Duration::ZERO).await?;
        if old.activity.kept_until.is_some() {
            let removal = Payload::remove(&**store, &old).await?;
            erased.texts += u64::from(removal == Removal::Removed);
            erased.shared = u64::from(removal == Removal::Shared && !store.purges_unused());
        }
        return Ok(Ok(Erased { deliveries: 1, cancelled: u64::from(change.record.version != old.version), ..erased }));
    }
    Err(shell::keeps_changing())
}
