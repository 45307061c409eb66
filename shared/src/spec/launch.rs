//! How a container starts etcd, and with which flags.

use k8s_openapi::api::core::v1::Container;

use super::environment::{Budget, Environment, UNKNOWN};
use super::setting::{Setting, Values};
use super::shell;

const SHELLS: [&str; 5] = ["sh", "bash", "ash", "dash", "zsh"];
/// Programs that pass the rest of their command line on unchanged.
const WRAPPERS: [&str; 12] = [
    "chrt",
    "dumb-init",
    "env",
    "go-runner",
    "gosu",
    "ionice",
    "nice",
    "nohup",
    "setpriv",
    "su-exec",
    "taskset",
    "tini",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Style {
    /// The image's own entry point, given flags or nothing.
    EntryPoint,
    Direct,
    Script,
    /// Some other program, which may start etcd in its own way.
    Launcher,
}

pub(super) struct Launch {
    pub(super) style: Style,
    /// How etcd itself is called, if that shows.
    pub(super) program: Option<String>,
    /// The arguments of each start of etcd. A script may have several, one to a branch.
    pub(super) starts: Vec<Vec<String>>,
    /// The other commands, each with its program first.
    pub(super) others: Vec<Vec<String>>,
}

impl Launch {
    /// What a script assigns is applied to `environment`.
    pub(super) fn read(container: &Container, environment: &mut Environment, hostname: Option<&str>) -> Self {
        let words = expanded_words(container, environment, hostname);
        let has_command = container.command.as_ref().is_some_and(|command| !command.is_empty());
        if !has_command && words.first().is_none_or(|word| word.starts_with('-')) {
            return Self { style: Style::EntryPoint, program: None, starts: vec![words], others: Vec::new() };
        }
        if let Some(arguments) = etcd_arguments(&words) {
            return Self {
                style: Style::Direct,
                program: program(&words, arguments),
                starts: vec![arguments.to_vec()],
                others: Vec::new(),
            };
        }
        let Some(script) = script(&words) else {
            return Self { style: Style::Launcher, program: None, starts: Vec::new(), others: vec![words] };
        };
        let mut launch = Self { style: Style::Script, program: None, starts: Vec::new(), others: Vec::new() };
        for command in shell::commands(script, environment) {
            match etcd_arguments(&command) {
                Some([only]) if matches!(only.trim_start_matches('-'), "version" | "help") => {}
                Some(arguments) => {
                    launch.program = program(&command, arguments);
                    launch.starts.push(arguments.to_vec());
                }
                None => launch.others.push(command),
            }
        }
        launch
    }

    /// What the flags say. A value on which a script's branches differ is not known.
    pub(super) fn values(&self) -> Values {
        let commands = if self.style == Style::Launcher { &self.others } else { &self.starts };
        let mut merged = Values::new();
        for words in commands {
            let values: Values = flags(words).into_iter().map(|flag| (flag.setting, flag.value)).collect();
            for (setting, value) in values {
                let agreed = merged.get(&setting).is_none_or(|earlier| *earlier == value);
                merged.insert(setting, if agreed { value } else { UNKNOWN.to_string() });
            }
        }
        merged
    }
}

/// `command`, then `args`.
pub(super) fn words(container: &Container) -> impl Iterator<Item = &String> {
    container.command.iter().chain(&container.args).flatten()
}

/// The command line as the kubelet expands it. `HOSTNAME` is set only afterwards, by the runtime.
pub(super) fn expanded_words(
    container: &Container,
    environment: &mut Environment,
    hostname: Option<&str>,
) -> Vec<String> {
    let mut budget = Budget::default();
    let words = words(container).map(|word| environment.expand(word, &mut budget)).collect();
    if let (Some(hostname), None) = (hostname, environment.get("HOSTNAME")) {
        environment.set("HOSTNAME", hostname.to_owned());
    }
    words
}

pub(super) fn basename(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn program(words: &[String], arguments: &[String]) -> Option<String> {
    words.iter().rev().nth(arguments.len()).filter(|word| !word.contains(UNKNOWN)).cloned()
}

fn etcd_arguments(words: &[String]) -> Option<&[String]> {
    let is_etcd = |word: &String| basename(word) == "etcd" && !word.contains('=');
    let (program, rest) = words.split_first()?;
    if is_etcd(program) {
        return Some(rest);
    }
    if !WRAPPERS.contains(&basename(program)) || script(words).is_some() {
        return None;
    }
    // In `gosu etcd etcd`, the first is a user.
    let first = rest.iter().position(is_etcd)?;
    rest.get(first + rest.iter().skip(first).take_while(|word| is_etcd(word)).count()..)
}

/// The text after `sh -c`, in any of its spellings.
pub(super) fn script(words: &[String]) -> Option<&str> {
    let mut rest = words.iter().skip_while(|word| !SHELLS.contains(&basename(word)));
    rest.find(|word| word.starts_with('-') && !word.starts_with("--") && word.contains('c'))?;
    rest.find(|word| !word.starts_with('-')).map(String::as_str)
}

pub(super) struct Flag {
    pub(super) setting: Setting,
    pub(super) value: String,
    /// The word that holds the value.
    pub(super) index: usize,
    /// Whether that word holds the flag's name too.
    pub(super) joined: bool,
}

/// The flags that matter, in order, read as Go reads them: one dash or two, joined or split.
pub(super) fn flags(words: &[String]) -> Vec<Flag> {
    let mut flags = Vec::new();
    let mut words = words.iter().enumerate();
    while let Some((index, word)) = words.next() {
        let Some(flag) = word.strip_prefix("--").or_else(|| word.strip_prefix('-')) else { continue };
        let (name, value) = flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value)));
        let Some(setting) = Setting::from_flag(name) else { continue };
        let flag = |value: &str, index, joined| Flag { setting, value: value.trim().into(), index, joined };
        flags.extend(match value {
            Some(value) => Some(flag(value, index, true)),
            None if setting.is_switch() => Some(flag("true", index, true)),
            None => words.next().map(|(index, value)| flag(value, index, false)),
        });
    }
    flags
}
