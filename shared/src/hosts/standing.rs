//! The labels, annotations and signals that switch the guard off for one etcd.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::ObjectMeta;
use kube::{Api, Client};

use crate::api::{self, ApiError};
use crate::metadata::{annotation, is_deleting, label};
use crate::printable;

pub const ALLOW_UNTIL: &str = "etcd-guard.io/allow-until";
pub const CLIENT_SECRET: &str = "etcd-guard.io/client-secret";
pub(super) const GUARD: &str = "etcd-guard.io/guard";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Standing {
    pub opted_out: bool,
    /// Its namespace or owner is going, or its product is deleting, hibernating or restoring it.
    pub teardown: bool,
    pub allowance: Option<Allowance>,
}

/// The override that `kubectl etcd allow` sets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Allowance {
    Until(Timestamp),
    /// Allows nothing.
    Malformed(String),
}

impl Allowance {
    /// The override's end, if that is still to come.
    pub fn in_force(&self) -> Option<Timestamp> {
        match self {
            Self::Until(end) if *end > Timestamp::now() => Some(*end),
            _ => None,
        }
    }
}

impl Standing {
    /// What an object's own metadata says.
    pub fn of(object: &ObjectMeta) -> Self {
        let allowance = annotation(object, ALLOW_UNTIL).map(|text| {
            text.trim().parse().map_or_else(|_| Allowance::Malformed(printable(text)), Allowance::Until)
        });
        Self { opted_out: label(object, GUARD) == Some("false"), teardown: is_deleting(object), allowance }
    }

    /// A namespace can opt out or go. Its override is for `control-plane` only.
    pub(super) fn within(self, namespace: Option<&Namespace>) -> Self {
        let outer = namespace.map(|namespace| Self::of(&namespace.metadata)).unwrap_or_default();
        Self {
            opted_out: self.opted_out || outer.opted_out,
            teardown: self.teardown || outer.teardown,
            ..self
        }
    }
}

/// `None` also when we may not read it: many users have rights only inside their namespace.
pub(super) async fn namespace(kube: &Client, name: &str) -> Result<Option<Namespace>, ApiError> {
    or_default_if_forbidden(api::get(&Api::all(kube.clone()), name).await)
}

pub(super) fn or_default_if_forbidden<T: Default>(result: Result<T, ApiError>) -> Result<T, ApiError> {
    result.or_else(|error| if error.is_forbidden() { Ok(T::default()) } else { Err(error) })
}
