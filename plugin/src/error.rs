//! How a command ends badly. The variant decides the exit code.

use std::process::ExitCode;

use etcd_guard_shared::api::ApiError;
use etcd_guard_shared::hosts::SurveyError;
use etcd_guard_shared::ledger::LedgerError;

use crate::output::{self, BAD};

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Each message names the cause and then, on a line of its own, the next step.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Error {
    #[error("{0}")]
    Failed(String),
    #[error("{0}")]
    Usage(String),
    /// Unsafe, not possible on this layout, or lacking `--yes` or `--delete-data`.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Interrupted(String),
}

impl Error {
    pub(crate) fn report(&self) -> ExitCode {
        let (label, code) = match self {
            Self::Failed(_) => ("error", 1),
            Self::Usage(_) => ("error", 2),
            Self::Refused(_) => ("refused", 3),
            Self::Interrupted(_) => ("interrupted", 130),
        };
        output::note(format_args!("{BAD}{label}:{BAD:#} {}", output::printable_lines(&self.to_string())));
        ExitCode::from(code)
    }

    /// The same error with one more line.
    pub(crate) fn and(mut self, line: impl AsRef<str>) -> Self {
        let (Self::Failed(message)
        | Self::Usage(message)
        | Self::Refused(message)
        | Self::Interrupted(message)) = &mut self;
        message.push('\n');
        message.push_str(line.as_ref());
        self
    }
}

impl From<ApiError> for Error {
    fn from(error: ApiError) -> Self {
        if error.is_denial() { Self::Refused(error.to_string()) } else { Self::Failed(error.to_string()) }
    }
}

impl From<LedgerError> for Error {
    fn from(error: LedgerError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<SurveyError> for Error {
    fn from(error: SurveyError) -> Self {
        let failed = Self::Failed(error.to_string());
        if matches!(error, SurveyError::NotFound(_)) {
            failed.and("To see what there is: kubectl etcd list -A")
        } else {
            failed
        }
    }
}
