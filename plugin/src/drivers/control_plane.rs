//! Control-plane Nodes. We can delete one that is dead and has no member; kubeadm, k3s or RKE2 does the rest.

use std::time::Duration;

use async_trait::async_trait;
use etcd_guard_shared::api;
use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::hosts::Host;
use etcd_guard_shared::products::Rancher;
use etcd_guard_shared::quorum::{Health, ManagedBy, MemberId, Policy, SeatState, Selection, Step};
use kube::api::Patch;
use serde_json::json;

use super::{Driver, Failed, Notes, Observed, Recorder, gone};
use crate::connect::name::Name;
use crate::connect::rbac::Permission;

pub(super) struct ControlPlaneDriver;

/// The server whose Node can be annotated to have this member removed.
fn server(seen: &Observation, member: MemberId) -> Option<(Rancher, &Host)> {
    seen.topology
        .rancher
        .zip(seen.host_of(member).filter(|host| host.removes_member && host.state == SeatState::Open))
}

#[async_trait(?Send)]
impl Driver for ControlPlaneDriver {
    async fn take(&self, at: Observed<'_>, _: &dyn Recorder, step: &Step) -> Result<(), Failed> {
        let Step::DeleteNode(seat) = step else { return Err(gone("a host that we can change").into()) };
        let (nodes, node) = at
            .connections
            .nodes
            .as_ref()
            .zip(at.host(seat)?.node.as_ref())
            .ok_or_else(|| gone("the Node"))?;
        Ok(api::delete(nodes, &node.name, node.uid.as_deref().unwrap_or_default()).await?)
    }

    /// A server that is not told would try to join again.
    async fn remove(&self, at: Observed<'_>, member: MemberId) -> Result<(), Failed> {
        let Some(((rancher, host), nodes)) = server(at.seen, member).zip(at.connections.nodes.as_ref())
        else {
            return Ok(at.survivor(member)?.remove(member).await?);
        };
        if !host.leaving {
            let annotations = json!({rancher.annotation("remove"): "true"});
            api::patch(nodes, &host.name, &Patch::Merge(json!({"metadata": {"annotations": annotations}})))
                .await?;
        }
        // This step comes again for as long as the member is listed.
        tokio::time::sleep(Duration::from_millis(500)).await;
        Ok(())
    }

    fn permissions(&self, at: Observed<'_>, step: &Step) -> Vec<Permission> {
        match (step, &at.connections.nodes) {
            (Step::Remove(who), Some(nodes)) => Vec::from_iter(
                server(at.seen, who.id).map(|(_, host)| Permission::new("patch", nodes, Some(&host.name))),
            ),
            (Step::DeleteNode(name), Some(nodes)) => vec![Permission::new("delete", nodes, Some(name))],
            _ => Vec::new(),
        }
    }

    fn removal_notes(&self, etcd: &Name, seen: &Observation, selected: Selection) -> Notes {
        let name = selected.seat.map_or(selected.name(), |(seat, _)| &seat.name);
        let is_healthy = selected.member.is_some_and(|member| member.health == Health::Healthy);
        let tense = if is_healthy { "stops" } else { "will not work again" };
        let clean_up = match seen.topology.rancher {
            Some(rancher) => format!("stop {} on it", rancher.program()),
            None => "run `kubeadm reset` on it".to_owned(),
        };
        Notes {
            with_plan: vec![format!(
                "The API server on {name} {tense}: it talks only to the member on its own node."
            )],
            afterwards: vec![format!(
                "To clean up: take {name} out of the API load balancer, and {clean_up} if it is still up.\n\
                 Once its Node is NotReady, this deletes it: {}",
                etcd.command("repair", ""),
            )],
        }
    }

    fn restore_by_hand(&self) -> Option<[&'static str; 2]> {
        Some([
            "On every control-plane node, move kube-apiserver.yaml and etcd.yaml out of /etc/kubernetes/manifests, and wait until both have stopped.",
            "Move the manifests back, and restart the kubelets, schedulers and controller managers.",
        ])
    }

    fn vacancy_advice(&self, policy: &Policy) -> &'static str {
        match policy.members {
            ManagedBy::Admin { rejoin } if policy.removes_members => rejoin,
            _ => "Reset that node and join it again, or retire it.",
        }
    }
}
