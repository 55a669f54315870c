//! Losing the retry queue, DynamoDB, or the process.

use doorstep_aws::SystemClock;
use doorstep_core::store::ports::Clock;
use serde_json::{Value, json};

use crate::{
    rig::{Aws, Build, Endpoint, Outage, Reply, System, text, time, until},
    scenarios::{attempts, each, fatal_payload},
};

#[test]
#[ignore = "needs LocalStack"]
fn after_a_purge_of_the_retry_queue_the_sweep_finishes_every_delivery() {
    let system = System::deployed_alone(Build::Released);
    let endpoint = Endpoint::answering(|_| Reply::status(503));
    system.add_channel("orders", &endpoint, attempts(100));
    let ids = system.publish_many("evt", "orders", 8);
    for id in &ids {
        system.await_logged("ticket", id, 1);
    }

    // A ticket that a function is holding begets another, so one purge may not be the end of them.
    let purge = || {
        Aws::get().sqs("PurgeQueue", json!({"QueueUrl": system.output("RetryQueueUrl")}));
        system.cli.json("deliveries list")
    };
    let overdue = |delivery: &Value| {
        let due = &delivery["next_attempt_at"];
        due.is_string() && SystemClock.now().since(time(due)).as_secs() >= 5
    };
    until("every retry to be overdue", purge, |all| all.len() == ids.len() && all.iter().all(overdue));
    endpoint.mend();

    until("the sweep", || endpoint.accepted(), |accepted| accepted.len() == ids.len());
    system.await_list("deliveries list --status sent", ids.len());
    endpoint.assert_accepted_once(&ids);
    system.await_metric("deliveries.swept");
}

/// Makes SQS give up on a message within seconds rather than many minutes, until this is dropped.
struct Impatience(Vec<(String, Value)>);

impl Impatience {
    fn of(system: &System) -> Self {
        let hurry = |output| {
            let (aws, url) = (Aws::get(), system.output(output));
            let names = ["VisibilityTimeout", "RedrivePolicy"];
            let before =
                aws.sqs("GetQueueAttributes", json!({"QueueUrl": url, "AttributeNames": names}))["Attributes"].take();
            let mut redrive: Value = serde_json::from_str(&text(&before["RedrivePolicy"])).unwrap();
            redrive["maxReceiveCount"] = 1.into();
            let attributes = json!({"VisibilityTimeout": "2", "RedrivePolicy": redrive.to_string()});
            aws.sqs("SetQueueAttributes", json!({"QueueUrl": url, "Attributes": attributes}));
            (url, before)
        };
        Self(["IntakeQueueUrl", "RetryQueueUrl", "DeadLetterQueueUrl"].map(hurry).into())
    }
}

impl Drop for Impatience {
    fn drop(&mut self) {
        for (url, before) in &self.0 {
            Aws::get().sqs("SetQueueAttributes", json!({"QueueUrl": url, "Attributes": before}));
        }
    }
}

#[test]
#[ignore = "needs LocalStack"]
fn after_dynamodb_has_been_away_everything_ends_sent_or_dead() {
    let system = System::deployed_alone(Build::Released);
    let endpoint = Endpoint::answering(|_| Reply::status(503));
    system.add_channel("orders", &endpoint, attempts(100));
    let waiting = system.publish_many("before", "orders", 3);
    for id in &waiting {
        system.await_logged("ticket", id, 1);
    }

    let (outage, impatience) = (Outage::begin(), Impatience::of(&system));
    let arriving = system.publish_many("during", "orders", 3);
    let ours = || {
        let all = system.operator.json("quarantine list").into_iter();
        all.filter(|one| one["kind"] == "message" && text(&one["body"]).contains("during-")).count()
    };
    until("the messages in quarantine", ours, |&count| count == arriving.len());
    assert_eq!(ours(), arriving.len(), "listing must leave them there");
    drop((impatience, outage));
    endpoint.mend();

    let drained = system.operator.one("quarantine drain");
    assert!(drained["left"] == 0 && drained["drained"].as_u64() >= Some(3), "{drained}");
    assert_eq!(ours(), 0);
    assert_eq!(each(&system.await_list("dead list", 3), "reason"), ["stranded"; 3]);
    // A ticket may have reached quarantine since.
    let sent = || {
        system.operator.one("quarantine drain");
        system.cli.json("deliveries list --status sent")
    };
    until("the waiting deliveries to be sent", sent, |sent| sent.len() == waiting.len());

    assert_eq!(system.cli.one("dead replay --all --reason stranded --yes")["replayed"], 3);
    system.await_list("deliveries list --status sent", 6);
    endpoint.assert_accepted_once(&[waiting, arriving].concat());
}

#[test]
#[ignore = "needs LocalStack"]
fn a_payload_that_kills_the_function_ends_as_a_dead_letter() {
    let system = System::deployed_alone(Build::Extended);
    fatal_payload::ends_as_a_dead_letter_and_its_batch_mates_are_sent(&system, || {});
    assert!(system.logs().contains("Runtime.ExitError"));
}
