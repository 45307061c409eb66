//! How a step fails.

use etcd_guard_shared::api::ApiError;
use etcd_guard_shared::etcd::Failure;
use etcd_guard_shared::ledger::LedgerError;

use crate::terminal::error::Error;

pub(crate) enum StepError {
    /// Worth another look, and another try.
    Transient(Error),
    Fatal(Error),
}

pub(crate) struct Failed {
    pub error: StepError,
    /// True only where that is certain.
    pub took_no_effect: bool,
}

pub(super) fn gone(what: &str) -> StepError {
    StepError::Fatal(Error::Failed(format!("the plan needs {what}, which is no longer there.")))
}

impl From<Error> for StepError {
    fn from(error: Error) -> Self {
        Self::Transient(error)
    }
}

impl From<LedgerError> for StepError {
    fn from(error: LedgerError) -> Self {
        Self::Transient(error.into())
    }
}

impl From<ApiError> for StepError {
    fn from(error: ApiError) -> Self {
        if error.is_forbidden() { Self::Fatal(error.into()) } else { Self::Transient(error.into()) }
    }
}

impl<E: Into<StepError>> From<E> for Failed {
    fn from(error: E) -> Self {
        Self { error: error.into(), took_no_effect: false }
    }
}

impl From<Failure> for Failed {
    fn from(failure: Failure) -> Self {
        let error = Error::Failed(failure.to_string());
        let error = match &failure {
            _ if failure.wants_login() => {
                StepError::Fatal(error.and("That takes etcd's root role. Use credentials that have it."))
            }
            _ if failure.is_permanent() => StepError::Fatal(error),
            _ => StepError::Transient(error),
        };
        Self { error, took_no_effect: !failure.is_ambiguous() }
    }
}
