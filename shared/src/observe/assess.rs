//! From evidence to health, intact data and quorum. No I/O.

use jiff::Timestamp;

use super::roster::Roster;
use super::seating::Evidence;
use super::{Observation, Sighting};
use crate::etcd::{Failure, Status};
use crate::hosts::{DiskState, Host, HostKind, Layout, Process, Site, Vantage};
use crate::ledger::{Ledger, SeenMember};
use crate::quorum::{
    Cluster, Consensus, Data, Health, Member, MemberId, Role, Seat, SeatState, Volume, majority,
};

/// etcd's own test, 90% of the leader's index, passes a learner that is millions of entries behind an old cluster.
const MOST_LAG: u64 = 1000;

pub(super) struct Assessment {
    pub vantage: Vantage,
    pub now: Timestamp,
    pub roster: Roster,
    pub evidence: Vec<Evidence>,
}

/// A health other than healthy, with its reason.
type Trouble = (Health, String);

impl Assessment {
    pub(super) fn conclude(self, site: Site, mut ledger: Ledger, credentials: Option<String>) -> Observation {
        if self.roster.cluster_id.is_some() && ledger.cluster_id != self.roster.cluster_id {
            ledger.members.clear();
        }
        let (members, sightings): (Vec<_>, Vec<_>) =
            self.evidence.iter().map(|it| self.member(it, &ledger)).unzip();
        let mut cluster = Cluster {
            consensus: self.consensus(&members, &mut ledger),
            seats: site
                .hosts
                .iter()
                .map(|host| self.seat(host, &ledger))
                .chain(self.unseen_seats(&site))
                .collect(),
            owner_size: site.product.size_field().and_then(|field| field.value()),
            template_borrowed: ledger.journal.as_ref().is_some_and(|journal| journal.template.is_some()),
            members,
        };
        if self.roster.blind.is_none() {
            self.remember(&cluster, &mut ledger);
        }
        let member_on = |id: &str| {
            self.evidence.iter().find(|it| it.host.as_ref().is_some_and(|host| host.still_has(id)))
        };
        ledger.settle(&mut cluster, self.now, |id| member_on(id).map(|it| it.listed.id));
        Observation { site, cluster, members: sightings, blind: self.roster.blind, ledger, credentials }
    }

    fn member(&self, evidence: &Evidence, ledger: &Ledger) -> (Member, Sighting) {
        let Evidence { listed, host, probe, .. } = evidence;
        let trouble = self.check(evidence).err();
        let health = trouble.as_ref().map_or(Health::Healthy, |(health, _)| *health);
        let status = self.own_status(evidence);
        let progress = self
            .leader()
            .zip(status)
            .map(|(leader, own)| (leader.committed, leader.committed.saturating_sub(own.applied)));
        let caught_up = progress.is_some_and(|(committed, lag)| lag <= MOST_LAG.min(committed / 10));
        let name = [Some(&listed.name), host.as_ref().map(|host| &host.name)]
            .into_iter()
            .flatten()
            .find(|name| !name.is_empty());
        let member = Member {
            id: listed.id,
            name: name.cloned().unwrap_or_else(|| listed.id.to_string()),
            role: if listed.learner { Role::Learner { caught_up, promoting: false } } else { Role::Voter },
            leader: self.leader_id() == Some(listed.id),
            health,
            leaving: host.as_ref().is_some_and(|host| host.leaving),
            data: self.data(evidence, health, ledger),
            ephemeral: host.as_ref().is_some_and(|host| host.disk.is_ephemeral()),
        };
        let sighting = Sighting {
            listed: listed.clone(),
            host: host.as_ref().map(|host| host.name.clone()),
            status: status.cloned(),
            client: status.and(probe.as_ref()).and_then(|probe| probe.client.clone()),
            trouble: trouble.map(|(_, why)| why),
            lag: progress.map(|(_, lag)| lag),
        };
        (member, sighting)
    }

    fn check(&self, evidence: &Evidence) -> Result<(), Trouble> {
        let unknown = |why: &str| Err((Health::Unknown, why.to_owned()));
        let answer = evidence.probe.as_ref().and_then(|probe| Some((probe, probe.status.as_ref().ok()?)));
        let Some((probe, status)) = answer.filter(|_| self.roster.blind.is_none()) else {
            return self.check_silent(evidence);
        };
        if self.own_status(evidence).is_none() {
            return Err((
                Health::Down,
                format!("its host answers as member {} of cluster {}", status.id, status.cluster_id),
            ));
        }
        match &probe.read {
            _ if status.leader.is_none() && probe.read.is_err() => unknown("it has no leader"),
            // A learner serves neither reads nor the member list.
            _ if evidence.listed.learner => Ok(()),
            Err(failure) => unknown(&format!("it serves no read: {failure}")),
            Ok(()) if !self.roster.agrees_with(probe) => unknown("its member list differs from the others'"),
            Ok(()) => Ok(()),
        }
    }

    /// Down takes positive evidence. Our own failure to get an answer is none.
    fn check_silent(&self, evidence: &Evidence) -> Result<(), Trouble> {
        let failure = evidence.probe.as_ref().and_then(|probe| probe.status.as_ref().err());
        let blind = self.roster.blind.is_some();
        match (evidence.host.as_ref(), failure) {
            (Some(Host { process: Process::Stopped(why), .. }), _) => Err((Health::Down, why.clone())),
            _ if evidence.started_empty => Err((Health::Down, "it keeps failing to start".to_owned())),
            (Some(host), _) if blind && host.ready && self.vantage == Vantage::Inside => Ok(()),
            // When every connection is refused, a firewall is as likely as an outage.
            (_, Some(Failure::Refused)) if !blind => Err((Health::Down, Failure::Refused.to_string())),
            _ if evidence.unreached && evidence.host_is_gone() => {
                Err((Health::Down, "no peer reaches it".to_owned()))
            }
            (_, Some(failure)) => Err((Health::Unknown, failure.to_string())),
            (Some(_), None) => Err((Health::Unknown, "there is no way to reach it".to_owned())),
            (None, None) => Err((Health::Unknown, "it has no host that we know of".to_owned())),
        }
    }

    fn data(&self, evidence: &Evidence, health: Health, ledger: &Ledger) -> Data {
        let answers = self.own_status(evidence).is_some();
        let Some(disk) = evidence.host.as_ref().map(|host| &host.disk) else {
            return if answers { Data::Intact } else { Data::Unverified };
        };
        let seen_on = ledger
            .members
            .iter()
            .find(|seen| seen.id == evidence.listed.id)
            .and_then(|seen| seen.volume.as_ref());
        let has_moved = seen_on.is_some() && seen_on != disk.uid.as_ref();
        match disk.state {
            DiskState::Terminating | DiskState::Doomed => Data::Going,
            DiskState::Missing if answers => Data::Going,
            _ if health == Health::Healthy && disk.state != DiskState::Missing => Data::Intact,
            DiskState::Missing => Data::Empty,
            _ if evidence.started_empty => Data::Empty,
            // The data may have been moved. But from an empty volume, etcd can bootstrap under the very same ID.
            _ if has_moved && answers => Data::Unverified,
            _ if has_moved => Data::Empty,
            _ if answers || seen_on.is_some() => Data::Intact,
            DiskState::Original => Data::Intact,
            DiskState::Blank => Data::Empty,
            DiskState::Newer => Data::Unverified,
        }
    }

    fn consensus(&self, members: &[Member], ledger: &mut Ledger) -> Consensus {
        let voters = || members.iter().filter(|member| member.votes());
        if self.roster.blind.is_some() {
            let ready = voters().filter(|voter| voter.health == Health::Healthy).count();
            return if ready >= majority(voters().count()) { Consensus::Serving } else { Consensus::Unclear };
        }
        let answering: Vec<_> =
            self.evidence.iter().filter_map(|it| Some((self.own_status(it)?, it.probe.as_ref()?))).collect();
        let serving = answering.iter().any(|(_, probe)| probe.read.is_ok());
        let leaderless =
            !serving && !answering.is_empty() && answering.iter().all(|(status, _)| status.leader.is_none());
        match ledger.note_leader(leaderless, self.now) {
            true => Consensus::Leaderless,
            false if serving => Consensus::Serving,
            false => Consensus::Unclear,
        }
    }

    fn seat(&self, host: &Host, ledger: &Ledger) -> Seat {
        let is_its_host = |it: &&Evidence| it.host.as_ref().is_some_and(|own| own.name == host.name);
        let evidence = self.evidence.iter().find(is_its_host);
        let member = evidence.map(|it| it.listed.id);
        let noted_stale =
            |uid: &String| ledger.journal.as_ref().is_some_and(|journal| journal.stale_volumes.contains(uid));
        let pod_is_going = host.uid.is_none() || host.leaving;
        let volume = match &host.disk.uid {
            None => Volume::Absent,
            Some(_) if evidence.is_some_and(Evidence::answered) => Volume::Current,
            Some(uid) if member.is_some() && !noted_stale(uid) => Volume::Current,
            Some(_) if host.disk.is_terminating() && pod_is_going => Volume::Wiping,
            Some(_) if host.disk.state == DiskState::Doomed => Volume::Wiping,
            Some(_) => Volume::Stale,
        };
        Seat {
            name: host.name.clone(),
            member,
            state: host.state,
            position: host.position,
            volume,
            invited: false,
            marked: host.marked,
            young: host.is_younger_than(self.vantage.grace(), self.now),
            node: host.node_state().filter(|_| host.kind != HostKind::Pod),
        }
    }

    /// With `--endpoints`, a member that the user did not list has a host all the same, of unknown age.
    fn unseen_seats(&self, site: &Site) -> impl Iterator<Item = Seat> {
        let unlisted =
            self.evidence.iter().filter(|it| it.host.is_none() && matches!(site.layout, Layout::Endpoints));
        unlisted.map(|it| Seat {
            name: it.listed.id.to_string(),
            member: Some(it.listed.id),
            state: SeatState::Open,
            position: None,
            volume: Volume::Absent,
            invited: false,
            marked: false,
            young: true,
            node: None,
        })
    }

    /// Notes the member list for a later, blind review, and on which volume each member was seen alive.
    fn remember(&self, cluster: &Cluster, ledger: &mut Ledger) {
        let seen =
            self.evidence.iter().zip(&cluster.members).map(|(Evidence { listed, host, .. }, member)| {
                let alive_on = host
                    .as_ref()
                    .filter(|_| member.health == Health::Healthy)
                    .and_then(|host| host.disk.uid.clone());
                let before = ledger
                    .members
                    .iter()
                    .find(|seen| seen.id == listed.id)
                    .and_then(|seen| seen.volume.clone());
                SeenMember::of(listed, alive_on.or(before))
            });
        let seen: Vec<_> = seen.collect();
        if seen != ledger.members {
            (ledger.members, ledger.listed_at, ledger.cluster_id) =
                (seen, Some(self.now), self.roster.cluster_id);
        }
    }

    /// Its answer, if that came under its own ID and from this cluster.
    fn own_status<'a>(&self, evidence: &'a Evidence) -> Option<&'a Status> {
        let status = evidence.probe.as_ref()?.status.as_ref().ok()?;
        (status.id == evidence.listed.id && Some(status.cluster_id) == self.roster.cluster_id)
            .then_some(status)
    }

    fn leader_id(&self) -> Option<MemberId> {
        self.evidence
            .iter()
            .filter_map(|it| self.own_status(it))
            .max_by_key(|status| (status.leader.is_some(), status.term))?
            .leader
    }

    fn leader(&self) -> Option<&Status> {
        self.evidence
            .iter()
            .filter_map(|it| self.own_status(it))
            .find(|status| Some(status.id) == self.leader_id())
    }
}
