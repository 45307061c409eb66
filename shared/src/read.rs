//! What came of reading one object.

use crate::api::ApiError;

/// Only `NotFound` says that there is no such object.
#[derive(Clone, Debug)]
pub(crate) enum Read<T> {
    Found(T),
    NotFound,
    /// The API server knows no such kind, which says nothing about the object.
    Unserved,
    Failed(ApiError),
    /// Nothing that this caller does depends on it.
    Skipped,
}

impl<T> Read<T> {
    #[cfg(any(test, feature = "fixtures"))]
    pub(crate) fn map<U>(self, convert: impl FnOnce(T) -> U) -> Read<U> {
        match self {
            Self::Found(object) => Read::Found(convert(object)),
            Self::NotFound => Read::NotFound,
            Self::Unserved => Read::Unserved,
            Self::Failed(error) => Read::Failed(error),
            Self::Skipped => Read::Skipped,
        }
    }

    pub(crate) fn found(&self) -> Option<&T> {
        match self {
            Self::Found(object) => Some(object),
            Self::NotFound | Self::Unserved | Self::Failed(_) | Self::Skipped => None,
        }
    }
}

impl<T> From<Option<T>> for Read<T> {
    fn from(answer: Option<T>) -> Self {
        answer.map_or(Self::NotFound, Self::Found)
    }
}

impl<T> From<Result<Option<T>, ApiError>> for Read<T> {
    fn from(result: Result<Option<T>, ApiError>) -> Self {
        result.map_or_else(Self::Failed, Self::from)
    }
}
