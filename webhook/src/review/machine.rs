//! Cluster API Machines. A delete cannot be taken back, so admission is the only place to say no.

use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::hosts::{Target, Topology, machine_is_moving};
use etcd_guard_shared::quorum::Change;
use kube::core::DynamicObject;
use kube::{Resource, ResourceExt};

use super::effect::{Action, Effect, Proposal};
use super::{Review, Reviewed, unrelated};

struct Delete {
    machine: String,
}

pub(super) async fn delete(review: &Review<'_>) -> Reviewed {
    let old: DynamicObject = review.old_object()?;
    let is_past_guarding = old.meta().deletion_timestamp.is_some() || machine_is_moving(old.meta());
    match Target::of_machine(&old).filter(|_| !is_past_guarding) {
        Some(target) => review.decide(&target, &Delete { machine: old.name_any() }).await,
        None => unrelated(),
    }
}

impl Action for Delete {
    fn screen(&self, topology: &Topology) -> Option<Effect> {
        topology.host(&self.machine).is_none().then_some(Effect::None)
    }

    fn effect(&self, seen: &Observation) -> Effect {
        let Some(host) = seen.topology.host(&self.machine) else { return Effect::None };
        let Some(member) = seen.member_on(&self.machine) else {
            return Effect::of_erasing(seen, [host].into_iter());
        };
        // The delete is what makes the controller remove the member, so "remove it first" would deadlock.
        if host.removes_member {
            return Effect::Changes(Proposal::of(Change::Retire(member)));
        }
        let repair =
            seen.topology.target.as_ref().map(|target| target.command("repair", "")).unwrap_or_default();
        let warning = format!(
            "loses the member on {}, which stays in the member list. Afterwards, run: {repair}",
            self.machine
        );
        Effect::Changes(Proposal { warnings: vec![warning], ..Proposal::of(Change::Destroy(member)) })
    }
}
