//! What the functions were seen to use, at the list prices of us-east-1 with no free tier.

use anyhow::Result;
use serde_json::json;

use crate::{
    Setup,
    cloud::{Cloud, Requests},
    endpoint::{Behaviour, Endpoint},
    functions::{Functions, INTAKE_BATCH},
    lambda::{FunctionInstance, TIMEOUT, Used},
    report, workload,
};

const TEMPLATE: &str = include_str!("../../../../template.yaml");
const MEMORY_MB: f64 = 512.0;
/// Lambda gives a function a whole core at this size, and its share of one below it.
const WHOLE_CORE_MB: f64 = 1769.0;

// Dollars.
const WRITE_UNIT: f64 = 0.625e-6;
const READ_UNIT: f64 = 0.125e-6;
const SQS_REQUEST: f64 = 0.40e-6;
const FAIR_QUEUING: f64 = 0.10e-6;
const SNS_PUBLISH: f64 = 0.50e-6;
const INVOCATION: f64 = 0.20e-6;
const GB_SECOND: f64 = 0.000_016_666_7;
const LOG_BYTE: f64 = 0.50e-9;
const BYTE_TO_THE_INTERNET: f64 = 0.09e-9;
const ALARM_METRIC: f64 = 0.10;
const DASHBOARD: f64 = 3.00;

/// An allowance for the START, END and REPORT lines that Lambda itself logs.
const PLATFORM_LOG_BYTES: f64 = 350.0;
/// An allowance for a request's headers and its share of TLS and TCP.
const BYTES_AROUND_A_BODY: usize = 600;
const MINUTES_A_MONTH: f64 = 30.0 * 24.0 * 60.0;
/// Five event source mappings. With a maximum concurrency each keeps five pollers, but for the one that is capped at two, and a long poll lasts 20 s.
const EMPTY_RECEIVES_A_MINUTE: f64 = (4.0 * 5.0 + 2.0) * 3.0;

/// What was counted, and what to multiply it by.
struct Counted {
    units: (f64, f64),
    requests: Requests,
    used: Used,
    bytes_out: usize,
    times: f64,
}

impl Counted {
    /// Time on a core is stretched by the share that the function gets, and none of that is taken to overlap a wait.
    fn billed_seconds(&self, memory_mb: f64) -> f64 {
        (self.used.busy + self.used.cpu * (WHOLE_CORE_MB / memory_mb - 1.0).max(0.0)) * self.times
    }

    /// Each item's name, amount and price.
    fn items(&self, memory_mb: f64) -> [(&'static str, f64, f64); 10] {
        let (Self { units: (writes, reads), requests, used, bytes_out, times }, sqs) =
            (self, SQS_REQUEST + FAIR_QUEUING);
        let invocations = used.invocations as f64 * times;
        [
            ("write units", writes * times, WRITE_UNIT),
            ("read units", reads * times, READ_UNIT),
            ("SQS: the producer's sends", requests.producer_sends as f64 * times, sqs),
            ("SQS: receives and deletes", requests.receives_and_deletes as f64 * times, sqs),
            ("SQS: tickets sent", requests.function_sends as f64 * times, sqs),
            ("SNS publishes", requests.publishes as f64 * times, SNS_PUBLISH),
            ("invocations", invocations, INVOCATION),
            ("GB-seconds", self.billed_seconds(memory_mb) * memory_mb / 1024.0, GB_SECOND),
            ("log MB", (used.log_bytes as f64 * times + invocations * PLATFORM_LOG_BYTES) / 1e6, LOG_BYTE * 1e6),
            ("MB to the internet", *bytes_out as f64 * times / 1e6, BYTE_TO_THE_INTERNET * 1e6),
        ]
    }

    fn total(&self, memory_mb: f64) -> f64 {
        self.items(memory_mb).iter().map(|(_, amount, price)| amount * price).sum()
    }
}

fn default_batch() -> usize {
    let default = TEMPLATE.split_once("  IntakeBatchSize:").and_then(|(_, rest)| rest.split_once("Default: "));
    default.and_then(|(_, rest)| rest.lines().next()?.parse().ok()).expect("the template has a default batch size")
}

fn cell(amount: f64, price: f64) -> String {
    format!("{amount:.0}: ${:.3}", amount * price)
}

pub async fn run(setup: &Setup) -> Result<()> {
    let (mut header, mut bills) = (vec![""], Vec::new());
    for (name, tracking, behaviour, count, bytes, batch) in [
        ("default, one at a time", "status", Behaviour::Healthy, 200, 1024, 1),
        ("default, batches of 10", "status", Behaviour::Healthy, 2000, 1024, default_batch()),
        ("batches of 50", "status", Behaviour::Healthy, 3000, 1024, INTAKE_BATCH),
        ("tracking: ids, batches of 50", "ids", Behaviour::Healthy, 3000, 1024, INTAKE_BATCH),
        ("that, with LogLevel=warn", "ids", Behaviour::Healthy, 3000, 1024, INTAKE_BATCH),
        ("tracking: failures", "failures", Behaviour::Healthy, 2000, 1024, default_batch()),
        ("10% fail once", "status", Behaviour::Flaky, 2000, 1024, default_batch()),
        ("100 KB", "status", Behaviour::Healthy, 500, 100 * 1024, default_batch()),
    ] {
        let setup = &Setup { warnings_only: name.ends_with("LogLevel=warn"), ..setup.clone() };
        let (count, endpoint) = (setup.count(count), Endpoint::start(behaviour).await?);
        let cloud =
            Cloud::start(&[workload::channel("orders", &endpoint.url, workload::quick_retries(tracking))]).await?;
        let bodies: Vec<_> = (0..count).map(|number| workload::message("orders", number, bytes)).collect();
        cloud.messaging().produce(&bodies, batch.min(10));
        cloud.take_units();
        let mut functions = Functions::start(setup, &cloud, batch).await?;
        functions.run(&cloud, || endpoint.seen().accepted.len() == count).await?;
        endpoint.check_each_came_once(count)?;
        let requests = cloud.messaging().requests;
        let bytes_out = endpoint.seen().requests * (bytes + BYTES_AROUND_A_BODY);
        bills.push(Counted {
            units: cloud.take_units(),
            requests,
            used: functions.used()?,
            bytes_out,
            times: 1e6 / count as f64,
        });
        header.push(name);
    }
    let row =
        |name: String, cell: &dyn Fn(&Counted) -> String| [name].into_iter().chain(bills.iter().map(cell)).collect();
    let mut rows: Vec<Vec<_>> = Vec::new();
    for (n, (name, ..)) in bills[0].items(MEMORY_MB).into_iter().enumerate() {
        rows.push(row(name.into(), &|bill| cell(bill.items(MEMORY_MB)[n].1, bill.items(MEMORY_MB)[n].2)));
    }
    for memory_mb in [MEMORY_MB, 128.0, 256.0, 1024.0] {
        rows.push(row(format!("total at {memory_mb} MB; ms an invocation"), &|bill| {
            let each = bill.billed_seconds(memory_mb) / bill.times / bill.used.invocations as f64;
            format!("${:.2}; {:.0}", bill.total(memory_mb), each * 1000.0)
        }));
    }
    report::table(&format!("A million deliveries at {MEMORY_MB} MB"), &header, rows);
    idle_month(setup).await
}

async fn idle_month(setup: &Setup) -> Result<()> {
    const SWEEPS: usize = 20;
    let endpoint = Endpoint::start(Behaviour::Healthy).await?;
    let cloud = Cloud::start(&[workload::channel("orders", &endpoint.url, json!({}))]).await?;
    cloud.take_units();
    let mut sweep = FunctionInstance::start(setup, "sweep", &cloud).await?;
    for _ in 0..SWEEPS {
        sweep.invoke("{}".into(), TIMEOUT).await?;
    }
    let (requests, times) = (cloud.messaging().requests, MINUTES_A_MONTH / SWEEPS as f64);
    let sweeps = Counted { units: cloud.take_units(), requests, used: sweep.used()?, bytes_out: 0, times };
    let items = sweeps.items(MEMORY_MB).into_iter().filter(|(_, amount, _)| *amount > 0.0);
    let mut items: Vec<_> = items.map(|(name, amount, price)| (format!("the sweep's {name}"), amount, price)).collect();
    let in_template = |text: &str| TEMPLATE.matches(text).count() as f64;
    // A stack has no source and no API unless it asks for them.
    let watched = in_template("MetricName:") - in_template("LossAlarm:") - in_template("- Id: api");
    items.extend([
        ("empty receives (on paper)".into(), EMPTY_RECEIVES_A_MINUTE * MINUTES_A_MONTH, SQS_REQUEST),
        ("metrics that alarms watch".into(), watched, ALARM_METRIC),
        ("dashboards".into(), in_template("AWS::CloudWatch::Dashboard"), DASHBOARD),
    ]);
    let total: f64 = items.iter().map(|(_, amount, price)| amount * price).sum();
    let rows = items.into_iter().map(|(name, amount, price)| vec![name, cell(amount, price)]);
    let totals = [("total", total), ("with EnableDashboard=false", total - DASHBOARD)];
    report::table(
        "An idle month",
        &["", "amount"],
        rows.chain(totals.map(|(name, sum)| vec![name.into(), format!("${sum:.2}")])),
    );
    Ok(())
}
