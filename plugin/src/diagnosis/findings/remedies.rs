//! For each cause, the least destructive commands that work.

use etcd_guard_shared::hosts::Host;
use etcd_guard_shared::quorum::{Change, NodeState};

use super::Finding;
use crate::diagnosis::cause::{Cause, memory_limit};
use crate::diagnosis::revisions::{REVISION, Revisions, revision_of};
use crate::diagnosis::state::pod_name;
use crate::diagnosis::{Guarding, State};
use crate::terminal::quantity;

const POD_NAME: &str = "statefulset.kubernetes.io/pod-name";

#[derive(Default)]
pub(super) struct Remedy {
    pub advice: Option<&'static str>,
    pub commands: Vec<String>,
    /// Otherwise the commands only show more.
    pub is_cure: bool,
}

impl Remedy {
    /// Damaged data, or another cluster's, has none here: that takes a new member.
    pub(super) fn of(state: &State, host: &Host, cause: Cause) -> Self {
        let set = Set::of(state, host);
        let cure = match cause {
            Cause::Rollout
            | Cause::Restarting
            | Cause::NodeDown
            | Cause::DamagedData
            | Cause::OtherCluster
            | Cause::DiskFull
            | Cause::CutOff => None,
            Cause::Hung => set.and_then(Set::restart),
            Cause::OutOfMemory => {
                set.and_then(|set| set.after_template_change().or_else(|| set.more_memory()))
            }
            Cause::PodRefused
            | Cause::Unschedulable
            | Cause::Image
            | Cause::Configuration
            | Cause::Mount
            | Cause::Crash => set.and_then(Set::after_template_change),
            Cause::LivenessProbe => {
                set.and_then(|set| set.after_template_change().or_else(|| set.earlier_probes()))
            }
        };
        cure.unwrap_or_else(|| Self {
            advice: advice(state, host, cause),
            commands: Vec::from_iter(look_at(state, host, cause)),
            is_cure: false,
        })
    }

    /// For a template that no member has been restarted with yet.
    pub(super) fn undo(state: &State, host: &Host) -> Option<Self> {
        Set::of(state, host)?.undo()
    }

    fn cure(advice: &'static str, commands: impl IntoIterator<Item = String>) -> Option<Self> {
        Some(Self { advice: Some(advice), commands: commands.into_iter().collect(), is_cure: true })
    }
}

impl Finding {
    pub(super) fn with(self, remedy: Remedy) -> Self {
        remedy.advice.into_iter().fold(self, Self::and).run(remedy.commands)
    }
}

fn advice(state: &State, host: &Host, cause: Cause) -> Option<&'static str> {
    Some(match cause {
        Cause::Rollout | Cause::Restarting => "It needs no fix, unless this lasts.",
        Cause::NodeDown if host.position.is_some() && host.node_state() != Some(NodeState::Missing) => {
            "If that Node is off for good, delete it, so that the Pod can move."
        }
        Cause::NodeDown
        | Cause::DamagedData
        | Cause::OtherCluster
        | Cause::Crash
        | Cause::Mount
        | Cause::Unschedulable
        | Cause::PodRefused => return None,
        Cause::Hung => "Restart it. It keeps its data.",
        Cause::CutOff => "Check NetworkPolicies, DNS and the peer certificates.",
        Cause::DiskFull => "Give it a larger volume.",
        Cause::OutOfMemory => "Give it more memory.",
        Cause::LivenessProbe => "If it is only slow to start, give that probe more time.",
        Cause::Image | Cause::Configuration if state.seen.topology.owner.is_some() => {
            "Correct that through its operator or controller."
        }
        Cause::Image | Cause::Configuration => "Correct that. It has kept its data.",
    })
}

/// The command that is likeliest to show more.
fn look_at(state: &State, host: &Host, cause: Cause) -> Option<String> {
    let target = || Some(state.seen.topology.target.as_ref()?.to_string());
    Some(match cause {
        Cause::Rollout => state.name.kubectl(&["rollout", "status", &target()?]),
        Cause::Restarting => state.name.command("status", "--watch"),
        Cause::DamagedData | Cause::OtherCluster => return None,
        Cause::NodeDown => {
            let node = host
                .node
                .as_ref()
                .filter(|node| node.state != Some(NodeState::Missing) && state.pod(host).is_some())?;
            state.name.kubectl(&["describe", "node", &node.name])
        }
        Cause::PodRefused => state.name.kubectl(&["describe", &target()?]),
        Cause::Unschedulable
        | Cause::Image
        | Cause::Configuration
        | Cause::Mount
        | Cause::OutOfMemory
        | Cause::LivenessProbe => state.name.kubectl(&["describe", "pod", pod_name(state.pod(host)?)]),
        Cause::DiskFull | Cause::Crash | Cause::Hung | Cause::CutOff => state.logs(state.pod(host)?),
    })
}

/// One of a StatefulSet's own hosts.
#[derive(Clone, Copy)]
struct Set<'a> {
    state: &'a State,
    host: &'a Host,
    revisions: Revisions<'a>,
}

impl<'a> Set<'a> {
    fn of(state: &'a State, host: &'a Host) -> Option<Self> {
        Some(Self {
            state,
            host,
            revisions: Revisions::of(&state.seen.topology).filter(|_| !host.is_sibling)?,
        })
    }

    fn restart(self) -> Option<Remedy> {
        let delete = self.state.name.kubectl(&["delete", "pod", &self.host.name, "--wait=false"]);
        Remedy::cure("Restart it. It keeps its data.", [delete]).filter(|_| self.may_stop(self.host))
    }

    fn after_template_change(self) -> Option<Remedy> {
        match revision_of(self.host) {
            Some(own) if own != self.revisions.newest => {
                let is_better = self.revisions.on_newest().all(|host| host.ready);
                Remedy::cure(
                    "The template has changed since, and a Pod that is stuck does not get that by itself.",
                    [self.delete_pod()?],
                )
                .filter(|_| is_better)
            }
            _ => self.undo(),
        }
    }

    fn undo(self) -> Option<Remedy> {
        let (name, target) =
            (&self.state.name, self.editable().filter(|_| self.revisions.newest_is_unproven())?);
        let to = self.state.background.settled_revision.map(|number| format!("--to-revision={number}"));
        let words: Vec<_> = ["rollout", "undo", &target].into_iter().chain(to.as_deref()).collect();
        // The controller waits for a stuck Pod, even one whose revision is no longer wanted.
        let stuck = format!("{REVISION}={}", self.revisions.newest);
        let has_stuck = self.revisions.on_newest().next().is_some()
            && self.revisions.on_newest().all(|host| self.may_stop(host));
        let delete = has_stuck.then(|| name.kubectl(&["delete", "pod", "-l", &stuck, "--wait=false"]));
        Remedy::cure(
            "This began with a change of the template. Undo that, in Helm or Git too if it came from there.",
            [name.kubectl(&words)].into_iter().chain(delete),
        )
    }

    /// A Pod can be Ready before such a probe ends it, so the rollout may have reached them all.
    fn earlier_probes(self) -> Option<Remedy> {
        let to = self
            .state
            .background
            .revision_before_probes
            .filter(|_| revision_of(self.host) == Some(self.revisions.newest))?;
        let undo =
            self.state.name.kubectl(&["rollout", "undo", &self.editable()?, &format!("--to-revision={to}")]);
        Remedy::cure(
            "The last change of the template was to that probe. Undo it, in Helm or Git too if it came from there.",
            [undo].into_iter().chain(self.delete_pod()),
        )
    }

    fn more_memory(self) -> Option<Remedy> {
        let (etcd, set) = (self.host.template()?, self.state.seen.topology.set.as_ref()?.spec.as_ref()?);
        // Under `Parallel`, the rollout would stop the top Pod while this one is down, unless the webhook holds it.
        let is_top = self
            .state
            .seen
            .topology
            .hosts
            .iter()
            .all(|host| host.uid.is_none() || host.position <= self.host.position);
        if set.pod_management_policy.as_deref() == Some("Parallel")
            && !is_top
            && self.state.background.guarding != Some(Guarding::Yes)
        {
            return None;
        }
        let doubled = format!(
            "--limits=memory={:.0}Mi",
            (2.0 * quantity(memory_limit(etcd)?)? / f64::from(1 << 20)).ceil()
        );
        let raise = self.state.name.kubectl(&[
            "set",
            "resources",
            &self.editable()?,
            "-c",
            &etcd.container.name,
            &doubled,
        ]);
        Remedy::cure(
            "Double the limit. The others then restart too, one at a time.",
            [raise, self.delete_pod()?],
        )
    }

    /// By its revision, so that a successor which the controller has made meanwhile stays.
    fn delete_pod(self) -> Option<String> {
        let selector = format!("{POD_NAME}={},{REVISION}={}", self.host.name, revision_of(self.host)?);
        self.may_stop(self.host)
            .then(|| self.state.name.kubectl(&["delete", "pod", "-l", &selector, "--wait=false"]))
    }

    /// As the webhook would judge it. A Pod that holds its own data is never offered.
    fn may_stop(self, host: &Host) -> bool {
        let seen = &self.state.seen;
        let is_safe = |id| seen.history.judge(&seen.cluster, &Change::Stop(id)).is_ok();
        !host.disk.is_ephemeral()
            && !host.disk.is_terminating()
            && seen.member_on(&host.name).is_none_or(is_safe)
    }

    /// Its TARGET, unless an operator would write its own template back.
    fn editable(self) -> Option<String> {
        let topology = &self.state.seen.topology;
        Some(topology.target.as_ref().filter(|_| topology.owner.is_none())?.to_string())
    }
}
