//! The two stacks that the tests share on LocalStack. Each is deployed when a test first needs it.

use std::{
    any::Any,
    path::Path,
    process::Command,
    sync::{LazyLock, Mutex, PoisonError, RwLock},
};

use serde_json::{Value, json};

use super::{Aws, MAX_DELAY_SECONDS, cli::TEST_BUILD, text};

/// The name of the SNS topic, and the `source` of the EventBridge events, that the released stack takes in.
pub const SOURCE: &str = "shop";

#[derive(Clone, Copy)]
pub enum Build {
    /// The bootstraps of `make build`.
    Released,
    /// With the test build's middleware in `first-attempt` and `retry`.
    Extended,
}

pub struct Stack {
    pub name: String,
    outputs: Value,
}

/// A test's turn on a stack, until it is dropped.
pub type Turn = Box<dyn Any>;

impl Build {
    pub(super) fn turn(self, alone: bool) -> Turn {
        static TURNS: [RwLock<()>; 2] = [const { RwLock::new(()) }; 2];
        let turns = &TURNS[self as usize];
        match alone {
            true => Box::new(turns.write().unwrap_or_else(PoisonError::into_inner)),
            false => Box::new(turns.read().unwrap_or_else(PoisonError::into_inner)),
        }
    }

    pub(super) fn stack(self) -> &'static Stack {
        static STACKS: [LazyLock<Stack>; 2] = [LazyLock::new(Stack::released), LazyLock::new(Stack::extended)];
        &STACKS[self as usize]
    }
}

fn ctl(arguments: &[impl AsRef<std::ffi::OsStr>]) -> String {
    let program = Path::new(env!("CARGO_MANIFEST_DIR")).join("../localstack/ctl");
    let output = Command::new(program).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

impl Stack {
    fn released() -> Self {
        Aws::get().sns("CreateTopic", &[("Name", SOURCE)]);
        let arguments = [
            format!("--parameter=SourceTopicArn={}", Aws::arn("sns", SOURCE)),
            "--parameter=SourceEventBusName=default".into(),
            format!("--parameter=SourceEventPattern={}", json!({"source": [SOURCE]})),
            format!("--parameter=AllowedQueues={}", Aws::arn("sqs", "customer-*")),
            format!("--parameter=AllowedTopics={}", Aws::arn("sns", "customer-*")),
            format!("--parameter=AllowedEventBuses={}", Aws::arn("events", "event-bus/customer-*")),
            format!("--parameter=AllowedSenders={}", Aws::arn("ses", "identity/shop.test")),
            "--parameter=VisibilityTimeoutSeconds=20".into(),
        ];
        Self::deploy("released", &arguments)
    }

    /// A killed batch comes back soon, and often enough to outlast its leases.
    fn extended() -> Self {
        let arguments = [
            format!("--only-bootstrap=first-attempt={TEST_BUILD}"),
            format!("--only-bootstrap=retry={TEST_BUILD}"),
            "--parameter=VisibilityTimeoutSeconds=5".into(),
            "--parameter=MaxReceiveCount=50".into(),
        ];
        Self::deploy("extended", &arguments)
    }

    fn deploy(kind: &str, own: &[String]) -> Self {
        // When LocalStack creates two stacks at once, one can fail with no reason given.
        static DEPLOYING: Mutex<()> = Mutex::new(());
        let _deploying = DEPLOYING.lock().unwrap_or_else(PoisonError::into_inner);
        // A LocalStack that was already running may hold the stacks of an earlier run.
        let name = format!("{kind}-{}", std::process::id());
        let common = [
            "deploy".into(),
            format!("--stack={name}"),
            format!("--parameter=MaxDelaySeconds={MAX_DELAY_SECONDS}"),
            "--parameter=SweepGraceSeconds=10".into(),
            "--parameter=LogLevel=debug".into(),
        ];
        Self { name, outputs: serde_json::from_str(&ctl(&[&common, own].concat())).unwrap() }
    }

    pub fn output(&self, name: &str) -> String {
        text(&self.outputs[name])
    }

    /// What its functions have written, up to their last finished invocations.
    pub(super) fn logs(&self) -> String {
        let state = std::env::var("DOORSTEP_LOCALSTACK_DIR").expect("the exports of `localstack/ctl env`");
        let files = std::fs::read_dir(Path::new(&state).join("function-logs")).unwrap().map(Result::unwrap);
        files
            .filter(|file| file.file_name().to_string_lossy().starts_with(&format!("{}-", self.name)))
            .map(|file| String::from_utf8_lossy(&std::fs::read(file.path()).unwrap()).into_owned())
            .collect()
    }
}

/// DynamoDB is away until this is dropped. Its maker must have the released stack alone.
pub struct Outage {
    _other_stack: Turn,
}

impl Outage {
    pub fn begin() -> Self {
        let outage = Self { _other_stack: Build::Extended.turn(true) };
        ctl(&["dynamodb", "stop"]);
        outage
    }
}

impl Drop for Outage {
    fn drop(&mut self) {
        ctl(&["dynamodb", "start"]);
    }
}
