//! Members on control-plane Nodes: kubeadm's and RKE2's static Pods, and k3s, which has no Pod for them.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{Namespace, Node};
use kube::Resource;
use kube::api::ObjectMeta;

use super::{Clock, EtcdPod, Exemptions, Host, HostKind, HostNode, Presumed, Target, Topology};
use crate::metadata::{annotation, label};
use crate::products::installers;
use crate::quorum::{NodeState, SeatState};
use crate::read::Read;

/// k3s and RKE2 set this on the Nodes that run a member, and remove that member when the Node is deleted.
pub(crate) const ETCD_ROLE: &str = "node-role.kubernetes.io/etcd";
/// Their members are named after the Node, plus a random suffix.
const MEMBER_NAME: [&str; 2] = ["etcd.k3s.cattle.io/node-name", "etcd.rke2.cattle.io/node-name"];

/// With `true` in one of these, they remove the Node's member and leave the Node.
const REMOVE: [&str; 2] = ["etcd.k3s.cattle.io/remove", "etcd.rke2.cattle.io/remove"];
/// They set one of these once that is done.
const REMOVED: [&str; 2] = ["etcd.k3s.cattle.io/removed-node-name", "etcd.rke2.cattle.io/removed-node-name"];

/// Whether k3s or RKE2 has been asked to remove this Node's member, and has yet to.
pub fn node_asks_for_removal(node: &ObjectMeta) -> bool {
    let is_asked =
        REMOVE.iter().filter_map(|key| annotation(node, key)).any(|it| it.eq_ignore_ascii_case("true"));
    is_asked && !member_was_removed(node)
}

fn member_was_removed(node: &ObjectMeta) -> bool {
    REMOVED.iter().any(|key| annotation(node, key).is_some())
        && MEMBER_NAME.iter().all(|key| annotation(node, key).is_none())
}

#[derive(Clone)]
pub(crate) struct ControlPlaneObjects {
    /// `kube-system`, which stands for this etcd.
    pub namespace: Read<Namespace>,
    pub nodes: Vec<NodeObjects>,
}

#[derive(Clone)]
pub(crate) struct NodeObjects {
    pub name: String,
    pub node: Read<Node>,
    /// The mirror of its static Pod.
    pub etcd: Option<Arc<EtcdPod>>,
}

impl ControlPlaneObjects {
    pub(super) fn topology(&self, clock: Clock) -> Topology {
        let hosts = self.nodes.iter().map(|node| node.host(clock)).collect();
        let is_rancher = self.nodes.iter().any(NodeObjects::has_etcd_role);
        let product = if is_rancher { installers::k3s_or_rke2() } else { installers::kubeadm() };
        let namespace = self.namespace.found();
        let exemptions = namespace.map(|namespace| Exemptions::of(namespace.meta())).unwrap_or_default();
        Topology {
            target: Some(Target::ControlPlane),
            subject: namespace.map(|namespace| namespace.object_ref(&())),
            readiness: "Node readiness",
            ..Topology::new(HostKind::Node, hosts, product, exemptions)
        }
    }
}

impl NodeObjects {
    pub(crate) fn runs_etcd(&self) -> bool {
        self.etcd.is_some() || self.has_etcd_role()
    }

    fn has_etcd_role(&self) -> bool {
        self.node.found().is_some_and(|node| label(node.meta(), ETCD_ROLE).is_some())
    }

    pub(super) fn host(&self, clock: Clock) -> Host {
        let node = HostNode::of(&self.name, &self.node, clock);
        let mut host = Host {
            ready: node.state == Some(NodeState::Ready) && self.etcd.as_deref().is_none_or(EtcdPod::is_ready),
            node: Some(node),
            removes_member: self.has_etcd_role(),
            presumed: Presumed { without_list: self.runs_etcd(), if_newer: self.runs_etcd() },
            pod: self.etcd.clone(),
            ..Host::new(HostKind::Node, self.name.clone())
        };
        host.identity.names.push(self.name.clone());
        if let Some(node) = self.node.found() {
            host = host.with_object(node.meta());
            host.leaving |= node_asks_for_removal(node.meta());
            if member_was_removed(node.meta()) {
                (host.state, host.leaving, host.presumed) = (SeatState::Closed, true, Presumed::default());
            }
            let names = MEMBER_NAME.iter().filter_map(|key| annotation(node.meta(), key));
            host.identity.names.extend(names.map(str::to_owned));
            let addresses = node.status.iter().flat_map(|status| status.addresses.iter().flatten());
            host.identity.addresses = addresses.map(|it| it.address.clone()).collect();
        }
        if let Some(etcd) = &self.etcd {
            host.process = etcd.process();
            host.identity.peer_urls.clone_from(&etcd.settings.peer_urls);
            host.identity.names.extend(etcd.settings.name.clone());
        }
        host
    }
}
