//! Running kubectl, helm and the programs under test, and asserting on what they print.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{self, Child, Stdio};
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;

use crate::messages::is_late;
use crate::wait::{Attempt, eventually};

const DEADLINE: Duration = Duration::from_secs(180);

/// The root of the repository.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the tests crate is inside the workspace")
}

/// Names a directory with the programs under test, in place of the running test's own build.
pub const BIN_VARIABLE: &str = "ETCD_GUARD_BIN";

/// The path of a program of this workspace, from [`BIN_VARIABLE`] or the same build as the running test.
#[track_caller]
pub fn built(name: &str) -> PathBuf {
    if let Some(dir) = std::env::var_os(BIN_VARIABLE).filter(|dir| !dir.is_empty()) {
        let path = Path::new(&dir).join(name);
        assert!(path.is_file(), "{} is missing: correct {BIN_VARIABLE}, or unset it", path.display());
        return path;
    }
    let this = std::env::current_exe().expect("the running program has a path");
    let found = this.ancestors().skip(1).take(2).map(|dir| dir.join(name)).find(|path| path.is_file());
    found
        .unwrap_or_else(|| panic!("{name} is not built: run `make test`, or `cargo build --workspace` first"))
}

/// A command line. Clone one that is set up, to use it as a template.
#[derive(Clone)]
#[must_use = "a command does nothing until it is run"]
pub struct Command {
    words: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    input: Vec<u8>,
    deadline: Duration,
}

impl Command {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self { words: vec![program.as_ref().into()], env: Vec::new(), input: Vec::new(), deadline: DEADLINE }
    }

    /// The `kubectl-etcd` under test.
    #[track_caller]
    pub fn plugin() -> Self {
        Self::new(built("kubectl-etcd"))
    }

    pub fn arg(self, word: impl AsRef<OsStr>) -> Self {
        self.args([word])
    }

    pub fn args(mut self, words: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.words.extend(words.into_iter().map(|word| word.as_ref().into()));
        self
    }

    /// Adds each word of `line`. There is no quoting: pass a word with spaces to [`Self::arg`].
    pub fn line(self, line: &str) -> Self {
        self.args(line.split_whitespace())
    }

    /// Runs the command through a wrapper that ends in `exec`, such as `lab outside`.
    pub fn through(mut self, wrapper: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.words.splice(..0, wrapper.into_iter().map(|word| word.as_ref().into()));
        self
    }

    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.as_ref().into(), value.as_ref().into()));
        self
    }

    pub fn within(self, directory: &Path) -> Self {
        self.through([OsStr::new("env"), OsStr::new("-C"), directory.as_os_str()])
    }

    pub fn kubeconfig(self, path: impl AsRef<Path>) -> Self {
        self.env("KUBECONFIG", path.as_ref())
    }

    pub fn stdin(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = input.into();
        self
    }

    /// The test fails if the command runs for longer.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.deadline = deadline;
        self
    }

    #[track_caller]
    pub fn run(self) -> Output {
        self.spawn().wait()
    }

    /// For kubectl. A busy machine can keep a review past its 3 s, which is no verdict, so this then asks again.
    #[track_caller]
    pub fn run_for_a_verdict(self) -> Output {
        eventually("a review ends in time", || match self.clone().run() {
            late if !late.ok() && is_late(&late.stderr) => Err(late),
            output => Ok(output),
        })
    }

    /// Runs it again and again, until it succeeds.
    #[track_caller]
    pub fn run_until_ok(self) -> Output {
        eventually("it succeeds", || self.clone().run())
    }

    #[track_caller]
    pub fn spawn(self) -> Running {
        // Files, unlike pipes, never fill up, and can be read while the command runs.
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().expect("a temporary file"));
        let mut stdin = tempfile::tempfile().expect("a temporary file");
        stdin.write_all(&self.input).and_then(|()| stdin.rewind()).expect("the input is written");
        let spawned = process::Command::new(&self.words[0])
            .args(&self.words[1..])
            .envs(self.env.iter().cloned())
            .stdin(stdin)
            .stdout(stdout.reopen().expect("a temporary file"))
            .stderr(stderr.reopen().expect("a temporary file"))
            .spawn();
        let child = match spawned {
            Ok(child) => child,
            Err(error) => panic!("cannot start `{self}`: {error}. Run `make test`, which fetches the tools"),
        };
        Running { child, stdout, stderr, started: Instant::now(), command: self }
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.words.join(OsStr::new(" ")).display().fmt(f)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Signal {
    Interrupt,
    Terminate,
    Kill,
    Stop,
    Continue,
}

impl Signal {
    /// Sends the signal, and tells whether the process was there to take it.
    pub fn send(self, pid: u32) -> bool {
        let name = match self {
            Self::Interrupt => "INT",
            Self::Terminate => "TERM",
            Self::Kill => "KILL",
            Self::Stop => "STOP",
            Self::Continue => "CONT",
        };
        let script = format!("kill -s {name} {pid}");
        let status = process::Command::new("sh").args(["-c", &script]).stderr(Stdio::null()).status();
        status.is_ok_and(|status| status.success())
    }
}

/// A command in the background. Dropping it kills it.
pub struct Running {
    command: Command,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    started: Instant,
}

impl Running {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&mut self, signal: Signal) {
        if !self.has_ended() {
            signal.send(self.id());
        }
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().is_ok_and(|status| status.is_some())
    }

    /// What it has printed so far.
    pub fn output(&mut self) -> Output {
        let read = |file| String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).into_owned();
        Output {
            command: self.command.to_string(),
            code: self.child.try_wait().ok().flatten().and_then(|status| status.code()),
            stdout: read(self.stdout.path()),
            stderr: read(self.stderr.path()),
            took: self.started.elapsed(),
        }
    }

    #[track_caller]
    pub fn wait_until_it_says(&mut self, text: &str) {
        eventually(&format!("it says {text:?}"), || self.has_ended() || self.output().contains(text));
        self.output().says(text);
    }

    #[track_caller]
    pub fn wait(mut self) -> Output {
        while !self.has_ended() {
            assert!(self.started.elapsed() < self.command.deadline, "out of time: {:?}", self.output());
            std::thread::sleep(Duration::from_millis(10));
        }
        self.output()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// What a command did. Each assertion shows all of it when it fails.
#[derive(Clone)]
pub struct Output {
    pub command: String,
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub took: Duration,
}

impl Output {
    pub fn ok(&self) -> bool {
        self.code == Some(0)
    }

    /// Whether `text` is on either stream.
    pub fn contains(&self, text: &str) -> bool {
        self.stdout.contains(text) || self.stderr.contains(text)
    }

    #[track_caller]
    pub fn succeeds(&self) -> &Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn fails(&self) -> &Self {
        self.check(!self.ok(), "a failure")
    }

    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        self.check(self.code == Some(code), &format!("exit code {code}"))
    }

    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        self.check(self.contains(text), &format!("the words {text:?}"))
    }

    #[track_caller]
    pub fn never_says(&self, text: &str) -> &Self {
        self.check(!self.contains(text), &format!("no {text:?}"))
    }

    /// An admission webhook refused the request, and gave `reason`.
    #[track_caller]
    pub fn denied_with(&self, reason: &str) -> &Self {
        self.fails().says("denied the request").says(reason)
    }

    /// The request passed, with a warning that holds `text`.
    #[track_caller]
    pub fn warns(&self, text: &str) -> &Self {
        self.succeeds().says("Warning:").says(text)
    }

    #[track_caller]
    pub fn took_under(&self, limit: Duration) -> &Self {
        self.check(self.took < limit, &format!("an end within {limit:?}"))
    }

    /// Standard output as JSON, whatever the exit code.
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("expected JSON ({error}) from {self:?}"),
        }
    }

    #[track_caller]
    fn check(&self, holds: bool, expected: &str) -> &Self {
        assert!(holds, "expected {expected} from {self:?}");
        self
    }
}

impl fmt::Debug for Output {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { command, code, stdout, stderr, took } = self;
        write!(f, "`{command}`: exit {code:?} after {took:.1?}\n--- stdout\n{stdout}--- stderr\n{stderr}")
    }
}

impl Attempt for Output {
    type Value = Self;

    fn outcome(self) -> Result<Self, String> {
        if self.ok() { Ok(self) } else { Err(format!("{self:?}")) }
    }
}
