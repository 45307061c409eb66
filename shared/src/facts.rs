//! All that was read about one etcd, and all that could not be. A plain value: it can read nothing more.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::DEFAULT_GRACE;
use crate::etcd::{Failure, ListedMember, Status};
use crate::hosts::{Host, Objects};
use crate::ledger::Ledger;
use crate::quorum::MemberId;
use crate::spec::Via;

#[derive(Clone)]
pub struct Facts {
    pub(crate) location: Location,
    /// As it was before anything else was read.
    pub(crate) ledger: Ledger,
    /// What Kubernetes said.
    pub(crate) objects: Objects,
    pub(crate) access: Access,
    /// What each host answered. One that has no address has no probe.
    pub(crate) probes: Probes,
    /// What each host's metrics port says of its health. The webhook asks only when no member answers.
    pub(crate) self_reports: BTreeMap<String, bool>,
    pub(crate) follow_ups: BTreeMap<MemberId, FollowUp>,
}

/// Where the program runs, which decides how it reaches members and how much it looks into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    /// The webhook: it dials Pods, and has a second or two.
    Inside,
    /// The plugin: it reaches only the API server, and has time to ask peers and read logs.
    Outside {
        /// How long a Node must be NotReady to count as dead, and how long a new host may take to join.
        grace: Duration,
    },
}

/// What came of looking for credentials.
#[derive(Clone, Debug)]
pub(crate) enum Access {
    /// With where they came from.
    From(String),
    /// etcd turned the password down.
    Rejected {
        source: String,
        failure: Failure,
    },
    Failed(Failure),
    /// There was no member to show them to.
    Unused,
}

/// By the name of the host.
pub(crate) type Probes = BTreeMap<String, Probe>;

#[derive(Clone, Debug)]
pub(crate) struct Probe {
    pub status: Result<Status, Failure>,
    /// A linearizable read, with its revision if that is known.
    pub read: Result<Option<u64>, Failure>,
    /// The revision of a second one, begun after every host's first answers. Made only if the first was lower than another's.
    pub reread: Option<u64>,
    pub members: Result<Vec<ListedMember>, Failure>,
}

/// What was found out in other ways about a member that did not answer.
#[derive(Clone, Debug, Default)]
pub(crate) struct FollowUp {
    /// From a peer's Pod, or at the URL that it advertises.
    pub probe: Option<Probe>,
    /// Its peers say that they cannot reach it either.
    pub unreached: bool,
    /// The end of its container's log.
    pub log: String,
}

impl Facts {
    pub(crate) fn is_discarded(&self, host: &Host) -> bool {
        host.data_uid().is_some_and(|uid| self.ledger.mark.discarded.contains(uid))
    }
}

impl Location {
    #[doc(hidden)]
    pub const OUTSIDE: Self = Self::Outside { grace: DEFAULT_GRACE };

    pub(crate) fn via(self) -> Via {
        match self {
            Self::Inside => Via::PodIp,
            Self::Outside { .. } => Via::Loopback,
        }
    }

    pub(crate) fn grace(self) -> Duration {
        match self {
            Self::Inside => DEFAULT_GRACE,
            Self::Outside { grace } => grace,
        }
    }
}

impl Probe {
    pub(crate) fn failed(failure: Failure) -> Self {
        Self { status: Err(failure.clone()), read: Err(failure.clone()), reread: None, members: Err(failure) }
    }

    /// The highest revision in its first answers.
    pub(crate) fn revision(&self) -> Option<u64> {
        self.status.as_ref().ok().map(|status| status.revision).max(self.read_revision())
    }

    pub(crate) fn read_revision(&self) -> Option<u64> {
        *self.read.as_ref().ok()?
    }

    pub(crate) fn answers_as(&self, id: MemberId) -> bool {
        self.status.as_ref().is_ok_and(|status| status.id == id)
    }
}
