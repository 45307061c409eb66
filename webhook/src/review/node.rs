//! Nodes. The Pods of one that is deleted are collected. On k3s and RKE2, deleting or annotating one also removes its
//! member. On kubeadm a delete only hides the member from view.

use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::hosts::{Host, Target, Topology, node_asks_for_removal};
use etcd_guard_shared::quorum::{Change, Health};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use super::effect::{Action, Effect, Proposal};
use super::{Review, Reviewed, pod, unrelated};
use crate::report::decision::{Decision, Outcome};

const ROLES: [&str; 2] = ["node-role.kubernetes.io/etcd", "node-role.kubernetes.io/control-plane"];

/// Of the Node's own member.
struct Removal {
    node: String,
}

/// Of a StatefulSet's Pods on the Node.
struct Collection {
    node: String,
    is_ready: bool,
}

pub(super) async fn delete(review: &Review<'_>) -> Reviewed {
    let old: Node = review.old_object()?;
    if old.metadata.deletion_timestamp.is_some() {
        return unrelated();
    }
    let node = old.name_any();
    let own = match ROLES.iter().any(|role| old.labels().contains_key(*role)) {
        true => review.decide(&Target::ControlPlane, &Removal { node: node.clone() }).await?,
        false => Outcome::Unrelated.into(),
    };
    if matches!(own.outcome, Outcome::Denied(_) | Outcome::Retry(_)) {
        return Ok(own);
    }
    let mut conditions = old.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let is_ready = conditions.any(|it| it.type_ == "Ready" && it.status == "True");
    // What cannot be judged passes, so that an autoscaler never hangs.
    Ok(match review_pods(review, &Collection { node, is_ready }).await {
        Ok(
            pods @ Decision {
                outcome: Outcome::Denied(_) | Outcome::Admitted | Outcome::Overridden(_), ..
            },
        ) => Decision { warnings: [own.warnings, pods.warnings].concat(), ..pods },
        Ok(Decision { outcome: Outcome::Unrelated, warnings, .. }) => {
            Decision { warnings: [own.warnings, warnings].concat(), ..own }
        }
        _ => own,
    })
}

async fn review_pods(review: &Review<'_>, collection: &Collection) -> Reviewed {
    let targets = review.look_up(review.guard.reader.on_node(&collection.node)).await?;
    review.decide_all(&targets, collection).await
}

pub(super) async fn update(review: &Review<'_>) -> Reviewed {
    let (old, new): (Node, Node) = (review.old_object()?, review.new_object()?);
    if node_asks_for_removal(&old.metadata) || !node_asks_for_removal(&new.metadata) {
        return unrelated();
    }
    review.decide(&Target::ControlPlane, &Removal { node: old.name_any() }).await
}

impl Action for Removal {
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

impl Action for Collection {
    fn screen(&self, _: &Topology) -> Option<Effect> {
        None
    }

    fn effect(&self, seen: &Observation) -> Effect {
        let is_here =
            |host: &&Host| !host.leaving && host.node.as_ref().is_some_and(|node| node.name == self.node);
        let here = seen
            .topology
            .hosts
            .iter()
            .filter(is_here)
            .filter_map(|host| Some((host, seen.member_on(&host.name)?)));
        // Deleting a dead Node is how its Pods get to move.
        let works = |id| {
            self.is_ready || seen.cluster.member(id).is_some_and(|member| member.health == Health::Healthy)
        };
        match here.filter(|(_, member)| works(*member)).collect::<Vec<_>>().as_slice() {
            [] => Effect::None,
            [(host, member)] => Effect::Changes(Proposal::of(pod::ending(host, *member))),
            several => {
                let members = several.iter().map(|(_, member)| *member).collect();
                let erases = several.iter().any(|(host, _)| host.disk.is_ephemeral());
                Effect::Changes(Proposal {
                    is_passing: true,
                    ..Proposal::of(Change::Drop { members, erases })
                })
            }
        }
    }
}
