//! Turns each intake message into one delivery for each of its channels.

use std::sync::{Arc, Mutex};

use super::{
    batch::Batch,
    dispatch::deliver,
    task::{Failure, Origin, Queued, Source, Work},
};
use crate::{
    Result,
    domain::{Address, ChannelKey, DeliveryId, Intake, Malformed, Message, NO_ACTIVITY, Reason, ids::default_tenant},
    flow::{Payload, Routed, Run, receipts, routing},
    store::{Count, Incoming, concurrently, lock},
};

/// Each message is given with its place in the batch. With a `failure`, none is attempted.
pub async fn deliver_messages(batch: &Batch<'_>, messages: Vec<(usize, &Incoming)>, failure: Option<Failure>) {
    let work = Mutex::new(Work::new());
    let add = async |&(n, message): &(usize, &Incoming)| {
        let planned = plan(&batch.run, n, message, failure.clone()).await.map(|planned| {
            for (address, queued) in planned {
                batch.add_work(n);
                lock(&work).entry(address).or_default().push(queued);
            }
        });
        batch.end_work([n], &message.id, planned);
    };
    concurrently(messages.iter().map(&add).collect()).await;
    let work = std::mem::take(&mut *lock(&work));
    deliver(batch, work).await;
}

async fn plan(
    run: &Run<'_>,
    n: usize,
    incoming: &Incoming,
    failure: Option<Failure>,
) -> Result<Vec<(Address, Queued)>> {
    let refuse = |why: String, tenant| Ok(vec![malformed(n, incoming, Malformed { why, id: None, tenant })]);
    let Message { id, tenant, channels, activity, bare } = match Intake::parse(&incoming.body) {
        Ok(Intake::Message(message)) => message,
        Ok(Intake::Receipt { tenant, receipt }) => {
            let tenant = tenant.unwrap_or_else(default_tenant);
            let taken = Box::pin(receipts::take(run, &tenant, &receipt)).await?;
            return taken.map_or_else(|why| refuse(why, Some(tenant)), |()| Ok(Vec::new()));
        }
        Err(fault) => return Ok(vec![malformed(n, incoming, fault)]),
    };
    let (message_id, tenant) = (id.unwrap_or_else(|| incoming.id.clone()), tenant.unwrap_or_else(default_tenant));
    let routed = match channels.is_empty() {
        true => routing::route(&run.cached, &tenant, &activity).await?,
        false => Routed::To(channels.into_iter().map(|channel| (channel, None)).collect()),
    };
    let source = |failure| Arc::new(source(n, incoming, activity.shared(), message_id.clone(), None, failure));
    match routed {
        Routed::To(targets) => {
            let source = source(failure);
            let queue = |(channel, rule)| (ChannelKey::new(&tenant, channel).into(), Queued::new(source.clone(), rule));
            Ok(targets.into_iter().map(queue).collect())
        }
        _ if bare => refuse(format!("{NO_ACTIVITY}, and no rule matches the body as one"), Some(tenant)),
        Routed::NoRules => {
            let why = format!("the message names no channel, and the tenant `{tenant}` has no rules");
            Ok(vec![(Address::Unrouted { tenant }, Queued::new(source(Some((Reason::UnknownChannel, why))), None))])
        }
        Routed::Unmatched => {
            run.count(Count::Unmatched);
            tracing::warn!(event = "messages.unmatched", message_id, tenant);
            Ok(Vec::new())
        }
    }
}

/// A dead letter that keeps the whole body. Its id comes from the queue's, so it never takes a real delivery's.
pub fn malformed(n: usize, incoming: &Incoming, Malformed { why, id, tenant }: Malformed) -> (Address, Queued) {
    let key = ChannelKey::new(tenant.unwrap_or_else(default_tenant), "");
    let own_id = Some(DeliveryId::of(&key, &incoming.id).beside("malformed"));
    let (body, message_id) = (incoming.body.as_str().into(), id.unwrap_or_else(|| incoming.id.clone()));
    (key.into(), Queued::new(source(n, incoming, body, message_id, own_id, Some((Reason::Malformed, why))), None))
}

fn source(
    n: usize,
    incoming: &Incoming,
    text: Arc<str>,
    message_id: String,
    id: Option<DeliveryId>,
    failure: Option<Failure>,
) -> Source {
    let (payload, activity) = Payload::of(text);
    let origin = Origin::Intake { message_id, activity, id, failure };
    Source { payload, due_since: incoming.sent_at, ..Source::new(n, &incoming.id, origin) }
}
