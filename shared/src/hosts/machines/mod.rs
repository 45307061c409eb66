//! Members on Cluster API Machines: a KubeadmControlPlane's, or an EtcdadmCluster's.

mod etcdadm;
mod kubeadm;
mod kubeconfig;
mod machine;

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Node;
use kube::api::{DynamicObject, ObjectMeta};
use kube::{Api, Resource, ResourceExt};

pub use self::machine::DELETE_NEXT;
use self::machine::Machine;
use super::{Host, Keys, Layout, Site, Standing, SurveyError, Surveyor, Target, standing};
use crate::MOST_MEMBERS;
use crate::api::{self, ApiError};
use crate::etcd::Failure;
use crate::metadata::{annotation, label};
use crate::products::{Owner, Product};
use crate::spec::Sources;

pub const CLUSTER_GROUP: &str = "cluster.x-k8s.io";
const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";
const CONTROL_PLANE: &str = "cluster.x-k8s.io/control-plane";
const ETCD_CLUSTER: &str = "cluster.x-k8s.io/etcd-cluster";

/// `clusterctl move` deletes the object, and the machine lives on.
pub fn machine_is_moving(machine: &ObjectMeta) -> bool {
    annotation(machine, "clusterctl.cluster.x-k8s.io/delete-for-move").is_some()
}

/// What one kind of owner contributes to a [`Site`].
struct Fleet {
    hosts: Vec<Host>,
    product: Product,
    keys: Keys,
    nodes: Option<Api<Node>>,
}

pub(super) async fn survey(surveyor: &Surveyor, target: &Target) -> Result<Site, SurveyError> {
    let (kube, namespace) = (&surveyor.kube, target.namespace());
    let not_found = || SurveyError::NotFound(target.clone());
    let (cluster, machines, outer) = tokio::try_join!(
        Owner::find(kube, Some(namespace), CLUSTER_GROUP, "Cluster", target.name()),
        api::discover(kube, CLUSTER_GROUP, "Machine"),
        standing::namespace(kube, namespace),
    )?;
    let cluster = cluster.ok_or_else(not_found)?;
    let machines = Api::namespaced_with(kube.clone(), namespace, &machines.ok_or_else(not_found)?);

    // Selecting by role keeps a large cluster's workers out of it.
    let [etcd_only, control_planes] =
        [ETCD_CLUSTER, CONTROL_PLANE].map(|role| format!("{CLUSTER_NAME}={},{role}", target.name()));
    let (etcd_only, control_planes) =
        tokio::try_join!(api::list(&machines, &etcd_only), api::list(&machines, &control_planes))?;
    if etcd_only.len().max(control_planes.len()) > MOST_MEMBERS {
        return Err(SurveyError::TooLarge(target.title()));
    }
    let parse = |objects: Vec<DynamicObject>| objects.into_iter().map(Machine::parse).collect::<Vec<_>>();
    let fleet = if etcd_only.is_empty() {
        kubeadm::fleet(surveyor, target, &cluster, &parse(control_planes)).await?
    } else {
        etcdadm::fleet(surveyor, target, &cluster, &parse(etcd_only)).await?
    };

    let mut standing = Standing::of(cluster.object.meta()).within(outer.as_ref());
    standing.teardown |= fleet.product.teardown;
    Ok(Site {
        target: Some(target.clone()),
        layout: Layout::Machines(Box::new(machines)),
        nodes: fleet.nodes,
        hosts: fleet.hosts,
        product: fleet.product,
        standing,
        subject: Some(cluster.reference()),
        keys: fleet.keys,
    })
}

/// The Clusters that have control-plane or etcd Machines.
pub(super) async fn search(
    kube: &kube::Client,
    namespace: Option<&str>,
) -> Result<BTreeSet<Target>, ApiError> {
    let Some(resource) = api::discover(kube, CLUSTER_GROUP, "Machine").await? else {
        return Ok(BTreeSet::new());
    };
    let machines: Api<DynamicObject> = match namespace {
        Some(namespace) => Api::namespaced_with(kube.clone(), namespace, &resource),
        None => Api::all_with(kube.clone(), &resource),
    };
    let (etcd_only, control_planes) =
        tokio::try_join!(api::list(&machines, ETCD_CLUSTER), api::list(&machines, CONTROL_PLANE))?;
    Ok(etcd_only.iter().chain(&control_planes).filter_map(Target::of_machine).collect())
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

/// The named keys of one of a Cluster's Secrets.
async fn secret<const N: usize>(
    sources: &Sources,
    name: &str,
    keys: [&str; N],
) -> Result<[Vec<u8>; N], Failure> {
    let data: std::sync::Arc<BTreeMap<_, _>> =
        sources.secret(name).await.map_err(|error| Failure::NoAccess(error.to_string()))?;
    match keys.iter().find(|key| !data.contains_key(**key)) {
        Some(key) => Err(Failure::NoAccess(format!("Secret {name} has no key {key}."))),
        None => Ok(keys.map(|key| data.get(key).cloned().unwrap_or_default())),
    }
}
