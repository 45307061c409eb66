//! How a step is taken on each kind of host, and what to tell the user there. [`of`] alone asks which kind it is.

mod control_plane;
mod endpoints;
mod error;
pub(crate) mod etcd_log;
mod kubelet;
mod machines;
mod members;
mod pod_status;
mod snapshot_pod;
mod statefulset;

use async_trait::async_trait;
use etcd_guard_shared::api;
use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::gather::Connections;
use etcd_guard_shared::hosts::{EtcdPod, Host, HostKind, Topology};
use etcd_guard_shared::ledger::Journal;
use etcd_guard_shared::quorum::{MemberId, Policy, Selection, Step};
use etcd_guard_shared::transaction::Transaction;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::Api;
use kube::api::{DynamicObject, Patch};

use self::error::gone;
pub(crate) use self::error::{Failed, StepError};
pub(crate) use self::kubelet::KubeletWait;
pub(crate) use self::pod_status::why_it_waits;
pub(crate) use self::snapshot_pod::SnapshotPod;
pub(crate) use self::statefulset::{Copy, Restorer, Unread};
use crate::connect::etcd::Etcd;
use crate::connect::name::Name;
use crate::connect::rbac::Permission;
use crate::terminal::error::Result;

pub(crate) fn of(kind: HostKind) -> &'static dyn Driver {
    match kind {
        HostKind::Pod => &statefulset::StatefulSetDriver,
        HostKind::Machine => &machines::MachineDriver,
        HostKind::Node => &control_plane::ControlPlaneDriver,
        _ => &endpoints::EndpointDriver,
    }
}

/// A member with no host that we know of runs somewhere, like one behind a bare endpoint.
pub(crate) fn of_host(host: Option<&Host>) -> &'static dyn Driver {
    of(host.map_or(HostKind::Endpoint, |host| host.kind))
}

/// What a command that we print needs in order to replace this etcd's data.
pub(crate) fn wiping_flags(seen: &Observation) -> &'static str {
    let is_in_place = seen.topology.hosts.iter().any(|host| host.seeding.is_in_place);
    if is_in_place { "--delete-data --wipe-image busybox" } else { "--delete-data" }
}

/// Only `take`, `remove` and `preflight` do I/O. The defaults suit a host that we can do nothing to.
#[async_trait(?Send)]
pub(crate) trait Driver {
    /// Takes a step on a host. Each is a single call or can be repeated, so a kill leaves something to go on from.
    async fn take(&self, _: Observed<'_>, _: &dyn Recorder, _: &Step) -> std::result::Result<(), Failed> {
        Err(gone("a host that we can change").into())
    }

    async fn remove(&self, at: Observed<'_>, member: MemberId) -> std::result::Result<(), Failed> {
        Ok(at.survivor(member)?.remove(member).await?)
    }

    fn permissions(&self, _: Observed<'_>, _: &Step) -> Vec<Permission> {
        Vec::new()
    }

    /// Refuses, before the first write, a plan that would get stuck.
    async fn preflight(&self, _: Observed<'_>, _: &[Step]) -> Result<()> {
        Ok(())
    }

    /// Whether Kubernetes is only a moment behind, so that a refusal may soon be none.
    fn is_catching_up(&self, _: &Observation) -> bool {
        false
    }

    /// The seat and the scheduler's reason, if the Pod that a step waits for has no node to go to.
    fn unschedulable(&self, _: &Observation, _: &Step) -> Option<(String, String)> {
        None
    }

    /// The PVCs that these steps delete, which takes `--delete-data`.
    fn deleted_pvcs<'a>(&self, _: &'a Observation, _: &[Step]) -> Vec<&'a str> {
        Vec::new()
    }

    /// The seats whose directories on a node these steps wipe, which takes `--delete-data` too.
    fn wiped_in_place<'a>(&self, _: &Observation, _: &'a [Step]) -> Vec<&'a str> {
        Vec::new()
    }

    /// Whether a step deletes a copy of the data in some other way.
    fn deletes_data(&self, _: &Observation, _: &Step) -> bool {
        false
    }

    /// The objects that carry an override.
    fn override_carriers(&self, topology: &Topology) -> Vec<ObjectReference> {
        topology.subject.iter().cloned().collect()
    }

    /// A host's Pod, if that exists and kubectl reaches it with the present context.
    fn pod_in_reach<'a>(&self, host: &'a Host) -> Option<&'a EtcdPod> {
        host.pod.as_deref().filter(|etcd| etcd.pod.metadata.uid.is_some())
    }

    /// How to stop a member, and how to start it again, where we cannot.
    fn restore_by_hand(&self) -> Option<[&'static str; 2]> {
        Some(["Stop etcd's clients, and then every member.", "Start every member, and then the clients."])
    }

    /// The command that shows what is wrong with a host, where its Node and its Pod's log would not.
    fn describe_command(&self, _: &Name, _: &Host) -> Option<String> {
        None
    }

    /// What goes with the removal of a member from such a host.
    fn removal_notes(&self, _: &Name, _: &Observation, _: Selection) -> Notes {
        Notes::afterwards(
            "If its process still runs, stop it. Wipe its data directory before it joins again.",
        )
    }

    /// How to keep its hosts from ever bootstrapping again, with the command if one can do it.
    fn bootstrap_advice(&self, _: &Name, _: &Observation) -> (&'static str, Option<String>) {
        (
            "Set initial-cluster-state to existing, where the settings come from. Members that have data ignore it.",
            None,
        )
    }

    /// How to spread the members over a Node label.
    fn spreading_advice(&self, _label: &str) -> String {
        "Join members elsewhere, and remove some of these.".to_owned()
    }

    /// What to do about a host that has no member, where no command of ours helps.
    fn vacancy_advice(&self, policy: &Policy) -> &'static str {
        policy.own_way_to_replace().unwrap_or("It can join once every voter is healthy.")
    }
}

/// One look at an etcd, with the means to act on it.
#[derive(Clone, Copy)]
pub(crate) struct Observed<'a> {
    pub etcd: &'a Etcd,
    pub seen: &'a Observation,
    pub connections: &'a Connections,
    wipe_image: Option<&'a str>,
}

/// Adds to the journal, before the write that makes the addition matter.
#[async_trait(?Send)]
pub(crate) trait Recorder {
    async fn note(&self, edit: &dyn for<'a> Fn(&'a mut Journal)) -> std::result::Result<(), StepError>;
}

/// What to tell the user about a job.
#[derive(Clone, Default)]
pub(crate) struct Notes {
    pub with_plan: Vec<String>,
    pub afterwards: Vec<String>,
}

impl Notes {
    fn afterwards(advice: impl Into<String>) -> Self {
        Self { afterwards: vec![advice.into()], ..Self::default() }
    }
}

impl<'a> Observed<'a> {
    pub(crate) fn new(etcd: &'a Etcd, transaction: &'a Transaction) -> Self {
        Self { etcd, seen: transaction.seen(), connections: transaction.connections(), wipe_image: None }
    }

    pub(crate) fn wiping_with(self, image: Option<&'a str>) -> Self {
        Self { wipe_image: image, ..self }
    }

    pub(crate) fn driver(self) -> &'static dyn Driver {
        of(self.seen.topology.kind)
    }

    pub(crate) async fn take(self, journal: &dyn Recorder, step: &Step) -> std::result::Result<(), Failed> {
        match step {
            Step::MoveLeader(to) => Ok(self.leader()?.move_leader(to.id).await?),
            Step::Remove(who) => self.driver().remove(self, who.id).await,
            Step::Promote(who) => Ok(self.leader()?.promote(who.id).await?),
            Step::Resize(size) => {
                let (field, (owners, name)) = self
                    .seen
                    .topology
                    .size_field
                    .as_ref()
                    .zip(self.owner())
                    .ok_or_else(|| gone("the owner"))?;
                api::patch(&owners, name, &Patch::Merge(field.patch(*size))).await?;
                Ok(())
            }
            Step::Wait(_) => Ok(()),
            on_host => self.driver().take(self, journal, on_host).await,
        }
    }

    pub(crate) fn permissions(self, step: &Step) -> Vec<Permission> {
        match step {
            Step::Resize(_) => self
                .owner()
                .iter()
                .map(|(owners, name)| Permission::new("patch", owners, Some(name)))
                .collect(),
            other => self.driver().permissions(self, other),
        }
    }

    fn owner(self) -> Option<(Api<DynamicObject>, &'a str)> {
        let (resource, namespace, name) = self.seen.topology.size_field.as_ref()?.object();
        Some((api::dynamic(&self.etcd.in_kubernetes()?.kube, namespace, resource), name))
    }

    fn host(self, name: &str) -> std::result::Result<&'a Host, StepError> {
        self.seen.topology.host(name).ok_or_else(|| gone(name))
    }
}
