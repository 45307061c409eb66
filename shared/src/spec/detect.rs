//! Telling an etcd member from the many things that look like one.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Container, PodSpec};

use super::environment::{Environment, UNKNOWN};
use super::launch::{self, Launch, Style, basename};
use super::setting::Setting;
use super::url::CLIENT_PORT;

const GUARD_LABEL: &str = "etcd-guard.io/guard";
const MEMBER_VARIABLES: [&str; 4] =
    ["ETCD_NAME", "ETCD_INITIAL_CLUSTER", "ETCD_DATA_DIR", "ETCD_LISTEN_PEER_URLS"];
/// Words in the name of an image or program that works beside etcd.
const COMPANIONS: &str = "backup browser controller defrag druid etcdadm etcdbrctl etcdctl etcdkeeper etcdutl \
    exporter gateway healthcheck metrics operator preupgrade proxy restore snapshot snapshotter ui workbench";
const UTILITIES: &str = "bash cat cp curl echo pause sh sleep tail true wget";

/// The container that runs an etcd member, if there is one.
///
/// With the label `etcd-guard.io/guard: "true"`, the likeliest container is taken in any case.
pub(crate) fn etcd_container<'a>(
    labels: &BTreeMap<String, String>,
    spec: &'a PodSpec,
) -> Option<&'a Container> {
    let candidates = || spec.containers.iter().filter(|container| passes_prefilter(container));
    let is_job = spec.restart_policy.as_deref().is_some_and(|policy| policy != "Always");
    let members = candidates().filter(|container| runs_member(container, is_job));
    let member = members.min_by_key(|container| (container.name != "etcd", !has_etcd_port(container)));
    if member.is_some() || labels.get(GUARD_LABEL).is_none_or(|value| value != "true") {
        return member;
    }
    spec.containers.iter().min_by_key(|container| {
        (container.name != "etcd", !has_etcd_port(container), !passes_prefilter(container))
    })
}

/// The same test as the chart's `matchConditions`. What fails it never reaches the webhook, and must not
/// seem guarded to the plugin.
fn passes_prefilter(container: &Container) -> bool {
    container.name == "etcd"
        || says_etcd(basename(container.image.as_deref().unwrap_or_default()))
        || launch::words(container).any(|word| {
            word.split_ascii_whitespace().any(|part| basename(part) == "etcd")
                || word.contains("--initial-cluster")
                || word.contains("--listen-peer-urls")
        })
        || MEMBER_VARIABLES.iter().any(|name| has_variable(container, name))
}

fn runs_member(container: &Container, is_job: bool) -> bool {
    let launch = Launch::read(container, &mut Environment::default(), None);
    let values = launch.values();
    if values.get(&Setting::Proxy).is_some_and(|mode| mode != "off") {
        return false;
    }
    if launch.style != Style::EntryPoint && !launch.starts.is_empty() {
        return launch.starts.iter().any(|arguments| starts_server(arguments));
    }

    // From here on etcd itself is out of sight, and the evidence is circumstantial.
    let image = basename(container.image.as_deref().unwrap_or_default());
    let image = image.split([':', '@']).next().unwrap_or(image);
    let has_peers = [Setting::InitialCluster, Setting::ListenPeerUrls]
        .iter()
        .any(|setting| values.contains_key(setting) || has_variable(container, &setting.variable()));
    let has_identity = has_variable(container, "ETCD_NAME") && has_variable(container, "ETCD_DATA_DIR");
    let is_named = container.name == "etcd";
    if is_companion(image) && !(is_named && has_etcd_port(container)) {
        return false;
    }
    if launch.style == Style::EntryPoint {
        return launch.starts.iter().all(|arguments| starts_server(arguments))
            && (is_named || has_peers || has_identity || says_etcd(image));
    }
    let is_etcd_image = says_etcd(image) && (has_etcd_port(container) || has_identity);
    !is_job
        && (is_named || has_peers || is_etcd_image)
        && launch.others.iter().any(|command| may_start_etcd(command, launch.style))
}

fn starts_server(arguments: &[String]) -> bool {
    let first = arguments.first().map_or("", |word| word.trim_start_matches('-'));
    !matches!(first, "grpc-proxy" | "gateway" | "version" | "help")
}

fn may_start_etcd(command: &[String], style: Style) -> bool {
    // `bash /scripts/run.sh` is judged by its script, and `etcd-launcher defrag` by its verb too.
    let leading = command.iter().take_while(|word| !word.starts_with('-'));
    let mut leading = leading.skip_while(|word| matches!(basename(word), "sh" | "bash")).peekable();
    let Some(program) = leading.peek() else { return false };
    // Among a script's many commands, only another script or a launcher can hide etcd.
    let is_opaque = program.contains(['/', UNKNOWN]) || program.ends_with(".sh") || says_etcd(program);
    (is_opaque || style == Style::Launcher)
        && !UTILITIES.split(' ').any(|utility| utility == basename(program))
        && !leading.any(|word| is_companion(basename(word)))
}

/// As a whole word, which `netcdf` does not.
fn says_etcd(name: &str) -> bool {
    name.split(|c: char| !c.is_ascii_lowercase()).any(|word| word == "etcd")
}

fn is_companion(name: &str) -> bool {
    name.split(['-', '_', '.']).any(|part| COMPANIONS.split(' ').any(|word| word == part))
}

fn has_variable(container: &Container, name: &str) -> bool {
    container.env.iter().flatten().any(|entry| entry.name == name)
}

fn has_etcd_port(container: &Container) -> bool {
    container.ports.iter().flatten().any(|port| [CLIENT_PORT.into(), 2380].contains(&port.container_port))
}
