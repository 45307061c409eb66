//! What is wrong or unwise, each with the commands that mend it. No I/O.

mod layout;
mod members;
mod quorum;
mod upkeep;

use etcd_guard_shared::hosts::{DiskKind, HostKind};
use etcd_guard_shared::quorum::{Goal, Refusal, Step, plan};
use serde::Serialize;

use super::facts::{Facts, MemberFacts};

#[derive(Debug, Serialize)]
pub(super) struct Finding {
    pub code: Code,
    pub severity: Severity,
    pub message: String,
    /// Shell commands, one on each line.
    pub fix: Option<String>,
}

/// Scripts match on these, so a code is never renamed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Code {
    NoQuorum,
    Blind,
    MemberDown,
    MemberUnknown,
    MemberWithoutHost,
    HostWithoutMember,
    LostData,
    StuckLearner,
    UnfinishedCommand,
    TerminatingClaim,
    Alarm,
    NearQuota,
    CertificateExpiring,
    EvenSize,
    OneNode,
    OneZone,
    EphemeralStorage,
    HiddenPeers,
    ForcesNewCluster,
    OverrideActive,
    OverrideExpired,
}

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Severity {
    /// Clients are affected now, or may be.
    Critical,
    /// It serves, and something is broken.
    Warning,
    /// Nothing is broken yet.
    Advice,
}

pub(super) fn of(facts: &Facts) -> Vec<Finding> {
    let mut findings: Vec<_> = quorum::finding(facts).into_iter().collect();
    findings.extend(members::findings(facts));
    findings.extend(upkeep::findings(facts));
    findings.extend(layout::findings(facts));
    findings.sort_by_key(|finding| finding.severity);
    findings
}

impl Finding {
    fn new(severity: Severity, code: Code, message: impl Into<String>) -> Self {
        Self { code, severity, message: message.into(), fix: None }
    }

    /// Adds a sentence to the message, on a line of its own.
    fn and(mut self, sentence: impl AsRef<str>) -> Self {
        self.message = format!("{}\n{}", self.message, sentence.as_ref());
        self
    }

    /// Adds commands to the fix.
    fn run(mut self, commands: impl IntoIterator<Item = String>) -> Self {
        self.fix = self.fix.into_iter().chain(commands).reduce(|fix, command| format!("{fix}\n{command}"));
        self
    }

    /// Adds the way to swap a member for a new one on this kind of host. `when` starts the sentence.
    fn or_replace(self, when: &str, facts: &Facts, member: &MemberFacts) -> Self {
        // Without quorum the member list cannot change, and a sole voter has no one to copy from.
        if !facts.cluster.has_quorum() || facts.voters().all(|voter| voter.id == member.id) {
            return self;
        }
        if let Some(way) = facts.product.own_way_to_replace {
            return self.and(format!("{when}, replace it. {way}"));
        }
        let handle = facts.handle(member);
        let replace = |flag| [facts.command("replace", &format!("{handle}{flag}"))];
        match facts.host_of(member).map(|host| (host.kind, &host.disk)) {
            // No member can join there, which has a finding of its own.
            Some((HostKind::Pod, DiskKind::Ephemeral(_))) => self,
            Some((HostKind::Pod, _)) => match obstacle_to_replacing(facts, member) {
                Some(refusal) => self.and(format!("It cannot be replaced yet: etcd {refusal}")),
                None => self.and(format!("{when}, replace it.")).run(replace(" --delete-data")),
            },
            Some((HostKind::Machine, _)) => self.and(format!("{when}, replace it.")).run(replace("")),
            _ => self
                .and(format!("{when}, remove it, and then join a new member."))
                .run([facts.command("remove", &handle)]),
        }
    }
}

fn obstacle_to_replacing(facts: &Facts, member: &MemberFacts) -> Option<Refusal> {
    plan(&facts.cluster, &Goal::replace(facts.cluster.seat_of(member.id)?)).err()
}

/// The `repair` command, with the flag that it will ask for on the way to `goal`.
fn repair(facts: &Facts, goal: &Goal) -> String {
    let steps = plan(&facts.cluster, goal).unwrap_or_default();
    let wipes = steps.iter().any(|step| matches!(step, Step::Wipe(_)));
    facts.command("repair", if wipes { "--delete-data" } else { "" })
}
