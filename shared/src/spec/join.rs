//! Telling a StatefulSet's template to join a running cluster, in the form that the template already uses.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{Container, EnvVar};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::detect::etcd_container;
use super::environment::Environment;
use super::launch::{self, Launch, Style, flags};
use super::setting::Setting;
use super::settings::Settings;

/// A change to the etcd container's whole `command`, `args` or `env`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FieldEdit {
    /// A JSON pointer into the StatefulSet.
    pub path: String,
    /// `None` if the field is absent.
    pub before: Option<Value>,
    pub after: Value,
}

/// Why a template cannot be told to join, and what to change.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CannotJoin {
    #[error("no container in its template runs etcd. Label it etcd-guard.io/guard=true if one does")]
    NoEtcd,
    #[error(
        "a shell script works out etcd's flags, so a new Pod cannot be told to join. Have the script leave \
         out --initial-cluster and --initial-cluster-state, and set ETCD_INITIAL_CLUSTER in `env`"
    )]
    Script,
    #[error(
        "etcd reads the config file {0:?} and ignores flags and variables, so a new Pod cannot be told to \
         join. Move the settings from that file to flags or ETCD_* variables"
    )]
    ConfigFile(String),
    #[error(
        "a launcher starts etcd and chooses its member list, so a new Pod cannot be told to join. Scale it \
         through the operator or chart that made it, or make etcd itself the container's command"
    )]
    Launcher,
    #[error(
        "etcd finds its peers by discovery (--{0}), which cannot be combined with a member list. Replace \
         that setting with --initial-cluster"
    )]
    Discovery(&'static str),
    #[error("--force-new-cluster would make a new Pod a cluster of its own. Remove that setting")]
    ForcesNewCluster,
    #[error(
        "its template does not give each Pod a member name of its own. Set --name or ETCD_NAME from the \
         Pod's name (metadata.name)"
    )]
    SharedName,
    #[error("etcd's variables come from `envFrom`, which was not read in full: {0}")]
    UnreadVariables(String),
}

/// The edits that make new Pods join the members in `initial_cluster`.
///
/// `settings` are those of the joining Pod. A template that was edited before yields the same paths.
pub fn join_edits(
    set: &StatefulSet,
    settings: &Settings,
    initial_cluster: &str,
) -> Result<Vec<FieldEdit>, CannotJoin> {
    let (index, original) = template_container(set).ok_or(CannotJoin::NoEtcd)?;
    check(original, settings)?;

    let list = initial_cluster.replace('$', "$$");
    let mut edited = original.clone();
    let mut fields = BTreeSet::new();
    // A flag and its variable together are fatal, so each setting keeps its form. One that has none yet
    // takes that of the member list, or failing that of the name.
    let is_flag = |setting| settings.style != Style::Script && find_flag(original, setting).is_some();
    let is_variable = |setting: Setting| settings.environment.get(&setting.variable()).is_some();
    for (setting, value) in [(Setting::InitialCluster, &*list), (Setting::InitialClusterState, "existing")] {
        let model = [setting, Setting::InitialCluster, Setting::Name]
            .into_iter()
            .find(|setting| is_flag(*setting) || is_variable(*setting));
        fields.insert(match model {
            Some(model) if is_flag(model) => set_flag(&mut edited, setting, value),
            _ => set_variable(&mut edited, setting, value),
        });
    }

    let (before, after) = (json!(original), json!(edited));
    let edit = |field: &str| FieldEdit {
        path: format!("/spec/template/spec/containers/{index}/{field}"),
        before: before.get(field).cloned(),
        after: after.get(field).cloned().unwrap_or_default(),
    };
    Ok(fields.into_iter().map(edit).collect())
}

pub(super) fn template_container(set: &StatefulSet) -> Option<(usize, &Container)> {
    let template = &set.spec.as_ref()?.template;
    let spec = template.spec.as_ref()?;
    let own_labels = template.metadata.as_ref().and_then(|metadata| metadata.labels.as_ref());
    let mut labels = set.metadata.labels.iter().chain(own_labels);
    let container =
        etcd_container(&BTreeMap::new(), spec).or_else(|| labels.find_map(|l| etcd_container(l, spec)))?;
    spec.containers.iter().enumerate().find(|(_, other)| other.name == container.name)
}

fn check(container: &Container, settings: &Settings) -> Result<(), CannotJoin> {
    if let Some(path) = settings.values.get(&Setting::ConfigFile) {
        return Err(CannotJoin::ConfigFile(path.clone()));
    }
    match settings.style {
        Style::Launcher => return Err(CannotJoin::Launcher),
        Style::Script if !script_obeys_variables(container, settings) => return Err(CannotJoin::Script),
        _ => {}
    }
    let discovery = [Setting::Discovery, Setting::DiscoverySrv, Setting::DiscoveryEndpoints];
    if let Some(setting) = discovery.into_iter().find(|setting| settings.has(*setting)) {
        return Err(CannotJoin::Discovery(setting.flag()));
    }
    if settings.forces_new_cluster() {
        return Err(CannotJoin::ForcesNewCluster);
    }
    if settings.environment.incomplete {
        let cause = settings.environment.failures.first().map(ToString::to_string);
        return Err(CannotJoin::UnreadVariables(cause.unwrap_or_else(|| "it has too many entries".into())));
    }
    let ordinal = settings.pod_name.rsplit('-').next().unwrap_or_default();
    if !settings.name.as_ref().is_some_and(|name| name.contains(ordinal)) {
        return Err(CannotJoin::SharedName);
    }
    Ok(())
}

/// Whether the script starts etcd in plain sight, and leaves the member list and the state to variables.
fn script_obeys_variables(container: &Container, settings: &Settings) -> bool {
    let starts_etcd = !Launch::read(container, &mut Environment::default(), None).starts.is_empty();
    let interferes = launch::words(container).any(|word| {
        let word = word.replace("initial-cluster-token", "").replace("INITIAL_CLUSTER_TOKEN", "");
        word.contains("initial-cluster") || word.contains("ETCD_INITIAL_CLUSTER")
    });
    starts_etcd && !interferes && settings.environment.get(&Setting::InitialCluster.variable()).is_some()
}

/// The last of its kind, which is the one that counts.
pub(super) fn find_flag(container: &Container, setting: Setting) -> Option<launch::Flag> {
    let words: Vec<String> = launch::words(container).cloned().collect();
    flags(&words).into_iter().rfind(|flag| flag.setting == setting)
}

/// Returns the field that now holds the value.
fn set_flag(container: &mut Container, setting: Setting, value: &str) -> &'static str {
    let joined = format!("--{}={value}", setting.flag());
    let existing = find_flag(container, setting);
    let neighbour =
        || find_flag(container, Setting::InitialCluster).or_else(|| find_flag(container, Setting::Name));
    let index =
        existing.as_ref().map(|flag| flag.index).or_else(|| Some(neighbour()?.index)).unwrap_or_default();
    let (field, words, index) = match index.checked_sub(container.command.as_ref().map_or(0, Vec::len)) {
        None => ("command", container.command.get_or_insert_default(), index),
        Some(index) => ("args", container.args.get_or_insert_default(), index),
    };
    match (existing, words.get_mut(index)) {
        (Some(flag), Some(word)) => *word = if flag.joined { joined } else { value.to_owned() },
        _ => words.insert(words.len().min(index + 1), joined),
    }
    field
}

/// An entry in `env` also overrides one from `envFrom`.
fn set_variable(container: &mut Container, setting: Setting, value: &str) -> &'static str {
    let entry = EnvVar { name: setting.variable(), value: Some(value.to_owned()), value_from: None };
    let entries = container.env.get_or_insert_default();
    match entries.iter_mut().rfind(|other| other.name == entry.name) {
        Some(existing) => *existing = entry,
        None => entries.push(entry),
    }
    "env"
}
