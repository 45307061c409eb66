//! A control plane provider's Machines. Members that are static Pods are reached through the workload cluster's API server.

use std::time::Duration;

use kube::Api;

use super::kubeconfig::workload_client;
use super::secrets::mint;
use crate::etcd::Failure;
use crate::facts::Location;
use crate::gather::address::{Address, LazyCredentials};
use crate::gather::{Kubernetes, ReadError, Reading, control_plane, owners};
use crate::hosts::control_plane::NodeObjects;
use crate::hosts::machines::{ClusterObjects, Controller};
use crate::products::OwnerName;
use crate::products::cluster_api::{CONTROL_PLANE_GROUP, Provider};
use crate::spec::{Sources, Via};

pub(super) async fn read(kubernetes: &Kubernetes, objects: ClusterObjects) -> Result<Reading, ReadError> {
    let ClusterObjects { target, cluster, machines, .. } = &objects;
    let not_etcd = |why| ReadError::NotEtcd { target: target.clone(), why };
    let referenced =
        cluster.text("/spec/controlPlaneRef/kind").zip(cluster.text("/spec/controlPlaneRef/name"));
    let known = Provider::ALL.into_iter().find_map(|provider| {
        let name = referenced.filter(|(kind, _)| *kind == provider.kind()).map(|(_, name)| name);
        Some((provider, name.or_else(|| machines.iter().find_map(|machine| machine.owner(provider.kind())))?))
    });
    let (provider, name) = known.ok_or_else(|| match referenced {
        Some((kind, _)) if !machines.is_empty() => ReadError::UnknownProvider(crate::printable(kind)),
        _ => not_etcd("it has neither control-plane nor etcd Machines."),
    })?;
    let (name, sources) =
        (OwnerName::new(CONTROL_PLANE_GROUP, provider.kind(), name), kubernetes.sources(target.namespace()));
    let (owner, workload) = tokio::join!(
        owners::find(&kubernetes.kube, target.namespace(), &name),
        workload(&sources, target.name(), kubernetes.location),
    );
    let owner = owner?;
    if owner.found().is_some_and(Provider::has_external_store) {
        return Err(not_etcd("its control plane uses an external etcd. Use --endpoints."));
    }

    let (cache_key, ca) =
        (format!("{} {:?}", target.title(), cluster.object.metadata.uid), format!("{}-etcd", target.name()));
    let (kube, credentials) = match &workload {
        Ok((kube, _)) if matches!(provider, Provider::K3s | Provider::Talos) => {
            (Some(kube.clone()), LazyCredentials::none("its members run in no Pod. Use --endpoints."))
        }
        Ok((kube, _)) => {
            (Some(kube.clone()), LazyCredentials::new(cache_key, async move { mint(&sources, &ca).await }))
        }
        Err(failure) => (None, LazyCredentials::none(failure)),
    };
    let controller = Controller::ControlPlane { provider, owner, nodes: workload.map(|(_, nodes)| nodes) };
    let pods = kube.clone().map(|kube| Api::namespaced(kube, control_plane::NAMESPACE));
    let mut reading = Reading::new((objects, controller).into(), kubernetes.location, credentials, |host| {
        Address::of_pod(host.pod.as_ref()?, pods.as_ref()?, Via::Loopback)
    });
    reading.connections.nodes = kube.map(Api::all);
    Ok(reading)
}

async fn workload(
    sources: &Sources,
    cluster: &str,
    location: Location,
) -> Result<(kube::Client, Vec<NodeObjects>), Failure> {
    let look = async {
        let kube = workload_client(sources, cluster).await?;
        let nodes = control_plane::nodes(&kube).await;
        Ok((kube, nodes.map_err(|error| Failure::NoAccess(format!("in the workload cluster: {error}")))?))
    };
    // An API server whose etcd has lost quorum hangs, and the webhook must still have time to judge blind.
    let deadline =
        if location == Location::Inside { Duration::from_millis(1200) } else { Duration::from_secs(8) };
    let hangs = || {
        Failure::NoAccess("the workload cluster's API server does not answer. Use --endpoints.".to_owned())
    };
    tokio::time::timeout(deadline, look).await.unwrap_or_else(|_| Err(hangs()))
}
