//! Scripts that run away, starve or lose their process, in a real `doorstep dev` that is watched from outside.

use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::rig::{Endpoint, System, message, text, until};

/// The engine does not look at its limit during a search, and seldom between two.
const RUNAWAY: &str = r#"const s="a".repeat(8e6);for(;;)s.indexOf("ab")"#;
const HALTED: &str = "halted: middleware crashed: script: exceeded the time limit of 1s";

/// A `dev` whose process id is known. It has a secret, and a descriptor that a child would inherit.
struct Dev(Child);

impl Dev {
    fn start(system: &System) -> Self {
        let line = r#"exec "$0" --data-dir data dev --listen 127.0.0.1:0 7>inherited"#;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", line, env!("CARGO_BIN_EXE_test-build")]).current_dir(system.cli.path(""));
        command.env_clear().env("AWS_EC2_METADATA_DISABLED", "true").env("SHOP_TOKEN", "s3cret");
        Self(command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }

    fn workers(&self) -> Vec<String> {
        output("pgrep", &["-P", &self.0.id().to_string()]).lines().map(String::from).collect()
    }

    /// Its one worker, which has just run a script and now waits for the next.
    fn idle_worker(&self, system: &System) -> String {
        system.await_status(&system.publish_one("first", "good", "hi"), "sent");
        let [worker] = self.workers().try_into().expect("one worker");
        worker
    }
}

impl Drop for Dev {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

fn output(program: &str, arguments: &[&str]) -> String {
    String::from_utf8(Command::new(program).args(arguments).output().unwrap().stdout).unwrap()
}

/// `Z` or nothing once it has ended.
fn state(process: &str) -> Option<char> {
    output("ps", &["-o", "stat=", "-p", process]).trim().chars().next()
}

fn signal(name: &str, process: &str) {
    assert!(Command::new("sh").args(["-c", &format!("kill -{name} {process}")]).status().unwrap().success());
}

/// One tenant, with the channels `good` and `runaway`.
fn start() -> (System, Endpoint, Dev) {
    let (system, endpoint) = (System::stopped(), Endpoint::healthy());
    for (id, body) in [("good", "return {text: a.text.toUpperCase()}"), ("runaway", RUNAWAY)] {
        let step = json!({"type": "script", "source": format!("function transform(a) {{ {body} }}")});
        system.add_channel(id, &endpoint, json!({"transformations": [step]}));
    }
    let dev = Dev::start(&system);
    (system, endpoint, dev)
}

fn halted(system: &System) -> Vec<Value> {
    system.cli.json("dead list")
}

#[test]
fn a_runaway_script_is_halted_and_nothing_of_it_runs_on() {
    let (system, _endpoint, dev) = start();
    system.publish_many("evt", "runaway", 4);
    for letter in system.await_list("dead list", 4) {
        assert_eq!(text(&letter["last_error"]), HALTED);
    }
    assert_eq!(dev.workers(), [""; 0]);
    let used = || output("ps", &["-o", "time=", "-p", &dev.0.id().to_string()]);
    let busy = || {
        let before = used();
        std::thread::sleep(std::time::Duration::from_secs(2));
        used() != before
    };
    until("dev to use no processor time", busy, |busy| !busy);
}

#[test]
fn a_good_script_passes_a_backlog_of_runaway_ones() {
    let (system, endpoint, dev) = start();
    system.publish_many("bad", "runaway", 150);
    until("the first halt", || halted(&system), |letters| !letters.is_empty());

    let ids = system.publish(&(0..20).map(|n| message(&format!("good-{n}"), "good", "hi")).collect::<Vec<_>>());
    let requests = endpoint.await_requests(ids.len());
    assert!(halted(&system).len() < 75, "the good ones waited for the backlog");
    assert!(requests.iter().all(|request| request.body == r#"{"text":"HI"}"#));
    for sent in system.await_list("deliveries list --status sent", ids.len()) {
        assert_eq!(sent["attempts"], 1);
    }
    assert!((1..=8).contains(&dev.workers().len()), "{:?}", dev.workers());
}

#[test]
fn a_script_that_gets_no_processor_is_retried() {
    let (system, _endpoint, dev) = start();
    let worker = dev.idle_worker(&system);
    signal("STOP", &worker);
    let sent = system.await_status(&system.publish_one("second", "good", "hi"), "sent");
    assert_eq!((&sent["attempts"], state(&worker)), (&json!(2), None));
}

#[test]
fn a_worker_is_reused_and_its_death_while_idle_costs_no_attempt() {
    let (system, _endpoint, dev) = start();
    let worker = dev.idle_worker(&system);
    system.await_status(&system.publish_one("second", "good", "hi"), "sent");
    assert_eq!(dev.workers(), [worker.as_str()]);

    signal("KILL", &worker);
    assert_eq!(system.await_status(&system.publish_one("third", "good", "hi"), "sent")["attempts"], 1);
}

#[test]
fn workers_end_when_dev_is_killed() {
    for busy in [false, true] {
        let (system, _endpoint, dev) = start();
        let mut workers = vec![dev.idle_worker(&system)];
        if busy {
            system.publish_many("bad", "runaway", 150);
            // A second one is started only while the first has a script.
            workers = until("scripts to run", || dev.workers(), |workers| workers.len() > 1);
        }
        drop(dev);
        for worker in workers {
            until("the worker to end", || state(&worker), |state| matches!(state, None | Some('Z')));
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_worker_has_none_of_the_environment_or_the_descriptors_of_dev() {
    use std::fs;

    let (system, _endpoint, dev) = start();
    let worker = dev.idle_worker(&system);
    assert!(fs::read_link(format!("/proc/{}/fd/7", dev.0.id())).unwrap().ends_with("inherited"));

    assert_eq!(fs::read_to_string(format!("/proc/{worker}/environ")).unwrap(), "DOORSTEP_SCRIPT_WORKER=1\0");
    let open = fs::read_dir(format!("/proc/{worker}/fd")).unwrap().map(|fd| fs::read_link(fd.unwrap().path()).unwrap());
    let kinds: Vec<String> = open.map(|to| to.to_str().unwrap().split(':').next().unwrap().into()).collect();
    // The second socket is a copy of the first, which leads to `dev`.
    assert_eq!(kinds, ["socket", "/dev/null", "/dev/null", "socket"]);
}
