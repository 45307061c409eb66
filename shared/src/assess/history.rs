//! Whether all the hosts hold the same data. `tests/history.txt` has every case.
//!
//! Probes are not simultaneous, followers lag, and a member that is cut off inflates its term. So of the figures
//! only this counts: a linearizable read below a revision that was known before the read began.

use super::{Evidence, Matched, data};
use crate::etcd::{AlarmKind, ListedMember, Status};
use crate::facts::{Facts, Probe};
use crate::hosts::{DiskState, Host, Topology};
use crate::quorum::{
    Contest, Data, Health, Lifecycle, Member, MemberId, SeatState, Side, Sign, WentBack, majority,
};

/// A bootstrap starts in term 1, and then holds an election.
const FIRST_TERM: u64 = 2;

pub(super) struct Comparison<'a> {
    facts: &'a Facts,
    topology: &'a Topology,
    matched: &'a Matched<'a>,
    /// In the order of `matched.members`.
    members: &'a [Member],
    /// The hosts that may hold data, and whose data no one has given up.
    hosts: Vec<&'a Host>,
}

type Sides<'a> = Vec<Vec<&'a Host>>;

impl<'a> Comparison<'a> {
    pub(super) fn new(
        facts: &'a Facts,
        topology: &'a Topology,
        matched: &'a Matched<'a>,
        members: &'a [Member],
    ) -> Self {
        let mut comparison = Self { facts, topology, matched, members, hosts: Vec::new() };
        comparison.hosts = topology.hosts.iter().filter(|host| comparison.counts(host)).collect();
        comparison
    }

    pub(super) fn contest(&self) -> Option<Contest> {
        let (sign, sides) = (self.several_clusters())
            .or_else(|| self.differing_revisions())
            .or_else(|| self.below_mark())
            .or_else(|| self.corrupt_alarm())
            .or_else(|| self.newer_majority())?;
        let largest = sides.iter().find(|side| sign != Sign::SeveralUnderOneId && self.is_majority(side));
        let others =
            || sides.iter().filter(|side| largest.is_some_and(|largest| !std::ptr::eq(*side, largest)));
        let is_known = |largest: &Vec<&Host>| {
            let revision = self.side(largest).revision;
            let is_no_further =
                |other: &Vec<&Host>| self.side(other).revision.is_some_and(|other| Some(other) <= revision);
            !largest.iter().any(|host| self.is_newcomer(host) || self.is_below_mark(host))
                && largest.iter().any(|host| self.cannot_have_bootstrapped(host))
                && others().all(is_no_further)
        };
        Some(Contest {
            sign,
            minority: others().flatten().map(|host| host.name.clone()).collect(),
            majority_is_known: largest.is_some_and(is_known),
            sides: sides.iter().map(|side| self.side(side)).collect(),
            protected: self.hosts.iter().map(|host| host.name.clone()).collect(),
        })
    }

    /// The revision to mark, if the history is not contested.
    pub(super) fn revision(&self) -> Option<u64> {
        self.hosts.iter().filter_map(|host| self.last_read(host)).max()
    }

    pub(super) fn went_back(&self) -> Option<WentBack> {
        let (from, to) = self.facts.ledger.mark.revision.zip(self.revision())?;
        (to < from).then_some(WentBack { from, to })
    }

    fn several_clusters(&self) -> Option<(Sign, Sides<'a>)> {
        let (mut sides, mut sign) = (Vec::<Vec<(&Host, &Status)>>::new(), Sign::SeveralClusters);
        for (host, status) in self.answers() {
            // Two endpoints may well lead to one member.
            let repeats = |(_, other): &(&Host, &Status)| {
                (other.cluster_id, other.id) == (status.cluster_id, status.id)
                    && self.topology.is_in_kubernetes()
            };
            // `--force-new-cluster` keeps the cluster's ID. A member that was just added or removed still lists the others.
            let is_apart = |it @ (other, theirs): &(&Host, &Status)| {
                repeats(it)
                    || theirs.cluster_id != status.cluster_id
                    || (self.disowns(host, theirs) && self.disowns(other, status))
            };
            if sides.iter().flatten().any(repeats) {
                sign = Sign::SeveralUnderOneId;
            }
            match sides.iter_mut().find(|side| !side.iter().any(is_apart)) {
                Some(side) => side.push((host, status)),
                None => sides.push(vec![(host, status)]),
            }
        }
        let hosts = |side: Vec<(&'a Host, _)>| side.into_iter().map(|(host, _)| host).collect();
        (sides.len() > 1).then(|| (sign, sides.into_iter().map(hosts).collect()))
    }

    /// Whether it serves reads, with a member list that lacks `other`.
    fn disowns(&self, host: &Host, other: &Status) -> bool {
        self.serving_list(host).is_some_and(|list| list.iter().all(|member| member.id != other.id))
    }

    fn serving_list(&self, host: &Host) -> Option<&'a [ListedMember]> {
        self.probe(host).filter(|probe| probe.read.is_ok())?.members.as_deref().ok()
    }

    fn differing_revisions(&self) -> Option<(Sign, Sides<'a>)> {
        let highest = self.hosts.iter().filter_map(|host| self.probe(host)?.revision()).max();
        let is_behind = |host: &&Host| {
            self.probe(host).is_some_and(|probe| probe.reread.is_some() && probe.reread < highest)
        };
        let (behind, ahead): (Vec<_>, Vec<_>) = self.answers().map(|(host, _)| host).partition(is_behind);
        (!behind.is_empty()).then(|| (Sign::RevisionsDiffer, vec![ahead, behind]))
    }

    /// What the ledger saw may be on any volume that does not answer. If there is none, it is gone.
    fn below_mark(&self) -> Option<(Sign, Sides<'a>)> {
        let (silent, mark): (Vec<_>, _) = (self.silent().collect(), self.went_back()?.from);
        (!silent.is_empty())
            .then(|| (Sign::BelowMark(mark), vec![self.answers().map(|(host, _)| host).collect(), silent]))
    }

    /// An alarm outlives its member, and then says nothing about those that are left.
    fn corrupt_alarm(&self) -> Option<(Sign, Sides<'a>)> {
        let alarms =
            self.matched.statuses().flat_map(Status::alarms).filter(|alarm| alarm.kind == AlarmKind::Corrupt);
        let accused: Vec<_> = alarms.map(|alarm| alarm.member).collect();
        let is_accused =
            |host: &&Host| self.matched.on(host).is_some_and(|member| accused.contains(&member.listed.id));
        let (odd, rest): (Vec<_>, Vec<_>) = self.hosts.iter().copied().partition(is_accused);
        // With no member's ID, the leader could not tell who differs.
        match (odd.is_empty(), accused.iter().any(|id| id.0 == 0)) {
            (_, true) => Some((Sign::CorruptAlarm, self.hosts.iter().map(|host| vec![*host]).collect())),
            (false, false) => {
                Some((Sign::CorruptAlarm, [rest, odd].into_iter().filter(|side| !side.is_empty()).collect()))
            }
            (true, false) => None,
        }
    }

    fn newer_majority(&self) -> Option<(Sign, Sides<'a>)> {
        let (healthy, rest): (Vec<_>, Vec<_>) =
            self.hosts.iter().copied().partition(|host| self.is_healthy(host));
        // Under another UID too: it may have been moved.
        let was_seen = |host: &Host| {
            let mut seen = self.facts.ledger.members.iter().filter(|seen| seen.volume.is_some());
            seen.any(|seen| seen.volume == host.disk.uid || host.identity.names.contains(&seen.name))
        };
        let predates = |host: &Host| {
            host.disk.created.is_some() && healthy.iter().all(|newer| host.disk.created < newer.disk.created)
        };
        let is_older = |host: &&Host| match self.matched.on(host) {
            Some(_) => {
                was_seen(host)
                    || host.disk.state == DiskState::Original
                    || (self.is_stranger(host) && predates(host))
            }
            // A bootstrap forgets the members that have joined since the first.
            None => was_seen(host) || host.state == SeatState::Open,
        };
        let older: Vec<_> = rest.into_iter().filter(is_older).collect();
        let are_newcomers = healthy.iter().all(|host| self.is_newcomer(host));
        let may_be_emptied = older.iter().any(|host| self.is_stranger(host))
            && !healthy.iter().any(|host| self.cannot_have_bootstrapped(host));
        (self.is_majority(&healthy) && !older.is_empty() && (are_newcomers || may_be_emptied))
            .then(|| (Sign::NewerMajority, vec![healthy, older]))
    }

    /// Whether a bootstrap has listed its member, which has never run in this cluster. Only then does it show client URLs.
    /// One that serves may have started since the list was taken.
    fn is_stranger(&self, host: &Host) -> bool {
        self.probe(host).is_none_or(|probe| probe.read.is_err())
            && self
                .matched
                .on(host)
                .is_some_and(|it| !it.listed.name.is_empty() && it.listed.client_urls.is_empty())
    }

    /// A volume that is emptied in place keeps its UID. But etcd bootstraps only as it starts, and only under certain IDs.
    fn cannot_have_bootstrapped(&self, host: &Host) -> bool {
        let has_joined = self
            .matched
            .on(host)
            .is_some_and(|member| bootstrap_id(host, member).is_some_and(|id| id != member.listed.id));
        host.lifecycle != Lifecycle::Ordinal
            || has_joined
            || host.is_first_run
            || host.container_id().is_some_and(|id| self.facts.ledger.mark.containers.contains(id))
    }

    /// Whether its member got here by a bootstrap, and not by joining, on a volume that the first one did not have.
    fn is_newcomer(&self, host: &Host) -> bool {
        let (ledger, Some(member)) = (&self.facts.ledger, self.matched.on(host)) else { return false };
        let is_other_cluster =
            ledger.cluster_id.zip(self.matched.cluster_id).is_some_and(|(known, now)| known != now);
        let is_unseen = ledger.volume_of(member.listed.id).is_none();
        is_other_cluster
            || self.was_bootstrapped_late(host)
            || data::has_moved(member, ledger)
            || (is_unseen
                && host.disk.state == DiskState::Late
                && bootstrap_id(host, member) == Some(member.listed.id))
    }

    /// For volumes that were emptied in place before any mark was made. A leader never outlives its process, so one
    /// that is in the very first term started on an empty volume, and so did those that elected it.
    fn was_bootstrapped_late(&self, host: &Host) -> bool {
        let leader =
            self.answers().find(|(_, status)| status.leader == Some(status.id) && status.term == FIRST_TERM);
        self.facts.ledger.mark.revision.is_none()
            && leader.is_some_and(|(leader, _)| leader.started_late)
            && host.started_late
    }

    fn counts(&self, host: &Host) -> bool {
        let journal = self.facts.ledger.journal.as_ref();
        // A join notes a volume before it wipes it, and is begun on a contested seat only by name.
        let is_given_up = self.facts.is_discarded(host)
            || host.seeding.is_under_way()
            || journal
                .zip(host.disk.uid.as_ref())
                .is_some_and(|(journal, uid)| journal.stale_volumes.contains(uid));
        let is_empty =
            !host.disk.may_hold_data() || self.member(host).is_some_and(|member| member.data == Data::Empty);
        !host.foreign && !is_given_up && (self.probe(host).is_some() || !is_empty)
    }

    fn is_below_mark(&self, host: &Host) -> bool {
        self.last_read(host).is_some_and(|read| Some(read) < self.facts.ledger.mark.revision)
    }

    fn is_majority(&self, side: &[&Host]) -> bool {
        let voters =
            side.iter().filter(|host| self.is_healthy(host) && self.member(host).is_some_and(Member::votes));
        voters.count() >= majority(self.members.iter().filter(|member| member.votes()).count())
    }

    fn is_healthy(&self, host: &Host) -> bool {
        self.member(host).is_some_and(|member| member.health == Health::Healthy)
    }

    fn side(&self, hosts: &[&Host]) -> Side {
        // One that follows the other side's leader serves too, but could not go on without them.
        let has_own_quorum = |host: &&&Host| {
            self.serving_list(host)
                .is_some_and(|list| hosts.len() >= majority(list.iter().filter(|it| !it.learner).count()))
        };
        Side {
            seats: hosts.iter().map(|host| host.name.clone()).collect(),
            revision: hosts.iter().filter_map(|host| self.probe(host)?.revision()).max(),
            cluster: hosts
                .iter()
                .find(has_own_quorum)
                .and_then(|host| self.probe(host)?.status.as_ref().ok())
                .map(|status| status.cluster_id),
        }
    }

    fn member(&self, host: &Host) -> Option<&'a Member> {
        let id = self.matched.on(host)?.listed.id;
        self.members.iter().find(|member| member.id == id)
    }

    /// Only one that has answered.
    fn probe(&self, host: &Host) -> Option<&'a Probe> {
        self.facts.probes.get(&host.name).filter(|probe| probe.status.is_ok())
    }

    fn last_read(&self, host: &Host) -> Option<u64> {
        self.probe(host).and_then(|probe| probe.reread.or(probe.read_revision()))
    }

    fn answers(&self) -> impl Iterator<Item = (&'a Host, &'a Status)> {
        self.hosts.iter().filter_map(|host| Some((*host, self.probe(host)?.status.as_ref().ok()?)))
    }

    /// Those that are meant to run a member. A PVC that a shrink left behind is not.
    fn silent(&self) -> impl Iterator<Item = &'a Host> {
        let is_meant = |host: &&Host| host.state != SeatState::Closed || self.matched.on(host).is_some();
        self.hosts.iter().copied().filter(is_meant).filter(|host| self.probe(host).is_none())
    }
}

fn bootstrap_id(host: &Host, member: &Evidence) -> Option<MemberId> {
    host.pod.as_ref()?.settings.bootstrap_id(&member.listed.peer_urls)
}
