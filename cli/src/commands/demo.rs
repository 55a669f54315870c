//! `doorstep demo`: the real runtime and a real receiver on loopback. Every line reports something that happened.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use axum::{
    Router,
    extract::{Path, State},
    http::{HeaderMap, StatusCode},
    routing::post,
};
use doorstep_adapters::signing;
use doorstep_core::{
    Engine,
    admin::{Filter, PublishAs, Remedy, View},
    channel::Secret,
    config::Config,
    delivery::{Status, Summary},
    ids::ChannelKey,
};
use doorstep_embedded::Runtime;
use serde_json::json;

use super::{deliveries, listen};
use crate::{context::Context, output};

const CONFIG: &str = r#"
x-quick: &quick {max_attempts: 3, backoff: fixed, base_ms: 1000, jitter: 0}
channels:
  - id: healthy
    config: {url: "${URL}/healthy"}
    transformations: [{type: add_prefix, prefix: "[shop] "}]
  - {id: flaky, config: {url: "${URL}/flaky"}, retry_policy: *quick}
  - id: filtered
    config: {url: "${URL}/filtered"}
    transformations: [{type: content_filter, block_patterns: [password]}]
  - {id: down, config: {url: "${URL}/down"}, retry_policy: *quick}
"#;

/// A message's id, its channel, its text, and what to expect.
const STORY: [[&str; 4]; 4] = [
    ["order-1", "healthy", "Order 1 is paid", "answers at once"],
    ["order-2", "flaky", "Order 2 is paid", "fails twice, then answers"],
    ["order-3", "filtered", "Your password is hunter2", "has a filter that blocks the word \"password\""],
    ["order-4", "down", "Order 4 is paid", "is down, and three attempts are allowed"],
];
const PATIENCE: Duration = Duration::from_secs(60);

struct Demo {
    engine: Arc<Engine>,
    json: bool,
    started: Instant,
    requests: Mutex<HashMap<String, u32>>,
    mended: AtomicBool,
}

pub async fn run(context: &Context) -> Result<()> {
    ensure!(context.global.stack.is_none(), "the demo runs the embedded runtime, so it takes no --stack");
    // The demo's channels never go into a data directory by default. With --data-dir they stay, to be explored.
    let scratch = tempfile::tempdir()?;
    let runtime = Runtime::open(
        context.global.data_dir.as_deref().unwrap_or(scratch.path()),
        &|_| None,
        context.middleware.clone(),
    )
    .await?;
    ensure!(
        runtime.engine.channels(None).await?.is_empty(),
        "the demo needs an empty data directory, and this one has channels"
    );
    let (engine, json, started) = (runtime.engine.clone(), context.json(), Instant::now());
    let demo = Arc::new(Demo { engine, json, started, requests: Mutex::default(), mended: AtomicBool::new(false) });

    let listener = listen::bind("0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(
        axum::serve(listener, Router::new().route("/{channel}", post(receive)).with_state(demo.clone())).into_future(),
    );
    let mut told = Ok(());
    runtime.run(async { told = demo.tell(&url).await }).await;
    told
}

impl Demo {
    fn say(&self, text: impl std::fmt::Display) -> Result<()> {
        if self.json { Ok(()) } else { output::line(text) }
    }

    fn show(&self, view: View, records: &[Summary]) -> Result<()> {
        if self.json { Ok(()) } else { deliveries::table(view, records) }
    }

    async fn tell(&self, url: &str) -> Result<()> {
        let engine = &self.engine;
        engine.apply(&engine.plan(&Config::parse(CONFIG, None, &|_| Some(url.into()))?, false).await?).await?;
        self.say("1. Four messages go on the intake queue, each for its own channel.\n")?;
        let mut messages = Vec::new();
        for [id, channel, text, expect] in STORY {
            self.say(format!("   {id} -> {channel:<9} {expect}"))?;
            let body = json!({"id": id, "channel": channel, "activity": {"type": "order.paid", "text": text}});
            messages.push(engine.prepare(&body.to_string(), PublishAs::default())?);
        }
        self.say(format!(
            "\n2. The receiver at {url} sees these requests. Retries wait in a queue, one second here.\n"
        ))?;
        engine.publish(&messages).await.into_iter().collect::<Result<(), _>>()?;
        let ended = self.until_all_end().await?;
        self.say("\n3. Every delivery has ended, sent or failed.        $ doorstep deliveries list\n")?;
        self.show(View::Deliveries, &ended)?;

        self.say("\n4. The dead letters say why, and keep the activity.  $ doorstep dead list\n")?;
        self.show(View::DeadLetters, &self.list(View::DeadLetters).await?)?;

        self.say(
            "\n5. The endpoint is back, so its dead letter is replayed.  $ doorstep dead replay --all --channel down\n",
        )?;
        self.mended.store(true, Ordering::Relaxed);
        let down = Filter { channel: Some("down".into()), ..Filter::default() };
        engine.bulk(Remedy::Replay { by: "the demo".into() }, &down, None).await?.step(STORY.len()).await?;
        let ended = self.until_all_end().await?;
        self.say("")?;
        self.show(View::Deliveries, &ended)?;
        self.say("\nNext: `doorstep init` writes a configuration of your own, and `doorstep dev` runs it.")?;
        ended.iter().filter(|_| self.json).try_for_each(output::json)
    }

    async fn list(&self, view: View) -> Result<Vec<Summary>> {
        let mut records = self.engine.list(view, &Filter::default(), None).await?.take(STORY.len()).await?;
        records.sort_by(|a, b| a.message_id.cmp(&b.message_id));
        Ok(records)
    }

    async fn until_all_end(&self) -> Result<Vec<Summary>> {
        loop {
            let records = self.list(View::Deliveries).await?;
            if records.len() == STORY.len()
                && records.iter().all(|record| matches!(record.status, Status::Sent | Status::Failed))
            {
                return Ok(records);
            }
            ensure!(self.started.elapsed() < PATIENCE, "the deliveries did not end within {} s", PATIENCE.as_secs());
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}

async fn receive(
    State(demo): State<Arc<Demo>>,
    Path(channel): Path<String>,
    headers: HeaderMap,
    body: String,
) -> StatusCode {
    let stored = demo.engine.channel_with_secrets(&ChannelKey::new(doorstep_core::ids::DEFAULT_TENANT, &channel)).await;
    let secret = stored.ok().and_then(|channel| channel.secret);
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let (id, timestamp, signature) = (header("webhook-id"), header("webhook-timestamp"), header("webhook-signature"));
    let verify =
        |secret: Secret| signing::verify(secret.expose(), id, timestamp, body.as_bytes(), signature, demo.engine.now());
    if secret.is_none_or(|secret| verify(secret).is_err()) {
        return StatusCode::UNAUTHORIZED;
    }
    let mut requests = demo.requests.lock().unwrap_or_else(PoisonError::into_inner);
    let number = requests.entry(channel.clone()).and_modify(|number| *number += 1).or_insert(1);
    let status = match channel.as_str() {
        "flaky" if *number <= 2 => StatusCode::INTERNAL_SERVER_ERROR,
        "down" if !demo.mended.load(Ordering::Relaxed) => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::OK,
    };
    let seconds = demo.started.elapsed().as_secs_f64();
    demo.say(format!(
        "   {seconds:4.1}s  {channel:<8} request {number}  signature verified  {}  {body}",
        status.as_u16()
    ))
    .ok();
    status
}
