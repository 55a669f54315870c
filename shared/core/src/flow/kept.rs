//! Putting a queued message in the message log. Its sender and intake both do, so neither's crash leaves it out.

use super::{
    erased::{self, Verdict},
    run::Run,
};
use crate::{
    Result,
    domain::marks,
    store::{
        Ports, Text, entries, log,
        messages::{self, KeptMessage, StoredMessage},
        ports::Need,
    },
};

const SENDERS_TIME: std::time::Duration = std::time::Duration::from_millis(200);

/// Without a `text`, it is one whose content was erased.
pub async fn keep(run: &Run<'_>, kept: &KeptMessage, text: Option<&str>) -> Result<()> {
    let (ports, key) = (run.ports, kept.key());
    let verdict = || erased::of_message(run, &kept.tenant, kept.at, || marks::of(&kept.id, &kept.labels.tags, &[]));
    let before = verdict().await?;
    if !before.as_ref().is_some_and(|verdict| leaves_no_entry(kept, verdict)) {
        store(ports, kept, text.filter(|_| before.is_none())).await?;
    }
    let Some(verdict) = verdict().await? else { return Ok(()) };
    messages::remove(ports, &key).await?;
    if leaves_no_entry(kept, &verdict) {
        log::remove(ports, kept).await?;
        StoredMessage::Kept(kept.clone()).forget(ports).await?;
    }
    Ok(())
}

/// Its note, what its tags lead to, its text, and last its entry in the log.
async fn store(ports: &Ports, kept: &KeptMessage, text: Option<&str>) -> Result<()> {
    let (key, until) = (kept.key(), kept.kept_until);
    let tags = Vec::from_iter(kept.labels.tags.iter().filter(|_| text.is_some()).map(|tag| marks::of_tag(tag)));
    let mut all = vec![StoredMessage::Kept(kept.clone()).entry(until), log::entry(ports, kept).await?];
    all.extend(entries::of_message(ports, &tags, &key, until).await?);
    let key = &key.to_string();
    if let Some(text) = text
        && ports.activities.keep_whole(key, text, &all, until).await?
    {
        return Ok(());
    }
    let ([note, in_log], leads) = all.split_first_chunk().expect("it has those two");
    entries::keep(ports, note, None).await?;
    entries::keep_all(ports, leads, None).await?;
    if let Some(text) = text {
        ports.activities.keep(Text::at(key), text, until, Need::Itself).await?;
    }
    entries::keep(ports, in_log, None).await
}

/// Svix's routes go on listing a message whose content is gone.
fn leaves_no_entry(kept: &KeptMessage, verdict: &Verdict) -> bool {
    *verdict == Verdict::Deleted || kept.routed().is_some()
}

/// For a tenant with `keep_messages`. A producer's repeat is not listed again, so this answers the one that is.
pub async fn keep_once(run: &Run<'_>, kept: KeptMessage, text: &str) -> Result<KeptMessage> {
    if let Some(first) = log::get(run.ports, &kept.tenant, &kept.id).await?
        && first.digest == kept.digest
        && run.now() < first.kept_until
        && erased::of_message(run, &first.tenant, first.at, || marks::of(&first.id, &first.labels.tags, &[]))
            .await?
            .is_none()
    {
        return ensure(run, &first, text).await.map(|()| first);
    }
    keep(run, &kept, Some(text)).await.map(|()| kept)
}

/// For intake.
pub async fn ensure(run: &Run<'_>, kept: &KeptMessage, text: &str) -> Result<()> {
    let mut is_there = log::has(run.ports, kept).await?;
    // Its sender is probably still at it, and DynamoDB bills a write that finds itself made already.
    while !is_there && run.ports.spreads.are_keyed() && (kept.at..kept.at + SENDERS_TIME).contains(&run.now()) {
        run.ports.clock.sleep(SENDERS_TIME / 8).await;
        is_there = log::has(run.ports, kept).await?;
    }
    let is_there = is_there && !erased::is_deleted(run, &kept.tenant, kept.at).await?;
    if is_there { Ok(()) } else { keep(run, kept, Some(text)).await }
}
