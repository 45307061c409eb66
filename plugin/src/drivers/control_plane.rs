//! Control-plane Nodes. We can delete one that is dead and has no member; kubeadm does the rest.

use async_trait::async_trait;
use etcd_guard_shared::api;
use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::quorum::{Health, Policy, Selection, Step};

use super::{Driver, Failed, Notes, Observed, Recorder, gone};
use crate::connect::name::Name;
use crate::connect::rbac::Permission;

pub(super) struct ControlPlaneDriver;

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

    fn permissions(&self, at: Observed<'_>, step: &Step) -> Vec<Permission> {
        match (step, &at.connections.nodes) {
            (Step::DeleteNode(name), Some(nodes)) => vec![Permission::new("delete", nodes, Some(name))],
            _ => Vec::new(),
        }
    }

    fn removal_notes(&self, etcd: &Name, _: &Observation, selected: Selection) -> Notes {
        let name = selected.seat.map_or(selected.name(), |(seat, _)| &seat.name);
        let is_healthy = selected.member.is_some_and(|member| member.health == Health::Healthy);
        let tense = if is_healthy { "stops" } else { "will not work again" };
        Notes {
            with_plan: vec![format!(
                "The API server on {name} {tense}: it talks only to the member on its own node."
            )],
            afterwards: vec![format!(
                "To clean up: take {name} out of the API load balancer, and run `kubeadm reset` on it if it is still up.\n\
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

    fn vacancy_advice(&self, _: &Policy) -> &'static str {
        "Reset that node and join it again, or retire it."
    }
}
