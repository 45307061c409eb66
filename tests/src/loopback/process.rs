//! Servers in the background, none of which outlives the run.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::command::Signal;

const REAPER: &str = r#"read -r _; kill -s KILL -- "-$1"; rm -rf "$2" || { sleep 1; rm -rf "$2"; }"#;

/// A process group and a directory. A reaper destroys both when a pipe from this process closes,
/// which happens on a panic, Ctrl-C and SIGKILL alike.
pub(super) struct Scratch {
    dir: PathBuf,
    /// Keeps the group in being while no server runs.
    anchor: Child,
    reaper: Child,
}

impl Scratch {
    pub(super) fn new() -> Self {
        let dir = tempfile::Builder::new().prefix("etcd-loopback-").tempdir().expect("a directory").keep();
        let detach = |command: &mut Command| {
            let command = command.process_group(0).stdin(Stdio::piped());
            command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("sh and cat are on PATH")
        };
        let anchor = detach(&mut Command::new("cat"));
        let reaper =
            detach(Command::new("sh").args(["-c", REAPER, "reaper", &anchor.id().to_string()]).arg(&dir));
        Self { dir, anchor, reaper }
    }

    pub(super) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.dir.join(name)
    }

    /// Replaces a file in one step, and returns its path.
    pub(super) fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> String {
        let path = self.path(name);
        let draft = path.with_added_extension("draft");
        fs::create_dir_all(path.parent().expect("a parent")).expect("a directory");
        fs::write(&draft, content).and_then(|()| fs::rename(&draft, &path)).expect("a file");
        path.display().to_string()
    }

    /// Starts `words` with no environment but `PATH` and `env`. Both streams are appended to `log`.
    pub(super) fn start(&self, log: &str, words: &[impl AsRef<OsStr>], env: &[(String, String)]) -> Process {
        let log = self.path(log);
        fs::create_dir_all(log.parent().expect("a parent")).expect("a directory");
        let open = || File::options().create(true).append(true).open(&log).expect("a log file");
        let started = Command::new(&words[0])
            .args(&words[1..])
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap_or_default())
            .envs(env.iter().cloned())
            .current_dir(&self.dir)
            .process_group(self.anchor.id().cast_signed())
            .stdin(Stdio::null())
            .stdout(open())
            .stderr(open())
            .spawn();
        let program = words[0].as_ref().display();
        let child =
            started.unwrap_or_else(|error| panic!("cannot start {program}: {error}. Run `make test`"));
        Process { child, log }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // Waiting closes a child's standard input first.
        let _ = self.reaper.wait();
        let _ = self.anchor.wait();
    }
}

/// Dropping it kills it.
pub(super) struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    pub(super) fn id(&self) -> u32 {
        self.child.id()
    }

    pub(super) fn signal(&mut self, signal: Signal) {
        if self.exit_code().is_none() {
            signal.send(self.child.id());
        }
    }

    /// As a shell or a container runtime would report it.
    pub(super) fn exit_code(&mut self) -> Option<i32> {
        let status = self.child.try_wait().ok()??;
        status.code().or(status.signal().map(|signal| 128 + signal))
    }

    #[track_caller]
    pub(super) fn must_be_running(&mut self) {
        assert_eq!(self.exit_code(), None, "a server has ended:\n{}", tail(&self.log, "", 20));
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The last lines of a log that mention `topic`, under the log's name.
pub(super) fn tail(log: &Path, topic: &str, count: usize) -> String {
    let text = fs::read_to_string(log).unwrap_or_default();
    let mut lines: Vec<_> = text.lines().rev().filter(|line| line.contains(topic)).take(count).collect();
    lines.reverse();
    let lines: String = lines.iter().map(|line| format!("{line:.600}\n")).collect();
    format!("--- {}\n{lines}", log.file_name().unwrap_or_default().display())
}

/// Fails at once, and not in some background thread, if a tool is missing.
pub(super) fn require(tools: &[&str]) {
    let path = std::env::var_os("PATH").unwrap_or_default();
    for tool in tools {
        let found = std::env::split_paths(&path).any(|dir| dir.join(tool).is_file());
        assert!(found, "{tool} is not on PATH. Run `make test`, which fetches the tools");
    }
}
