//! From a [`Site`], its members' answers and the ledger to the one [`Cluster`] that the rules judge.

use jiff::Timestamp;

use super::hosts::Site;
use crate::assess::MemberDetail;
use crate::etcd::{Client, Failure, ListedMember, Status};
use crate::facts::Location;
use crate::gather::{Prober, ReadError, Reading};
use crate::hosts::Host;
use crate::ledger::Ledger;
use crate::quorum::{Cluster, MemberId};

/// Keeps connections open between observations, and nothing else: every answer is fresh.
pub struct Observer(Prober);

#[non_exhaustive]
pub struct Observation {
    pub site: Site,
    pub cluster: Cluster,
    /// In the order of `cluster.members`.
    pub members: Vec<Sighting>,
    /// Why etcd could not be read. The member list is then the ledger's last, or one voter for each host.
    pub blind: Option<Failure>,
    /// The ledger that was passed in, brought up to date.
    pub ledger: Ledger,
    /// Where the credentials came from.
    pub credentials: Option<String>,
}

/// What we know of a member beyond what the rules need.
#[non_exhaustive]
pub struct Sighting {
    pub listed: ListedMember,
    /// The name of its host.
    pub host: Option<String>,
    /// Only an answer under its own ID counts, here and for `client`.
    pub status: Option<Status>,
    pub client: Option<Client>,
    /// Why it is not healthy.
    pub trouble: Option<String>,
    /// Raft entries that the leader has committed and it has not applied.
    pub lag: Option<u64>,
}

impl Observer {
    pub fn new(location: Location) -> Self {
        Self(Prober::new(location))
    }

    /// `ledger` must have been read before `site` was surveyed, or a disruption could slip between the two.
    pub async fn observe(&self, site: Site, ledger: &Ledger) -> Result<Observation, ReadError> {
        let (mut seen, connections) = self.0.observe(Reading::clone(&site.reading), ledger.clone()).await?;
        // Such a caller joins members through the template, and knows nothing of seed Pods.
        let invited: Vec<_> = seen.cluster.seats.iter().map(|seat| seen.is_invited(seat)).collect();
        seen.cluster.seats.iter_mut().zip(invited).for_each(|(seat, invited)| seat.invited = invited);
        seen.cluster.template_borrowed = seen.ledger.journal.as_ref().is_some_and(|it| it.template.is_some());
        let sighting = |member: MemberDetail| {
            let client = connections.client(&member).cloned();
            let MemberDetail { listed, host, status, trouble, lag, .. } = member;
            Sighting { listed, host, status, client, trouble, lag }
        };
        Ok(Observation {
            site: Site { hosts: seen.topology.hosts, ..site },
            cluster: seen.cluster,
            members: seen.members.into_iter().map(sighting).collect(),
            blind: seen.blind,
            ledger: seen.ledger,
            credentials: seen.credentials,
        })
    }
}

impl Observation {
    pub fn sighting(&self, id: MemberId) -> Option<&Sighting> {
        self.members.iter().find(|member| member.listed.id == id)
    }

    pub fn host_of(&self, id: MemberId) -> Option<&Host> {
        self.site.host(self.sighting(id)?.host.as_deref()?)
    }

    /// Has the ledger keep a list that was only presumed, which a later blind review could no longer work out.
    pub fn remember_presumed_members(&mut self) {
        if self.blind.is_some() {
            self.ledger.remember_presumed(self.members.iter().map(|member| &member.listed), Timestamp::now());
        }
    }

    pub fn member_on(&self, host: &str) -> Option<MemberId> {
        self.cluster.seat(host)?.member
    }
}
