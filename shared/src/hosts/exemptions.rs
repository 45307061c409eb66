//! The labels, annotations and signals that switch the guard off for one etcd.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::ObjectMeta;

use crate::metadata::{annotation, is_deleting, label};
use crate::printable;
use crate::products::Teardown;
use crate::read::Read;

pub const ALLOW_UNTIL: &str = "etcd-guard.io/allow-until";
const GUARD: &str = "etcd-guard.io/guard";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Exemptions {
    pub opted_out: bool,
    pub teardown: Option<Teardown>,
    pub allow: Option<Override>,
}

/// What `kubectl etcd allow` sets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Override {
    Until(Timestamp),
    /// Allows nothing.
    Malformed(String),
}

impl Override {
    /// Its end, if that is still to come.
    pub fn in_force_at(&self, now: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Until(end) if *end > now => Some(*end),
            Self::Until(_) | Self::Malformed(_) => None,
        }
    }
}

impl Exemptions {
    /// What an object's own metadata says.
    pub fn of(object: &ObjectMeta) -> Self {
        let allow = annotation(object, ALLOW_UNTIL).map(|text| {
            text.trim().parse().map_or_else(|_| Override::Malformed(printable(text)), Override::Until)
        });
        let teardown = is_deleting(object).then_some(Teardown::Deleting);
        Self { opted_out: label(object, GUARD) == Some("false"), teardown, allow }
    }

    /// Adds the label and the override of an owner.
    pub(super) fn or_on(self, owner: Option<&ObjectMeta>) -> Self {
        let Some(owner) = owner.map(Self::of) else { return self };
        let end = |it: &Override| it.in_force_at(Timestamp::MIN);
        Self {
            opted_out: self.opted_out || owner.opted_out,
            allow: self.allow.into_iter().chain(owner.allow).max_by_key(end),
            ..self
        }
    }

    /// A namespace can opt out or go. Its override is for `control-plane` only.
    pub(crate) fn within(self, namespace: &Read<Namespace>) -> Self {
        let Some(outer) = namespace.found().map(|namespace| Self::of(&namespace.metadata)) else {
            return self;
        };
        Self {
            opted_out: self.opted_out || outer.opted_out,
            teardown: outer.teardown.map(|_| Teardown::NamespaceDeleting).or(self.teardown),
            ..self
        }
    }
}
