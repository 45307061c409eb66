//! Cluster API Machines. A delete cannot be taken back, so admission is the only place to say no.

use etcd_guard_shared::hosts::{Site, Target, machine_is_moving};
use etcd_guard_shared::observe::Observation;
use etcd_guard_shared::quorum::Change;
use kube::core::DynamicObject;
use kube::{Resource, ResourceExt};

use super::hearing::{Effect, Motion, Proposal};
use super::{Review, Reviewed, unrelated};

struct Request {
    machine: String,
}

pub(super) async fn delete(review: &Review<'_>) -> Reviewed {
    let old: DynamicObject = review.old_object()?;
    let is_past_guarding = old.meta().deletion_timestamp.is_some() || machine_is_moving(old.meta());
    match Target::of_machine(&old).filter(|_| !is_past_guarding) {
        Some(target) => review.hear(&target, &Request { machine: old.name_any() }).await,
        None => unrelated(),
    }
}

impl Motion for Request {
    fn screen(&self, site: &Site) -> Option<Effect> {
        site.host(&self.machine).is_none().then_some(Effect::None)
    }

    fn weigh(&self, seen: &Observation) -> Effect {
        let (Some(host), Some(member)) = (seen.site.host(&self.machine), seen.member_on(&self.machine))
        else {
            return Effect::None;
        };
        // The delete is what makes the controller remove the member, so "remove it first" would deadlock.
        if host.removes_member {
            return Effect::Changes(Proposal::of(Change::Retire(member)));
        }
        let repair = seen.site.target.as_ref().map(|target| target.command("repair", "")).unwrap_or_default();
        let warning = format!(
            "loses the member on {}, which stays in the member list. Afterwards, run: {repair}",
            self.machine
        );
        Effect::Changes(Proposal { warnings: vec![warning], ..Proposal::of(Change::Destroy(member)) })
    }
}
