//! A KubeadmControlPlane. Its members are static Pods of the workload cluster, reached through that API server.

use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use kube::Api;

use super::kubeconfig::workload_client;
use super::{Fleet, Machine, secret};
use crate::credentials::{Credentials, Tls};
use crate::etcd::Failure;
use crate::hosts::{Host, HostNode, Keys, Process, SurveyError, Surveyor, Target, Vantage, static_pods};
use crate::products::{Owner, Product, Scaling, Sizes};
use crate::quorum::SeatState;
use crate::spec::{Sources, Via};

const GROUP: &str = "controlplane.cluster.x-k8s.io";
const KIND: &str = "KubeadmControlPlane";

pub(super) async fn fleet(
    surveyor: &Surveyor,
    target: &Target,
    cluster: &Owner,
    machines: &[Machine],
) -> Result<Fleet, SurveyError> {
    let not_etcd = |why| SurveyError::NotEtcd { target: target.clone(), why };
    let referenced = (cluster.text("/spec/controlPlaneRef/kind") == Some(KIND))
        .then(|| cluster.text("/spec/controlPlaneRef/name"));
    let name = referenced.flatten().or_else(|| machines.iter().find_map(|machine| machine.owner(KIND)));
    let name = name.ok_or_else(|| not_etcd("it has neither a KubeadmControlPlane nor etcd Machines."))?;

    let sources = surveyor.sources(target.namespace());
    let (owner, workload) = tokio::join!(
        Owner::find(&surveyor.kube, Some(target.namespace()), GROUP, KIND, name),
        workload(&sources, target.name(), surveyor.vantage),
    );
    let owner = owner?;
    if owner
        .as_ref()
        .is_some_and(|owner| owner.has("/spec/kubeadmConfigSpec/clusterConfiguration/etcd/external"))
    {
        return Err(not_etcd("its control plane uses an external etcd. Use --endpoints."));
    }

    let product = product(cluster, owner.as_ref());
    let hosts = machines.iter().map(from_conditions);
    Ok(match workload {
        Err(failure) => Fleet { hosts: hosts.collect(), product, keys: Keys::none(failure), nodes: None },
        Ok((nodes, mut on_nodes)) => {
            let mut hosts: Vec<_> =
                hosts.map(|host| on_its_node(host, &mut on_nodes, surveyor.vantage)).collect();
            hosts.extend(on_nodes);
            let (realm, name) = (
                format!("{} {:?}", target.title(), cluster.object.metadata.uid),
                format!("{}-etcd", target.name()),
            );
            Fleet {
                hosts,
                product,
                keys: Keys::new(realm, async move { mint(&sources, &name).await }),
                nodes: Some(nodes),
            }
        }
    })
}

fn product(cluster: &Owner, control_plane: Option<&Owner>) -> Product {
    let scaling = match control_plane {
        // The topology controller would put the control plane's own field back.
        Some(_) if cluster.has("/spec/topology/controlPlane/replicas") => {
            Scaling::Owner(cluster.size_field("/spec/topology/controlPlane/replicas", Sizes::ODD))
        }
        Some(owner) => Scaling::Owner(owner.size_field("/spec/replicas", Sizes::ODD)),
        None => Scaling::Refused(format!("its {KIND} is gone.")),
    };
    // Until its first member is up there is nothing to lose, and remediation must be free to start over.
    let unborn = |owner: &Owner| {
        ["/status/initialized", "/status/initialization/controlPlaneInitialized"]
            .iter()
            .any(|it| owner.flag(it) == Some(false))
    };
    let teardown = control_plane.is_none_or(|owner| owner.is_deleting() || unborn(owner));
    Product { teardown, removes_members: true, ..Product::managed("Cluster API", scaling) }
}

async fn workload(
    sources: &Sources,
    cluster: &str,
    vantage: Vantage,
) -> Result<(Api<Node>, Vec<Host>), Failure> {
    let look = async {
        let kube = workload_client(sources, cluster).await?;
        let hosts = static_pods::hosts(&kube, vantage, |pod, pods| pod.door(pods, Via::Loopback)).await;
        let hosts = hosts.map_err(|error| Failure::NoAccess(format!("in the workload cluster: {error}")))?;
        Ok((Api::all(kube), hosts))
    };
    // An API server whose etcd has lost quorum hangs, and the webhook must still have time to judge blind.
    let deadline =
        if vantage == Vantage::Inside { Duration::from_millis(1200) } else { Duration::from_secs(8) };
    let hangs = || {
        Failure::NoAccess("the workload cluster's API server does not answer. Use --endpoints.".to_owned())
    };
    tokio::time::timeout(deadline, look).await.unwrap_or_else(|_| Err(hangs()))
}

async fn mint(sources: &Sources, name: &str) -> Result<Credentials, Failure> {
    let [certificate, key] = secret(sources, name, ["tls.crt", "tls.key"]).await?;
    let tls = Tls::minted(&certificate, &key)
        .map_err(|error| Failure::NoAccess(format!("Secret {name}: {error}")))?;
    Ok(Credentials {
        tls: Some(tls),
        login: None,
        source: format!("a certificate minted from Secret {name}"),
    })
}

/// What the management cluster alone knows.
fn from_conditions(machine: &Machine) -> Host {
    let mut host = machine.host();
    host.ready = machine.condition("EtcdMemberHealthy") == Some(true);
    if machine.condition("EtcdPodHealthy") == Some(false) && !host.ready {
        host.process = Process::Stopped("its Machine reports that the etcd Pod is not healthy".to_owned());
    }
    host
}

/// Takes the Machine's own Node out of `on_nodes`, and adds what that shows.
fn on_its_node(machine: Host, on_nodes: &mut Vec<Host>, vantage: Vantage) -> Host {
    let is_its_own = |node: &Host| match &machine.node {
        Some(own) => own.name == node.name,
        None => node.identity.addresses.iter().any(|address| machine.identity.addresses.contains(address)),
    };
    let Some(node) = on_nodes.iter().position(is_its_own).map(|index| on_nodes.remove(index)) else {
        let missing = machine.node.as_ref().map(|node| HostNode::seen(&node.name, None, vantage.grace()));
        return Host { node: missing, process: Process::Unseen, ..machine };
    };
    let mut identity = machine.identity.clone();
    identity.names = node.identity.names;
    let leaving = machine.leaving || node.state != SeatState::Open;
    Host {
        node: node.node,
        process: node.process,
        pod: node.pod,
        door: node.door,
        identity,
        leaving,
        ..machine
    }
}
