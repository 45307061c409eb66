//! Reading a control plane's Nodes, and the mirrors of etcd's static Pods on them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{Api, ResourceExt};

use super::address::{Address, LazyCredentials};
use super::{Kubernetes, ReadError, Reading, pods};
use crate::MOST_MEMBERS;
use crate::api::{self, ApiError};
use crate::facts::Location;
use crate::hosts::control_plane::{ControlPlaneObjects, ETCD_ROLE, NodeObjects};
use crate::hosts::{EtcdPod, Objects, Target};
use crate::spec::{SecretAccess, Sources};

const CONTROL_PLANE_ROLE: &str = "node-role.kubernetes.io/control-plane";
const ONLY_ON_NODES: &str = "its credentials exist only on its nodes. Run this on one as root, or use --endpoints with --cacert, --cert and --key.";
pub(super) const NAMESPACE: &str = "kube-system";

pub(super) async fn read(kubernetes: &Kubernetes, target: &Target) -> Result<Reading, ReadError> {
    let (nodes, namespace) = tokio::try_join!(nodes(&kubernetes.kube), kubernetes.namespace(NAMESPACE))?;
    if !nodes.iter().any(NodeObjects::runs_etcd) {
        let why = "no Node has an etcd static Pod. If etcd runs outside Kubernetes' sight, use --endpoints.";
        return Err(ReadError::NotEtcd { target: target.clone(), why });
    }
    if nodes.len() > MOST_MEMBERS {
        return Err(ReadError::TooLarge(target.title()));
    }
    let (objects, location) = (Objects::from(ControlPlaneObjects { namespace, nodes }), kubernetes.location);
    let (pods, none) = (kubernetes.api(Some(NAMESPACE)), LazyCredentials::none(ONLY_ON_NODES));
    let mut reading = Reading::new(objects.clone(), location, none, |host| {
        host.pod.as_ref().filter(|_| location != Location::Inside).map(|etcd| Address::exec_in(etcd, &pods))
    });
    let addresses = || reading.topology.hosts.iter().filter_map(|host| host.identity.client_url.as_ref());
    if let Some(own) =
        kubernetes.on_node.as_ref().filter(|own| addresses().any(|url| own.certificate.covers(&url.host)))
    {
        let credentials =
            LazyCredentials::new(target.title(), std::future::ready(Ok(own.credentials.clone())));
        reading = Reading::new(objects, location, credentials, |host| {
            host.identity.client_url.as_ref().map(Address::at)
        });
    }
    reading.connections.nodes = Some(Api::all(kubernetes.kube.clone()));
    Ok(reading)
}

/// Whether the cluster that `kubernetes` points at shows an etcd of its own.
pub(super) async fn exists(kubernetes: &Kubernetes) -> Result<bool, ApiError> {
    let (pods, nodes) = (kubernetes.api::<Pod>(Some(NAMESPACE)), Api::<Node>::all(kubernetes.kube.clone()));
    let (pods, nodes) = tokio::try_join!(
        api::list(&pods, "component=etcd,tier=control-plane"),
        api::list(&nodes, ETCD_ROLE)
    )?;
    Ok(!pods.is_empty() || !nodes.is_empty())
}

/// The control-plane Nodes of the cluster that `kube` points at.
pub(super) async fn nodes(kube: &kube::Client) -> Result<Vec<NodeObjects>, ApiError> {
    let nodes = Api::<Node>::all(kube.clone());
    let (with_etcd_role, control_planes, mut static_pods) = tokio::try_join!(
        api::list(&nodes, ETCD_ROLE),
        api::list(&nodes, CONTROL_PLANE_ROLE),
        etcd_pods(kube)
    )?;
    // Where roles are split, a control-plane Node is not meant to have a member.
    let labelled = if with_etcd_role.is_empty() { control_planes } else { with_etcd_role };
    let mut found: BTreeMap<_, _> = labelled.into_iter().map(|node| (node.name_any(), node)).collect();
    // A Node that was deleted and has registered again has lost its role label.
    let unlabelled: BTreeSet<_> =
        static_pods.keys().filter(|name| !found.contains_key(*name)).cloned().collect();
    let others =
        try_join_all(unlabelled.iter().take(MOST_MEMBERS).map(|name| api::get(&nodes, name))).await?;
    found.extend(others.into_iter().flatten().map(|node| (node.name_any(), node)));

    let names: BTreeSet<_> = found.keys().chain(static_pods.keys()).cloned().collect();

    let objects = names.into_iter().map(|name| NodeObjects {
        node: found.remove(&name).into(),
        etcd: static_pods.remove(&name).map(Arc::new),
        name,
    });
    Ok(objects.collect())
}

/// The mirrors of etcd's static Pods, by the name of their Node.
async fn etcd_pods(kube: &kube::Client) -> Result<BTreeMap<String, EtcdPod>, ApiError> {
    // A static Pod cannot refer to a Secret.
    let sources = Sources::new(kube.clone(), NAMESPACE, SecretAccess::Forbidden);
    let mirrors = Api::<Pod>::namespaced(kube.clone(), NAMESPACE);
    let mut by_node = BTreeMap::new();
    for pod in api::list(&mirrors, "component=etcd").await?.into_iter().take(MOST_MEMBERS + 1) {
        let node = pod.spec.as_ref().and_then(|spec| spec.node_name.clone()).unwrap_or_default();
        let labels = pod.labels().clone();
        if pod.name_any() == format!("etcd-{node}")
            && let Some(etcd) = pods::etcd_in(pod, &labels, &sources).await
        {
            by_node.insert(node, etcd);
        }
    }
    Ok(by_node)
}
