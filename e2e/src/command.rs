//! Running a program in an environment that knows nothing of the developer's clusters.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fmt};

use crate::{Process, Scratch, Value, tools};

/// A command whose environment is only `PATH` and an empty `HOME`, which is also its working folder.
#[must_use]
pub struct Cmd {
    command: Command,
    files: Scratch,
    on_terminal: bool,
}

impl Cmd {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let files = Scratch::new();
        let home = files.join("home");
        fs::create_dir(&home).unwrap();
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("PATH", env::var_os("PATH").unwrap_or_default())
            .env("HOME", &home)
            .current_dir(&home)
            .stdin(Stdio::null());
        Self { command, files, on_terminal: false }
    }

    /// The product, with no kubeconfig at all.
    pub fn migrator(words: &str) -> Self {
        Self::new(tools::migrator()).words(words)
    }

    /// Adds arguments, split at white space.
    pub fn words(self, words: &str) -> Self {
        self.args(words.split_whitespace())
    }

    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// For a Go server. It trades memory for a good part of its CPU time.
    pub(crate) fn with_rare_garbage_collection(self) -> Self {
        self.env("GOGC", "800")
    }

    pub fn current_dir(mut self, folder: impl AsRef<Path>) -> Self {
        self.command.current_dir(folder);
        self
    }

    pub fn stdin(mut self, input: impl AsRef<[u8]>) -> Self {
        self.command.stdin(File::open(self.files.write("stdin", input)).unwrap());
        self
    }

    /// Gives it a pseudo-terminal. Everything it prints there counts as stdout.
    pub fn on_terminal(mut self) -> Self {
        self.on_terminal = true;
        self
    }

    pub fn spawn(self) -> Process {
        Process::start(self.command, self.files, self.on_terminal)
    }

    #[track_caller]
    pub fn run(self) -> Output {
        self.spawn().wait()
    }
}

/// How a program ended. The assertions return it, so that they chain.
pub struct Output {
    pub command: String,
    /// `None` after a fatal signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub elapsed: Duration,
}

impl Output {
    #[track_caller]
    pub fn success(self) -> Self {
        self.exits(0)
    }

    /// Asserts the exit code, and that nothing panicked on the way.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.code == Some(code), "expected exit code {code} from {self}");
        assert!(!self.stderr.contains("panicked at"), "a panic in {self}");
        self
    }

    /// Asserts that stdout or stderr holds `needle`.
    #[track_caller]
    pub fn says(self, needle: &str) -> Self {
        assert!(self.mentions(needle), "expected {needle:?} from {self}");
        self
    }

    #[track_caller]
    pub fn never_says(self, needle: &str) -> Self {
        assert!(!self.mentions(needle), "expected no {needle:?} from {self}");
        self
    }

    pub fn mentions(&self, needle: &str) -> bool {
        self.stdout.contains(needle) || self.stderr.contains(needle)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("stdout is not JSON ({error}) in {self}"),
        }
    }

    /// The only entry of `resources[]` in a JSON report.
    #[track_caller]
    pub fn resource(&self) -> Value {
        let report = self.json();
        match crate::items(&report["resources"]) {
            [only] => only.clone(),
            _ => panic!("expected one resource from {self}"),
        }
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { command, code, stdout, stderr, elapsed } = self;
        write!(f, "{command}\nexit {code:?} after {elapsed:.1?}\n--- stdout\n{stdout}\n--- stderr\n{stderr}")
    }
}
