//! PVCs. One that is in use only turns Terminating, and the next Pod delete takes the data with no further request.

use std::collections::BTreeSet;

use etcd_guard_shared::api;
use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::gather::Scope;
use etcd_guard_shared::hosts::{Host, Target, Topology, split_ordinal};
use etcd_guard_shared::quorum::Change;
use etcd_guard_shared::transaction::Until;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, PodSpec};
use kube::{Api, ResourceExt};

use super::effect::{Action, Effect, Proposal};
use super::{Review, Reviewed, unrelated};

struct Delete {
    claim: String,
    /// The Pods that a PVC of this name could have been made for.
    pods: BTreeSet<String>,
}

pub(super) async fn delete(review: &Review<'_>) -> Reviewed {
    let old: PersistentVolumeClaim = review.old_object()?;
    if old.metadata.deletion_timestamp.is_some() {
        return unrelated();
    }
    let claim = old.name_any();
    // TEMPLATE-SET-ORDINAL, where both names may have dashes of their own.
    let tails = claim.match_indices('-').filter_map(|(dash, _)| claim.get(dash + 1..));
    let request = Delete {
        pods: tails.filter(|pod| split_ordinal(pod).is_some()).map(str::to_owned).collect(),
        claim: claim.clone(),
    };

    let (reader, namespace) = (&review.guard.reader, review.namespace());
    let mut targets =
        review.look_up(reader.statefulsets(Some(namespace), |set| request.belongs_to(set))).await?;
    if targets.is_empty() {
        targets.extend(
            review.look_up(request.orphan(&Api::namespaced(review.guard.kube.clone(), namespace))).await?,
        );
    }
    review.decide_all(&targets, &request).await
}

impl Delete {
    fn belongs_to(&self, set: &StatefulSet) -> bool {
        let named_after_it =
            self.pods.iter().any(|pod| split_ordinal(pod).is_some_and(|(name, _)| name == set.name_any()));
        named_after_it
            || set
                .spec
                .as_ref()
                .and_then(|spec| spec.template.spec.as_ref())
                .is_some_and(|spec| self.is_mounted_by(spec))
    }

    /// The StatefulSet, since deleted, whose Pod still uses the PVC.
    async fn orphan(&self, pods: &Api<Pod>) -> Result<Option<Target>, api::ApiError> {
        let found = futures::future::try_join_all(self.pods.iter().map(|name| api::get(pods, name))).await?;
        let user = found
            .into_iter()
            .flatten()
            .find(|pod| pod.spec.as_ref().is_some_and(|spec| self.is_mounted_by(spec)));
        Ok(user.and_then(|pod| Target::of_pod(&pod.namespace()?, &pod.name_any())))
    }

    fn is_mounted_by(&self, spec: &PodSpec) -> bool {
        let mut claims =
            spec.volumes.iter().flatten().filter_map(|volume| volume.persistent_volume_claim.as_ref());
        claims.any(|claim| claim.claim_name == self.claim)
    }

    fn holds_data_of(&self, host: &Host) -> bool {
        host.disk.claims().any(|(name, _)| name == self.claim)
    }
}

impl Action for Delete {
    fn screen(&self, topology: &Topology) -> Option<Effect> {
        (!topology.hosts.iter().any(|host| self.holds_data_of(host))).then_some(Effect::None)
    }

    fn effect(&self, seen: &Observation) -> Effect {
        let hosts = || seen.topology.hosts.iter().filter(|host| self.holds_data_of(host));
        let members = hosts().filter_map(|host| seen.member_on(&host.name));
        match members.collect::<Vec<_>>().as_slice() {
            [] => Effect::of_erasing(seen, hosts()),
            [member] => {
                Effect::Changes(Proposal { until: Until::VolumeGoes, ..Proposal::of(Change::Erase(*member)) })
            }
            several => {
                Effect::Forbidden(format!("keeps the data of {} members on this one PVC.", several.len()))
            }
        }
    }

    fn scope(&self) -> Scope {
        Scope { seats: self.pods.clone(), ..Scope::default() }
    }
}
