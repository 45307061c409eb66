//! What one request would do to one etcd.

use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::gather::Scope;
use etcd_guard_shared::hosts::{Host, Override, Topology};
use etcd_guard_shared::quorum::{Change, Refusal};
use etcd_guard_shared::transaction::Until;
use k8s_openapi::api::apps::v1::StatefulSet;

/// A request, as the file for its resource has read it. Its methods are pure.
pub(super) trait Action: Sync {
    /// Says what it can from Kubernetes alone. `None` if the members must be asked.
    fn screen(&self, topology: &Topology) -> Option<Effect>;

    fn effect(&self, seen: &Observation) -> Effect;

    /// Only one with no `scope`, `proposed` or `created` may say no. Those that arrive together then share a look.
    fn needs_its_own_look(&self) -> bool {
        true
    }

    fn scope(&self) -> Scope {
        Scope::default()
    }

    /// The StatefulSet as it would be afterwards, if the request may change how its Pods start.
    fn proposed(&self, _stored: Option<&StatefulSet>) -> Option<StatefulSet> {
        None
    }

    /// The StatefulSet that the request creates.
    fn created(&self) -> Option<&StatefulSet> {
        None
    }

    /// Whether it would start Pods while a restore needs them stopped. No override covers that: it is the restore's own.
    fn disturbs_restore(&self, _: &Topology) -> bool {
        false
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
    /// The rules refuse it, although it touches no member.
    Refused {
        refusal: Refusal,
        grows_to: Option<usize>,
    },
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
    /// The Pods of a `Change::Drop` come back elsewhere.
    pub is_passing: bool,
}

impl Effect {
    /// Of erasing volumes that no listed member uses. One may yet be a side of a contested history.
    pub(super) fn of_erasing<'a>(seen: &Observation, mut hosts: impl Iterator<Item = &'a Host>) -> Self {
        hosts
            .try_for_each(|host| seen.history.may_erase(&host.name))
            .map_or_else(|refusal| Self::Refused { refusal, grows_to: None }, |()| Self::None)
    }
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
            is_passing: false,
        }
    }
}
