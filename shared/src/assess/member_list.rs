//! Which member list to believe.

use crate::etcd::{Failure, ListedMember};
use crate::facts::{Access, Facts, Probe};
use crate::hosts::Topology;
use crate::ledger::Ledger;
use crate::quorum::MemberId;

pub(crate) struct MemberList {
    pub members: Vec<ListedMember>,
    /// The ID of the cluster that gave it or, if it is only remembered, why none did.
    pub source: Result<MemberId, Failure>,
}

impl MemberList {
    pub(crate) fn choose(facts: &Facts, topology: &Topology) -> Self {
        let Facts { ledger, access, .. } = facts;
        if let Access::Rejected { failure, .. } = access {
            return Self::remembered(ledger, failure.clone());
        }
        let own = topology.hosts.iter().filter(|host| !host.foreign && !facts.is_discarded(host));
        let probes: Vec<_> = own.filter_map(|host| facts.probes.get(&host.name)).collect();
        let lists =
            || probes.iter().filter_map(|it| Some((it, it.status.as_ref().ok()?, it.members.as_ref().ok()?)));
        // Members disagree while a change is applied, and for good when one has bootstrapped a cluster of its own.
        let best = lists().max_by_key(|(probe, status, _)| {
            let is_known = ledger.cluster_id == Some(status.cluster_id);
            let supporters = lists().filter(|(_, other, _)| other.cluster_id == status.cluster_id).count();
            (is_known, supporters, probe.read.is_ok(), status.term, status.applied)
        });
        match best {
            Some((_, status, members)) => Self { members: members.clone(), source: Ok(status.cluster_id) },
            None => Self::remembered(ledger, why_blind(&probes, access)),
        }
    }

    fn remembered(ledger: &Ledger, why: Failure) -> Self {
        let members = ledger.members.iter().map(|seen| ListedMember {
            id: seen.id,
            name: crate::printable(&seen.name),
            peer_urls: seen.peer_urls.iter().map(|url| crate::printable(url)).collect(),
            client_urls: Vec::new(),
            learner: seen.learner,
        });
        Self { members: members.collect(), source: Err(why) }
    }
}

/// The failure that a person can do most about.
fn why_blind(probes: &[&Probe], access: &Access) -> Failure {
    let failures =
        probes.iter().filter_map(|probe| probe.status.as_ref().err().or(probe.members.as_ref().err()));
    match (
        failures.max_by_key(|failure| {
            (failure.has_no_leader(), failure.is_permanent(), **failure != Failure::TimedOut)
        }),
        access,
    ) {
        (Some(failure), _) | (None, Access::Failed(failure)) => failure.clone(),
        (None, _) => Failure::Transport("no member is running".to_owned()),
    }
}
