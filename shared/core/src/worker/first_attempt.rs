//! `first-attempt`: takes messages and receipts from the intake queue.

use super::{batch::Batch, plan};
use crate::{
    domain::Time,
    flow::{Instance, Run},
    store::{Incoming, QueueAttributes},
};

pub async fn first_attempt(
    instance: &Instance,
    messages: &[Incoming],
    attributes: &QueueAttributes,
    deadline: Time,
) -> Vec<String> {
    let batch = &Batch::new(instance, Run::caching_for(instance, instance.settings.cache_for), deadline);
    batch.handle(messages, plan::deliver_messages(batch, messages.iter().enumerate().collect(), attributes, None)).await
}
