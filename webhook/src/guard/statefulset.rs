//! StatefulSets. Each request comes down to the ordinals that would remain.
//!
//! The spec is what must be guarded: denying the Pod deletes that follow from it would only delay them.

use std::ops::Range;

use etcd_guard_shared::hosts::{self, Allowance, Host, Scope, Site, Standing, Target, split_ordinal};
use etcd_guard_shared::observe::Observation;
use etcd_guard_shared::products::is_karmada_operator;
use etcd_guard_shared::quorum::{Change, SeatState, judge};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::autoscaling::v1::Scale;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::DeleteOptions;
use kube::core::admission::Operation;
use kube::{Resource, ResourceExt};
use serde::Deserialize;

use super::hearing::{Effect, HostWitness, Motion, Proposal};
use super::{Review, Reviewed, pod, unrelated};
use crate::decision::{Decision, Outcome};

enum Edit {
    Create(StatefulSet),
    Update { new: StatefulSet, starts_roll: bool },
    Scale { replicas: u32 },
    Delete { deletes_claims: bool },
}

struct Request {
    edit: Edit,
    allowance: Option<Allowance>,
}

pub(super) async fn write(review: &Review<'_>) -> Reviewed {
    let new: StatefulSet = review.new_object()?;
    let (name, allowance) = (new.name_any(), Standing::of(new.meta()).allowance);
    if review.request.operation == Operation::Create {
        if hosts::etcd_container_of(&new).is_none() {
            return unrelated();
        }
        return hear(review, name, Request { edit: Edit::Create(new), allowance }).await;
    }

    let old: StatefulSet = review.old_object()?;
    let (before, after) = (hosts::ordinals(&old), hosts::ordinals(&new));
    let template = |set: &StatefulSet| set.spec.as_ref().map(|spec| spec.template.clone());
    let rolls = new.spec.as_ref().and_then(|spec| spec.update_strategy.as_ref()?.type_.as_deref())
        != Some("OnDelete");
    let starts_roll = rolls && template(&old) != template(&new);
    if before == after && !starts_roll {
        return unrelated();
    }
    let heard = hear(review, name, Request { edit: Edit::Update { new, starts_roll }, allowance }).await;
    if before.is_empty() || (after.start <= before.start && before.end <= after.end) {
        only_warn(heard)
    } else {
        heard
    }
}

pub(super) async fn scale(review: &Review<'_>) -> Reviewed {
    let (old, new): (Scale, Scale) = (review.old_object()?, review.new_object()?);
    // Unlike in a StatefulSet, where it means 1, a missing count here is Go's way to write 0.
    let [before, replicas] = [&old, &new]
        .map(|scale| scale.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(0).unsigned_abs());
    let heard =
        hear(review, old.name_any(), Request { edit: Edit::Scale { replicas }, allowance: None }).await;
    if replicas >= before { only_warn(heard) } else { heard }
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
    let user = review.request.user_info.username.as_deref().unwrap_or_default();
    if orphans || is_karmada_operator(user, &old) {
        return unrelated();
    }
    let policy = old.spec.as_ref().and_then(|spec| spec.persistent_volume_claim_retention_policy.as_ref());
    let deletes_claims = policy.and_then(|policy| policy.when_deleted.as_deref()) == Some("Delete");
    hear(review, old.name_any(), Request { edit: Edit::Delete { deletes_claims }, allowance: None }).await
}

async fn hear(review: &Review<'_>, name: String, request: Request) -> Reviewed {
    review.hear(&Target::StatefulSet { namespace: review.namespace().to_owned(), name }, &request).await
}

/// A request that drops nothing is heard only for its warnings, so a failed hearing is no reason to refuse it.
fn only_warn(heard: Reviewed) -> Reviewed {
    match heard {
        Ok(decision @ Decision { outcome: Outcome::Admitted | Outcome::Unrelated, .. }) => Ok(decision),
        _ => Ok(Outcome::Admitted.into()),
    }
}

impl Motion for Request {
    fn screen(&self, site: &Site) -> Option<Effect> {
        // A create that finds a StatefulSet there is about to fail anyway.
        let exists = site.statefulset().is_some_and(|layout| layout.set.is_some());
        (exists && matches!(self.edit, Edit::Create(_))).then_some(Effect::None)
    }

    fn weigh(&self, seen: &Observation) -> Effect {
        let remaining = self.remaining(&seen.site);
        let stays =
            |host: &Host| split_ordinal(&host.name).is_some_and(|(_, ordinal)| remaining.contains(&ordinal));
        let takes_claims = matches!(self.edit, Edit::Delete { deletes_claims: true });
        let dropped = seen
            .site
            .hosts
            .iter()
            .filter(|host| (host.state == SeatState::Open || takes_claims) && !stays(host));
        let (hosts, members): (Vec<_>, Vec<_>) =
            dropped.filter_map(|host| Some((host, seen.member_on(&host.name)?))).unzip();

        let starts_roll = matches!(self.edit, Edit::Update { starts_roll: true, .. });
        let stall = starts_roll.then(|| stalling_roll(seen, stays)).flatten();
        let warnings = stall.into_iter().chain(self.unjoinable(seen)).collect();
        if members.is_empty() {
            return Effect::Warns(warnings);
        }
        let erases = self.deletes_claims(&seen.site) || hosts.iter().any(|host| host.disk.is_ephemeral());
        let proposal = Proposal::of(Change::Drop { members, erases });
        let size =
            Some(seen.site.hosts.iter().filter(|host| stays(host) && host.state == SeatState::Open).count());
        // The Pod alone will not do: it may be replaced while this edit is still on its way to storage.
        let witnesses: &[HostWitness] = &[
            |host| host.uid.as_deref().or(host.tenure.as_deref()),
            |host| host.tenure.as_deref().or(host.uid.as_deref()),
        ];
        Effect::Changes(Proposal { witnesses, warnings, size, starts_roll, ..proposal })
    }

    fn scope(&self) -> Scope {
        // At 0 replicas no Pod shows where the data is, and the first ordinal's claim is enough to tell.
        Scope { size: 1, ..Scope::default() }
    }

    fn allowance(&self) -> Option<&Allowance> {
        self.allowance.as_ref()
    }
}

impl Request {
    fn remaining(&self, site: &Site) -> Range<u32> {
        match &self.edit {
            Edit::Create(new) | Edit::Update { new, .. } => hosts::ordinals(new),
            Edit::Scale { replicas } => current(site).start..current(site).start.saturating_add(*replicas),
            Edit::Delete { .. } => 0..0,
        }
    }

    fn deletes_claims(&self, site: &Site) -> bool {
        match &self.edit {
            Edit::Create(new) | Edit::Update { new, .. } => hosts::deletes_claims_when_scaled(new),
            Edit::Scale { .. } => stored(site).is_some_and(hosts::deletes_claims_when_scaled),
            Edit::Delete { deletes_claims } => *deletes_claims,
        }
    }

    fn unjoinable(&self, seen: &Observation) -> Option<String> {
        let (site, target) = (&seen.site, seen.site.target.as_ref()?);
        let (before, after) = (current(site), self.remaining(site));
        if site.product.joins_members || seen.cluster.members.is_empty() || stored(site).is_none() {
            return None;
        }
        let added =
            after.clone().take(etcd_guard_shared::MOST_MEMBERS).filter(|ordinal| !before.contains(ordinal));
        let unlisted = added
            .map(|ordinal| format!("{}-{ordinal}", target.name()))
            .find(|pod| seen.member_on(pod).is_none())?;
        let command = target.command("scale", &format!("--replicas {}", after.len()));
        Some(format!("does not list {unlisted}, so new Pods cannot join. To add members: {command}"))
    }
}

fn stalling_roll(seen: &Observation, stays: impl Fn(&Host) -> bool) -> Option<String> {
    let first = seen.site.hosts.iter().rfind(|host| stays(host) && host.state == SeatState::Open)?;
    let name = &first.name;
    match judge(&seen.cluster, &pod::ending(first, seen.member_on(name)?)) {
        Err(refusal) => Some(format!("cannot restart {name} now, so the roll will stall: it {refusal}")),
        Ok(_) if first.disk.is_ephemeral() && !seen.site.product.joins_members => Some(format!(
            "keeps its data in its Pods, so the roll will stall: {name} will come back empty, and cannot join."
        )),
        Ok(_) => None,
    }
}

fn stored(site: &Site) -> Option<&StatefulSet> {
    site.statefulset()?.set.as_ref()
}

fn current(site: &Site) -> Range<u32> {
    stored(site).map(hosts::ordinals).unwrap_or_default()
}
