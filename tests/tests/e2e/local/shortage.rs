//! A real `doorstep dev` that may open few files.

use std::{process::Command, time::Duration};

use serde_json::json;

use crate::rig::{Endpoint, Process, Reply, System, channel, message};

#[test]
fn with_256_descriptors_healthy_channels_lose_no_attempt_and_stay_closed() {
    let endpoints = Vec::from_iter((0..20).map(|_| {
        Endpoint::answering(|_| {
            std::thread::sleep(Duration::from_millis(100));
            Reply::status(200)
        })
    }));
    let system = System::stopped();
    let channels = endpoints.iter().enumerate().map(|(n, endpoint)| channel(&format!("c{n}"), endpoint, json!({})));
    system.apply(json!({"channels": Vec::from_iter(channels)}));
    system.publish(&Vec::from_iter((0..1000).map(|n| message(&n.to_string(), &format!("c{}", n % 20), "hi"))));

    let mut command = Command::new("/bin/sh");
    let line = r#"ulimit -n 256 && exec "$0" --data-dir data --json dev --listen 127.0.0.1:0"#;
    command.args(["-c", line, env!("CARGO_BIN_EXE_test-build")]).current_dir(system.cli.path(""));
    command.env_clear().env("AWS_EC2_METADATA_DISABLED", "true");
    command.stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::piped());
    let dev = Process::start(command);
    endpoints.iter().for_each(|endpoint| drop(endpoint.await_requests(50)));
    let sent = system.await_list("deliveries list --status sent", 1000);
    assert!(sent.iter().all(|delivery| delivery["attempts"] == 1));
    assert!(!dev.output().contains("channel.opened") && !dev.output().contains("not_started"));
}
