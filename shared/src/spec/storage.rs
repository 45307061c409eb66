//! Where a member keeps its data, and whether that outlives its Pod.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

use k8s_openapi::api::core::v1::{Container, NodeSelectorRequirement, NodeSelectorTerm, Pod, Volume};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use kube::core::Selector;

use super::files::{mount_at, projections, sub_path, volume_of};
use super::pod::is_static;
use super::setting::Setting;
use super::settings::Settings;

const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Storage {
    /// The name of the PersistentVolumeClaim.
    Claim(String),
    /// The volume's path on the one node where the Pod can run.
    PinnedHostPath(String),
    Ephemeral(EphemeralKind),
    /// A durable volume of another kind, such as NFS.
    Other,
}

/// Storage that the Pod's successor cannot count on finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EphemeralKind {
    EmptyDir,
    /// A generic or CSI ephemeral volume.
    EphemeralVolume,
    UnpinnedHostPath,
    NoVolume,
}

/// Reads well after "its data is on".
impl fmt::Display for EphemeralKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::EmptyDir => "an emptyDir",
            Self::EphemeralVolume => "an ephemeral volume",
            Self::UnpinnedHostPath => "a hostPath that is not pinned to one node",
            Self::NoVolume => "the container's own file system",
        })
    }
}

/// The volume under the database, unless the log is on one that does not last: neither is of use alone.
pub(crate) fn storage(pod: &Pod, container: &Container, settings: &Settings, has_one_node: bool) -> Storage {
    let [database, log] =
        volumes(pod, container, settings).map(|volume| storage_of(volume, has_one_node || is_pinned(pod)));
    if matches!(log, Storage::Ephemeral(_)) { log } else { database }
}

/// The directories of the node that hold the database and the log, for a pinned hostPath.
pub(crate) fn host_directories(pod: &Pod, container: &Container, settings: &Settings) -> Vec<String> {
    let directories = settings.data_dir.as_deref().into_iter().chain(settings.get(Setting::WalDir));
    let on_node = |directory| {
        let (mount, below) = mount_at(container, directory)?;
        let sub_path = sub_path(mount, &settings.environment);
        Some(format!("{}/{sub_path}/{below}", volume_of(pod, mount)?.host_path.as_ref()?.path))
    };
    directories.filter_map(on_node).collect()
}

/// The volume, and the path in it, of the data directory. `None` where the spec does not show them.
pub(crate) fn data_place(
    pod: &Pod,
    container: &Container,
    settings: &Settings,
) -> Option<(Storage, PathBuf)> {
    let directory = settings.data_dir.as_deref().filter(|path| path.starts_with('/') && !settings.opaque)?;
    let path = match mount_at(container, directory) {
        Some((mount, _)) if mount.sub_path_expr.is_some() => return None,
        Some((mount, below)) => Path::new(mount.sub_path.as_deref().unwrap_or_default()).join(below),
        None => directory.into(),
    };
    // Whether a hostPath is pinned makes it no other place.
    Some((storage(pod, container, settings, true), path))
}

/// The PVCs under the database or the log, but for one that [`storage`] gives.
pub(crate) fn other_claims(pod: &Pod, container: &Container, settings: &Settings) -> BTreeSet<String> {
    let first = storage(pod, container, settings, false);
    let all = volumes(pod, container, settings).map(|volume| storage_of(volume, false));
    let name = |storage| if let Storage::Claim(name) = storage { Some(name) } else { None };
    all.into_iter().filter(|storage| *storage != first).filter_map(name).collect()
}

/// The database's and the log's. Where the data directory is not known, the likeliest volume stands in for it.
fn volumes<'a>(pod: &'a Pod, container: &Container, settings: &Settings) -> [Option<&'a Volume>; 2] {
    // A relative path starts from the image's working directory, which the spec may not show.
    let is_placed = |path: &&str| path.starts_with('/') || container.working_dir.is_some();
    let under = |path: &str| mount_at(container, path).and_then(|(mount, _)| volume_of(pod, mount));
    let [database, log] = ["snap", "wal"].map(|part| match settings.data_dir.as_deref().filter(is_placed) {
        Some(directory) => under(&format!("{directory}/member/{part}")),
        None => likeliest_volume(pod, container),
    });
    [database, settings.get(Setting::WalDir).filter(is_placed).map_or(log, under)]
}

fn storage_of(volume: Option<&Volume>, is_pinned: bool) -> Storage {
    let Some(volume) = volume.filter(|volume| can_hold_data(volume)) else {
        return Storage::Ephemeral(EphemeralKind::NoVolume);
    };
    match volume {
        Volume { persistent_volume_claim: Some(claim), .. } => Storage::Claim(claim.claim_name.clone()),
        Volume { host_path: Some(host), .. } if is_pinned => Storage::PinnedHostPath(host.path.clone()),
        Volume { host_path: Some(_), .. } => Storage::Ephemeral(EphemeralKind::UnpinnedHostPath),
        Volume { ephemeral: Some(_), .. } | Volume { csi: Some(_), .. } => {
            Storage::Ephemeral(EphemeralKind::EphemeralVolume)
        }
        // A volume with no source at all is an emptyDir.
        _ if volume.empty_dir.is_some()
            || *volume == (Volume { name: volume.name.clone(), ..Volume::default() }) =>
        {
            Storage::Ephemeral(EphemeralKind::EmptyDir)
        }
        _ => Storage::Other,
    }
}

fn can_hold_data(volume: &Volume) -> bool {
    projections(volume).is_empty() && volume.projected.is_none() && volume.downward_api.is_none()
}

fn likeliest_volume<'a>(pod: &'a Pod, container: &Container) -> Option<&'a Volume> {
    const OTHER_USES: [&str; 10] =
        ["backup", "bin", "cert", "conf", "log", "pki", "snap", "ssl", "tls", "tmp"];
    let writable =
        container.volume_mounts.iter().flatten().take(128).filter(|mount| mount.read_only != Some(true));
    let ranked = writable.filter_map(|mount| {
        let volume = volume_of(pod, mount).filter(|volume| can_hold_data(volume))?;
        let label = format!("{} {}", mount.name, mount.mount_path);
        let mut words = label.split(|c: char| !c.is_ascii_alphanumeric());
        let has_other_use = words.any(|word| OTHER_USES.iter().any(|other| word.starts_with(other)));
        let (is_claim, says_data) = (volume.persistent_volume_claim.is_some(), label.contains("data"));
        let is_plausible = is_claim || says_data || label.contains("etcd") && !has_other_use;
        is_plausible.then_some(((has_other_use, !is_claim, !says_data), volume))
    });
    ranked.min_by_key(|(rank, _)| *rank).map(|(_, volume)| volume)
}

/// Whether the Pod's successor must run on the same node. `nodeName` on a controller's Pod proves nothing:
/// the scheduler sets it.
fn is_pinned(pod: &Pod) -> bool {
    let Some(spec) = &pod.spec else { return false };
    let has_owner = pod.metadata.owner_references.as_ref().is_some_and(|owners| !owners.is_empty());
    // An orphaned member is adopted again, and then replaced like any other.
    let is_of_a_set =
        pod.metadata.labels.as_ref().is_some_and(|l| l.contains_key("statefulset.kubernetes.io/pod-name"));
    let affinity = spec.affinity.as_ref().and_then(|affinity| affinity.node_affinity.as_ref());
    let required =
        affinity.and_then(|node| node.required_during_scheduling_ignored_during_execution.as_ref());
    let nodes: Option<BTreeSet<_>> =
        required.and_then(|selector| selector.node_selector_terms.iter().map(only_node).collect());
    is_static(pod)
        || spec.node_name.is_some() && !has_owner && !is_of_a_set
        || spec.node_selector.as_ref().is_some_and(|selector| selector.contains_key(HOSTNAME_LABEL))
        || nodes.is_some_and(|nodes| nodes.len() == 1)
}

/// Selects at least every Node that the Pod may run on. `None` if that is all of them, or takes several selectors.
pub(crate) fn node_selector(pod: &Pod) -> Option<Selector> {
    let spec = pod.spec.as_ref()?;
    let required = spec.affinity.as_ref().and_then(|it| {
        it.node_affinity.as_ref()?.required_during_scheduling_ignored_during_execution.as_ref()
    });
    let term =
        required.filter(|it| it.node_selector_terms.len() == 1).and_then(|it| it.node_selector_terms.first());
    let match_expressions = term.iter().flat_map(|term| term.match_expressions.iter().flatten()).cloned();
    let match_expressions = match_expressions.map(|NodeSelectorRequirement { key, operator, values }| {
        LabelSelectorRequirement { key, operator, values }
    });
    let selector = LabelSelector {
        match_labels: spec.node_selector.clone(),
        match_expressions: Some(match_expressions.collect()),
    };
    Selector::try_from(selector).ok().filter(|selector| !selector.selects_all())
}

fn only_node(term: &NodeSelectorTerm) -> Option<&String> {
    term.match_expressions.iter().chain(&term.match_fields).flatten().find_map(|requirement| {
        match (requirement.key.as_str(), requirement.operator.as_str(), requirement.values.as_deref()) {
            (HOSTNAME_LABEL | "metadata.name", "In", Some([node])) => Some(node),
            _ => None,
        }
    })
}
