//! The check that a message is not acknowledged before its hand-offs are made. The end of a run cannot show that,
//! because the sweep makes up for a missing ticket, minutes late.

use doorstep_core::{
    domain::{ids::Carrier, record::Filing, status::Reason},
    store::{
        delivery::{Delivery, State::*},
        index,
    },
};

use super::{
    Invariant,
    ledger::{HandOff, Story},
    state::State,
};

impl State {
    pub fn expect_hand_off(&mut self, old: Option<&Delivery>, new: &Delivery) {
        let (id, detail, before) = (&new.id, &new.detail, old.map(|old| &old.detail.state));
        // The sweep answers for what follows a hold, a long wait, a receipt, a replay or an erasure, and for a dead letter
        // that its message may not lead to when it comes back: rules may have been added, the other owner of its id
        // discarded, or a receipt's delivery made anew.
        let story = self.story(id);
        if !matches!(before, Some(Sending { .. })) && !matches!(detail.state, Sent { .. } | Dead { .. }) {
            story.probing = matches!((before, &detail.state), (Some(Held { .. }), Sending { .. }))
                && old.is_some_and(|old| old.version != story.ticketed.0);
        }
        if story.probing {
            story.prober = Some(detail.carrier.clone());
        }
        // An operator's write has no message, and leaves the record's carrier as it was.
        let by_a_gate = story.prober.as_ref() == Some(&detail.carrier);
        let rerouted = match new.summary().reason {
            Some(Reason::UnknownChannel | Reason::Unmatched) => new.key.channel.is_empty(),
            Some(Reason::Malformed) => new.last_error.as_ref().is_some_and(|why| why.starts_with("the receipt")),
            reason => reason == Some(Reason::IdConflict),
        };
        if !(story.probing || by_a_gate || rerouted || detail.erased)
            && matches!(before, None | Some(Waiting { .. } | Sending { .. }))
            && matches!(detail.state, Waiting { .. } | Dead { .. })
            && index::due_shard(new) < index::DUE_SHARDS
            && old.is_none_or(|old| old.version != new.version)
        {
            let hand_off = HandOff {
                id: id.clone(),
                version: new.version,
                at: new.updated_at,
                tick: self.tick,
                writer: self.actor,
            };
            self.ledger.hand_offs.entry(detail.carrier.clone()).or_default().push(hand_off);
        }
    }

    /// `began` is the tick at which the instance took the message. It cannot answer for what another copy of the
    /// message has written since.
    pub fn saw_acknowledgement(&mut self, message: &str, instance: u64, began: u64) {
        self.check_taken_over(message, false);
        for hand_off in self.ledger.hand_offs.remove(&Carrier::of(message)).unwrap_or_default() {
            let HandOff { id, version, at, tick, writer } = hand_off;
            let waits = self.tables.records.get(&id).is_some_and(|record| {
                (record.version, record.updated_at) == (version, at)
                    && matches!(record.detail.state, Waiting { .. } | Dead { filing: Filing::Unfiled, .. })
            });
            // An instance that still has the rules from before a change does not know where the new ones lead.
            let outdated = self.tables.records.get(&id).is_some_and(|record| record.detail.rule.is_some())
                && self.ledger.rules_written_at + self.setup.settings.cache_for >= self.began_at(instance);
            let &mut Story { ticketed, untracked, .. } = self.story(&id);
            if waits && !untracked && !outdated && (tick <= began || writer == Some(instance)) {
                self.require(
                    ticketed.0 == version,
                    Invariant::HandedOff,
                    &id,
                    "has no ticket, and its message is gone",
                );
                if tick <= began && ticketed.1 > began {
                    self.reach("a redelivery made up for a hand-off");
                }
            }
        }
    }
}
