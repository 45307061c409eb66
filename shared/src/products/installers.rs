//! Members that someone starts on their hosts: with kubeadm, k3s or RKE2, or in a way that we cannot see.

use super::Detected;
use crate::quorum::ManagedBy;

const REJOIN_NODE: ManagedBy =
    ManagedBy::Admin { rejoin: "On the node: kubeadm reset, and then kubeadm join --control-plane." };

pub(crate) fn kubeadm() -> Detected {
    Detected::joining("kubeadm", REJOIN_NODE).unscalable(
        "its members come and go with its control-plane nodes.\n\
         To grow: kubeadm join --control-plane, on a new node.\n\
         To shrink: kubeadm reset, on the node, and then delete its Node.",
    )
}

pub(crate) fn k3s_or_rke2() -> Detected {
    Detected::joining("k3s or RKE2", REJOIN_NODE).removing_members(true).unscalable(
        "its members come and go with its servers.\n\
         To grow, start another server. To shrink, stop one and delete its Node.",
    )
}

pub(crate) fn unseen() -> Detected {
    let rejoin = "Wipe its data directory. Then kubectl etcd add prints the settings to start it with.";
    Detected::PLAIN.managed_by(ManagedBy::Admin { rejoin }).unscalable(
        "we do not start or stop its processes.\n\
         To grow: kubectl etcd add --endpoints ... NAME --peer-url URL, then start it.\n\
         To shrink: kubectl etcd remove --endpoints ... MEMBER, then stop it.",
    )
}
