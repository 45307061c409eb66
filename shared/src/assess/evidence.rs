//! The facts, sorted by member.

use super::{MemberList, matching, presume};
use crate::etcd::{Failure, ListedMember, Status};
use crate::facts::{Facts, Probe};
use crate::hosts::{Host, Topology};
use crate::quorum::{MemberId, NodeState, majority};

/// What etcd says as it dies on an empty volume. Which one depends on its initial cluster, and on that one's state.
const EMPTY_VOLUME_LOGS: [&str; 5] = [
    "has already been bootstrapped",
    "couldn't find local name",
    "is out of range [lastIndex(",
    "cannot fetch cluster info from peer urls",
    "error validating peerURLs",
];

/// On an empty volume, a member that was once replaced starts under its first ID, and is told this.
const REMOVED_LOG: &str = "has been permanently removed from the cluster";

/// The member list, matched with the hosts and their answers.
pub(crate) struct Matched<'a> {
    /// In the order of their hosts.
    pub members: Vec<Evidence<'a>>,
    /// `None` when blind.
    pub cluster_id: Option<MemberId>,
    pub blind: Option<Failure>,
}

/// All that we have on one member.
pub(crate) struct Evidence<'a> {
    pub listed: ListedMember,
    pub host: Option<&'a Host>,
    pub probe: Option<&'a Probe>,
    /// Its host is missing, has been NotReady past the grace period, or is watched by nothing.
    pub host_is_gone: bool,
    /// Its peers say that they cannot reach it either.
    pub unreached: bool,
    /// Its log says that it started on an empty volume.
    pub started_empty: bool,
    /// What it says of its health with no login: on its metrics port, or by refusing one for lack of a leader.
    pub self_report: Option<bool>,
    /// The user has chosen to give its data up.
    pub discarded: bool,
}

impl<'a> Matched<'a> {
    pub(crate) fn of(facts: &'a Facts, topology: &'a Topology) -> Self {
        let mut list = MemberList::choose(facts, topology);
        let mut seats =
            matching::pair(&topology.hosts, &list.members, &facts.probes).unwrap_or_else(|ambiguity| {
                list = MemberList { members: Vec::new(), source: Err(ambiguity) };
                matching::Seats::new()
            });
        if list.source.is_err() {
            presume::members(topology, &facts.ledger, &mut list.members, &mut seats);
        }
        let evidence = |listed: ListedMember| {
            let (host, follow_up) = (seats.get(&listed.id).copied(), facts.follow_ups.get(&listed.id));
            let is_dead =
                |host: &Host| matches!(host.node_state(), Some(NodeState::Dead | NodeState::Missing));
            let probe = follow_up.and_then(|it| it.probe.as_ref()).or_else(|| facts.probes.get(&host?.name));
            let has_no_leader =
                probe.is_some_and(|probe| probe.status.as_ref().is_err_and(Failure::has_no_leader));
            Evidence {
                listed,
                host,
                probe,
                host_is_gone: !topology.is_in_kubernetes() || host.is_none_or(is_dead),
                unreached: follow_up.is_some_and(|it| it.unreached),
                self_report: if has_no_leader {
                    Some(false)
                } else {
                    host.and_then(|host| facts.self_reports.get(&host.name).copied())
                },
                discarded: host.is_some_and(|host| facts.is_discarded(host)),
                started_empty: follow_up
                    .is_some_and(|it| EMPTY_VOLUME_LOGS.iter().any(|sign| it.log.contains(sign))),
            }
        };
        let mut members: Vec<_> = list.members.into_iter().map(evidence).collect();
        members.sort_by_cached_key(|it| {
            (it.host.is_none(), it.host.map(|host| (host.position, &host.name)), it.listed.name.clone())
        });
        let mut matched =
            Self { members, cluster_id: list.source.as_ref().ok().copied(), blind: list.source.err() };
        matched.find_former_ids(facts);
        matched
    }

    /// Only a list that a majority serves shows that the removed ID is not the voter's own.
    fn find_former_ids(&mut self, facts: &Facts) {
        let is_current = self.is_serving();
        for voter in self.members.iter_mut().filter(|it| is_current && !it.listed.learner) {
            let is_refused =
                facts.follow_ups.get(&voter.listed.id).is_some_and(|it| it.log.contains(REMOVED_LOG));
            voter.started_empty |= is_refused && voter.host.is_some_and(|host| !host.seems_to_run());
        }
    }

    pub(crate) fn silent(&self) -> impl Iterator<Item = &Evidence<'a>> {
        self.members.iter().filter(|member| !member.answered())
    }

    /// A member's answer, if that came under its own ID and from this cluster.
    pub(super) fn own_status(&self, member: &Evidence<'a>) -> Option<&'a Status> {
        member.status().filter(|status| {
            status.id == member.listed.id && Some(status.cluster_id) == self.cluster_id && !member.discarded
        })
    }

    pub(super) fn statuses(&self) -> impl Iterator<Item = &'a Status> {
        self.members.iter().filter_map(|member| self.own_status(member))
    }

    /// Whom the member in the latest term follows.
    pub(super) fn leader(&self) -> Option<MemberId> {
        self.statuses().max_by_key(|status| (status.leader.is_some(), status.term))?.leader
    }

    /// Whether a member of this cluster served a linearizable read, which proves a live majority.
    pub(super) fn is_serving(&self) -> bool {
        self.members
            .iter()
            .any(|it| self.own_status(it).is_some() && it.probe.is_some_and(|probe| probe.read.is_ok()))
    }

    /// Whether some answer, and none of them has a leader.
    pub(super) fn has_no_leader(&self) -> bool {
        !self.is_serving() && self.statuses().next().is_some() && self.leader().is_none()
    }

    /// Fewer may only be cut off from the others, so they cannot speak for the cluster.
    pub(super) fn majority_answers(&self) -> bool {
        let voters = || self.members.iter().filter(|member| !member.listed.learner);
        voters().filter(|voter| self.own_status(voter).is_some()).count() >= majority(voters().count())
    }

    pub(super) fn on(&self, host: &Host) -> Option<&Evidence<'a>> {
        self.members.iter().find(|member| member.host.is_some_and(|own| own.name == host.name))
    }
}

impl<'a> Evidence<'a> {
    /// What answered on its host, whoever that was.
    pub(crate) fn status(&self) -> Option<&'a Status> {
        self.probe?.status.as_ref().ok()
    }

    pub(crate) fn failure(&self) -> Option<&'a Failure> {
        self.probe?.status.as_ref().err()
    }

    pub(crate) fn answered(&self) -> bool {
        self.probe.is_some_and(|probe| probe.answers_as(self.listed.id))
    }
}
