//! A StatefulSet. We change its replicas, delete its PVCs, and join its Pods with no other member restarted.
//!
//! Most templates fix the first member list and say `new`, so a later Pod cannot join. But etcd ignores both once it
//! has data. So a seed Pod joins first, and the user's own Pod starts on what that has copied.

mod patch;
mod peer_urls;
mod preflight;
mod restore;
mod seed;
mod template;
mod workload;

use async_trait::async_trait;
use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::hosts::{Host, Topology, deletes_claims_when_scaled};
use etcd_guard_shared::quorum::{Awaited, SeatState, Selection, Sizing, Step};
use etcd_guard_shared::spec::StateSource;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::Resource;
use serde_json::json;

pub(crate) use self::restore::{Copy, Restorer, Unread};

use self::workload::Workload;
use super::{Driver, Failed, Notes, Observed, Recorder, gone};
use crate::connect::name::Name;
use crate::connect::rbac::Permission;
use crate::terminal::error;

pub(super) struct StatefulSetDriver;

#[async_trait(?Send)]
impl Driver for StatefulSetDriver {
    async fn take(&self, at: Observed<'_>, journal: &dyn Recorder, step: &Step) -> Result<(), Failed> {
        let workload = Workload::of(at).ok_or_else(|| gone("the StatefulSet"))?;
        match step {
            Step::AddLearner(seat) => {
                let peer_urls = peer_urls::of(at.seen, at.host(seat)?).ok_or_else(|| gone("a peer URL"))?;
                Ok(at.leader()?.add_learner(&peer_urls).await?)
            }
            Step::Invite(seat) => Ok(workload.go_on_seeding(at.host(seat)?).await?),
            Step::RestoreTemplate => {
                workload.clear_away().await?;
                Ok(workload.restore_template(journal).await?)
            }
            Step::Reopen(seat) => Ok(workload.open(at.host(seat)?).await?),
            Step::Close(seat) => Ok(workload.close(at.host(seat)?).await?),
            Step::Wipe(seat) => {
                let host = at.host(seat)?;
                Ok(workload.wipe(host, host.state == SeatState::Open).await?)
            }
            _ => Err(gone("a Machine or Node").into()),
        }
    }

    fn permissions(&self, at: Observed<'_>, step: &Step) -> Vec<Permission> {
        Workload::of(at).map(|workload| workload.permissions(step)).unwrap_or_default()
    }

    async fn preflight(&self, at: Observed<'_>, steps: &[Step]) -> error::Result<()> {
        preflight::check(at, steps).await
    }

    fn is_catching_up(&self, seen: &Observation) -> bool {
        preflight::is_catching_up(seen)
    }

    /// A PVC that is being made or deleted holds a Pod up for a while too, which is no reason to stop.
    fn unschedulable(&self, seen: &Observation, step: &Step) -> Option<(String, String)> {
        let host = match step {
            Step::Invite(seat) => seen.topology.host(seat)?,
            Step::Wait(Awaited::CatchUp(who)) => seen.host_of(who.id)?,
            _ => return None,
        };
        let pod = host.seeding.pod.as_deref().or_else(|| Some(&host.pod.as_ref()?.pod))?;
        let condition = pod
            .status
            .as_ref()?
            .conditions
            .iter()
            .flatten()
            .find(|it| it.reason.as_deref() == Some("Unschedulable"))?;
        let why = condition
            .message
            .as_deref()
            .filter(|why| !why.to_lowercase().contains("persistentvolumeclaim"))?;
        Some((host.name.clone(), etcd_guard_shared::printable(why)))
    }

    fn wiped_in_place<'a>(&self, seen: &Observation, steps: &'a [Step]) -> Vec<&'a str> {
        let seats = steps
            .iter()
            .filter_map(|step| if let Step::Invite(seat) = step { Some(seat.as_str()) } else { None });
        seats.filter(|seat| seen.topology.host(seat).is_some_and(|host| host.seeding.is_in_place)).collect()
    }

    /// Themselves, or through `whenScaled: Delete`.
    fn deleted_pvcs<'a>(&self, seen: &'a Observation, steps: &[Step]) -> Vec<&'a str> {
        let closing_deletes = seen.topology.set.as_deref().is_some_and(deletes_claims_when_scaled);
        let dooms = |seat: &str, position: Option<usize>| {
            steps.iter().any(|step| match step {
                Step::Wipe(name) => name == seat,
                Step::Close(name) => closing_deletes && name == seat,
                Step::Resize(size) => closing_deletes && position >= Some(*size),
                _ => false,
            })
        };
        // We made it, for a learner that has not become a voter.
        let is_unused = |host: &Host| {
            host.seeding.made_for.is_some()
                && seen
                    .member_on(&host.name)
                    .and_then(|id| seen.cluster.member(id))
                    .is_none_or(|it| !it.votes())
                && host.state == SeatState::Closed
        };
        let doomed = seen
            .topology
            .hosts
            .iter()
            .filter(|host| !host.is_sibling && !is_unused(host) && dooms(&host.name, host.position));
        doomed.flat_map(|host| host.disk.claims()).map(|(name, _)| name).collect()
    }

    fn deletes_data(&self, seen: &Observation, step: &Step) -> bool {
        let (Step::Close(seat) | Step::Wipe(seat)) = step else { return false };
        seen.topology.host(seat).is_some_and(|host| {
            host.disk.is_ephemeral() || (host.seeding.is_in_place && matches!(step, Step::Wipe(_)))
        })
    }

    /// Pods that have lost their StatefulSet carry the override themselves.
    fn override_carriers(&self, topology: &Topology) -> Vec<ObjectReference> {
        let pods = topology.hosts.iter().filter_map(|host| Some(host.pod.as_ref()?.pod.object_ref(&())));
        topology.subject.clone().map_or_else(|| pods.collect(), |set| vec![set])
    }

    fn restore_by_hand(&self) -> Option<[&'static str; 2]> {
        None
    }

    /// Only the StatefulSet can say why there is no Pod.
    fn describe_command(&self, etcd: &Name, host: &Host) -> Option<String> {
        let set = etcd.target().filter(|_| host.uid.is_none())?;
        Some(etcd.kubectl(&["describe", &set.to_string()]))
    }

    fn removal_notes(&self, _: &Name, _: &Observation, _: Selection) -> Notes {
        Notes::default()
    }

    fn bootstrap_advice(&self, etcd: &Name, seen: &Observation) -> (&'static str, Option<String>) {
        const EDIT: &str = "Set initial-cluster-state to existing, here and in your manifest. The Pods restart one at a time, and ignore it while they have data.";
        let is_ours = seen.topology.policy.size == Sizing::Direct;
        let set = etcd.target().map(ToString::to_string).unwrap_or_default();
        match seen.state_source().filter(|_| is_ours) {
            None => super::endpoints::EndpointDriver.bootstrap_advice(etcd, seen),
            Some(StateSource::ConfigMap { name, key }) => (
                "Set initial-cluster-state to existing, here and in your manifest. No Pod restarts.",
                Some(etcd.kubectl(&[
                    "patch",
                    "configmap",
                    &name,
                    "-p",
                    &json!({"data": {key: "existing"}}).to_string(),
                ])),
            ),
            Some(StateSource::Variable { container }) => (
                EDIT,
                Some(etcd.kubectl(&[
                    "set",
                    "env",
                    &set,
                    "-c",
                    &container,
                    "ETCD_INITIAL_CLUSTER_STATE=existing",
                ])),
            ),
            Some(StateSource::Word { pointer, before, after }) => {
                let patch = json!([{"op": "test", "path": pointer, "value": before}, {"op": "replace", "path": pointer, "value": after}]);
                (EDIT, Some(etcd.kubectl(&["patch", &set, "--type=json", "-p", &patch.to_string()])))
            }
        }
    }

    fn spreading_advice(&self, label: &str) -> String {
        format!(
            "Give the Pods topologySpreadConstraints on {label}. One whose volume cannot move must then be replaced."
        )
    }
}
