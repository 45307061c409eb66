//! The controllers that run etcd on Cluster API Machines.

use kube::Resource;

use super::{Detected, Owner, Sizes, Teardown};
use crate::metadata::annotation;
use crate::quorum::ManagedBy;
use crate::read::Read;

pub(crate) const CONTROL_PLANE_GROUP: &str = "controlplane.cluster.x-k8s.io";
pub(crate) const ETCDADM_GROUP: &str = "etcdcluster.cluster.x-k8s.io";
pub(crate) const ETCDADM_KIND: &str = "EtcdadmCluster";

const TOPOLOGY_REPLICAS: &str = "/spec/topology/controlPlane/replicas";
/// On a control plane or its Cluster, in v1beta1 and v1beta2. The newer field is absent until it is true.
const INITIALIZED: [&str; 3] =
    ["/status/initialized", "/status/controlPlaneReady", "/status/initialization/controlPlaneInitialized"];

/// A control plane whose Machines each run a member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Provider {
    Kubeadm,
    Rke2,
    K3s,
    Talos,
}

impl Provider {
    pub(crate) const ALL: [Self; 4] = [Self::Kubeadm, Self::Rke2, Self::K3s, Self::Talos];

    pub(crate) fn kind(self) -> &'static str {
        match self {
            Self::Kubeadm => "KubeadmControlPlane",
            Self::Rke2 => "RKE2ControlPlane",
            Self::K3s => "KThreesControlPlane",
            Self::Talos => "TalosControlPlane",
        }
    }

    /// The Machine conditions that must all hold for a member to count. RKE2's says only that the Node exists.
    pub(crate) fn conditions(self) -> &'static [&'static str] {
        match self {
            Self::Kubeadm | Self::K3s => &["EtcdMemberHealthy"],
            Self::Rke2 => &["EtcdMemberHealthy", "NodeHealthy"],
            Self::Talos => &["NodeHealthy"],
        }
    }

    /// The hook without which a deleted Machine's member stays listed. The other two remove it in any case.
    pub(crate) fn hook(self) -> Option<&'static str> {
        match self {
            Self::Kubeadm => Some("pre-terminate.delete.hook.machine.cluster.x-k8s.io/kcp-cleanup"),
            Self::Rke2 => Some("pre-terminate.delete.hook.machine.cluster.x-k8s.io/rke2-cleanup"),
            Self::K3s | Self::Talos => None,
        }
    }

    pub(crate) fn has_external_store(control_plane: &Owner) -> bool {
        [
            "/spec/kubeadmConfigSpec/clusterConfiguration/etcd/external",
            "/spec/serverConfig/externalDatastoreSecret",
        ]
        .iter()
        .any(|pointer| control_plane.has(pointer))
    }

    /// `is_first`: there is at most one Machine, and nothing shows that etcd has run on it.
    pub(crate) fn detected(self, cluster: &Owner, control_plane: &Read<Owner>, is_first: bool) -> Detected {
        let detected = Detected::joining("Cluster API", ManagedBy::Owner).removing_members(true);
        let Some(owner) = control_plane.found() else {
            return without_owner(detected, control_plane)
                .unscalable(format!("its {} was not found.", self.kind()));
        };
        // The topology controller would put the control plane's own field back.
        let field = if cluster.has(TOPOLOGY_REPLICAS) {
            cluster.field(TOPOLOGY_REPLICAS)
        } else {
            owner.field("/spec/replicas")
        };
        let is_initialized =
            [cluster, owner].iter().any(|it| INITIALIZED.iter().any(|flag| it.flag(flag) == Some(true)));
        let detected = match self {
            Self::Kubeadm => detected.scaled_by(field, Sizes::ODD),
            Self::Rke2 | Self::K3s | Self::Talos => detected.unscalable(format!("edit {field}.")),
        };
        detected
            .owned_by(Some(owner))
            .torn_down(Teardown::OwnerDeleting, owner.is_deleting())
            // Remediation must be free to start over.
            .torn_down(Teardown::NotInitialized, is_first && !is_initialized && !is_paused(cluster))
    }
}

pub(crate) fn etcdadm(cluster: &Owner, etcdadm_cluster: &Read<Owner>, is_first: bool) -> Detected {
    let detected = Detected::joining("etcdadm", ManagedBy::Owner);
    let Some(owner) = etcdadm_cluster.found() else {
        return without_owner(detected, etcdadm_cluster)
            .unscalable(format!("its Machines have no {ETCDADM_KIND}."));
    };
    let has_formed = owner.flag("/status/creationComplete") == Some(true);
    detected
        .scaled_by(owner.field("/spec/replicas"), Sizes::ODD)
        .owned_by(Some(owner))
        .torn_down(Teardown::OwnerDeleting, owner.is_deleting())
        .torn_down(Teardown::NotInitialized, is_first && !has_formed && !is_paused(cluster))
}

/// A move or a restore makes the objects anew, with no status, and keeps them paused meanwhile.
fn is_paused(cluster: &Owner) -> bool {
    cluster.flag("/spec/paused") == Some(true)
        || annotation(cluster.object.meta(), "cluster.x-k8s.io/paused").is_some()
}

fn without_owner(detected: Detected, owner: &Read<Owner>) -> Detected {
    detected.torn_down(Teardown::OwnerGone, matches!(owner, Read::NotFound))
}
