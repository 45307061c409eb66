//! A member's settings, for a Pod of ours that runs etcd on its volume.
//!
//! They all become variables. etcd ignores one that it does not know, and none can then clash with a flag.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Container, Pod};
use serde_json::Value;

use super::environment::known;
use super::launch::{self, Launch, Style};
use super::pod::hostname;
use super::setting::variable_of;
use super::{Setting, Settings, Sources, config_file};

pub struct Inherited {
    pub program: String,
    /// To follow the container's own, which they may refer to. Kubernetes expands them.
    pub variables: BTreeMap<String, String>,
    /// With a config file, etcd reads none of the container's own.
    pub replaces_variables: bool,
    /// `None` where etcd names it after the member.
    pub data_dir: Option<String>,
    pub wal_dir: Option<String>,
    pub peer_port: Option<u16>,
    pub has_peer_tls: bool,
}

/// The one thing that is missing, and what to do.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Uninheritable {
    #[error(
        "its config file {0:?} is in no ConfigMap or Secret that its Pod mounts.\nAdd the key for that file."
    )]
    ConfigFile(String),
    #[error(
        "its template does not show its data directory.\nSet ETCD_DATA_DIR in `env`, in place of the flag."
    )]
    DataDir,
    #[error("--force-new-cluster would make its Pod a cluster of its own.\nRemove that setting.")]
    ForcesNewCluster,
    #[error("etcd's variables come from `envFrom`, which was not read in full: {0}.")]
    UnreadVariables(String),
}

impl Inherited {
    pub(crate) async fn read(
        pod: &Pod,
        container: &Container,
        settings: &Settings,
        sources: &Sources,
    ) -> Result<Self, Uninheritable> {
        if settings.forces_new_cluster() {
            return Err(Uninheritable::ForcesNewCluster);
        }
        let mut exported = settings.environment.clone();
        let launch = Launch::read(container, &mut exported, hostname(pod));
        let file = settings.values.get(&Setting::ConfigFile);
        let mut variables: BTreeMap<_, _> = match (file, launch.style, launch.starts.first()) {
            (Some(path), ..) => {
                let document =
                    config_file::document(pod, container, &settings.environment, sources, path).await;
                literal(of_file(&document.ok_or_else(|| Uninheritable::ConfigFile(path.clone()))?, pod))
            }
            _ if settings.environment.incomplete => {
                let cause = settings.environment.failures.first().map(ToString::to_string);
                return Err(Uninheritable::UnreadVariables(
                    cause.unwrap_or_else(|| "it is too large".into()),
                ));
            }
            // As they are written, so that what comes from a Secret stays there.
            (None, Style::Direct | Style::EntryPoint, Some(arguments)) => {
                let words: Vec<_> = launch::words(container).cloned().collect();
                of_flags(words.get(words.len().saturating_sub(arguments.len())..).unwrap_or_default())
            }
            (None, _, arguments) => {
                let is_exported = |(name, value): &(&String, &String)| {
                    name.starts_with("ETCD_") && settings.environment.get(name) != Some(value)
                };
                let exports =
                    exported.iter().filter(is_exported).map(|(name, value)| (name.clone(), value.clone()));
                let shown =
                    settings.values.iter().map(|(setting, value)| (setting.variable(), value.clone()));
                literal(exports.chain(of_flags(arguments.map_or(&[], Vec::as_slice))).chain(shown))
            }
        };
        if settings.data_dir.is_none() && (settings.opaque || settings.has(Setting::DataDir)) {
            return Err(Uninheritable::DataDir);
        }
        variables.insert(Setting::ConfigFile.variable(), String::new());
        let auto_tls = variable_of("peer-auto-tls");
        Ok(Self {
            program: launch.program.unwrap_or_else(|| "etcd".to_owned()),
            replaces_variables: file.is_some(),
            data_dir: settings.data_dir.clone(),
            wal_dir: settings.get(Setting::WalDir).map(str::to_owned),
            peer_port: settings.urls_on_any_host(Setting::ListenPeerUrls).first().map(|url| url.port),
            has_peer_tls: settings.get(Setting::PeerCertFile).is_some()
                || variables.contains_key(&auto_tls)
                || exported.get(&auto_tls).is_some(),
            variables,
        })
    }
}

/// Leaves out what is not known, and keeps Kubernetes from expanding the rest.
fn literal(values: impl IntoIterator<Item = (String, String)>) -> BTreeMap<String, String> {
    values.into_iter().filter_map(|(name, value)| Some((name, known(&value)?.replace('$', "$$")))).collect()
}

/// etcd takes no other arguments, so a word after a bare flag is its value.
fn of_flags(words: &[String]) -> BTreeMap<String, String> {
    let (mut words, mut variables) = (words.iter().peekable(), BTreeMap::new());
    while let Some(word) = words.next() {
        let Some(flag) = word.strip_prefix("--").or_else(|| word.strip_prefix('-')) else { continue };
        let (name, value) = flag.split_once('=').unwrap_or_else(|| {
            (flag, words.next_if(|next| !next.starts_with('-')).map_or("true", String::as_str))
        });
        if name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
            variables.insert(variable_of(name), value.trim().to_owned());
        }
    }
    variables
}

fn of_file(document: &Value, pod: &Pod) -> Vec<(String, String)> {
    let sections = [("", ""), ("/client-transport-security", ""), ("/peer-transport-security", "peer-")];
    let entries = sections.into_iter().flat_map(|(pointer, prefix)| {
        let section = document.pointer(pointer).and_then(Value::as_object).into_iter().flatten();
        section.map(move |(key, value)| match (prefix, key.as_str()) {
            ("", "allowed-hostname") => (format!("client-cert-{key}"), value),
            (_, "allowed-hostname" | "allowed-cn") => (format!("{prefix}cert-{key}"), value),
            _ => (format!("{prefix}{key}"), value),
        })
    });
    let text = |flag: &str, value: &Value| {
        // A file gives durations in nanoseconds, but for raft's two, which are plain numbers anywhere.
        let is_duration = ["time", "timeout", "interval", "duration"].iter().any(|end| flag.ends_with(end))
            && !matches!(flag, "heartbeat-interval" | "election-timeout");
        Some(config_file::text(value, pod)? + if is_duration && value.is_number() { "ns" } else { "" })
    };
    entries.filter_map(|(flag, value)| Some((variable_of(&flag), text(&flag, value)?))).collect()
}
