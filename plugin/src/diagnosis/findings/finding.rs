//! One thing that is wrong or unwise.

use std::fmt;

use anstyle::Style;
use serde::Serialize;

use crate::diagnosis::Cause;
use crate::terminal::output::{BAD, DOUBTFUL};

#[derive(Debug, Serialize)]
pub(crate) struct Finding {
    pub code: Code,
    pub severity: Severity,
    /// Why a member is not healthy, where that shows.
    pub cause: Option<Cause>,
    pub message: String,
    /// Shell commands, one on each line.
    pub fix: Option<String>,
}

/// Scripts match on these, so a code is never renamed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Code {
    NoQuorum,
    Blind,
    ContestedHistory,
    HistoryWentBack,
    SecondCluster,
    CannotReturn,
    MemberDown,
    MemberUnknown,
    MemberWithoutHost,
    HostWithoutMember,
    LostData,
    StuckLearner,
    UnfinishedCommand,
    TerminatingClaim,
    LeftoverClaim,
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
    PodLeftOnNode,
    UnfinishedUninstall,
    NoRoomForLedger,
    UnsavedPromotion,
    HashMismatch,
    NotVerified,
}

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Severity {
    /// Clients are affected now, or may be.
    Critical,
    /// It serves, and something is broken.
    Warning,
    /// Nothing is broken yet.
    Advice,
}

impl Severity {
    /// Whether a finding is at least as bad as `--fail-on` says.
    pub(crate) fn is_reached(fail_on: Option<Self>, findings: &[Finding]) -> bool {
        fail_on.is_some_and(|least| findings.iter().any(|finding| finding.severity <= least))
    }

    pub(crate) fn style(self) -> Style {
        match self {
            Self::Critical => BAD,
            Self::Warning => DOUBTFUL,
            Self::Advice => Style::new().dimmed(),
        }
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Finding {
    pub(in crate::diagnosis) fn new(severity: Severity, code: Code, message: impl Into<String>) -> Self {
        Self { code, severity, cause: None, message: message.into(), fix: None }
    }

    /// For an etcd of which not even the hosts could be read.
    pub(crate) fn unseen(why: String) -> Self {
        Self::new(Severity::Critical, Code::Blind, why)
    }

    /// Adds a sentence to the message, on a line of its own.
    pub(super) fn and(mut self, sentence: impl AsRef<str>) -> Self {
        self.message = format!("{}\n{}", self.message, sentence.as_ref());
        self
    }

    /// Adds the commands of `add` to the message, and not to the fix, since they give data up.
    pub(super) fn with_last_resort(mut self, add: impl FnOnce(Self) -> Self) -> Self {
        let fix = self.fix.take();
        let mut finding = add(self);
        let commands = std::mem::replace(&mut finding.fix, fix).unwrap_or_default();
        commands.lines().fold(finding, |finding, command| finding.and(format!("  {command}")))
    }

    pub(super) fn or_else_run(self, command: String) -> Self {
        Self { fix: self.fix.or(Some(command)), ..self }
    }

    /// Adds commands to the fix.
    pub(super) fn run(mut self, commands: impl IntoIterator<Item = String>) -> Self {
        for command in commands {
            match &mut self.fix {
                Some(fix) if fix.lines().any(|line| line == command) => {}
                Some(fix) => *fix = format!("{fix}\n{command}"),
                None => self.fix = Some(command),
            }
        }
        self
    }
}
