//! Finding etcd clusters without being told their names.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::BoxFuture;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Resource, ResourceExt};

use super::{Reader, control_plane, machines, pods};
use crate::api::{self, ApiError};
use crate::hosts::statefulset::POD_NAME;
use crate::hosts::{HELM_RELEASE, Target};
use crate::metadata::{annotation, label};
use crate::spec::{self, etcd_container_of};

/// Flux records a release beside its HelmRelease, and not in the namespace that it installs into.
const FLUX_NAMESPACE: &str = "helm.toolkit.fluxcd.io/namespace";

impl Reader {
    /// Every etcd in a namespace or, with `None`, in the cluster. Kinds that we may not list are left out.
    pub fn search<'a>(
        &'a self,
        namespace: Option<&'a str>,
    ) -> BoxFuture<'a, Result<BTreeSet<Target>, ApiError>> {
        Box::pin(async move {
            let (sets, clusters, control_plane) = tokio::try_join!(
                self.statefulsets(namespace, |_| true),
                async { or_default_if_forbidden(machines::search(&self.0.kube, namespace).await) },
                async { or_default_if_forbidden(self.control_plane(namespace).await) },
            )?;
            Ok(sets.into_iter().chain(clusters).chain(control_plane).collect())
        })
    }

    /// The etcd StatefulSets that `wanted` picks.
    pub async fn statefulsets(
        &self,
        namespace: Option<&str>,
        wanted: impl Fn(&StatefulSet) -> bool,
    ) -> Result<BTreeSet<Target>, ApiError> {
        let sets = api::list(&self.0.api::<StatefulSet>(namespace), "").await?;
        let etcds = sets.iter().filter(|set| wanted(set) && etcd_container_of(set).is_some());
        Ok(etcds.filter_map(|set| Some(Target::of_set(&set.namespace()?, &set.name_any()))).collect())
    }

    /// The etcd StatefulSets of the Helm release that is recorded in `namespace`. They may be in another.
    pub fn of_release<'a>(
        &'a self,
        namespace: &'a str,
        release: &'a str,
    ) -> BoxFuture<'a, Result<Vec<StatefulSet>, ApiError>> {
        Box::pin(async move {
            let (here, anywhere) =
                (self.0.api::<StatefulSet>(Some(namespace)), self.0.api::<StatefulSet>(None));
            let [by_flux, by_instance] =
                [format!("{FLUX_NAMESPACE}={namespace}"), format!("app.kubernetes.io/instance={release}")];
            let elsewhere = async |selector| or_default_if_forbidden(api::list(&anywhere, selector).await);
            let found = tokio::try_join!(
                api::list(&here, "app.kubernetes.io/managed-by=Helm"),
                elsewhere(&by_flux),
                elsewhere(&by_instance)
            )?;
            let is_its_own = |set: &StatefulSet| {
                let places = [
                    annotation(set.meta(), "meta.helm.sh/release-namespace"),
                    label(set.meta(), FLUX_NAMESPACE),
                ];
                annotation(set.meta(), HELM_RELEASE) == Some(release)
                    && places.contains(&Some(namespace))
                    && etcd_container_of(set).is_some()
            };
            let sets = [found.0, found.1, found.2].into_iter().flatten().filter(is_its_own);
            Ok(sets.map(|set| (set.uid(), set)).collect::<BTreeMap<_, _>>().into_values().collect())
        })
    }

    /// The etcd StatefulSets, present or deleted, that made the Pods which `selector` and `wanted` pick.
    pub async fn behind_pods(
        &self,
        namespace: &str,
        selector: &str,
        wanted: impl Fn(&Pod) -> bool,
    ) -> Result<BTreeSet<Target>, ApiError> {
        let selector = [POD_NAME, selector].join(",");
        let pods = api::list(&self.0.api::<Pod>(Some(namespace)), selector.trim_end_matches(',')).await?;
        Ok(behind(pods.iter().filter(|pod| wanted(pod))))
    }

    /// The same, for the Pods on a Node, in all namespaces.
    pub fn on_node<'a>(&'a self, node: &'a str) -> BoxFuture<'a, Result<BTreeSet<Target>, ApiError>> {
        Box::pin(async move {
            if !api::is_name(node) {
                return Ok(BTreeSet::new());
            }
            let (pods, params) = (
                self.0.api::<Pod>(None),
                ListParams::default().labels(POD_NAME).fields(&format!("spec.nodeName={node}")),
            );
            Ok(behind(api::call(&pods, "list", pods.list(&params)).await?.iter()))
        })
    }

    async fn control_plane(&self, namespace: Option<&str>) -> Result<Option<Target>, ApiError> {
        let is_in_reach = namespace.is_none_or(|namespace| namespace == control_plane::NAMESPACE);
        Ok((is_in_reach && control_plane::exists(&self.0).await?).then_some(Target::ControlPlane))
    }
}

fn behind<'a>(pods: impl Iterator<Item = &'a Pod>) -> BTreeSet<Target> {
    let runs_etcd =
        |pod: &&Pod| pod.spec.as_ref().is_some_and(|it| spec::etcd_container(pod.labels(), it).is_some());
    let target = |pod: &Pod| {
        Target::of_pod(&pod.namespace()?, &pod.name_any()).filter(|it| pods::is_of_set(pod, it.name()))
    };
    pods.filter(runs_etcd).filter_map(target).collect()
}

fn or_default_if_forbidden<T: Default>(result: Result<T, ApiError>) -> Result<T, ApiError> {
    result.or_else(|error| if error.is_forbidden() { Ok(T::default()) } else { Err(error) })
}
