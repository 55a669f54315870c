//! An operator who has the AWS console and not our command line.

use serde_json::{Value, json};

use crate::{
    rig::{Aws, Build, Endpoint, Reply, System, text, until},
    scenarios::{assert_has, assert_says, each},
};

fn with_dead_letters(count: usize) -> (System, Endpoint, Vec<String>) {
    let (system, endpoint) = (System::deployed(Build::Released), Endpoint::answering(|_| Reply::status(404)));
    system.add_channel("orders", &endpoint, json!({}));
    let ids = system.publish_many("evt", "orders", count);
    endpoint.await_requests(count);
    system.await_list("dead list", count);
    (system, endpoint, ids)
}

#[test]
#[ignore = "needs LocalStack"]
fn test_events_show_list_and_replay_dead_letters() {
    let (system, endpoint, ids) = with_dead_letters(4);
    let invoke = |event: Value| Aws::get().invoke(&system.output("DeadLetterFunction"), event);
    let filter = json!({"tenant": system.tenant, "channel": "orders", "since": "1h"});

    let listed = invoke(json!({"list": filter})).unwrap();
    assert_eq!(each(listed.as_array().unwrap(), "last_error"), ["HTTP 404"; 4]);
    assert_has(
        &invoke(json!({"show": ids[0]})).unwrap(),
        json!({"message_id": "evt-0", "activity": {"text": "hello"}}),
    );
    let refusal = invoke(json!({"key1": "value1"})).unwrap_err();
    assert_says(&text(&refusal["errorMessage"]), "replay_all");
    assert_eq!(refusal["errorType"], "Refused");

    endpoint.mend();
    assert_eq!(invoke(json!({"replay": [ids[0]], "by": "on call"})).unwrap()[0]["replayed"], true);
    assert_eq!(system.await_status(&ids[0], "sent")["last_replay"]["by"], "on call");
    assert_eq!(invoke(json!({"replay": [ids[0]]})).unwrap()[0]["replayed"], false);

    let job = invoke(json!({"replay_all": filter})).unwrap();
    let job = until("the job to finish", || invoke(json!({"job": job["id"]})).unwrap(), |job| job["finished"] == true);
    assert_eq!(job["tally"]["done"], 3);
    system.await_list("deliveries list --status sent", 4);
    endpoint.assert_accepted_once(&ids);
}

#[test]
#[ignore = "needs LocalStack"]
fn the_dead_letters_index_reads_as_a_plain_table() {
    let (system, endpoint, ids) = with_dead_letters(1);
    let rows = || {
        let scan = json!({"TableName": system.output("DeliveriesTable"), "IndexName": "dead-letters"});
        let items = Aws::get().dynamodb("Scan", scan)["Items"].as_array().unwrap().clone();
        items.into_iter().filter(|item| item["tenant"]["S"] == system.tenant).collect::<Vec<_>>()
    };

    let [row] = rows().try_into().unwrap();
    let plain = json!({
        "id": {"S": ids[0]},
        "channel": {"S": "orders"},
        "reason": {"S": "rejected"},
        "last_error": {"S": "HTTP 404"},
        "attempts": {"N": "1"},
        "failed_at": {"S": text(&system.show(&ids[0])["failed_at"])},
        "activity_start": {"S": r#"{"text":"hello"}"#},
    });
    assert_has(&row, plain);
    assert_eq!(row["detail"], Value::Null, "the engine's own state is not for reading");

    let stored = Aws::get().dynamodb(
        "GetItem",
        json!({"TableName": system.output("ActivitiesTable"), "Key": {"activity_key": row["activity_key"], "part": {"N": "0"}}}),
    );
    let mut attributes = stored["Item"].as_object().unwrap().values();
    assert!(attributes.any(|value| value["S"] == r#"{"text":"hello"}"#), "{stored}");

    endpoint.mend();
    system.cli.run(&format!("dead replay {}", ids[0])).ok();
    until("the row to leave the index", rows, Vec::is_empty);
}
