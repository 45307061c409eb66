//! Members on Cluster API Machines: a control plane's, or an EtcdadmCluster's.

mod machine;

use k8s_openapi::api::core::v1::Namespace;
use kube::api::{DynamicObject, ObjectMeta};
use kube::{Resource, ResourceExt};

pub(crate) use self::machine::Machine;
use super::control_plane::NodeObjects;
use super::{Clock, Exemptions, Host, HostKind, HostNode, Identity, Presumed, Process, Target, Topology};
use crate::etcd::Failure;
use crate::metadata::{annotation, label};
use crate::products::Owner;
use crate::products::cluster_api::{self, Provider};
use crate::quorum::{Lifecycle, SeatState};
use crate::read::Read;
use crate::spec::Url;

pub const CLUSTER_GROUP: &str = "cluster.x-k8s.io";
/// The owner picks a Machine with this annotation first when it shrinks.
pub const DELETE_NEXT: &str = "cluster.x-k8s.io/delete-machine";
pub(crate) const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";
pub(crate) const CONTROL_PLANE: &str = "cluster.x-k8s.io/control-plane";
pub(crate) const ETCD_CLUSTER: &str = "cluster.x-k8s.io/etcd-cluster";
/// Set once the member has passed a health check, and never taken off again.
const HAS_JOINED: &str = "cluster.x-k8s.io/etcd-ready";
/// etcdadm's controller builds a member's URLs from the first of these that its Machine has.
const ADDRESS_KINDS: [&str; 4] = ["ExternalDNS", "ExternalIP", "InternalDNS", "InternalIP"];
const PEER_PORT: u16 = 2380;

#[derive(Clone)]
pub(crate) struct ClusterObjects {
    pub target: Target,
    pub cluster: Owner,
    pub namespace: Read<Namespace>,
    pub machines: Vec<Machine>,
}

/// What runs etcd on the Machines.
#[derive(Clone)]
pub(crate) enum Controller {
    /// With the workload cluster's control-plane Nodes, or why they could not be read.
    ControlPlane {
        provider: Provider,
        owner: Read<Owner>,
        nodes: Result<Vec<NodeObjects>, Failure>,
    },
    Etcdadm {
        owner: Read<Owner>,
    },
}

/// `clusterctl move` deletes the object, and the machine lives on.
pub fn machine_is_moving(machine: &ObjectMeta) -> bool {
    annotation(machine, "clusterctl.cluster.x-k8s.io/delete-for-move").is_some()
}

impl Target {
    /// The Cluster whose etcd this Machine may be part of.
    pub fn of_machine(machine: &DynamicObject) -> Option<Self> {
        [ETCD_CLUSTER, CONTROL_PLANE].iter().find_map(|role| label(machine.meta(), role))?;
        Some(Self::Cluster {
            namespace: machine.namespace()?,
            name: label(machine.meta(), CLUSTER_NAME)?.to_owned(),
        })
    }
}

impl ClusterObjects {
    pub(super) fn topology(&self, controller: &Controller, clock: Clock) -> Topology {
        let machines = self.machines.iter();
        let (mut hosts, product): (Vec<_>, _) = match controller {
            Controller::Etcdadm { owner } => {
                let is_first = self.machines.len() <= 1 && !self.machines.iter().any(has_joined);
                (machines.map(etcdadm_host).collect(), cluster_api::etcdadm(&self.cluster, owner, is_first))
            }
            Controller::ControlPlane { provider, owner, nodes } => {
                let mut hosts: Vec<_> = machines.map(|machine| from_conditions(machine, *provider)).collect();
                if let Ok(nodes) = nodes {
                    hosts = on_their_nodes(hosts, nodes, clock);
                }
                let is_first = self.machines.len() <= 1
                    && !hosts
                        .iter()
                        .any(|host| host.ready || matches!(host.process, Process::Running { .. }));
                (hosts, provider.detected(&self.cluster, owner, is_first))
            }
        };
        for host in hosts.iter_mut().filter(|host| !host.foreign) {
            let has_booted = host.node.is_some() || !host.identity.peer_urls.is_empty();
            host.presumed = Presumed { without_list: has_booted, if_newer: host.ready };
        }
        let exemptions = Exemptions::of(self.cluster.object.meta()).within(&self.namespace);
        Topology {
            target: Some(self.target.clone()),
            subject: Some(self.cluster.reference()),
            readiness: "Machine conditions",
            ..Topology::new(HostKind::Machine, hosts, product, exemptions)
        }
    }
}

fn host(machine: &Machine, removes_member: bool) -> Host {
    let names = machine.node_name().map(str::to_owned).into_iter().collect();
    let host = Host {
        removes_member,
        lifecycle: Lifecycle::Machine { removes_member },
        marked: annotation(&machine.metadata, DELETE_NEXT).is_some(),
        node: machine.node_name().map(HostNode::unseen),
        identity: Identity { names, addresses: machine.addresses(), ..Identity::default() },
        ..Host::new(HostKind::Machine, machine.metadata.name.clone().unwrap_or_default())
    };
    host.with_object(&machine.metadata)
}

fn has_joined(machine: &Machine) -> bool {
    label(&machine.metadata, HAS_JOINED) == Some("true")
}

fn etcdadm_host(machine: &Machine) -> Host {
    let mut host = host(machine, false);
    let is_ailing =
        ["Ready", "InfrastructureReady"].iter().any(|kind| machine.condition(kind) == Some(false));
    host.ready = has_joined(machine) && !is_ailing;
    let addresses = ADDRESS_KINDS.iter().filter_map(|kind| machine.address(kind));
    host.identity.peer_urls =
        addresses.map(|host| Url { tls: true, host: host.to_owned(), port: PEER_PORT }).collect();
    host
}

/// What the management cluster alone knows.
fn from_conditions(machine: &Machine, provider: Provider) -> Host {
    let mut host =
        host(machine, provider.hook().is_none_or(|hook| annotation(&machine.metadata, hook).is_some()));
    host.ready = provider.conditions().iter().all(|kind| machine.condition(kind) == Some(true));
    if machine.condition("EtcdPodHealthy") == Some(false) && !host.ready {
        host.process = Process::Stopped("its Machine reports that the etcd Pod is not healthy".to_owned());
    }
    host
}

/// Adds what each Machine's own Node shows, and then the Nodes that belong to no Machine.
fn on_their_nodes(machines: Vec<Host>, nodes: &[NodeObjects], clock: Clock) -> Vec<Host> {
    let mut nodes: Vec<_> = nodes.iter().map(|node| node.host(clock)).collect();
    let mut hosts: Vec<_> =
        machines.into_iter().map(|machine| on_its_node(machine, &mut nodes, clock)).collect();
    hosts.extend(nodes.into_iter().map(|node| Host { foreign: true, presumed: Presumed::default(), ..node }));
    hosts
}

/// Takes the Machine's own Node out of `nodes`.
fn on_its_node(machine: Host, nodes: &mut Vec<Host>, clock: Clock) -> Host {
    let is_its_own = |node: &Host| match &machine.node {
        Some(own) => own.name == node.name,
        None => node.identity.addresses.iter().any(|address| machine.identity.addresses.contains(address)),
    };
    let Some(node) = nodes.iter().position(is_its_own).map(|index| nodes.remove(index)) else {
        let missing = machine.node.as_ref().map(|node| HostNode::of(&node.name, &Read::NotFound, clock));
        return Host { node: missing, process: Process::Unseen, ..machine };
    };
    let identity = Identity { names: node.identity.names, ..machine.identity.clone() };
    let leaving = machine.leaving || node.state != SeatState::Open;
    Host { node: node.node, process: node.process, pod: node.pod, identity, leaving, ..machine }
}
