//! One thing that is wrong or unwise.

use serde::Serialize;

#[derive(Debug, Serialize)]
pub(crate) struct Finding {
    pub code: Code,
    pub severity: Severity,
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
}

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Severity {
    /// Clients are affected now, or may be.
    Critical,
    /// It serves, and something is broken.
    Warning,
    /// Nothing is broken yet.
    Advice,
}

impl Finding {
    pub(in crate::diagnosis) fn new(severity: Severity, code: Code, message: impl Into<String>) -> Self {
        Self { code, severity, message: message.into(), fix: None }
    }

    /// Adds a sentence to the message, on a line of its own.
    pub(super) fn and(mut self, sentence: impl AsRef<str>) -> Self {
        self.message = format!("{}\n{}", self.message, sentence.as_ref());
        self
    }

    /// Adds commands to the fix.
    pub(super) fn run(mut self, commands: impl IntoIterator<Item = String>) -> Self {
        self.fix = self.fix.into_iter().chain(commands).reduce(|fix, command| format!("{fix}\n{command}"));
        self
    }
}
