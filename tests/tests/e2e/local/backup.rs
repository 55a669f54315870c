//! Copies of the data directory: under load, after a clean stop, and gone wrong.

use std::{
    collections::BTreeSet,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use serde_json::json;

use crate::{
    rig::{Endpoint, Reply, System, call, message, text, until},
    scenarios::{assert_says, attempts, each},
};

#[test]
fn a_backup_under_load_restores_and_what_was_accepted_before_it_is_then_sent_or_dead() {
    // Of the ids, a sixteenth are refused and a quarter fail at first.
    let endpoint = Endpoint::answering(|request| match request.id.chars().last().unwrap() {
        '0' => Reply::status(400),
        '1'..='4' if request.nth == 1 => Reply::status(503),
        _ => Reply::status(200),
    });
    let system = System::stopped();
    system.add_channel("orders", &endpoint, attempts(5));
    let (dev, key) = (system.dev(), text(&system.cli.one("keys create")["key"]));
    let (url, accepted, copied) = (dev.url(), Mutex::new(BTreeSet::new()), AtomicBool::new(false));
    let before = std::thread::scope(|scope| {
        scope.spawn(|| {
            for n in (0..1500).take_while(|_| !copied.load(Ordering::Relaxed)) {
                let (status, _) = call(&url, "POST /v1/messages", &key, &message(&format!("evt-{n}"), "orders", "hi"));
                assert_eq!(status, 202);
                accepted.lock().unwrap().insert(format!("evt-{n}"));
            }
        });
        // On a busy disk, a backup can fit inside one publish.
        let overlapping = (0..10).find_map(|_| {
            std::fs::remove_dir_all(system.cli.path("copy")).ok();
            let before = until("load", || accepted.lock().unwrap().clone(), |ids| ids.len() >= 200);
            system.operator.run("backup copy").ok();
            (accepted.lock().unwrap().len() > before.len()).then_some(before)
        });
        copied.store(true, Ordering::Relaxed);
        overlapping.expect("there was no load during any backup")
    });
    dev.kill();
    system.operator.run("backup copy").fails_with(&["not an empty directory"]);
    std::fs::remove_dir_all(system.cli.path("data")).unwrap();
    std::fs::rename(system.cli.path("copy"), system.cli.path("data")).unwrap();

    let _dev = system.dev();
    let ended = || system.cli.json("deliveries list --status sent,failed");
    let ended = until("all to end", ended, |all| before.is_subset(&each(all, "message_id").iter().map(text).collect()));
    let arrived = endpoint.accepted();
    for delivery in ended {
        let id = text(&delivery["id"]);
        assert_eq!((delivery["status"] == "sent", arrived.contains_key(&id)), (!id.ends_with('0'), !id.ends_with('0')));
    }
}

#[test]
fn after_a_clean_stop_the_two_files_alone_hold_everything() {
    let (system, endpoint) = (System::stopped(), Endpoint::healthy());
    let dev = system.dev();
    system.add_channel("orders", &endpoint, json!({}));
    system.await_status(&system.publish_one("evt-1", "orders", "sent"), "sent");
    dev.terminate();
    until("dev to end", || dev.ended(), Option::is_some);
    system.publish_one("evt-2", "orders", "queued");
    for file in std::fs::read_dir(system.cli.path("data")).unwrap().map(|entry| entry.unwrap().path()) {
        if file.extension().unwrap() != "sqlite" {
            std::fs::remove_file(file).unwrap();
        }
    }
    assert_eq!(each(&system.cli.json("deliveries list"), "message_id"), ["evt-1"]);
    assert_eq!(system.operator.one("status")["queues"][0]["ready"], 1);
}

#[test]
fn an_emptied_file_beside_a_full_one_is_an_error() {
    for name in ["tables.sqlite", "queues.sqlite"] {
        let system = System::stopped();
        system.publish_one("evt-1", "orders", "hi");
        system.cli.write(&format!("data/{name}"), "");
        for command in ["dead list", "dev --listen 127.0.0.1:0"] {
            system.operator.run(command).fails_with(&[name, "0 bytes", "restore"]);
        }
    }
}

#[test]
fn a_command_in_the_wrong_directory_says_where_it_made_a_new_one() {
    for command in ["status", "dead list", "publish"] {
        let system = System::stopped();
        let run = || system.operator.feed(command, &message("evt-1", "orders", "hi")).err;
        assert_says(&run(), &format!("no data directory at {}", system.cli.path("data").display()));
        assert_eq!(run(), "");
    }
    assert_eq!(System::stopped().cli.feed("apply -", "channels: []").err, "");
    System::stopped().cli.run("backup copy").fails_with(&["no data directory"]);
}
