//! Members that someone starts on their hosts: with kubeadm, k3s or RKE2, or in a way that we cannot see.

use super::Detected;
use crate::quorum::ManagedBy;

/// k3s and RKE2 share the code that manages their members.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rancher {
    K3s,
    Rke2,
}

impl Rancher {
    pub const ALL: [Self; 2] = [Self::K3s, Self::Rke2];

    /// As in its paths, its annotations and its kubelet's version.
    pub fn program(self) -> &'static str {
        match self {
            Self::K3s => "k3s",
            Self::Rke2 => "rke2",
        }
    }

    /// One of its annotations on a Node.
    pub fn annotation(self, name: &str) -> String {
        format!("etcd.{}.cattle.io/{name}", self.program())
    }

    pub(crate) fn detected(self) -> Detected {
        let rejoin = match self {
            Self::K3s => {
                "On the server: stop k3s, delete /var/lib/rancher/k3s/server/db, and start it with --server set to another server."
            }
            Self::Rke2 => {
                "On the server: stop rke2-server, delete /var/lib/rancher/rke2/server/db, and start it with `server:` set to another server."
            }
        };
        let program = self.program();
        Detected::joining("k3s or RKE2", ManagedBy::Admin { rejoin })
            .removing_members(true)
            .unscalable(
                "its members come and go with its servers.\n\
                 To grow, start another server. To shrink: kubectl etcd remove control-plane NODE",
            )
            .restored_by(format!(
                "1. Stop {program} on every server.\n\
                 2. On one: {program} server --cluster-reset --cluster-reset-restore-path=FILE\n   \
                 Without the last flag, that keeps this server's own data.\n\
                 3. Start it as usual.\n\
                 4. On each other server, move /var/lib/rancher/{program}/server/db away, and start it."
            ))
    }
}

pub(crate) fn kubeadm() -> Detected {
    let rejoin = "On the node: kubeadm reset, and then kubeadm join --control-plane.";
    Detected::joining("kubeadm", ManagedBy::Admin { rejoin }).unscalable(
        "its members come and go with its control-plane nodes.\n\
         To grow: kubeadm join --control-plane, on a new node.\n\
         To shrink: kubeadm reset, on the node, and then delete its Node.",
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
