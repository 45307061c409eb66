//! All that a diagnosis goes by.

use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::etcd::{Hash, Status};
use etcd_guard_shared::hosts::{EtcdPod, Host, HostNode};
use etcd_guard_shared::names::is_name;
use etcd_guard_shared::printable;
use etcd_guard_shared::quorum::{Member, MemberId};

use super::Background;
use crate::connect::name::Name;
use crate::drivers;

pub(crate) struct State {
    pub name: Name,
    pub seen: Observation,
    pub background: Background,
}

impl State {
    pub(super) fn status(&self, member: &Member) -> Option<&Status> {
        self.seen.detail(member.id)?.status.as_ref()
    }

    pub(super) fn hashes(&self) -> impl Iterator<Item = (&MemberId, &Hash)> {
        self.background.hashes.iter().flatten().flatten()
    }

    pub(super) fn node(&self, member: &Member) -> Option<String> {
        Some(printable(&self.host_node(member)?.name))
    }

    pub(super) fn zone(&self, member: &Member) -> Option<String> {
        self.host_node(member)?.zone.as_deref().map(printable)
    }

    /// A host's Pod, if that exists and kubectl reaches it with the present context.
    pub(super) fn pod<'a>(&self, host: &'a Host) -> Option<&'a EtcdPod> {
        drivers::of(self.seen.topology.kind).pod_in_reach(host)
    }

    pub(super) fn logs(&self, etcd: &EtcdPod) -> String {
        self.name.kubectl(&["logs", pod_name(etcd), "-c", &etcd.container.name, "--tail=20"])
    }

    /// How to name a member to the plugin: by its name where that is plain and its own, or else by its ID.
    pub(super) fn handle(&self, member: &Member) -> String {
        let is_unique =
            self.seen.cluster.members.iter().filter(|other| other.name == member.name).count() == 1;
        if is_unique && is_name(&member.name) { member.name.clone() } else { member.id.to_string() }
    }

    fn host_node(&self, member: &Member) -> Option<&HostNode> {
        self.seen.host_of(member.id)?.node.as_ref()
    }
}

#[cfg(test)]
impl State {
    /// From a line in the notation of the assessment's tables.
    pub(crate) fn of(line: &str) -> Self {
        let mut seen = etcd_guard_shared::fixtures::observe(line);
        // Every case would otherwise get the advice on a template that says `new`.
        if !line.contains("(founders=") {
            seen.history.starts.iter_mut().for_each(|start| start.bootstrap = None);
        }
        Self {
            name: Name::Target { target: seen.topology.target.clone().unwrap(), flags: Vec::new() },
            seen,
            background: Background::default(),
        }
    }

    pub(crate) fn with(mut self, edit: impl FnOnce(&mut Self)) -> Self {
        edit(&mut self);
        self
    }
}

pub(super) fn pod_name(etcd: &EtcdPod) -> &str {
    etcd.pod.metadata.name.as_deref().unwrap_or_default()
}

/// No member answered, and Kubernetes does not show enough of them down to prove that quorum is lost.
pub(super) fn is_only_blind(seen: &Observation) -> bool {
    seen.blind.as_ref().is_some_and(|why| !why.has_no_leader()) && !seen.cluster.has_lost_quorum()
}
