//! What one request would do to one etcd.

use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::gather::Scope;
use etcd_guard_shared::hosts::{Override, Topology};
use etcd_guard_shared::quorum::Change;
use etcd_guard_shared::transaction::Until;

/// A request, as the file for its resource has read it. Its methods are pure.
pub(super) trait Action: Sync {
    /// Says what it can from Kubernetes alone. `None` if the members must be asked.
    fn screen(&self, topology: &Topology) -> Option<Effect>;

    fn effect(&self, seen: &Observation) -> Effect;

    fn scope(&self) -> Scope {
        Scope::default()
    }

    /// An override that the request itself brings.
    fn allow(&self) -> Option<&Override> {
        None
    }
}

pub(super) enum Effect {
    None,
    /// Each reads as the rest of a sentence that starts "etcd db/etcd", as does `Forbidden`.
    Warns(Vec<String>),
    Forbidden(String),
    Changes(Proposal),
}

pub(super) struct Proposal {
    pub change: Change,
    /// How long it stays reserved.
    pub until: Until,
    pub warnings: Vec<String>,
    /// The size that the caller was after, for the way forward.
    pub size: Option<usize>,
    pub starts_rollout: bool,
    pub evicts: bool,
}

impl Proposal {
    pub(super) fn of(change: Change) -> Self {
        Self {
            change,
            until: Until::HostGoes,
            warnings: Vec::new(),
            size: None,
            starts_rollout: false,
            evicts: false,
        }
    }
}
