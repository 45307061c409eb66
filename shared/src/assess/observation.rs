//! What an assessment concludes.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::etcd::{Alarm, AlarmKind, Failure, ListedMember, Status, Version};
use crate::hosts::{Host, Topology};
use crate::ledger::Ledger;
use crate::quorum::{Cluster, History, MemberId, Seat, Selection, Start};
use crate::spec::StateSource;

#[derive(Clone)]
pub struct Observation {
    pub now: Timestamp,
    pub topology: Topology,
    /// With `history`, all that the rules go by.
    pub cluster: Cluster,
    pub history: History,
    /// What `history.starts` would be after the edit under review.
    pub proposed: Vec<Start>,
    /// In the order of `cluster.members`.
    pub members: Vec<MemberDetail>,
    /// Why etcd could not be read. The member list is then the ledger's last, or one voter for each host.
    pub blind: Option<Failure>,
    /// The ledger that was read, brought up to date.
    pub ledger: Ledger,
    /// Where the credentials came from.
    pub credentials: Option<String>,
}

/// What we know of a member beyond what the rules need.
#[derive(Clone, Debug)]
pub struct MemberDetail {
    pub listed: ListedMember,
    /// The name of its host.
    pub host: Option<String>,
    /// Only an answer under its own ID counts.
    pub status: Option<Status>,
    /// Why it is not healthy.
    pub trouble: Option<String>,
    /// Why it gave no status.
    #[doc(hidden)]
    pub failure: Option<Failure>,
    /// Raft entries that the leader has committed and it has not applied.
    pub lag: Option<u64>,
}

impl Observation {
    pub fn detail(&self, id: MemberId) -> Option<&MemberDetail> {
        self.members.iter().find(|member| member.listed.id == id)
    }

    /// Why a member is not healthy.
    pub fn trouble(&self, id: MemberId) -> Option<&str> {
        self.detail(id)?.trouble.as_deref()
    }

    pub fn host_of(&self, id: MemberId) -> Option<&Host> {
        self.topology.host(self.detail(id)?.host.as_deref()?)
    }

    pub fn alarms(&self) -> BTreeSet<Alarm> {
        self.members.iter().filter_map(|member| member.status.as_ref()).flat_map(Status::alarms).collect()
    }

    /// The oldest release that a member runs, which is the one that the cluster goes by.
    #[doc(hidden)]
    pub fn version(&self) -> Option<Version> {
        self.members.iter().filter_map(|member| Version::parse(&member.status.as_ref()?.version)).min()
    }

    #[doc(hidden)]
    pub fn is_out_of_space(&self) -> bool {
        self.alarms().iter().any(|alarm| alarm.kind == AlarmKind::NoSpace)
    }

    /// Whether its hosts would bootstrap on empty volumes, as far as their template shows.
    pub fn may_bootstrap(&self) -> bool {
        self.history.starts.iter().any(|start| start.bootstrap.is_some())
    }

    /// Where to tell them not to.
    pub fn state_source(&self) -> Option<StateSource> {
        let next = self.topology.hosts.iter().find_map(|host| host.next.as_ref())?;
        StateSource::of(self.topology.set.as_deref()?, &next.etcd.settings)
    }

    pub fn member_on(&self, host: &str) -> Option<MemberId> {
        self.cluster.seat(host)?.member
    }

    pub fn select_member(&self, id: MemberId) -> Selection<'_> {
        let seat = self.cluster.seat_of(id).and_then(|seat| self.select_seat(seat).seat);
        Selection { member: self.cluster.member(id), seat }
    }

    pub fn select_seat<'a>(&'a self, seat: &'a Seat) -> Selection<'a> {
        Selection {
            member: seat.member.and_then(|id| self.cluster.member(id)),
            seat: self.topology.host(&seat.name).map(|host| (seat, host.lifecycle)),
        }
    }

    /// Has the ledger keep a list that was only presumed, which a later blind review could no longer work out.
    pub(crate) fn remember_presumed_members(&mut self) {
        if self.blind.is_some() {
            self.ledger.remember_presumed(self.members.iter().map(|member| &member.listed), self.now);
        }
    }
}
