//! Members on control-plane Nodes: kubeadm's and RKE2's static Pods, and k3s, which has no Pod for them.

use std::net::IpAddr;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{Namespace, Node, NodeCondition};
use kube::Resource;
use kube::api::ObjectMeta;

use super::{Clock, EtcdPod, Exemptions, Host, HostKind, HostNode, Presumed, Target, Topology, taints};
use crate::metadata::{annotation, label};
use crate::products::{Rancher, installers};
use crate::quorum::{NodeState, SeatState};
use crate::read::Read;
use crate::spec::Url;

/// k3s and RKE2 set this on the Nodes that run a member, and remove that member when the Node is deleted.
pub(crate) const ETCD_ROLE: &str = "node-role.kubernetes.io/etcd";
/// Their own word on each Node's member.
const IS_VOTER: &str = "EtcdIsVoter";

fn rancher_annotations<'a>(node: &'a ObjectMeta, name: &str) -> impl Iterator<Item = &'a str> {
    Rancher::ALL.into_iter().filter_map(move |it| annotation(node, &it.annotation(name)))
}

/// Whether k3s or RKE2 has been asked to remove this Node's member, and has yet to.
pub fn node_asks_for_removal(node: &ObjectMeta) -> bool {
    rancher_annotations(node, "remove").any(|it| it.eq_ignore_ascii_case("true")) && !member_was_removed(node)
}

/// The name comes back if the server joins again.
fn member_was_removed(node: &ObjectMeta) -> bool {
    rancher_annotations(node, "removed-node-name").next().is_some()
        && rancher_annotations(node, "node-name").next().is_none()
}

fn voter_condition(node: &Node) -> Option<&NodeCondition> {
    node.status.as_ref()?.conditions.iter().flatten().find(|it| it.type_ == IS_VOTER)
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
        let rancher = self.nodes.iter().find_map(NodeObjects::rancher);
        let product = rancher.map_or_else(installers::kubeadm, Rancher::detected);
        let namespace = self.namespace.found();
        let exemptions = namespace.map(|namespace| Exemptions::of(namespace.meta())).unwrap_or_default();
        Topology {
            target: Some(Target::ControlPlane),
            subject: namespace.map(|namespace| namespace.object_ref(&())),
            readiness: "Node readiness",
            rancher,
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

    fn rancher(&self) -> Option<Rancher> {
        let node = self.node.found().filter(|_| self.has_etcd_role())?;
        let version =
            node.status.as_ref().and_then(|status| Some(status.node_info.as_ref()?.kubelet_version.as_str()));
        let is_rke2 = self.etcd.is_some()
            || version.is_some_and(|version| version.contains("+rke2"))
            || annotation(node.meta(), &Rancher::Rke2.annotation("node-name")).is_some();
        Some(if is_rke2 { Rancher::Rke2 } else { Rancher::K3s })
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
            let voter = voter_condition(node);
            host.is_vouched_for = voter.is_some_and(|it| it.status == "True");
            host.ready &= voter.is_none() || host.is_vouched_for;
            if member_was_removed(node.meta())
                || voter.is_some_and(|it| it.reason.as_deref() == Some("NotAMember"))
            {
                (host.state, host.leaving, host.presumed) = (SeatState::Closed, true, Presumed::default());
            }
            host.identity.names.extend(rancher_annotations(node.meta(), "node-name").map(str::to_owned));
            let own =
                rancher_annotations(node.meta(), "node-address").find(|it| it.parse::<IpAddr>().is_ok());
            host.identity.client_url = own.map(|host| Url { tls: true, host: host.to_owned(), port: 2379 });
            let addresses = node.status.iter().flat_map(|status| status.addresses.iter().flatten());
            host.identity.addresses = addresses.map(|it| it.address.clone()).collect();
        }
        if let Some(etcd) = &self.etcd {
            host.process = etcd.process();
            host.identity.peer_urls.clone_from(&etcd.settings.peer_urls);
            host.identity.names.extend(etcd.settings.name.clone());
        }
        taints::with_node(host, &self.node)
    }
}
