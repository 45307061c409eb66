//! How a command ends badly. The variant decides the exit code.

use etcd_guard_shared::api::ApiError;
use etcd_guard_shared::gather::ReadError;
use etcd_guard_shared::ledger::LedgerError;
use etcd_guard_shared::transaction::ObserveError;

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
    pub(super) fn label_and_exit_code(&self) -> (&'static str, u8) {
        match self {
            Self::Failed(_) => ("error", 1),
            Self::Usage(_) => ("error", 2),
            Self::Refused(_) => ("refused", 3),
            Self::Interrupted(_) => ("interrupted", 130),
        }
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

impl From<ReadError> for Error {
    fn from(error: ReadError) -> Self {
        let failed = Self::Failed(error.to_string());
        if matches!(error, ReadError::NotFound(_)) {
            failed.and("To see what there is: kubectl etcd list -A")
        } else {
            failed
        }
    }
}

impl From<ObserveError> for Error {
    fn from(error: ObserveError) -> Self {
        match error {
            ObserveError::Ledger(error) => error.into(),
            ObserveError::Read(error) => error.into(),
        }
    }
}
