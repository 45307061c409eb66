//! Finding etcd clusters without being told their names.

use std::collections::BTreeSet;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{Api, Resource, ResourceExt};

use super::standing::or_default_if_forbidden;
use super::statefulset::POD_NAME;
use super::static_pods::ETCD_ROLE;
use super::{Surveyor, Target, etcd_container_of, machines, split_ordinal};
use crate::api::{self, ApiError};
use crate::spec;

impl Surveyor {
    /// Every etcd in a namespace or, with `None`, in the cluster. Kinds that we may not list are left out.
    pub async fn search(&self, namespace: Option<&str>) -> Result<BTreeSet<Target>, ApiError> {
        let (sets, clusters, control_plane) = tokio::try_join!(
            self.statefulsets(namespace, |_| true),
            async { or_default_if_forbidden(machines::search(&self.kube, namespace).await) },
            async { or_default_if_forbidden(self.control_plane(namespace).await) },
        )?;
        Ok(sets.into_iter().chain(clusters).chain(control_plane).collect())
    }

    /// The etcd StatefulSets that `wanted` picks.
    pub async fn statefulsets(
        &self,
        namespace: Option<&str>,
        wanted: impl Fn(&StatefulSet) -> bool,
    ) -> Result<BTreeSet<Target>, ApiError> {
        let sets = api::list(&self.api::<StatefulSet>(namespace), "").await?;
        let etcds = sets.iter().filter(|set| wanted(set) && etcd_container_of(set).is_some());
        Ok(etcds
            .filter_map(|set| Some(Target::StatefulSet { namespace: set.namespace()?, name: set.name_any() }))
            .collect())
    }

    /// The etcd StatefulSets, present or deleted, that made the Pods which `selector` and `wanted` pick.
    pub async fn behind_pods(
        &self,
        namespace: &str,
        selector: &str,
        wanted: impl Fn(&Pod) -> bool,
    ) -> Result<BTreeSet<Target>, ApiError> {
        let selector = [POD_NAME, selector].join(",");
        let pods = api::list(&self.api::<Pod>(Some(namespace)), selector.trim_end_matches(',')).await?;
        let runs_etcd =
            |pod: &Pod| pod.spec.as_ref().is_some_and(|it| spec::etcd_container(pod.labels(), it).is_some());
        let names = pods.iter().filter(|pod| wanted(pod) && runs_etcd(pod)).map(ResourceExt::name_any);
        Ok(names.filter_map(|name| Target::of_pod(namespace, &name)).collect())
    }

    async fn control_plane(&self, namespace: Option<&str>) -> Result<Option<Target>, ApiError> {
        let target = Target::ControlPlane;
        if namespace.is_some_and(|namespace| namespace != target.namespace()) {
            return Ok(None);
        }
        let (pods, nodes) = (self.api::<Pod>(Some(target.namespace())), Api::<Node>::all(self.kube.clone()));
        let (pods, nodes) = tokio::try_join!(
            api::list(&pods, "component=etcd,tier=control-plane"),
            api::list(&nodes, ETCD_ROLE)
        )?;
        Ok((!pods.is_empty() || !nodes.is_empty()).then_some(target))
    }

    fn api<K>(&self, namespace: Option<&str>) -> Api<K>
    where
        K: Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>,
    {
        namespace.map_or_else(
            || Api::all(self.kube.clone()),
            |namespace| Api::namespaced(self.kube.clone(), namespace),
        )
    }
}

impl Target {
    /// The StatefulSet that a Pod of this name would belong to.
    pub fn of_pod(namespace: &str, pod: &str) -> Option<Self> {
        let (set, _) = split_ordinal(pod)?;
        Some(Self::StatefulSet { namespace: namespace.to_owned(), name: set.to_owned() })
    }
}
