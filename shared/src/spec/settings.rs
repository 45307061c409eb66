//! A member's settings, put together as etcd does it: a config file alone, or else flags and variables.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{Container, Pod};

use super::config_file;
use super::environment::{Environment, known, references};
use super::launch::{self, Launch, Style};
use super::listener::Hints;
use super::pod::hostname;
use super::setting::{Setting, Values};
use super::sources::Sources;
use super::url::Url;

const MAX_URLS: usize = 256;
const ETCDCTL_VARIABLES: [&str; 4] = ["ETCDCTL_CACERT", "ETCDCTL_CERT", "ETCDCTL_KEY", "ETCDCTL_ENDPOINTS"];

/// What the spec says of one member. A field is `None` or empty where it does not say.
#[derive(Clone, Debug)]
pub struct Settings {
    pub name: Option<String>,
    pub data_dir: Option<String>,
    /// As advertised, or else this member's own entries in `initial_cluster`.
    pub peer_urls: Vec<Url>,
    /// As advertised. One may be a Service that all members share.
    pub client_urls: Vec<Url>,
    /// A member with several peer URLs has several entries.
    pub initial_cluster: Vec<(String, Url)>,
    pub quota_bytes: Option<u64>,
    pub(crate) environment: Environment,
    /// Whether etcd may be given settings that the spec does not show.
    pub(crate) opaque: bool,
    /// A script starts it in one way only, and spells out that the cluster is new.
    pub(super) script_says_new: bool,
    pub(super) values: Values,
    pub(super) style: Style,
    pub(super) hints: Hints,
    pub(super) pod_name: String,
}

impl Settings {
    /// Reads a Secret or ConfigMap only if a setting may depend on it.
    pub(crate) async fn read(pod: &Pod, container: &Container, sources: &Sources) -> Self {
        let environment = Environment::read(pod, container, sources, wanted_variables(container)).await;
        // What a script exports reaches etcd, but no other command run in the container.
        let mut exported = environment.clone();
        let launch = Launch::read(container, &mut exported, hostname(pod));
        let variables = Setting::all()
            .filter_map(|setting| Some((setting, exported.get(&setting.variable())?.trim().to_owned())));
        let mut values: Values = variables.chain(launch.values()).collect();
        values.retain(|_, value| !value.is_empty());

        let mut opaque = environment.incomplete || matches!(launch.style, Style::Script | Style::Launcher);
        if let Some(path) = values.remove(&Setting::ConfigFile) {
            let file = config_file::read(pod, container, &environment, sources, &path).await;
            opaque = file.is_none();
            values = file.unwrap_or_default();
            values.insert(Setting::ConfigFile, path);
        } else if launch.starts.is_empty() && !values.contains_key(&Setting::ListenClientUrls) {
            let file = config_file::find(pod, container, sources).await;
            values = file.into_iter().flatten().chain(values).collect();
        }
        values.retain(|_, value| !value.is_empty());

        let value = |setting| values.get(&setting).map(String::as_str);
        let script_says_new = launch.style == Style::Script
            && launch.starts.len() == 1
            && !environment.incomplete
            && value(Setting::InitialClusterState) == Some("new")
            && value(Setting::InitialCluster).is_some()
            && !launch::words(container).any(|word| word.contains("existing"));
        let text = |setting| value(setting).and_then(known).map(str::to_owned);
        let name = text(Setting::Name);
        let initial_cluster = value(Setting::InitialCluster).and_then(members).unwrap_or_default();
        let mut peer_urls = urls(value(Setting::AdvertisePeerUrls).unwrap_or_default());
        if peer_urls.is_empty() {
            let own = initial_cluster.iter().filter(|(member, _)| Some(member) == name.as_ref());
            peer_urls.extend(own.map(|(_, url)| url.clone()));
        }
        Self {
            name,
            data_dir: text(Setting::DataDir),
            peer_urls,
            client_urls: urls(value(Setting::AdvertiseClientUrls).unwrap_or_default()),
            initial_cluster,
            // Zero asks for etcd's default.
            quota_bytes: value(Setting::QuotaBytes).and_then(|text| text.parse().ok()).filter(|n| *n > 0),
            environment,
            opaque,
            script_says_new,
            values,
            style: launch.style,
            hints: Hints::read(pod, container),
            pod_name: pod.metadata.name.clone().unwrap_or_default(),
        }
    }

    /// A variable of the container. One from a Secret or ConfigMap is known only if a setting needed it.
    pub fn env(&self, name: &str) -> Option<&str> {
        self.environment.get(name).and_then(known)
    }

    pub fn forces_new_cluster(&self) -> bool {
        self.is_on(Setting::ForceNewCluster)
    }

    /// The bytes in it, which substitution can make far more than those in the spec.
    pub(crate) fn size(&self) -> usize {
        self.environment.size() + 3 * self.values.values().map(String::len).sum::<usize>()
    }

    pub(crate) fn get(&self, setting: Setting) -> Option<&str> {
        self.values.get(&setting).and_then(|value| known(value))
    }

    /// Whether it is set, though perhaps to a value that is not known.
    pub(crate) fn has(&self, setting: Setting) -> bool {
        self.values.contains_key(&setting)
    }

    pub(crate) fn is_on(&self, switch: Setting) -> bool {
        matches!(self.get(switch), Some("1" | "t" | "T" | "true" | "True" | "TRUE"))
    }
}

fn wanted_variables(container: &Container) -> BTreeSet<String> {
    let is_other_flag = |word: &str| {
        let name = word.strip_prefix('-').and_then(|flag| flag.trim_start_matches('-').split_once('='));
        name.is_some_and(|(name, _)| Setting::from_flag(name).is_none())
    };
    let sub_paths = container.volume_mounts.iter().flatten().filter_map(|mount| mount.sub_path_expr.as_ref());
    let texts = launch::words(container).filter(|word| !is_other_flag(word)).chain(sub_paths);
    let variables = Setting::all().map(Setting::variable).chain(ETCDCTL_VARIABLES.map(str::to_owned));
    texts.flat_map(|text| references(text)).chain(variables).collect()
}

/// Those URLs of a list that are fully known.
pub(super) fn urls(list: &str) -> Vec<Url> {
    list.split(',').take(MAX_URLS).filter_map(|url| url.parse().ok()).collect()
}

/// All or nothing: part of a member list would pass for a smaller cluster.
fn members(list: &str) -> Option<Vec<(String, Url)>> {
    let entries = known(list)?.split(',').filter(|entry| !entry.trim().is_empty());
    let members = entries.take(MAX_URLS + 1).map(|entry| {
        let (name, url) = entry.split_once('=')?;
        Some((name.trim().to_owned(), url.parse().ok()?))
    });
    members.collect::<Option<Vec<_>>>().filter(|members| members.len() <= MAX_URLS)
}
