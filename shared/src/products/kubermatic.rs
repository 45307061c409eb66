//! Kubermatic. With its launcher, Pods add their own members, and the leader's removes those that have no Pod.

use k8s_openapi::api::apps::v1::StatefulSet;
use kube::{Resource, ResourceExt};

use super::{Detected, Detector, Owner, OwnerName, Sizes, Teardown};
use crate::metadata::{annotation, label};
use crate::quorum::ManagedBy;
use crate::spec::etcd_container_of;

const NAME: &str = "Kubermatic";
const RESTORING: &str = "kubermatic.k8c.io/active-restore";

/// It clamps any other size without a word.
const SIZES: Sizes = Sizes { least: 3, most: 9, odd: false };

pub(super) const DETECTOR: Detector = Detector { owner, detect };

fn owner(set: &StatefulSet) -> Option<OwnerName> {
    let id = label(set.spec.as_ref()?.template.metadata.as_ref()?, "cluster")?;
    // The Cluster is not namespaced. Checking the namespace keeps a tenant from naming another's.
    (set.namespace()? == format!("cluster-{id}")).then(|| OwnerName::new("kubermatic.k8c.io", "Cluster", id))
}

fn detect(set: &StatefulSet, cluster: Option<&Owner>) -> Option<Detected> {
    let cluster = cluster?;
    let command = etcd_container_of(set).and_then(|container| container.command.as_ref()?.first());
    let has_launcher = command.is_some_and(|program| program.ends_with("etcd-launcher"))
        || cluster.flag("/spec/features/etcdLauncher") == Some(true);
    let detected = if has_launcher {
        let replace =
            "Delete the member's PVC and then its Pod: the launcher removes the member and joins again.";
        Detected::joining(NAME, ManagedBy::Product { replace })
            .removing_members(true)
            .scaled_by(cluster.field("/spec/componentsOverride/etcd/clusterSize"), SIZES)
    } else {
        Detected::named(NAME).unscalable(
            "without its launcher, Kubermatic keeps it at 3 replicas. Set spec.features.etcdLauncher on the Cluster.",
        )
    };
    let is_restoring = annotation(cluster.object.meta(), RESTORING).is_some();
    Some(
        detected
            .restored_by(restore(&cluster.object.name_any()))
            .torn_down(Teardown::OwnerDeleting, cluster.is_deleting())
            .torn_down(Teardown::Restoring, is_restoring),
    )
}

fn restore(cluster: &str) -> String {
    format!(
        "1. Turn spec.features.etcdLauncher on in Cluster {cluster}, if it is off.\n\
         2. Find the backup and its destination: kubectl -n cluster-{cluster} get etcdbackupconfigs -o yaml\n\
         3. In namespace cluster-{cluster}, create an EtcdRestore whose spec has that backupName and destination, and cluster.name {cluster}."
    )
}
