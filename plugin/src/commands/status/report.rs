//! The one value that `status` prints. Its fields are the JSON output, and so a promise.

use etcd_guard_shared::etcd::Failure;
use etcd_guard_shared::hosts::Target;
use etcd_guard_shared::observe::Observation;
use etcd_guard_shared::quorum::Health;
use serde::Serialize;

use super::background::Background;
use super::facts::{Facts, MemberFacts};
use super::findings::{self, Finding};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report {
    #[serde(skip)]
    pub title: String,
    #[serde(flatten)]
    pub summary: Summary,
    pub credentials: Option<String>,
    pub members: Vec<MemberFacts>,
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

impl Report {
    pub(super) fn of(title: String, facts: Facts) -> Self {
        Self {
            title,
            summary: Summary::new(&facts),
            findings: findings::of(&facts),
            credentials: facts.credentials,
            members: facts.members,
        }
    }
}

impl Summary {
    pub(crate) fn of(seen: &Observation) -> Self {
        Self::new(&Facts::new(seen, Background::default()))
    }

    /// For an etcd of which not even the hosts could be read.
    pub(crate) fn unseen(target: &Target) -> Self {
        let blind = Some(Failure::NoAccess(String::new()));
        Self::new(&Facts { target: Some(target.clone()), blind, ..Facts::default() })
    }

    fn new(facts: &Facts) -> Self {
        let Facts { cluster, target, .. } = facts;
        let is_ailing = cluster.members.iter().any(|member| member.health != Health::Healthy);
        let condition = match cluster.has_quorum() {
            _ if facts.is_only_blind() => Condition::Unknown,
            false => Condition::NoQuorum,
            true if is_ailing || !facts.alarms.is_empty() => Condition::Degraded,
            true => Condition::Healthy,
        };
        Self {
            target: target.as_ref().map(Target::to_string),
            namespace: target.as_ref().map(|target| target.namespace().to_owned()),
            product: facts.product.name,
            condition,
            quorum: cluster.has_quorum(),
            voters: cluster.voter_count(),
            healthy_voters: cluster.count_voters(Health::Healthy),
            fault_tolerance: cluster.fault_tolerance(),
            blind: facts.blind.is_some(),
        }
    }
}

impl Condition {
    pub(super) fn exit_code(self) -> u8 {
        match self {
            Self::Healthy => 0,
            Self::Unknown => 1,
            Self::Degraded => 4,
            Self::NoQuorum => 5,
        }
    }
}
