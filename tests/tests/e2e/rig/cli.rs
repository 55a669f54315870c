//! The `doorstep` command, run in a directory of its own and with none of the caller's environment.

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{Arc, LazyLock},
};

use serde_json::Value;
use tempfile::TempDir;

use super::{Endpoint, Process, Reply};

pub const TEST_BUILD: &str = env!("CARGO_BIN_EXE_test-build");

#[derive(Clone)]
pub struct Cli {
    dir: Arc<TempDir>,
    options: String,
    variables: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Ran {
    pub arguments: String,
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Cli {
    /// With no options, so that it uses `.doorstep` in its directory.
    pub fn new() -> Self {
        static NO_AWS: LazyLock<Endpoint> = LazyLock::new(|| Endpoint::answering(|_| Reply::status(400)));
        Self { dir: Arc::new(TempDir::new().unwrap()), options: String::new(), variables: Vec::new() }
            .with_variable("AWS_ENDPOINT_URL", &NO_AWS.url(""))
            .with_variable("AWS_REGION", "us-east-1")
            .with_variable("AWS_ACCESS_KEY_ID", "test")
            .with_variable("AWS_SECRET_ACCESS_KEY", "test")
            .with_variable("AWS_EC2_METADATA_DISABLED", "true")
    }

    pub fn with(&self, options: &str) -> Self {
        Self { options: format!("{} {options}", self.options), ..self.clone() }
    }

    pub fn with_variable(&self, name: &str, value: &str) -> Self {
        let mut next = self.clone();
        next.variables.push((name.into(), value.into()));
        next
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    /// Arguments are split at spaces.
    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(TEST_BUILD);
        command.args(self.options.split_whitespace()).args(arguments.split_whitespace());
        command.current_dir(self.dir.path()).env_clear().env("HOME", self.dir.path()).envs(self.variables.clone());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Its standard error, when its output goes to a pipe whose reader has gone.
    pub fn errors_with_no_reader(&self, arguments: &str) -> String {
        let (_, writer) = std::io::pipe().unwrap();
        String::from_utf8(self.command(arguments).stdout(writer).output().unwrap().stderr).unwrap()
    }

    pub fn start(&self, arguments: &str) -> Process {
        Process::start(self.command(arguments))
    }

    pub fn run(&self, arguments: &str) -> Ran {
        self.feed(arguments, "")
    }

    pub fn feed(&self, arguments: &str, input: &str) -> Ran {
        let mut child = self.command(arguments).spawn().unwrap();
        let mut pipe = child.stdin.take().unwrap();
        let output = std::thread::scope(|scope| {
            // A command that refuses its input stops reading it.
            scope.spawn(move || pipe.write_all(input.as_bytes()).ok());
            child.wait_with_output().unwrap()
        });
        let (out, err) = (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
        Ran { arguments: arguments.into(), code: output.status.code(), out, err }
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Vec<Value> {
        self.run(&format!("--json {arguments}")).lines()
    }

    #[track_caller]
    pub fn one(&self, arguments: &str) -> Value {
        let [only] = self.json(arguments).try_into().expect("one line");
        only
    }
}

impl Ran {
    /// Standard output, of a command that must have succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "`doorstep {}` failed: {}", self.arguments, self.err);
        self.out
    }

    #[track_caller]
    pub fn lines(self) -> Vec<Value> {
        self.ok().lines().map(|line| serde_json::from_str(line).expect("a line of JSON")).collect()
    }

    /// The command must have failed with an error that holds each of `parts`.
    #[track_caller]
    pub fn fails_with(self, parts: &[&str]) -> Self {
        assert_eq!(self.code, Some(1), "{self:?}");
        for part in parts {
            assert!(self.err.contains(part), "`doorstep {}` does not say `{part}`: {}", self.arguments, self.err);
        }
        self
    }
}
