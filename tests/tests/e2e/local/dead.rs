//! `doorstep dead`: finding dead letters, and replaying, discarding and exporting them.

use serde_json::{Value, json};

use crate::{
    rig::{Endpoint, Reply, System, channel, message, text},
    scenarios::{assert_has, assert_says, attempts, each},
};

/// An endpoint that answers with the status in the activity's text, behind the channels `orders` and `refunds`.
fn failing_as_told() -> (System, Endpoint) {
    let endpoint = Endpoint::answering(|request| Reply::status(text(&request.json()["text"]).parse().unwrap()));
    let system = System::embedded();
    let channels = ["orders", "refunds"].map(|id| channel(id, &endpoint, attempts(1)));
    system.apply(json!({"channels": channels}));
    (system, endpoint)
}

/// Thirty dead letters, of which only the oldest two say 404. Answers those two.
fn thirty() -> (System, Endpoint, Vec<String>) {
    let (system, endpoint) = failing_as_told();
    let oldest = system.publish(&["old-1", "old-2"].map(|id| message(id, "orders", "404")));
    system.await_list("dead list", 2);
    let newer = |n: usize| message(&format!("new-{n}"), if n < 20 { "orders" } else { "refunds" }, "503");
    system.publish(&(0..28).map(newer).collect::<Vec<_>>());
    system.await_list("dead list", 30);
    (system, endpoint, oldest)
}

/// Follows the cursors that the command gives, five at a time.
fn paged(system: &System, command: &str) -> Vec<Value> {
    let (mut all, mut from) = (Vec::new(), String::new());
    loop {
        let ran = system.cli.run(&format!("--json {command} --limit 5 {from}"));
        let next = ran.err.find("--cursor").map(|at| ran.err[at..].to_string());
        let page = ran.lines();
        assert!(page.len() <= 5 && all.len() <= 30);
        all.extend(page);
        let Some(next) = next else { return all };
        from = next;
    }
}

#[test]
fn filters_cursors_and_the_summary_find_what_failed() {
    let (system, _, _) = thirty();
    let all = system.cli.json("dead list");
    assert!(all.is_sorted_by(|a, b| text(&a["failed_at"]) >= text(&b["failed_at"])));
    assert_eq!(paged(&system, "dead list"), all);
    assert_eq!(paged(&system, "dead list --error 404"), all[28..]);
    assert_eq!(paged(&system, "deliveries list"), system.cli.json("deliveries list"));

    let turn = text(&all[28]["failed_at"]);
    for (filters, count) in [
        ("--channel refunds", 8),
        ("--reason exhausted", 28),
        ("--channel orders --reason exhausted", 20),
        ("--error http", 30),
        ("--message-id new-7", 1),
        ("--since 1h", 30),
        ("--until 1h", 0),
        ("--since 2001-01-01", 30),
        (&format!("--until {turn}"), 2),
    ] {
        assert_eq!(system.cli.json(&format!("dead list {filters}")).len(), count, "{filters}");
    }
    assert_eq!(system.operator.json("dead list").len(), 30);
    system.operator.run("--tenant other dead list").fails_with(&["there is no tenant `other`"]);
    system.operator.run("--tenant other keys create").ok();
    assert_eq!(system.operator.json("--tenant other dead list").len(), 0);
    system.operator.run(&format!("--tenant other dead show {}", text(&all[0]["id"]))).fails_with(&["no delivery"]);

    let causes = system.cli.json("dead summary");
    assert_eq!(each(&causes, "count"), [20, 8, 2]);
    assert_has(&causes[2], json!({"channel": "orders", "reason": "rejected", "error": "HTTP 404"}));
    assert_says(&system.cli.run("dead summary").ok(), "HTTP 503");
    assert_eq!(system.cli.run("dead list").ok().lines().count(), 31);
}

#[test]
fn a_bulk_replay_asks_first_and_takes_each_match_once() {
    let (system, endpoint, oldest) = thirty();
    endpoint.mend();
    assert_says(&system.cli.run("dead replay --all --error 404 --dry-run").ok(), "would replay 2 dead letters");
    system.cli.feed("dead replay --all --error 404", "n\n").fails_with(&["Really replay 2 dead letters?"]);
    assert_eq!(system.cli.json("dead list").len(), 30);

    system.cli.with_variable("USER", "oncall").feed("dead replay --all --error 404", "y\n").ok();
    system.await_list("deliveries list --status sent", 2);
    endpoint.assert_accepted_once(&oldest);
    assert_eq!(system.show(&oldest[0])["last_replay"]["by"], "oncall");
    system.cli.run(&format!("dead replay {}", oldest[0])).fails_with(&["sent"]);

    let cli = &system.cli;
    let replayed = std::thread::scope(|scope| {
        let operators = [(); 2].map(|()| scope.spawn(|| cli.one("dead replay --all --yes --rate 40")));
        operators.map(|operator| operator.join().unwrap()["replayed"].as_u64().unwrap())
    });
    assert_eq!(replayed.iter().sum::<u64>(), 28);
    let sent = system.await_list("deliveries list --status sent", 30);
    assert_eq!(each(&sent, "replays"), [1; 30]);
    endpoint.assert_accepted_once(&each(&sent, "id").iter().map(text).collect::<Vec<_>>());
}

#[test]
fn what_dies_again_during_a_replay_is_not_picked_up_by_it() {
    let (system, endpoint, _) = thirty();
    assert_eq!(system.cli.one("dead replay --all --yes --rate 20")["replayed"], 30);

    endpoint.await_requests(60);
    assert_eq!(each(&system.await_list("dead list", 30), "replays"), [1; 30]);
}

#[test]
fn discard_deletes_only_what_is_named_or_matches() {
    let (system, _, oldest) = thirty();
    let sent = system.publish_one("fine", "orders", "200");
    system.await_status(&sent, "sent");

    for (arguments, words) in [("--channel refunds", "<ID|--all>"), (&format!("--all {sent}"), "cannot be used with")] {
        let ran = system.cli.run(&format!("dead discard {arguments}"));
        assert!(ran.code == Some(2) && ran.err.contains(words), "{ran:?}");
    }
    system.cli.run("dead discard --all --channel refunds").fails_with(&["not confirmed"]);
    assert_eq!(system.cli.one("dead discard --all --channel refunds --yes")["discarded"], 8);
    system.cli.run(&format!("dead discard {} {sent}", oldest[0])).fails_with(&["1 of 2"]);
    system.cli.run(&format!("dead show {}", oldest[0])).fails_with(&["no delivery"]);
    assert_eq!(each(&system.cli.json("dead list"), "channel"), ["orders"; 21]);
    assert_eq!(system.show(&sent)["status"], "sent");
}

#[test]
fn an_export_publishes_as_duplicates_or_with_new_ids_as_new_deliveries() {
    let (system, endpoint) = failing_as_told();
    let activities = [r#"{"text":"400", "n":1.10,"a":"\u00e9"}"#, "{\n  \"text\": \"400\"\n}"];
    let ids = system.publish(&activities.map(|activity| format!(r#"{{"channel":"orders","activity":{activity}}}"#)));
    system.await_list("dead list", 2);
    endpoint.mend();

    let export = system.cli.run("dead export").ok();
    assert_eq!(export.lines().count(), 2);
    system.operator.feed("publish", &export).ok();
    system.await_logged("duplicate", &ids[0], 1);
    // A line cannot hold the other's line breaks, but its JSON is the same.
    system.await_logged("duplicate", &ids[1], 1);
    assert_eq!(endpoint.requests().len(), 2);

    system.operator.feed("publish", &system.cli.run("dead export --new-ids").ok()).ok();
    system.await_list("deliveries list --status sent", 2);
    let again = endpoint.requests().split_off(2);
    assert!(again.iter().all(|request| !ids.contains(&request.id)));
    assert!(again.iter().any(|request| request.body == activities[0]), "{again:?}");
    assert_eq!(system.cli.json("dead list").len(), 2);
}

#[test]
fn a_csv_export_holds_no_formula_and_keeps_its_cells_apart() {
    let system = System::embedded();
    let ids = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "a,\"b\"\nc"];
    system.publish(&ids.map(|id| message(id, "nowhere", "one, \"two\"")));
    system.await_list("dead list", ids.len());

    let export = system.cli.run("dead export --format csv").ok();
    let rows: Vec<std::collections::HashMap<String, String>> =
        csv::Reader::from_reader(export.as_bytes()).deserialize().map(Result::unwrap).collect();
    let mut cells: Vec<_> = rows.iter().map(|row| row["message_id"].as_str()).collect();
    cells.sort();
    assert_eq!(cells, ["'\t=1", "' =1", "'+1", "'-1", "'=1+1", "'@SUM(A1)", "a,\"b\"\nc"]);
    assert!(
        rows.iter().all(|row| row["activity"] == r#"{"text":"one, \"two\""}"# && row["reason"] == "unknown_channel")
    );
}

#[test]
fn a_replay_that_says_what_it_saw_acts_once_and_sending_again_has_its_own_command() {
    let (system, endpoint) = failing_as_told();
    system.add_channel("orders", &endpoint, json!({"tracking": "full"}));
    let id = system.publish_one("evt", "orders", "400");
    let seen = text(&system.await_status(&id, "failed")["updated_at"]);
    assert!(system.cli.run(&format!("dead show {id}")).ok().contains(&seen));
    endpoint.mend();
    system.cli.run(&format!("deliveries send-again {id}")).fails_with(&["only what was sent can be sent again"]);
    system.cli.run(&format!("dead replay --all --yes --seen {seen}")).fails_with(&["exactly one id"]);
    system.cli.run(&format!("dead replay {id} --seen {seen}")).ok();
    system.await_status(&id, "sent");
    system.cli.run(&format!("dead replay {id} --seen {seen}")).fails_with(&["has changed since it was shown"]);
    system.cli.run(&format!("dead replay {id}")).fails_with(&["sent"]);
    system.cli.run(&format!("deliveries send-again {id}")).ok();
    system.await_status(&id, "sent");
    assert_eq!(endpoint.requests().len(), 3);
}
