//! One Pod, Machine, Node or endpoint that runs a member, or could.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;

use super::seed::Seeding;
use super::{EtcdPod, NextPod};
use crate::metadata::label;
use crate::quorum::{Lifecycle, NodeState, SeatState};
use crate::read::Read;
use crate::spec::{EphemeralKind, Url};

#[derive(Clone)]
pub struct Host {
    pub kind: HostKind,
    pub name: String,
    /// `None` while the object does not exist.
    pub uid: Option<String>,
    pub state: SeatState,
    /// Counted from a StatefulSet's first ordinal.
    pub position: Option<usize>,
    pub process: Process,
    /// What Kubernetes thinks of its health. Only a blind guard goes by this.
    pub ready: bool,
    /// It is being deleted, or will be stopped with no further request.
    pub leaving: bool,
    /// Deleting it makes a controller remove its member.
    pub removes_member: bool,
    pub node: Option<HostNode>,
    pub disk: Disk,
    /// Its Pod or, where it has none now, the one that its StatefulSet would make.
    pub pod: Option<Arc<EtcdPod>>,
    /// Stands for this seat in its StatefulSet's present spec, and so changes with every edit of that.
    pub tenure: Option<String>,
    pub(crate) created: Option<Timestamp>,
    pub(crate) marked: bool,
    pub(crate) identity: Identity,
    #[doc(hidden)]
    pub lifecycle: Lifecycle,
    /// It is none of this etcd's own hosts. It may well run a member, but does not get to say who the members are.
    pub(crate) foreign: bool,
    pub(crate) presumed: Presumed,
    /// Its process began longer after the first volume was made than a first install takes.
    pub(crate) started_late: bool,
    /// No other process has run on its volume.
    pub(crate) is_first_run: bool,
    /// Its own kubelet says that its Pod is not Ready. A silent Node makes a Pod unready too, and shows nothing.
    pub(crate) is_stuck: bool,
    /// It has just started again after a run that ended at once, so being Ready shows nothing.
    pub(crate) is_in_crash_loop: bool,
    /// k3s or RKE2 says, from its own probe, that a healthy voter runs there.
    pub(crate) is_vouched_for: bool,
    /// The key of a taint for which its Pod should have been deleted.
    #[doc(hidden)]
    pub overdue_for: Option<String>,
    /// Its operator is restarting every Pod, and cannot wait between them.
    #[doc(hidden)]
    pub is_being_resized: bool,
    #[doc(hidden)]
    pub seeding: Seeding,
    /// It belongs to another StatefulSet of the same etcd.
    #[doc(hidden)]
    pub is_sibling: bool,
    /// The Pod that its StatefulSet would make now.
    pub(crate) next: Option<Arc<NextPod>>,
    /// The one that it would make after the edit under review, if this seat is wanted then.
    pub(crate) proposed: Option<Arc<NextPod>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HostKind {
    Pod,
    Machine,
    Node,
    Endpoint,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Process {
    Running {
        container_id: Option<String>,
    },
    /// With the reason, for people.
    Stopped(String),
    /// Kubernetes does not watch it.
    Unseen,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HostNode {
    pub name: String,
    pub uid: Option<String>,
    /// `None` if the Node was not looked at.
    pub state: Option<NodeState>,
    pub zone: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Disk {
    pub kind: DiskKind,
    /// Changes whenever the volume is replaced: a PVC's UID, or for ephemeral storage the Pod's.
    pub uid: Option<String>,
    pub(crate) state: DiskState,
    pub(crate) created: Option<Timestamp>,
    /// Every PVC that holds a part of the data, with its UID if it exists. The one in `kind` comes last.
    pub(crate) claims: Vec<(String, Option<String>)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DiskKind {
    Claim(String),
    Ephemeral(EphemeralKind),
    /// Durable, but nothing that we can delete by itself: a machine's disk, or a host path.
    Fixed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DiskState {
    Missing,
    /// It is on two PVCs, and one of them is missing.
    Partial,
    /// No process has ever run on it.
    Blank,
    /// As old as the cluster.
    Original,
    Newer,
    /// Newer than a first install would explain.
    Late,
    /// Kubernetes will delete it with no further request.
    Doomed,
    Terminating,
}

/// What its member should be called, in order of how well each tells members apart.
#[derive(Clone, Debug, Default)]
pub(crate) struct Identity {
    pub peer_urls: Vec<Url>,
    pub names: Vec<String>,
    pub addresses: Vec<String>,
    /// The first label of its name in DNS.
    pub hostname: Option<String>,
    pub client_url: Option<Url>,
}

/// Whether to take it that a member runs there, when etcd cannot be asked.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Presumed {
    /// When no member list is remembered.
    pub without_list: bool,
    /// When it is newer than the remembered list.
    pub if_newer: bool,
}

impl Host {
    /// An open seat of which nothing else is known yet.
    pub(super) fn new(kind: HostKind, name: String) -> Self {
        Self {
            kind,
            name,
            uid: None,
            state: SeatState::Open,
            position: None,
            process: Process::Unseen,
            ready: false,
            leaving: false,
            removes_member: false,
            node: None,
            disk: Disk::FIXED,
            pod: None,
            tenure: None,
            created: None,
            marked: false,
            identity: Identity::default(),
            lifecycle: Lifecycle::Manual,
            foreign: false,
            presumed: Presumed::default(),
            started_late: false,
            is_first_run: false,
            is_stuck: false,
            is_in_crash_loop: false,
            is_vouched_for: false,
            overdue_for: None,
            is_being_resized: false,
            seeding: Seeding::default(),
            is_sibling: false,
            next: None,
            proposed: None,
        }
    }

    /// Fills in what follows from the Machine or Node being deleted, or not.
    pub(super) fn with_object(mut self, object: &kube::api::ObjectMeta) -> Self {
        self.uid.clone_from(&object.uid);
        self.created = crate::metadata::created(object);
        if crate::metadata::is_deleting(object) {
            (self.state, self.leaving, self.disk.state) = (SeatState::Closing, true, DiskState::Terminating);
        }
        self
    }

    pub fn container_id(&self) -> Option<&str> {
        match &self.process {
            Process::Running { container_id } => container_id.as_deref(),
            _ => None,
        }
    }

    /// Its own name, its member's, and its addresses.
    #[doc(hidden)]
    pub fn names(&self) -> impl Iterator<Item = &str> {
        [&self.name]
            .into_iter()
            .chain(&self.identity.names)
            .chain(&self.identity.addresses)
            .map(String::as_str)
    }

    pub(crate) fn seems_to_run(&self) -> bool {
        self.ready && !self.is_in_crash_loop
    }

    pub fn node_state(&self) -> Option<NodeState> {
        self.node.as_ref()?.state
    }

    /// Whether `id` is the UID of this host or its PVC, its container's ID or its tenure, and that is staying.
    pub(crate) fn still_has(&self, id: &str) -> bool {
        let is_running =
            !self.leaving && (self.uid.as_deref() == Some(id) || self.container_id() == Some(id));
        is_running
            || self.tenure.as_deref() == Some(id)
            || (!self.disk.is_terminating() && self.disk.uid.as_deref() == Some(id))
    }

    /// Why its next Pod is known not to come up as a member.
    #[doc(hidden)]
    pub fn obstacle(&self) -> Option<&str> {
        self.next.as_ref()?.obstacle.as_deref()
    }

    /// The Pod that its StatefulSet would make now.
    #[doc(hidden)]
    pub fn template(&self) -> Option<&EtcdPod> {
        Some(&self.next.as_ref()?.etcd)
    }

    /// What stands for its data: its volume's UID or, where the two go together, its own.
    pub(crate) fn data_uid(&self) -> Option<&String> {
        self.disk.uid.as_ref().or(self.uid.as_ref().filter(|_| self.disk.kind == DiskKind::Fixed))
    }

    pub(crate) fn is_young(&self, clock: Clock) -> bool {
        self.created.is_some_and(|created| !clock.is_past_grace(created))
    }
}

impl Disk {
    pub(super) const FIXED: Self = Self {
        kind: DiskKind::Fixed,
        uid: None,
        state: DiskState::Original,
        created: None,
        claims: Vec::new(),
    };

    pub(crate) fn may_hold_data(&self) -> bool {
        !matches!(self.state, DiskState::Missing | DiskState::Blank)
    }

    pub fn is_terminating(&self) -> bool {
        self.state == DiskState::Terminating
    }

    pub fn is_ephemeral(&self) -> bool {
        matches!(self.kind, DiskKind::Ephemeral(_))
    }

    /// The name and UID of each PVC that exists and holds a part of the data.
    #[doc(hidden)]
    pub fn claims(&self) -> impl Iterator<Item = (&str, &str)> {
        self.claims.iter().filter_map(|(name, uid)| Some((name.as_str(), uid.as_deref()?)))
    }

    /// Whether every PVC exists that should hold a part of the data.
    #[doc(hidden)]
    pub fn is_whole(&self) -> bool {
        self.claims.iter().all(|(_, uid)| uid.is_some())
    }

    /// Whether a PVC of this name should hold a part of the data, and does not exist.
    #[doc(hidden)]
    pub fn lacks(&self, claim: &str) -> bool {
        self.claims.iter().any(|(name, uid)| name == claim && uid.is_none())
    }

    pub fn claim(&self) -> Option<&str> {
        match &self.kind {
            DiskKind::Claim(name) => Some(name),
            _ => None,
        }
    }
}

impl HostNode {
    pub(super) fn unseen(name: &str) -> Self {
        Self { name: name.to_owned(), uid: None, state: None, zone: None }
    }

    pub(super) fn of(name: &str, node: &Read<Node>, clock: Clock) -> Self {
        let node = match node {
            Read::Found(node) => node,
            Read::NotFound => return Self { state: Some(NodeState::Missing), ..Self::unseen(name) },
            Read::Unserved | Read::Failed(_) | Read::Skipped => return Self::unseen(name),
        };
        let conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
        let ready = conditions.into_iter().find(|condition| condition.type_ == "Ready");
        let since = ready.and_then(|ready| ready.last_transition_time.as_ref()).map(|time| time.0);
        let state = match since.or(crate::metadata::created(&node.metadata)) {
            _ if ready.is_some_and(|ready| ready.status == "True") => NodeState::Ready,
            Some(since) if clock.is_past_grace(since) => NodeState::Dead,
            _ => NodeState::NotReady,
        };
        let zone = label(&node.metadata, "topology.kubernetes.io/zone").map(str::to_owned);
        Self { name: name.to_owned(), uid: node.metadata.uid.clone(), state: Some(state), zone }
    }
}

/// The time of an assessment, and how long a Node or a new host is given.
#[derive(Clone, Copy)]
pub(crate) struct Clock {
    pub now: Timestamp,
    pub grace: Duration,
}

impl Clock {
    fn is_past_grace(self, since: Timestamp) -> bool {
        Duration::try_from(self.now.duration_since(since)).unwrap_or_default() >= self.grace
    }
}

impl fmt::Display for HostKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
