//! Which member list to believe.

use std::collections::BTreeSet;

use super::probe::{Probe, Probes};
use crate::etcd::{Failure, ListedMember};
use crate::hosts::Site;
use crate::ledger::Ledger;
use crate::quorum::MemberId;

pub(super) struct Roster {
    pub members: Vec<ListedMember>,
    /// `None` when blind.
    pub cluster_id: Option<MemberId>,
    pub blind: Option<Failure>,
}

impl Roster {
    pub(super) async fn take(site: &Site, probes: &Probes, ledger: &Ledger) -> Self {
        let own = site.hosts.iter().filter(|host| site.speaks_for_it(host));
        let probes: Vec<_> = own.filter_map(|host| probes.get(&host.name)).collect();
        let lists =
            || probes.iter().filter_map(|it| Some((it, it.status.as_ref().ok()?, it.members.as_ref().ok()?)));
        // Members disagree while a change is applied, and for good when one has bootstrapped a cluster of its own.
        let best = lists().max_by_key(|(probe, status, _)| {
            let is_known = ledger.cluster_id == Some(status.cluster_id);
            let supporters = lists().filter(|(_, other, _)| other.cluster_id == status.cluster_id).count();
            (is_known, supporters, probe.read.is_ok(), status.term, status.applied)
        });
        match best {
            Some((_, status, members)) => {
                Self { members: members.clone(), cluster_id: Some(status.cluster_id), blind: None }
            }
            None => Self::remembered(ledger, why_blind(site, &probes).await),
        }
    }

    pub(super) fn remembered(ledger: &Ledger, why: Failure) -> Self {
        let members = ledger.members.iter().map(|seen| ListedMember {
            id: seen.id,
            name: crate::printable(&seen.name),
            peer_urls: seen.peer_urls.iter().map(|url| crate::printable(url)).collect(),
            client_urls: Vec::new(),
            learner: seen.learner,
        });
        Self { members: members.collect(), cluster_id: None, blind: Some(why) }
    }

    pub(super) fn agrees_with(&self, probe: &Probe) -> bool {
        probe.members.as_ref().is_ok_and(|members| same_members(members, &self.members))
    }
}

fn same_members(one: &[ListedMember], other: &[ListedMember]) -> bool {
    let roles = |list: &[ListedMember]| {
        list.iter().map(|member| (member.id, member.learner)).collect::<BTreeSet<_>>()
    };
    roles(one) == roles(other)
}

/// The failure that a person can do most about.
async fn why_blind(site: &Site, probes: &[&Probe]) -> Failure {
    let failures =
        probes.iter().filter_map(|probe| probe.status.as_ref().err().or(probe.members.as_ref().err()));
    match failures.max_by_key(|failure| (failure.is_permanent(), **failure != Failure::TimedOut)) {
        Some(failure) => failure.clone(),
        None => site
            .keys
            .credentials
            .clone()
            .await
            .err()
            .unwrap_or(Failure::Transport("no member is running".to_owned())),
    }
}
