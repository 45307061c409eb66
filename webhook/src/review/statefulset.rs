//! StatefulSets. Each request comes down to the ordinals that would remain.
//!
//! The spec is what must be guarded: denying the Pod deletes that follow from it would only delay them.

use std::collections::BTreeSet;
use std::ops::Range;

use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::gather::Scope;
use etcd_guard_shared::hosts::restore::Restore;
use etcd_guard_shared::hosts::{self, Exemptions, Host, Override, Target, Topology, split_ordinal};
use etcd_guard_shared::products::{is_karmada_operator, is_paused_by_vcluster, karmada_api_server};
use etcd_guard_shared::quorum::{Change, Policy, SeatState};
use etcd_guard_shared::transaction::Until;
use etcd_guard_shared::{MOST_MEMBERS, api};
use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::autoscaling::v1::Scale;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::DeleteOptions;
use kube::core::admission::Operation;
use kube::{Api, Resource, ResourceExt};
use serde::Deserialize;

use super::effect::{Action, Effect, Proposal};
use super::{Review, Reviewed, rollout, unrelated};
use crate::report::decision::Outcome;
use crate::request::user;

enum Edit {
    Create(StatefulSet),
    Update {
        new: StatefulSet,
        starts_rollout: bool,
        /// `whenScaled` turns to `Delete`, which also takes the PVCs of ordinals that are being dropped already.
        dooms_claims: bool,
    },
    Scale {
        replicas: u32,
    },
    Delete {
        deletes_claims: bool,
        /// The Karmada API server that it served is gone.
        is_abandoned: bool,
    },
}

struct SetRequest {
    edit: Edit,
    allow: Option<Override>,
}

pub(super) async fn write(review: &Review<'_>) -> Reviewed {
    let new: StatefulSet = review.new_object()?;
    let (name, allow) = (new.name_any(), Exemptions::of(new.meta()).allow);
    if review.request.operation == Operation::Create {
        if hosts::etcd_container_of(&new).is_none() {
            return unrelated();
        }
        return decide(review, name, SetRequest { edit: Edit::Create(new), allow }).await;
    }

    let old: StatefulSet = review.old_object()?;
    let (before, after) = (hosts::ordinals(&old), hosts::ordinals(&new));
    let template = |set: &StatefulSet| set.spec.as_ref().map(|spec| spec.template.clone());
    let rolls = new.spec.as_ref().and_then(|spec| spec.update_strategy.as_ref()?.type_.as_deref())
        != Some("OnDelete");
    let starts_rollout = rolls && template(&old) != template(&new);
    let dooms_claims = hosts::deletes_claims_when_scaled(&new) && !hosts::deletes_claims_when_scaled(&old);
    if before == after && template(&old) == template(&new) && !dooms_claims {
        return unrelated();
    }
    let decided =
        decide(review, name, SetRequest { edit: Edit::Update { new, starts_rollout, dooms_claims }, allow })
            .await;
    let drops_none = before.is_empty() || (after.start <= before.start && before.end <= after.end);
    if drops_none && !dooms_claims { unless_unsafe(decided, after.len() > before.len()) } else { decided }
}

pub(super) async fn scale(review: &Review<'_>) -> Reviewed {
    let (old, new): (Scale, Scale) = (review.old_object()?, review.new_object()?);
    // Unlike in a StatefulSet, where it means 1, a missing count here is Go's way to write 0.
    let [before, replicas] = [&old, &new]
        .map(|scale| scale.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(0).unsigned_abs());
    let decided =
        decide(review, old.name_any(), SetRequest { edit: Edit::Scale { replicas }, allow: None }).await;
    if replicas >= before { unless_unsafe(decided, replicas > before) } else { decided }
}

pub(super) async fn delete(review: &Review<'_>) -> Reviewed {
    let old: StatefulSet = review.old_object()?;
    let options = review
        .request
        .options
        .as_ref()
        .and_then(|raw| DeleteOptions::deserialize(&raw.0).ok())
        .unwrap_or_default();
    let orphans =
        options.propagation_policy.as_deref() == Some("Orphan") || options.orphan_dependents == Some(true);
    if orphans || is_karmada_operator(user(review.request), &old) {
        return unrelated();
    }
    let deployments = Api::<Deployment>::namespaced(review.guard.kube.clone(), review.namespace());
    let is_abandoned = match karmada_api_server(&old) {
        Some(name) => matches!(review.look_up(api::get(&deployments, &name)).await, Ok(None)),
        None => false,
    };
    let edit = Edit::Delete { deletes_claims: hosts::deletes_claims_when_deleted(&old), is_abandoned };
    decide(review, old.name_any(), SetRequest { edit, allow: None }).await
}

async fn decide(review: &Review<'_>, name: String, request: SetRequest) -> Reviewed {
    review.decide(&Target::of_set(review.namespace(), &name), &request).await
}

/// A request that drops nothing is often the repair, so a failed review refuses it only if it adds Pods to an etcd.
fn unless_unsafe(decided: Reviewed, adds_pods: bool) -> Reviewed {
    match decided {
        Ok(decision) if adds_pods || !matches!(decision.outcome, Outcome::Retry(_)) => Ok(decision),
        _ => Ok(Outcome::Admitted.into()),
    }
}

impl Action for SetRequest {
    fn screen(&self, topology: &Topology) -> Option<Effect> {
        let passes = match &self.edit {
            // One that finds a StatefulSet there is about to fail anyway.
            Edit::Create(_) => topology.set.is_some(),
            // Where the Karmada object is in this cluster, that says whether it is being deleted.
            Edit::Delete { is_abandoned, .. } => *is_abandoned && topology.policy == Policy::PLAIN,
            Edit::Update { new, .. } => {
                (topology.is_paused || is_paused_by_vcluster(new)) && self.only_stops_all(topology)
            }
            Edit::Scale { .. } => topology.is_paused && self.only_stops_all(topology),
        };
        passes.then_some(Effect::None)
    }

    fn effect(&self, seen: &Observation) -> Effect {
        let remaining = self.remaining(&seen.topology);
        let stays = |host: &Host| {
            !host.is_sibling
                && split_ordinal(&host.name).is_some_and(|(_, ordinal)| remaining.contains(&ordinal))
        };
        if let Err(refusal) = seen.history.judge_edit(&seen.cluster, &seen.proposed) {
            let grows = stored(&seen.topology).is_some() && remaining.len() > current(&seen.topology).len();
            return Effect::Refused { refusal, grows_to: grows.then_some(remaining.len()) };
        }
        let dropped: Vec<_> =
            seen.topology.hosts.iter().filter(|host| self.reaches(host) && !stays(host)).collect();
        let deletes_claims = self.deletes_claims(&seen.topology);
        let erased = dropped.iter().copied().filter(|host| deletes_claims || host.disk.is_ephemeral());
        if let refused @ Effect::Refused { .. } = Effect::of_erasing(seen, erased) {
            return refused;
        }
        let (hosts, members): (Vec<&Host>, Vec<_>) =
            dropped.into_iter().filter_map(|host| Some((host, seen.member_on(&host.name)?))).unzip();

        let starts_rollout = matches!(self.edit, Edit::Update { starts_rollout: true, .. });
        let mut warnings = Vec::new();
        if let Edit::Update { new, .. } = &self.edit {
            warnings.extend(rollout::unsupported_version(seen, new));
            warnings.extend(starts_rollout.then(|| rollout::stall(seen, new, stays)).flatten());
        }
        warnings.extend(self.unjoinable(seen));
        if members.is_empty() {
            return Effect::Warns(warnings);
        }
        let erases = deletes_claims || hosts.iter().any(|host| host.disk.is_ephemeral());
        let proposal = Proposal::of(Change::Drop { members, erases });
        let size = Some(
            seen.topology.hosts.iter().filter(|host| stays(host) && host.state == SeatState::Open).count(),
        );
        let until = Until::PodGoesAndSpecChanges;
        Effect::Changes(Proposal { until, warnings, size, starts_rollout, ..proposal })
    }

    fn scope(&self) -> Scope {
        let (size, seats) = match &self.edit {
            Edit::Create(new) | Edit::Update { new, .. } => {
                let ordinals = hosts::ordinals(new).take(MOST_MEMBERS);
                (0, ordinals.map(|ordinal| format!("{}-{ordinal}", new.name_any())).collect())
            }
            Edit::Scale { replicas } => (*replicas as usize, BTreeSet::new()),
            Edit::Delete { .. } => (0, BTreeSet::new()),
        };
        // At 0 replicas no Pod shows where the data is, and the first ordinal's PVC is enough to tell.
        Scope { size: size.max(1), seats }
    }

    fn proposed(&self, stored: Option<&StatefulSet>) -> Option<StatefulSet> {
        match &self.edit {
            Edit::Create(new) | Edit::Update { new, .. } => Some(new.clone()),
            Edit::Scale { replicas } => {
                let mut set = stored?.clone();
                set.spec.as_mut()?.replicas = Some(i32::try_from(*replicas).ok()?);
                Some(set)
            }
            Edit::Delete { .. } => None,
        }
    }

    fn created(&self) -> Option<&StatefulSet> {
        if let Edit::Create(new) = &self.edit { Some(new) } else { None }
    }

    fn disturbs_restore(&self, topology: &Topology) -> bool {
        let afterwards = self.proposed(stored(topology));
        afterwards.is_some_and(|set| {
            hosts::ordinals(&set).len() > current(topology).len()
                && Restore::of(&set).is_ok_and(|restore| restore.is_some_and(|it| it.needs_it_stopped()))
        })
    }

    fn allow(&self) -> Option<&Override> {
        self.allow.as_ref()
    }
}

impl SetRequest {
    fn remaining(&self, topology: &Topology) -> Range<u32> {
        match &self.edit {
            Edit::Create(new) | Edit::Update { new, .. } => hosts::ordinals(new),
            Edit::Scale { replicas } => {
                current(topology).start..current(topology).start.saturating_add(*replicas)
            }
            Edit::Delete { .. } => 0..0,
        }
    }

    fn only_stops_all(&self, topology: &Topology) -> bool {
        self.remaining(topology).is_empty()
            && !self.deletes_claims(topology)
            && topology.hosts.iter().all(|host| !host.disk.is_ephemeral() && !host.disk.is_terminating())
    }

    /// Whether it does anything new to a host that is not to stay.
    fn reaches(&self, host: &Host) -> bool {
        match (host.state, &self.edit) {
            _ if host.is_sibling => false,
            (SeatState::Open, _) | (_, Edit::Delete { deletes_claims: true, .. }) => true,
            // The controller hands a dropped Pod's PVC to the garbage collector only while that Pod is there.
            (SeatState::Closing, Edit::Update { dooms_claims, .. }) => *dooms_claims,
            _ => false,
        }
    }

    fn deletes_claims(&self, topology: &Topology) -> bool {
        match &self.edit {
            Edit::Create(new) | Edit::Update { new, .. } => hosts::deletes_claims_when_scaled(new),
            Edit::Scale { .. } => stored(topology).is_some_and(hosts::deletes_claims_when_scaled),
            Edit::Delete { deletes_claims, .. } => *deletes_claims,
        }
    }

    fn unjoinable(&self, seen: &Observation) -> Option<String> {
        let (topology, target) = (&seen.topology, seen.topology.target.as_ref()?);
        let (before, after) = (current(topology), self.remaining(topology));
        if topology.policy.joins_members || seen.cluster.members.is_empty() || stored(topology).is_none() {
            return None;
        }
        let added = after.clone().take(MOST_MEMBERS).filter(|ordinal| !before.contains(ordinal));
        let unlisted = added
            .map(|ordinal| format!("{}-{ordinal}", target.name()))
            .find(|pod| seen.member_on(pod).is_none())?;
        let command = target.command("scale", &format!("--replicas {}", after.len()));
        Some(format!("does not list {unlisted}, so new Pods cannot join. To add members: {command}"))
    }
}

fn stored(topology: &Topology) -> Option<&StatefulSet> {
    topology.set.as_deref()
}

fn current(topology: &Topology) -> Range<u32> {
    stored(topology).map(hosts::ordinals).unwrap_or_default()
}
