//! Why the member on a host is not healthy, from its Node, its Pod, their Events, its log and the rollout.

use etcd_guard_shared::etcd::Failure;
use etcd_guard_shared::hosts::{EtcdPod, Host};
use etcd_guard_shared::printable;
use etcd_guard_shared::quorum::{Health, NodeState, SeatState};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Event, PodCondition};
use serde::Serialize;

use super::State;
use super::revisions::Revisions;
use crate::drivers::etcd_log;
use crate::terminal::words::count;

/// A large database takes this long to load, and its member answers nothing meanwhile.
const STARTING_TIME: SignedDuration = SignedDuration::from_mins(2);
/// Longer than the controller's longest back-off.
const EVENT_LIFETIME: SignedDuration = SignedDuration::from_mins(20);

/// Scripts match on these, so one is never renamed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Cause {
    Rollout,
    Restarting,
    NodeDown,
    PodRefused,
    Unschedulable,
    Image,
    Configuration,
    Mount,
    OutOfMemory,
    DamagedData,
    OtherCluster,
    DiskFull,
    LivenessProbe,
    Crash,
    Hung,
    CutOff,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Explanation {
    pub cause: Cause,
    /// Continues "etcd-1 is down: ".
    pub why: String,
}

impl Cause {
    /// It needs no fix.
    pub(crate) fn passes(self) -> bool {
        matches!(self, Self::Rollout | Self::Restarting)
    }

    /// Otherwise its data is known to be where it was, and only its Pod needs mending.
    pub(super) fn may_be_for_good(self) -> bool {
        matches!(
            self,
            Self::NodeDown
                | Self::Unschedulable
                | Self::Mount
                | Self::Crash
                | Self::DamagedData
                | Self::OtherCluster
        )
    }

    fn says(self, why: impl AsRef<str>) -> Option<Explanation> {
        Some(Explanation { cause: self, why: printable(why.as_ref().trim().trim_end_matches(['.', ','])) })
    }
}

/// For a host whose member is not known to be healthy. `None` if nothing shows why.
pub(crate) fn cause_on(state: &State, host: &Host) -> Option<Explanation> {
    let etcd = host.pod.as_deref().filter(|_| host.state == SeatState::Open && host.seeding.pod.is_none());
    let Some(etcd) = etcd else { return node_down(host) };
    let pod = Pod { state, host, etcd };
    if host.uid.is_none() {
        return pod.refused().or_else(|| pod.passing("its Pod is yet to be made"));
    }
    node_down(host)
        .or_else(|| {
            etcd.pod.metadata.deletion_timestamp.as_ref().and_then(|_| pod.passing("its Pod is stopping"))
        })
        .or_else(|| pod.unschedulable())
        .or_else(|| pod.containers().find_map(|container| pod.cannot_start(container)))
        .or_else(|| pod.in_other_cluster())
        .or_else(|| pod.containers().find_map(|container| pod.failed(container)))
        .or_else(|| pod.running_since().map_or_else(|| pod.not_started(), |since| pod.runs_in_vain(since)))
}

fn node_down(host: &Host) -> Option<Explanation> {
    let node = host.node.as_ref()?;
    match node.state? {
        NodeState::Missing => Cause::NodeDown.says(format!("its Node {} is gone", node.name)),
        NodeState::NotReady | NodeState::Dead => {
            Cause::NodeDown.says(format!("its Node {} is not Ready", node.name))
        }
        NodeState::Ready => None,
    }
}

struct Pod<'a> {
    state: &'a State,
    host: &'a Host,
    etcd: &'a EtcdPod,
}

impl Pod<'_> {
    fn passing(&self, how: &str) -> Option<Explanation> {
        match Revisions::of(&self.state.seen.topology).is_some_and(Revisions::is_rolling_out) {
            true => Cause::Rollout.says(format!("a rollout is under way, and {how}")),
            false => Cause::Restarting.says(how),
        }
    }

    fn refused(&self) -> Option<Explanation> {
        let set = self.state.seen.topology.subject.as_ref()?;
        let prefix = format!("create Pod {} in", self.host.name);
        let message = self.last_event(set.uid.as_ref(), |event| {
            event.reason.as_deref() == Some("FailedCreate")
                && event.message.as_ref().is_some_and(|it| it.starts_with(&prefix))
        })?;
        let refusal = message.split_once("failed error: ").map_or(message, |(_, refusal)| refusal);
        Cause::PodRefused.says(format!("the API server refuses its Pod: {refusal}"))
    }

    fn unschedulable(&self) -> Option<Explanation> {
        let message = self.condition("PodScheduled").filter(|it| it.status == "False")?.message.as_ref()?;
        // What follows is about preemption, and says the same again.
        Cause::Unschedulable
            .says(format!("no node can take its Pod: {}", message.split(" preemption:").next()?))
    }

    fn cannot_start(&self, container: &ContainerStatus) -> Option<Explanation> {
        let waiting = container.state.as_ref()?.waiting.as_ref()?;
        let reason = waiting.reason.as_deref()?;
        let detail = waiting.message.as_deref().unwrap_or(reason);
        match reason {
            "ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName" => {
                Cause::Image.says(format!("its image {} cannot be pulled ({reason})", container.image))
            }
            "CreateContainerConfigError" | "CreateContainerError" | "RunContainerError" => {
                Cause::Configuration.says(format!("its container cannot be started: {detail}"))
            }
            _ => None,
        }
    }

    /// It never gets as far as answering clients, so only its log shows this.
    fn in_other_cluster(&self) -> Option<Explanation> {
        let seen = &self.state.seen;
        let its = etcd_log::own_id_in_mismatch(self.state.background.logs.get(&self.host.name)?)?;
        let healthy = seen.cluster.voters().find(|it| it.health == Health::Healthy)?;
        let theirs = seen.detail(healthy.id)?.status.as_ref()?.cluster_id;
        (its != theirs)
            .then_some(Cause::OtherCluster)?
            .says(format!("it runs in cluster {its}, and the healthy members in cluster {theirs}"))
    }

    fn failed(&self, container: &ContainerStatus) -> Option<Explanation> {
        let (now, is_etcd) = (container.state.as_ref()?, container.name == self.etcd.container.name);
        let exit = now.terminated.as_ref().or(container.last_state.as_ref()?.terminated.as_ref())?;
        // An init container that has finished, or a failure that it has long got over.
        let has_run_since = now.running.is_some() && !self.is_recent(exit);
        if has_run_since || (!is_etcd && exit.exit_code == 0) {
            return None;
        }
        let subject =
            if is_etcd { "it".to_owned() } else { format!("its init container {}", container.name) };
        let restarts = count(usize::try_from(container.restart_count).unwrap_or_default(), "restart");
        let ending = format!("exit code {}, {restarts}", exit.exit_code);
        if exit.reason.as_deref() == Some("OOMKilled") {
            let limit = memory_limit(self.etcd).filter(|_| is_etcd);
            let limit = limit
                .map_or_else(|| "as its Node ran out".to_owned(), |limit| format!("at its limit of {limit}"));
            return Cause::OutOfMemory.says(format!("{subject} was killed for memory, {limit} ({ending})"));
        }
        let log = self.state.background.logs.get(&self.host.name).filter(|_| is_etcd);
        let last_words = log.and_then(|log| etcd_log::last_words(log)).or_else(|| exit.message.clone());
        let is_liveness = |event: &Event| {
            event
                .message
                .as_ref()
                .is_some_and(|it| it.starts_with("Liveness probe") || it.starts_with("Startup probe"))
        };
        match (last_words, self.last_event(self.host.uid.as_ref(), is_liveness)) {
            (Some(words), _) if etcd_log::shows_damage(&words) => {
                Cause::DamagedData.says(format!("its data is damaged: {words}"))
            }
            (Some(words), _) if etcd_log::shows_full_disk(&words) => {
                Cause::DiskFull.says(format!("its volume is full: {words}"))
            }
            (None, Some(probe)) => {
                Cause::LivenessProbe.says(format!("the kubelet restarts it ({ending}): {probe}"))
            }
            (Some(words), _) => Cause::Crash.says(format!("{subject} has crashed ({ending}): {words}")),
            // Not every runtime says so when the kernel has killed it for memory.
            (None, None) if exit.exit_code == 137 && is_etcd && memory_limit(self.etcd).is_some() => {
                Cause::Crash.says(format!(
                    "it was killed ({ending}), perhaps at its memory limit of {}",
                    memory_limit(self.etcd)?
                ))
            }
            (None, None) => Cause::Crash.says(format!("{subject} has crashed ({ending})")),
        }
    }

    fn not_started(&self) -> Option<Explanation> {
        let is_mount = |event: &Event| {
            matches!(
                event.reason.as_deref(),
                Some("FailedMount" | "FailedAttachVolume" | "FailedCreatePodSandBox")
            )
        };
        match (self.host.obstacle(), self.last_event(self.host.uid.as_ref(), is_mount)) {
            _ if self.condition("Ready").is_some_and(|it| it.status == "True") => None,
            (Some(missing), _) => Cause::Configuration.says(format!("its Pod cannot start: {missing}")),
            (None, Some(event)) => Cause::Mount.says(format!("its Pod cannot be set up: {event}")),
            (None, None) => self.passing("its container has not started yet"),
        }
    }

    /// Without quorum, a member that only waits for the others would look the same.
    fn runs_in_vain(&self, since: Timestamp) -> Option<Explanation> {
        let seen = &self.state.seen;
        let member =
            seen.cluster.member(seen.member_on(&self.host.name)?).filter(|_| seen.cluster.has_quorum())?;
        let detail = seen.detail(member.id)?;
        let ready = self.condition("Ready").and_then(|it| it.last_transition_time.as_ref());
        let has_served = self.etcd.container.readiness_probe.is_some()
            && (self.host.ready || ready.is_some_and(|it| it.0 > since));
        match (&detail.status, &detail.failure) {
            _ if member.leaving => Cause::Restarting.says("a command or a request has reserved its stop"),
            _ if !has_served && seen.now.duration_since(since) < STARTING_TIME => {
                self.passing("it is starting")
            }
            (Some(status), _) if status.leader.is_none() && !member.leader => {
                Cause::CutOff.says("it runs, and is cut off from the others, which have a leader")
            }
            (None, Some(Failure::TimedOut)) => {
                Cause::Hung.says("its container runs, and it has stopped answering")
            }
            _ => None,
        }
    }

    fn is_recent(&self, exit: &ContainerStateTerminated) -> bool {
        exit.finished_at.as_ref().is_some_and(|end| self.state.seen.now.duration_since(end.0) < STARTING_TIME)
    }

    /// The init containers, which hold the rest up, and then etcd's.
    fn containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        let status = self.etcd.pod.status.iter();
        let own = status
            .clone()
            .flat_map(|it| it.container_statuses.iter().flatten())
            .filter(|it| it.name == self.etcd.container.name);
        status.flat_map(|it| it.init_container_statuses.iter().flatten()).chain(own)
    }

    fn running_since(&self) -> Option<Timestamp> {
        let own = self.containers().find(|it| it.name == self.etcd.container.name)?;
        Some(own.state.as_ref()?.running.as_ref()?.started_at.as_ref().map_or(Timestamp::MIN, |time| time.0))
    }

    fn condition(&self, kind: &str) -> Option<&PodCondition> {
        self.etcd.pod.status.as_ref()?.conditions.iter().flatten().find(|it| it.type_ == kind)
    }

    fn last_event(&self, object: Option<&String>, wanted: impl Fn(&Event) -> bool) -> Option<&str> {
        let events = self
            .state
            .background
            .events
            .iter()
            .filter(|it| it.involved_object.uid.as_ref() == object && wanted(it));
        let timed =
            events.filter_map(|event| Some((event.last_timestamp.as_ref()?.0, event.message.as_deref()?)));
        let (_, message) =
            timed.max().filter(|(time, _)| self.state.seen.now.duration_since(*time) < EVENT_LIFETIME)?;
        Some(message)
    }
}

pub(super) fn memory_limit(etcd: &EtcdPod) -> Option<&str> {
    Some(&etcd.container.resources.as_ref()?.limits.as_ref()?.get("memory")?.0)
}
