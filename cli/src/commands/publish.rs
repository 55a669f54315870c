//! `doorstep publish`. It stops at the first message that it cannot publish, and says exactly how far it got.

use std::path::PathBuf;

use anyhow::{Result, bail};
use doorstep_core::{
    Engine,
    admin::{self, Prepared, PublishAs},
    error::with_causes,
    limits,
};
use tokio::sync::mpsc;

use crate::{
    context::Context,
    messages::{Message, Messages},
    output,
};

/// Messages, and bytes, that are read ahead and sent together.
const CHUNK: usize = 500;
const CHUNK_BYTES: usize = 4 * limits::MESSAGE_BYTES;

#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  echo '{"channel": "orders", "activity": {"type": "order.paid"}}' | doorstep publish
  doorstep --stack prod publish events.jsonl"#)]
pub struct Args {
    /// One message, an array of them, or JSON Lines; - is standard input
    #[arg(default_value = "-")]
    file: PathBuf,
    /// Pass over this many messages at the start, to go on after a run that stopped
    #[arg(long, value_name = "N", default_value_t = 0)]
    skip: u64,
}

/// A message's line and number, and the message or what is wrong with it.
struct Checked {
    line: u64,
    number: u64,
    offset: u64,
    prepared: Result<Prepared, String>,
}

pub async fn run(context: &Context, Args { file, skip }: Args) -> Result<()> {
    let (messages, engine) = (Messages::open(&file)?, context.engine().await?);
    let bar = match messages.length {
        Some(_) => output::progress(messages.length, "{wide_bar} {percent}%  {msg}  {eta} left")?,
        None => output::progress(None, "{spinner} {msg}")?,
    };
    // A thread reads ahead, so that what has come through a slow pipe is sent without waiting for more.
    let (sender, mut receiver) = mpsc::channel(CHUNK);
    let room = std::sync::Arc::new(tokio::sync::Semaphore::new(CHUNK_BYTES));
    let (checker, tenant, handle) = (engine.clone(), context.global.tenant.clone(), tokio::runtime::Handle::current());
    std::thread::spawn(move || {
        for Message { line, number, offset, body } in
            messages.filter(|message| message.number > skip || message.body.is_err())
        {
            let publish_as = PublishAs { tenant: tenant.as_deref(), id: None };
            let prepared = body.and_then(|body| checker.prepare(&body, publish_as).map_err(|error| error.to_string()));
            let held =
                handle.block_on(room.clone().acquire_many_owned(prepared.as_ref().map_or(0, Prepared::bytes) as u32));
            if sender.blocking_send((Checked { line, number, offset, prepared }, held)).is_err() {
                break;
            }
        }
    });

    let (mut published, mut only, mut chunk) = (0, None, Vec::new());
    while receiver.recv_many(&mut chunk, CHUNK).await > 0 {
        let (checked, _held): (Vec<_>, Vec<_>) = chunk.drain(..).unzip();
        bar.set_position(checked.last().map_or(0, |last| last.offset));
        let sent = send(context, &engine, checked, skip, published).await?;
        published += sent.len() as u64;
        only = sent.into_iter().next().filter(|_| published == 1);
        bar.set_message(format!("{published} published"));
    }
    drop(bar);
    match only {
        _ if published == 0 && skip == 0 => bail!("there is no message to publish: the input is empty"),
        _ if context.json() => Ok(()),
        Some(Prepared { id: Some(id), deliveries, .. }) => {
            let deliveries: String = deliveries.iter().take(10).map(|id| format!(" {id}")).collect();
            output::line(format!(
                "Published 1 message, {}{}{deliveries}",
                output::plain(&id),
                if deliveries.is_empty() { "" } else { ", as" }
            ))
        }
        _ => output::line(format!("Published {}.", output::count(published, "message"))),
    }
}

/// Publishes a chunk up to its first bad message.
async fn send(
    context: &Context,
    engine: &Engine,
    chunk: Vec<Checked>,
    skip: u64,
    before: u64,
) -> Result<Vec<Prepared>> {
    let (mut places, mut good, mut bad) = (Vec::new(), Vec::new(), None);
    for Checked { line, number, prepared, .. } in chunk {
        match prepared {
            Ok(prepared) => good.push(prepared),
            Err(why) => {
                bad = Some((line, number, why));
                break;
            }
        }
        places.push((line, number));
    }
    let results = admin::publish(engine, &good).await;
    if context.json() {
        good.iter()
            .zip(&results)
            .filter(|(_, result)| result.is_ok())
            .try_for_each(|(prepared, _)| output::json(prepared))?;
    }
    let failed = results
        .iter()
        .zip(&places)
        .find_map(|(result, &(line, number))| Some((line, number, with_causes(result.as_ref().err()?))));
    let Some((line, number, why)) = failed.or(bad) else { return Ok(good) };

    let (earlier, later): (Vec<_>, Vec<_>) =
        results.iter().zip(&places).filter(|(result, _)| result.is_ok()).partition(|(_, place)| place.1 < number);
    let done = match before + earlier.len() as u64 {
        _ if number <= skip => "--skip cannot pass a line that cannot be read: mend it or remove it.".into(),
        0 if skip == 0 => "Nothing before it was published.".into(),
        done => format!(
            "Published: the {} before it (--skip {} goes on from here).",
            output::count(done, "message"),
            number - 1
        ),
    };
    let lines: Vec<_> = later.iter().map(|(_, place)| place.0.to_string()).collect();
    let except = if lines.is_empty() { String::new() } else { format!(", except those on lines {}", lines.join(", ")) };
    bail!(
        "line {line}: {}\n{done}\nNot published: message {number}, on line {line}, and all after it{except}.",
        output::plain(&why)
    )
}
