//! Cluster API Machines. We delete or mark one, and its controller does the rest.

use async_trait::async_trait;
use etcd_guard_shared::api;
use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::hosts::{DELETE_NEXT, EtcdPod, Host};
use etcd_guard_shared::quorum::{Selection, Step};
use kube::api::Patch;
use serde_json::json;

use super::control_plane::ControlPlaneDriver;
use super::{Driver, Failed, Notes, Observed, Recorder, gone};
use crate::connect::name::Name;
use crate::connect::rbac::Permission;

pub(super) struct MachineDriver;

#[async_trait(?Send)]
impl Driver for MachineDriver {
    async fn take(&self, at: Observed<'_>, journal: &dyn Recorder, step: &Step) -> Result<(), Failed> {
        let machines = at.connections.machines.as_ref().ok_or_else(|| gone("the Machine"))?;
        match step {
            Step::Retire(name) | Step::DeleteMachine(name) => {
                Ok(api::delete(machines, name, at.host(name)?.uid.as_deref().unwrap_or_default()).await?)
            }
            Step::MarkMachine(name) => {
                let mark = Patch::Merge(json!({"metadata": {"annotations": {DELETE_NEXT: "yes"}}}));
                Ok(api::patch(machines, name, &mark).await.map(drop)?)
            }
            // Its Nodes are the workload cluster's control plane.
            other => ControlPlaneDriver.take(at, journal, other).await,
        }
    }

    fn permissions(&self, at: Observed<'_>, step: &Step) -> Vec<Permission> {
        let (verb, name) = match step {
            Step::Retire(name) | Step::DeleteMachine(name) => ("delete", name),
            Step::MarkMachine(name) => ("patch", name),
            _ => return Vec::new(),
        };
        at.connections.machines.iter().map(|machines| Permission::new(verb, machines, Some(name))).collect()
    }

    fn deletes_data(&self, seen: &Observation, step: &Step) -> bool {
        match step {
            Step::Resize(size) => *size < seen.cluster.voter_count(),
            other => matches!(other, Step::Retire(_) | Step::DeleteMachine(_)),
        }
    }

    /// It is in the workload cluster.
    fn pod_in_reach<'a>(&self, _: &'a Host) -> Option<&'a EtcdPod> {
        None
    }

    fn describe_command(&self, etcd: &Name, host: &Host) -> Option<String> {
        Some(etcd.kubectl(&["describe", "machines.cluster.x-k8s.io", &host.name]))
    }

    fn removal_notes(&self, etcd: &Name, seen: &Observation, selected: Selection) -> Notes {
        if !seen.topology.policy.removes_members {
            let shrink = etcd.command("scale", "--replicas N");
            let note = format!("The controller replaces the Machine. To shrink instead: {shrink}");
            return Notes { with_plan: vec![note], ..Notes::default() };
        }
        let machine = selected.seat.map_or(selected.name(), |(seat, _)| &seat.name);
        let smaller = seen.cluster.owner_size.unwrap_or_default().saturating_sub(2).max(1);
        Notes::afterwards(format!(
            "The member stays for now: {machine} is marked delete-machine, and goes first at the next scale.\n\
             To shrink: {}\nTo swap it for a new Machine: {}",
            etcd.command("scale", &format!("--replicas {smaller}")),
            etcd.command("replace", machine),
        ))
    }

    fn restore_by_hand(&self) -> Option<[&'static str; 2]> {
        Some([
            "Set spec.paused on the Cluster. Then stop the API server and etcd on every Machine: move their manifests out of /etc/kubernetes/manifests, or stop their services.",
            "Start both again, restart the kubelets, schedulers and controller managers, and clear spec.paused.",
        ])
    }

    fn spreading_advice(&self, _: &str) -> String {
        "Give the Cluster more failure domains, and replace Machines one at a time.".to_owned()
    }
}
