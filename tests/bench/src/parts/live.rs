//! What a producer sees of a running `dev`, on each way in: the wait when it is quiet, under a flood, and at half of that.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, future::try_join_all, stream};
use serde_json::json;
use strum::VariantArray;
use tokio::time::sleep_until;

use super::{compare::SMALL, pairs::builds_in_turns};
use crate::{
    Setup,
    endpoint::{Behaviour, Endpoint},
    local::{Api, Directory},
    process::until,
    report::percentile,
    workload,
};

const CLIENTS: usize = 32;
/// No multiple of the runtime's poll, and longer than a delivery.
const BETWEEN: Duration = Duration::from_millis(47);
const FIGURES: [&str; 7] = [
    "quiet: p50 ms",
    "32 clients: deliveries a second",
    "32 clients: CPU ms each",
    "32 clients: p50 ms",
    "32 clients: peak MiB",
    "half that rate: p50 ms",
    "half that rate: p99 ms",
];

#[derive(Clone, Copy, VariantArray, strum::Display)]
enum Route {
    #[strum(to_string = "/v1, to a named channel")]
    Named,
    #[strum(to_string = "/v1, to 500 named channels in turn")]
    Scattered,
    #[strum(to_string = "/v1, to a tenant that keeps messages and has a subscription")]
    Kept,
    #[strum(to_string = "/api/v1")]
    Svix,
}

impl Route {
    fn channels(self) -> usize {
        if let Self::Scattered = self { 500 } else { 1 }
    }
}

struct Served {
    route: Route,
    endpoint: Endpoint,
    api: Api,
}

pub async fn run(setup: &Setup) -> Result<()> {
    for &route in Route::VARIANTS {
        let title = format!("{route}: from publishing until the endpoint has it");
        builds_in_turns(setup, &title, FIGURES, async |setup| once(setup, route).await).await?;
    }
    Ok(())
}

async fn once(setup: &Setup, route: Route) -> Result<[f64; FIGURES.len()]> {
    let (endpoint, count) = (Endpoint::start(Behaviour::Healthy).await?, setup.count(5000));
    let channel = |n| workload::channel(&format!("orders{n}"), &endpoint.url, json!({}));
    let channels = Vec::from_iter((0..route.channels()).map(channel));
    let directory = Directory::applied_by(setup, json!({"channels": channels})).await?;
    let dev = directory.dev(setup, "log").await?;
    let served = &Served { route, endpoint, api: directory.api(setup, "log").await? };
    served.add_the_customer().await?;
    let quiet = percentile(served.steady(40, BETWEEN).await?, 50);

    let (first, idle, began) = (served.sent(), dev.cpu()?, Instant::now());
    let post = async |number| served.post(number, Instant::now()).await;
    let posted = stream::iter(first..first + count).map(post).buffer_unordered(CLIENTS).try_collect().await?;
    let flooded = percentile(served.waits(posted).await?, 50);
    let (seconds, cpu, peak) = (began.elapsed().as_secs_f64(), dev.cpu()? - idle, dev.peak()?);

    let steady = served.steady(count / 3, Duration::from_secs_f64(seconds * 2.0 / count as f64)).await?;
    let [p50, p99] = [50, 99].map(|percent| percentile(steady.iter().copied(), percent));
    Ok([quiet, count as f64 / seconds, cpu * 1000.0 / count as f64, flooded, peak, p50, p99])
}

impl Served {
    async fn add_the_customer(&self) -> Result<()> {
        let url = &self.endpoint.url;
        let subscribed = workload::channel("hook", url, json!({"tenant": "acme", "event_types": ["order.*"]}));
        let calls = match self.route {
            Route::Named | Route::Scattered => Vec::new(),
            Route::Kept => vec![("/v1/tenants", json!({"id": "acme"})), ("/v1/channels", subscribed)],
            Route::Svix => vec![
                ("/api/v1/app", json!({"name": "Acme", "uid": "acme"})),
                ("/api/v1/app/acme/endpoint", json!({"url": url})),
            ],
        };
        for (path, body) in calls {
            self.api.post(path, body.to_string()).await?;
        }
        Ok(())
    }

    fn sent(&self) -> usize {
        self.endpoint.seen().accepted.len()
    }

    async fn post(&self, number: usize, due: Instant) -> Result<(usize, Instant)> {
        let activity = || workload::activity(number, SMALL);
        let (path, body) = match self.route {
            Route::Named | Route::Scattered => {
                let channel = format!("orders{}", number % self.route.channels());
                ("/v1/messages", workload::message(&channel, number, SMALL))
            }
            Route::Kept => ("/v1/messages", format!(r#"{{"tenant":"acme","activity":{}}}"#, activity())),
            Route::Svix => {
                ("/api/v1/app/acme/msg", format!(r#"{{"eventType":"order.paid","payload":{}}}"#, activity()))
            }
        };
        self.api.post(path, body).await.map(|_| (number, due))
    }

    /// Each is timed from when it was due, so a client that is held up does not hide the delay. The timer itself may be
    /// up to 2 ms late, which is not counted.
    async fn steady(&self, count: usize, between: Duration) -> Result<Vec<f64>> {
        let (first, began) = (self.sent(), Instant::now() + Duration::from_millis(200));
        let posts = (0..count).map(async |n| {
            let due = began + between * n as u32;
            sleep_until(due.into()).await;
            self.post(first + n, Instant::now().min(due + Duration::from_millis(2))).await
        });
        self.waits(try_join_all(posts).await?).await
    }

    /// Milliseconds from each of these moments until the endpoint had that message.
    async fn waits(&self, published: Vec<(usize, Instant)>) -> Result<Vec<f64>> {
        let total = published.iter().map(|(number, _)| number + 1).max().unwrap_or_default();
        until("the deliveries", async || Ok(self.sent() >= total)).await?;
        self.endpoint.check_each_came_once(total)?;
        let seen = self.endpoint.seen();
        Ok(published.iter().map(|(number, at)| (seen.accepted[number] - *at).as_secs_f64() * 1000.0).collect())
    }
}
