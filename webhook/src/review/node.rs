//! Nodes. On k3s and RKE2, deleting one removes its member. On kubeadm it only hides the member from view.

use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::hosts::{Target, Topology};
use etcd_guard_shared::quorum::Change;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use super::effect::{Action, Effect, Proposal};
use super::{Review, Reviewed, unrelated};

struct Delete {
    node: String,
}

pub(super) async fn delete(review: &Review<'_>) -> Reviewed {
    let old: Node = review.old_object()?;
    if old.metadata.deletion_timestamp.is_some() {
        return unrelated();
    }
    review.decide(&Target::ControlPlane, &Delete { node: old.name_any() }).await
}

impl Action for Delete {
    fn screen(&self, topology: &Topology) -> Option<Effect> {
        topology.host(&self.node).is_none().then_some(Effect::None)
    }

    fn effect(&self, seen: &Observation) -> Effect {
        let (Some(host), Some(member)) = (seen.topology.host(&self.node), seen.member_on(&self.node)) else {
            return Effect::None;
        };
        if host.removes_member {
            return Effect::Changes(Proposal::of(Change::Retire(member)));
        }
        // We cannot read kubeadm's etcd, so the member may be gone already.
        let remove = Target::ControlPlane.command("remove", &self.node);
        Effect::Warns(vec![format!(
            "may still list {}. If so, it stays in the member list until you run: {remove}",
            self.node
        )])
    }
}
