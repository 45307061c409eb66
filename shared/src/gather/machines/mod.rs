//! Reading a Cluster API Cluster, its Machines, and the controller that runs etcd on them.

mod etcdadm;
mod kubeconfig;
mod provider;
mod secrets;

use std::collections::BTreeSet;

use kube::Api;
use kube::api::DynamicObject;

use super::{Kubernetes, ReadError, Reading, owners};
use crate::MOST_MEMBERS;
use crate::api::{self, ApiError};
use crate::hosts::machines::{CLUSTER_NAME, CONTROL_PLANE, ClusterObjects, ETCD_CLUSTER, Machine};
use crate::hosts::{CLUSTER_GROUP, Target};
use crate::read::Read;

pub(super) async fn read(kubernetes: &Kubernetes, target: &Target) -> Result<Reading, ReadError> {
    let (kube, not_found) = (&kubernetes.kube, || ReadError::NotFound(target.clone()));
    let (group, namespace) =
        tokio::try_join!(api::discover(kube, CLUSTER_GROUP), kubernetes.namespace(target.namespace()))?;
    let kind = |kind| group.as_ref().and_then(|group| api::kind_in(group, kind)).ok_or_else(not_found);
    let machines = api::dynamic(kube, Some(target.namespace()), &kind("Machine")?.0);
    let of_cluster = format!("{CLUSTER_NAME}={},", target.name());
    let (cluster, (etcd_only, control_planes)) = tokio::try_join!(
        owners::read(kube, target.namespace(), kind("Cluster")?, target.name()),
        by_role(&machines, &of_cluster),
    )?;
    let Read::Found(cluster) = cluster else { return Err(not_found()) };
    if etcd_only.len().max(control_planes.len()) > MOST_MEMBERS {
        return Err(ReadError::TooLarge(target.title()));
    }

    let objects = |machines: Vec<DynamicObject>| {
        let machines = machines.into_iter().map(Machine::parse).collect();
        ClusterObjects { target: target.clone(), cluster, namespace, machines }
    };
    let mut reading = if etcd_only.is_empty() {
        provider::read(kubernetes, objects(control_planes)).await?
    } else {
        etcdadm::read(kubernetes, objects(etcd_only)).await?
    };
    reading.connections.machines = Some(machines);
    Ok(reading)
}

/// The Clusters that have control-plane or etcd Machines.
pub(super) async fn search(
    kube: &kube::Client,
    namespace: Option<&str>,
) -> Result<BTreeSet<Target>, ApiError> {
    let group = api::discover(kube, CLUSTER_GROUP).await?;
    let Some((resource, _)) = group.and_then(|group| api::kind_in(&group, "Machine")) else {
        return Ok(BTreeSet::new());
    };
    let (etcd_only, control_planes) = by_role(&api::dynamic(kube, namespace, &resource), "").await?;
    Ok(etcd_only.iter().chain(&control_planes).filter_map(Target::of_machine).collect())
}

/// The etcd Machines and the control plane's. Selecting by role keeps a large cluster's workers out of it.
async fn by_role(
    machines: &Api<DynamicObject>,
    selector: &str,
) -> Result<(Vec<DynamicObject>, Vec<DynamicObject>), ApiError> {
    let [etcd_only, control_planes] = [ETCD_CLUSTER, CONTROL_PLANE].map(|role| format!("{selector}{role}"));
    tokio::try_join!(api::list(machines, &etcd_only), api::list(machines, &control_planes))
}
