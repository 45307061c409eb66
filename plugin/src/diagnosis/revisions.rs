//! Where a StatefulSet's Pods stand in a rollout.

use etcd_guard_shared::hosts::{Host, Topology};
use kube::ResourceExt;

pub(super) const REVISION: &str = "controller-revision-hash";

#[derive(Clone, Copy)]
pub(super) struct Revisions<'a> {
    topology: &'a Topology,
    /// The last that every Pod ran.
    settled: &'a str,
    /// That of the template.
    pub newest: &'a str,
}

impl<'a> Revisions<'a> {
    pub(super) fn of(topology: &'a Topology) -> Option<Self> {
        let status = topology.set.as_ref()?.status.as_ref()?;
        Some(Self {
            topology,
            settled: status.current_revision.as_ref()?,
            newest: status.update_revision.as_ref()?,
        })
    }

    pub(super) fn is_rolling_out(self) -> bool {
        self.settled != self.newest
    }

    /// The template was changed, and no Pod has come up from it.
    pub(super) fn newest_is_unproven(self) -> bool {
        self.is_rolling_out() && !self.on_newest().any(|host| host.ready)
    }

    pub(super) fn on_newest(self) -> impl Iterator<Item = &'a Host> {
        self.topology
            .hosts
            .iter()
            .filter(move |host| !host.is_sibling && revision_of(host) == Some(self.newest))
    }
}

/// `None` while it has no Pod.
pub(super) fn revision_of(host: &Host) -> Option<&str> {
    host.uid.as_ref()?;
    host.pod.as_ref()?.pod.labels().get(REVISION).map(String::as_str)
}
