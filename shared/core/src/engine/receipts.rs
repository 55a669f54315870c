//! Receipts. One that names a provider's id may come before we have recorded that id, so the two meet in a document:
//! whichever side comes second finds the other there.

use serde::{Deserialize, Serialize};

use super::{Payload, Run, Saved, record::keeps_changing};
use crate::{
    Result, decide,
    delivery::{Delivery, State},
    documents::{Document, MOST_RACES},
    ids::DeliveryId,
    message::{Receipt, ReceiptStatus},
    time::Time,
};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Meeting {
    delivery: Option<DeliveryId>,
    /// The furthest of the receipts that came first.
    early: Option<Receipt>,
    expires_at: Time,
}

impl Document for Meeting {
    const KIND: &str = "receipt";

    fn expires_at(&self) -> Option<Time> {
        Some(self.expires_at)
    }
}

impl Run<'_> {
    /// The inner error says that the tenant has no such delivery.
    pub(crate) async fn take_receipt(&self, tenant: &str, receipt: Receipt) -> Result<Result<(), String>> {
        let id = match (&receipt.delivery_id, &receipt.provider_id) {
            (None, Some(provider_id)) => {
                let note = |meeting: &mut Meeting| {
                    if meeting.delivery.is_none()
                        && meeting.early.as_ref().is_none_or(|early| early.status < receipt.status)
                    {
                        meeting.early = Some(receipt.clone());
                    }
                };
                self.meet(tenant, provider_id, note).await?.delivery
            }
            (id, _) => id.clone(),
        };
        let Some(id) = id else { return Ok(Ok(())) };
        let known = self.apply_receipt(tenant, &id, &receipt).await?;
        Ok(if known {
            Ok(())
        } else {
            Err(format!("the receipt is for {id}, which the tenant `{tenant}` does not have"))
        })
    }

    /// Part of the hand-off of a delivery that the provider took.
    pub(super) async fn link_provider_id(&self, sent: &Delivery) -> Result<()> {
        let Some(provider_id) = &sent.detail.provider_id else { return Ok(()) };
        let meeting =
            self.meet(&sent.key.tenant, provider_id, |meeting| meeting.delivery = Some(sent.id.clone())).await?;
        if let Some(receipt) = meeting.early {
            self.apply_receipt(&sent.key.tenant, &sent.id, &receipt).await?;
        }
        Ok(())
    }

    async fn meet(&self, tenant: &str, provider_id: &str, note: impl Fn(&mut Meeting) + Sync) -> Result<Meeting> {
        let mut meeting = Meeting::default();
        let expires_at = self.now() + self.engine.settings.sent_retention;
        let change = |old: Option<Meeting>| {
            meeting = old.clone().unwrap_or_default();
            note(&mut meeting);
            Ok((old.as_ref() != Some(&meeting)).then(|| Meeting { expires_at, ..meeting.clone() }))
        };
        self.engine.update(&format!("{tenant}/{provider_id}"), change).await?;
        Ok(meeting)
    }

    /// False if the tenant has no such delivery.
    async fn apply_receipt(&self, tenant: &str, id: &DeliveryId, receipt: &Receipt) -> Result<bool> {
        let mut found = self.engine.ports.deliveries.get(id).await?;
        for _ in 0..MOST_RACES {
            let Some(record) = found.filter(|record| record.key.tenant == tenant) else { return Ok(false) };
            // A replay gets a new id from the provider, and word of the old one is about another request.
            let current = receipt.provider_id.is_none() || receipt.provider_id == record.detail.provider_id;
            let Some(next) = decide::after_receipt(&record, receipt, self.now()).filter(|_| current) else {
                return self.follow_receipt(&record).await.map(|()| true);
            };
            let payload = Payload::default();
            if receipt.status == ReceiptStatus::Failed {
                self.load(&record, &payload).await?;
            }
            // The carrier stays, since its message may still have to repeat a hand-off.
            match self.advance(next, &payload).await? {
                Saved::Lost(other) => found = other,
                Saved::Won(next) => return self.follow_receipt(&next).await.map(|()| true),
            }
        }
        Err(keeps_changing())
    }

    /// A receipt's hand-off. It is derived from the record, so that a receipt which comes again repeats it.
    async fn follow_receipt(&self, record: &Delivery) -> Result<()> {
        let answered = record.detail.history.last().is_some_and(|attempt| attempt.error.is_none());
        match record.detail.state {
            // No attempt was seen to succeed, so none has announced it.
            State::Sent { .. } if !answered => self.announce_sent(record).await,
            _ => self.send_notice(record).await,
        }
    }
}
