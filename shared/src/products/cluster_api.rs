//! The two controllers that run etcd on Cluster API Machines.

use super::{Detected, Owner, Sizes, Teardown};
use crate::quorum::ManagedBy;
use crate::read::Read;

pub(crate) const KUBEADM_GROUP: &str = "controlplane.cluster.x-k8s.io";
pub(crate) const KUBEADM_KIND: &str = "KubeadmControlPlane";
pub(crate) const ETCDADM_GROUP: &str = "etcdcluster.cluster.x-k8s.io";
pub(crate) const ETCDADM_KIND: &str = "EtcdadmCluster";

const TOPOLOGY_REPLICAS: &str = "/spec/topology/controlPlane/replicas";
/// In v1beta1, and in v1beta2.
const INITIALIZED: [&str; 2] = ["/status/initialized", "/status/initialization/controlPlaneInitialized"];

pub(crate) fn kubeadm(cluster: &Owner, control_plane: &Read<Owner>) -> Detected {
    let detected = Detected::joining("Cluster API", ManagedBy::Owner).removing_members(true);
    let Some(owner) = control_plane.found() else {
        return without_owner(detected, control_plane)
            .unscalable(format!("its {KUBEADM_KIND} was not found."));
    };
    // The topology controller would put the control plane's own field back.
    let field = if cluster.has(TOPOLOGY_REPLICAS) {
        cluster.field(TOPOLOGY_REPLICAS)
    } else {
        owner.field("/spec/replicas")
    };
    detected
        .scaled_by(field, Sizes::ODD)
        .torn_down(Teardown::OwnerDeleting, owner.is_deleting())
        // Remediation must be free to start over.
        .torn_down(Teardown::NotInitialized, INITIALIZED.iter().any(|it| owner.flag(it) == Some(false)))
}

pub(crate) fn etcdadm(etcdadm_cluster: &Read<Owner>) -> Detected {
    let detected = Detected::joining("etcdadm", ManagedBy::Owner);
    let Some(owner) = etcdadm_cluster.found() else {
        return without_owner(detected, etcdadm_cluster)
            .unscalable(format!("its Machines have no {ETCDADM_KIND}."));
    };
    detected
        .scaled_by(owner.field("/spec/replicas"), Sizes::ODD)
        .torn_down(Teardown::OwnerDeleting, owner.is_deleting())
}

fn without_owner(detected: Detected, owner: &Read<Owner>) -> Detected {
    detected.torn_down(Teardown::OwnerGone, matches!(owner, Read::NotFound))
}
