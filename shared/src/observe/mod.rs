//! From a [`Site`], its members' answers and the ledger to the one [`Cluster`] that the rules judge.

mod assess;
mod connections;
mod inquiry;
mod probe;
mod roster;
mod seating;

use jiff::Timestamp;

use self::connections::Connections;
use self::roster::Roster;
use crate::etcd::{Client, Failure, ListedMember, Status};
use crate::hosts::{Host, Site, SurveyError, Vantage};
use crate::ledger::{Ledger, SeenMember};
use crate::quorum::{Cluster, MemberId};

/// Keeps connections open between observations, and nothing else: every answer is fresh.
pub struct Observer {
    vantage: Vantage,
    connections: Connections,
}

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
    pub fn new(vantage: Vantage) -> Self {
        Self { vantage, connections: Connections::default() }
    }

    /// `ledger` must have been read before `site` was surveyed, or a disruption could slip between the two.
    pub async fn observe(&self, mut site: Site, ledger: &Ledger) -> Result<Observation, SurveyError> {
        let (clients, credentials) = self.connections.open(&site).await;
        let probes = probe::all(clients, self.vantage).await;
        self.connections.review(&site, &probes);

        let mut roster = Roster::take(&site, &probes, ledger).await;
        if let Some(rejection) = inquiry::rejected_login(&site, &probes).await {
            roster = Roster::remembered(ledger, rejection);
        }
        if roster.members.len() > crate::MOST_MEMBERS {
            return Err(SurveyError::TooLarge(site.title()));
        }
        if let Some(layout) = site.statefulset() {
            let behind = layout.seats_behind(&roster.members, &site.hosts).await?;
            site.hosts.extend(behind);
            site.hosts.sort_by_key(|host| host.position);
        }
        let mut evidence = seating::seat(&site, &mut roster, probes, ledger);
        if self.vantage != Vantage::Inside && roster.blind.is_none() {
            inquiry::deepen(&site, &mut evidence, self.vantage).await;
        }
        let assessment =
            assess::Assessment { vantage: self.vantage, now: Timestamp::now(), roster, evidence };
        Ok(assessment.conclude(site, ledger.clone(), credentials))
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
        if self.blind.is_some() && self.ledger.members.is_empty() {
            self.ledger.members =
                self.members.iter().map(|member| SeenMember::of(&member.listed, None)).collect();
            self.ledger.listed_at = Some(Timestamp::now());
        }
    }

    pub fn member_on(&self, host: &str) -> Option<MemberId> {
        self.cluster.seat(host)?.member
    }
}
