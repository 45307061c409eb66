//! The one value that `status` prints. Its fields are the JSON output, and so a promise.

use std::fmt;

use anstyle::Style;
use etcd_guard_shared::assess::{MemberDetail, Observation};
use etcd_guard_shared::hosts::Target;
use etcd_guard_shared::quorum::{Health, Member, MemberId};
use serde::Serialize;

use super::findings::{self, Finding};
use super::state::{State, is_only_blind};
use crate::terminal::output::{BAD, DOUBTFUL, GOOD};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Report {
    #[serde(skip)]
    pub title: String,
    #[serde(flatten)]
    pub summary: Summary,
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
    pub voters: usize,
    pub healthy_voters: usize,
    pub fault_tolerance: usize,
    pub blind: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Condition {
    Healthy,
    /// It serves, with a member that is unhealthy or alarmed.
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
    pub db_quota: Option<u64>,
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
            summary: Summary::of(seen),
            credentials: seen.credentials.clone(),
            members: members.map(|(member, detail)| MemberRow::of(state, member, detail)).collect(),
            findings: findings::of(state),
        }
    }
}

impl Summary {
    pub(crate) fn of(seen: &Observation) -> Self {
        let (cluster, target) = (&seen.cluster, seen.topology.target.as_ref());
        let is_ailing = cluster.members.iter().any(|member| member.health != Health::Healthy);
        let condition = match cluster.has_quorum() {
            _ if is_only_blind(seen) => Condition::Unknown,
            false => Condition::NoQuorum,
            true if is_ailing || seen.history.contest.is_some() || !seen.alarms().is_empty() => {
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
            db_quota: state.quota(member),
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
