//! `doorstep publish`. It stops at the first message that it cannot publish, and says exactly how far it got.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Result, bail};
use doorstep_core::{
    admin::messages::{Prepared, Publisher},
    domain::{error::with_causes, limits, message::Attributes},
};
use tokio::{
    runtime::Handle,
    sync::{Semaphore, mpsc},
};

use crate::{
    context::Context,
    messages::{Message, Messages},
    output::{self, Printer},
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

pub async fn run(context: &Context, Args { file, skip }: Args) -> Result<()> {
    // It opens no session, since a producer may have no right to the tables in which --tenant would be looked up.
    let (messages, who, instance) = (Messages::open(&file)?, context.operator(), context.instance().await?);
    let publisher = Publisher::new(&who, &instance, context.global.tenant.as_deref()).await?;
    let bar = match messages.length {
        Some(_) => output::progress(messages.length, "{wide_bar} {percent}%  {msg}  {eta} left")?,
        None => output::progress(None, "{spinner} {msg}")?,
    };
    // A thread reads ahead, so that what has come through a slow pipe is sent without waiting for more.
    let (sender, mut receiver) = mpsc::channel(CHUNK);
    let (room, handle) = (Arc::new(Semaphore::new(CHUNK_BYTES)), Handle::current());
    std::thread::spawn(move || {
        messages.filter(|message| message.number > skip || message.body.is_err()).try_for_each(|message| {
            let bytes = message.body.as_ref().map_or(0, String::len) as u32;
            sender.blocking_send((message, handle.block_on(room.clone().acquire_many_owned(bytes)))).ok()
        })
    });

    let (mut published, mut only, mut chunk) = (0, None, Vec::new());
    while receiver.recv_many(&mut chunk, CHUNK).await > 0 {
        let (read, _held): (Vec<_>, Vec<_>) = chunk.drain(..).unzip();
        bar.set_position(read.last().map_or(0, |last| last.offset));
        let sent = send(context.out, &publisher, read, skip, published).await?;
        published += sent.len() as u64;
        only = sent.into_iter().next().filter(|_| published == 1);
        bar.set_message(format!("{published} published"));
    }
    drop(bar);
    match only {
        _ if published == 0 && skip == 0 => bail!("there is no message to publish: the input is empty"),
        _ if context.out.json => Ok(()),
        Some(Prepared { id: Some(id), deliveries, .. }) => {
            let deliveries: String = deliveries.iter().take(10).map(|id| format!(" {id}")).collect();
            let known_as = if deliveries.is_empty() { "" } else { ", as" };
            output::line(format!("Published 1 message, {}{known_as}{deliveries}", output::plain(&id)))
        }
        _ => output::line(format!("Published {}.", output::count(published, "message"))),
    }
}

/// Publishes a chunk up to its first bad message.
async fn send(out: Printer, to: &Publisher<'_>, chunk: Vec<Message>, skip: u64, before: u64) -> Result<Vec<Prepared>> {
    let (mut places, mut good, mut bad) = (Vec::new(), Vec::new(), None);
    let prepare = async |body: Result<String, String>| {
        to.prepare(&body?, None, &Attributes::default()).await.map_err(|error| error.to_string())
    };
    for Message { line, number, body, .. } in chunk {
        match prepare(body).await {
            Ok(prepared) => good.push(prepared),
            Err(why) => {
                bad = Some((line, number, why));
                break;
            }
        }
        places.push((line, number));
    }
    let results = to.publish(&good).await;
    let mut queued = good.iter().zip(&results).filter(|(_, result)| out.json && result.is_ok());
    queued.try_for_each(|(prepared, _)| output::json(prepared))?;
    let mut errors = results.iter().zip(&places).filter_map(|(result, place)| Some((place, result.as_ref().err()?)));
    let failed = errors.next().map(|(&(line, number), error)| (line, number, with_causes(error)));
    let Some((line, number, why)) = failed.or(bad) else { return Ok(good) };

    let (earlier, later): (Vec<_>, Vec<_>) =
        results.iter().zip(&places).filter(|(result, _)| result.is_ok()).partition(|(_, place)| place.1 < number);
    let done = match before + earlier.len() as u64 {
        _ if number <= skip => "--skip cannot pass a line that cannot be read: fix it or remove it.".into(),
        0 if skip == 0 => "Nothing before it was published.".into(),
        done => {
            let done = output::count(done, "message");
            format!("Published: the {done} before it (--skip {} goes on from here).", number - 1)
        }
    };
    let lines: Vec<_> = later.iter().map(|(_, place)| place.0.to_string()).collect();
    let except = if lines.is_empty() { String::new() } else { format!(", except those on lines {}", lines.join(", ")) };
    let why = output::plain(&why);
    bail!("line {line}: {why}\n{done}\nNot published: message {number}, on line {line}, and all after it{except}.")
}
