//! Pods: deletes, evictions, and the updates and resizes that stop a member without any delete.

use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::hosts::{EtcdPod, Exemptions, Host, Process, Target, Topology};
use etcd_guard_shared::quorum::{Change, Founders, MemberId, Refusal, SeatState};
use etcd_guard_shared::transaction::Until;
use k8s_openapi::api::core::v1::{Container, Pod};
use kube::core::{Selector, SelectorExt};
use kube::{Resource, ResourceExt};

use super::effect::{Action, Effect, Proposal};
use super::{Review, Reviewed, unrelated};

const MIRROR: &str = "kubernetes.io/config.mirror";

enum Verb {
    Delete,
    Evict,
    Update(Box<Pod>),
}

struct PodRequest {
    pod: String,
    verb: Verb,
}

/// What a request does to the member in the Pod.
enum Harm {
    EndsPod,
    /// The Pod stays, and with it an emptyDir.
    RestartsContainer,
    /// The Pod loses its owner, and its name in DNS.
    CutsOff,
}

pub(super) async fn delete(review: &Review<'_>) -> Reviewed {
    let old: Pod = review.old_object()?;
    if is_past_guarding(&old) { unrelated() } else { decide(review, old.name_any(), Verb::Delete).await }
}

pub(super) async fn update(review: &Review<'_>) -> Reviewed {
    let (old, new): (Pod, Pod) = (review.old_object()?, review.new_object()?);
    if is_past_guarding(&old) {
        unrelated()
    } else {
        decide(review, old.name_any(), Verb::Update(Box::new(new))).await
    }
}

/// An eviction shows nothing of its Pod but the name.
pub(super) async fn evict(review: &Review<'_>) -> Reviewed {
    decide(review, review.request.name.clone(), Verb::Evict).await
}

/// The change that the end of a member's Pod is.
pub(super) fn ending(host: &Host, member: MemberId) -> Change {
    if host.disk.is_ephemeral() { Change::Destroy(member) } else { Change::Stop(member) }
}

async fn decide(review: &Review<'_>, pod: String, verb: Verb) -> Reviewed {
    match Target::of_pod(review.namespace(), &pod) {
        Some(target) => review.decide(&target, &PodRequest { pod, verb }).await,
        None => unrelated(),
    }
}

/// Its member has stopped or is stopping already, or, for a mirror, does not depend on it.
fn is_past_guarding(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    let exemptions = Exemptions::of(pod.meta());
    exemptions.teardown.is_some()
        || exemptions.opted_out
        || matches!(phase, Some("Failed" | "Succeeded"))
        || pod.annotations().contains_key(MIRROR)
}

impl Action for PodRequest {
    /// Most updates pass with no word from a member, and so must not wait behind a probe.
    fn needs_its_own_look(&self) -> bool {
        matches!(self.verb, Verb::Update(_))
    }

    fn screen(&self, topology: &Topology) -> Option<Effect> {
        match self.harm(topology) {
            Some((host, Harm::EndsPod))
                if host.is_being_resized
                    && !host.disk.is_terminating()
                    && matches!(self.verb, Verb::Delete) =>
            {
                Some(Effect::Warns(vec![
                    "may be unavailable while k0smotron restarts every Pod to resize its storage.".to_owned(),
                ]))
            }
            harm => (harm.is_none() && self.ended_seed(topology).is_none()).then_some(Effect::None),
        }
    }

    fn effect(&self, seen: &Observation) -> Effect {
        let Some((host, harm)) = self.harm(&seen.topology) else {
            return self.ended_seed(&seen.topology).and_then(|host| exposed_by_seed(seen, host)).map_or(
                Effect::None,
                |founders| Effect::Refused { refusal: Refusal::SecondCluster(founders), grows_to: None },
            );
        };
        let Some(member) = seen.member_on(&self.pod) else {
            let erases = matches!(harm, Harm::EndsPod) && host.disk.is_ephemeral();
            // It may be a voter of the other side, whose quorum we do not count.
            let runs = matches!(host.process, Process::Running { .. });
            return Effect::of_erasing(seen, (erases || runs).then_some(host).into_iter());
        };
        Effect::Changes(match harm {
            Harm::EndsPod => {
                Proposal { evicts: matches!(self.verb, Verb::Evict), ..Proposal::of(ending(host, member)) }
            }
            Harm::CutsOff => Proposal::of(Change::Stop(member)),
            Harm::RestartsContainer => {
                Proposal { until: Until::ContainerStops, ..Proposal::of(Change::Stop(member)) }
            }
        })
    }
}

impl PodRequest {
    fn ended_seed<'a>(&self, topology: &'a Topology) -> Option<&'a Host> {
        let host =
            topology.host(&self.pod).filter(|host| host.seeding.pod.is_some() && host.uid.is_none())?;
        (host.state == SeatState::Open && !matches!(self.verb, Verb::Update(_))).then_some(host)
    }

    fn harm<'a>(&self, topology: &'a Topology) -> Option<(&'a Host, Harm)> {
        // The Pod of a dropped ordinal was judged when the StatefulSet changed.
        let host =
            topology.host(&self.pod).filter(|host| host.uid.is_some() && host.state == SeatState::Open)?;
        let etcd = host
            .pod
            .as_deref()
            .filter(|etcd| !is_past_guarding(&etcd.pod) && !has_lost_its_owner(&etcd.pod, topology))?;
        match &self.verb {
            Verb::Delete | Verb::Evict => Some((host, Harm::EndsPod)),
            Verb::Update(new) => Some((host, harm_of_update(etcd, new, topology)?)),
        }
    }
}

/// A seed Pod has no vote. But until its learner has started, the Pod that follows it finds an empty volume.
fn exposed_by_seed(seen: &Observation, host: &Host) -> Option<Founders> {
    let is_seeding = seen.blind.is_none() && host.seeding.member() == Some(seen.member_on(&host.name)?);
    Founders::among(&seen.cluster, &seen.history.starts, &[])
        .filter(|it| is_seeding && it.seats.contains(&host.name))
}

fn harm_of_update(old: &EtcdPod, new: &Pod, topology: &Topology) -> Option<Harm> {
    let deadline = |pod: &Pod| pod.spec.as_ref()?.active_deadline_seconds;
    if deadline(new) != deadline(&old.pod) {
        return Some(Harm::EndsPod);
    }
    let set = topology.set.as_ref().and_then(|set| set.spec.as_ref());
    let selector = set.and_then(|spec| Selector::try_from(spec.selector.clone()).ok());
    if selector.is_some_and(|selector| selector.matches(old.pod.labels()) && !selector.matches(new.labels()))
    {
        return Some(Harm::CutsOff);
    }
    let container =
        new.spec.as_ref()?.containers.iter().find(|container| container.name == old.container.name)?;
    (container.image != old.container.image || resize_restarts(&old.container, container))
        .then_some(Harm::RestartsContainer)
}

fn resize_restarts(old: &Container, new: &Container) -> bool {
    let amounts = |container: &Container, resource: &str| {
        let resources = container.resources.clone().unwrap_or_default();
        [resources.requests, resources.limits].map(|amounts| amounts?.remove(resource))
    };
    let mut restarting =
        new.resize_policy.iter().flatten().filter(|policy| policy.restart_policy == "RestartContainer");
    restarting.any(|policy| amounts(old, &policy.resource_name) != amounts(new, &policy.resource_name))
}

/// Its StatefulSet was deleted, and another of the same name made, before the garbage collector got to it.
fn has_lost_its_owner(pod: &Pod, topology: &Topology) -> bool {
    let present = topology.subject.as_ref().and_then(|set| set.uid.as_ref());
    pod.owner_references().iter().any(|owner| owner.kind == "StatefulSet" && Some(&owner.uid) != present)
}
