//! The one value that `status` prints. Its fields are the JSON output, and so a promise.

use std::collections::BTreeSet;
use std::fmt;

use anstyle::Style;
use etcd_guard_shared::assess::MemberDetail;
use etcd_guard_shared::hosts::Target;
use etcd_guard_shared::quorum::{Health, Member, MemberId};
use serde::Serialize;

use super::findings::{self, Finding, Severity};
use super::space::{self, Space};
use super::state::{State, is_only_blind};
use crate::terminal::output::{BAD, DOUBTFUL, GOOD};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Report {
    #[serde(skip)]
    pub title: String,
    #[serde(flatten)]
    pub summary: Summary,
    /// With `--verify`, the revision at which the members' hashes were compared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verified_revision: Option<u64>,
    pub credentials: Option<String>,
    pub members: Vec<MemberRow>,
    pub findings: Vec<Finding>,
}

/// The answer, without the detail.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Summary {
    pub target: Option<String>,
    pub namespace: Option<String>,
    pub product: Option<&'static str>,
    pub condition: Condition,
    pub quorum: bool,
    /// An alarm stands, or the next write will raise one.
    pub refuses_writes: bool,
    pub voters: usize,
    pub healthy_voters: usize,
    pub fault_tolerance: usize,
    pub blind: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Condition {
    Healthy,
    /// It serves, with a member that is unhealthy, alarmed or full.
    Degraded,
    /// No member serves a read.
    NoQuorum,
    /// We could not look.
    Unknown,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct MemberRow {
    pub id: MemberId,
    pub name: String,
    pub learner: bool,
    pub leader: bool,
    pub health: Health,
    /// Why it is not healthy.
    pub reason: Option<String>,
    /// Its host is being deleted, or its stop or removal is reserved.
    pub leaving: bool,
    pub host: Option<String>,
    pub node: Option<String>,
    pub zone: Option<String>,
    pub version: Option<String>,
    pub db_size: Option<u64>,
    pub db_size_in_use: Option<u64>,
    pub db_quota: Option<u64>,
    pub revision: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hash: Option<u32>,
    pub raft_term: Option<u64>,
    pub raft_index: Option<u64>,
    pub lag: Option<u64>,
    pub peer_urls: Vec<String>,
    pub client_urls: Vec<String>,
}

impl Report {
    pub(crate) fn of(state: &State) -> Self {
        let seen = &state.seen;
        let members = seen.cluster.members.iter().zip(&seen.members);
        Self {
            // A list of endpoints would bury the answer, unless it is they that fail.
            title: if seen.blind.is_some() { state.name.title() } else { seen.topology.title() },
            summary: Summary::of(state),
            verified_revision: state.hashes().next().map(|(_, hash)| hash.revision),
            credentials: seen.credentials.clone(),
            members: members.map(|(member, detail)| MemberRow::of(state, member, detail)).collect(),
            findings: findings::of(state),
        }
    }

    pub(crate) fn exit_code(&self, fail_on: Option<Severity>) -> u8 {
        match self.summary.condition.exit_code() {
            0 if Severity::is_reached(fail_on, &self.findings) => Condition::Degraded.exit_code(),
            code => code,
        }
    }
}

impl Summary {
    fn of(state: &State) -> Self {
        let seen = &state.seen;
        let (cluster, target) = (&seen.cluster, seen.topology.target.as_ref());
        let is_ailing = cluster.members.iter().any(|member| member.health != Health::Healthy);
        let is_full = |member| Space::of(seen, member).is_some_and(Space::is_full);
        let refuses_writes = !seen.alarms().is_empty() || cluster.members.iter().any(is_full);
        let differs = BTreeSet::from_iter(state.hashes().map(|(_, hash)| hash.value)).len() > 1;
        let condition = match cluster.has_quorum() {
            _ if is_only_blind(seen) => Condition::Unknown,
            false => Condition::NoQuorum,
            true if is_ailing || seen.history.contest.is_some() || refuses_writes || differs => {
                Condition::Degraded
            }
            true => Condition::Healthy,
        };
        Self {
            target: target.map(Target::to_string),
            namespace: target.map(|target| target.namespace().to_owned()),
            product: seen.topology.policy.product,
            condition,
            quorum: cluster.has_quorum(),
            refuses_writes,
            voters: cluster.voter_count(),
            healthy_voters: cluster.count_voters(Health::Healthy),
            fault_tolerance: cluster.fault_tolerance(),
            blind: seen.blind.is_some(),
        }
    }

    /// For an etcd of which not even the hosts could be read.
    pub(crate) fn unseen(target: &Target) -> Self {
        Self {
            target: Some(target.to_string()),
            namespace: Some(target.namespace().to_owned()),
            product: None,
            condition: Condition::Unknown,
            quorum: false,
            refuses_writes: false,
            voters: 0,
            healthy_voters: 0,
            fault_tolerance: 0,
            blind: true,
        }
    }
}

impl MemberRow {
    fn of(state: &State, member: &Member, detail: &MemberDetail) -> Self {
        let status = detail.status.as_ref();
        Self {
            id: member.id,
            name: member.name.clone(),
            learner: !member.votes(),
            leader: member.leader,
            health: member.health,
            reason: detail.trouble.clone(),
            leaving: member.leaving,
            host: detail.host.clone(),
            node: state.node(member),
            zone: state.zone(member),
            version: status.map(|status| status.version.clone()),
            db_size: status.map(|status| status.db_size),
            db_size_in_use: status.map(|status| status.db_size_in_use),
            db_quota: space::quota(&state.seen, member),
            revision: status.map(|status| status.revision),
            hash: state.hashes().find(|(id, _)| **id == member.id).map(|(_, hash)| hash.value),
            raft_term: status.map(|status| status.term),
            raft_index: status.map(|status| status.committed),
            lag: detail.lag,
            peer_urls: detail.listed.peer_urls.clone(),
            client_urls: detail.listed.client_urls.clone(),
        }
    }
}

impl Condition {
    pub(crate) fn exit_code(self) -> u8 {
        match self {
            Self::Healthy => 0,
            Self::Unknown => 1,
            Self::Degraded => 4,
            Self::NoQuorum => 5,
        }
    }

    pub(crate) fn style(self) -> Style {
        match self {
            Self::Healthy => GOOD,
            Self::Degraded | Self::Unknown => DOUBTFUL,
            Self::NoQuorum => BAD,
        }
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Healthy => "healthy",
            Self::Degraded => "degraded",
            Self::NoQuorum => "no-quorum",
            Self::Unknown => "unknown",
        })
    }
}
