//! One etcd, as far as Kubernetes knows it.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::{Exemptions, Host, HostKind, Target};
use crate::products::{Detected, OwnerField};
use crate::quorum::Policy;

#[derive(Clone)]
pub struct Topology {
    /// `None` for `--endpoints`.
    pub target: Option<Target>,
    /// What its own hosts are.
    pub kind: HostKind,
    pub hosts: Vec<Host>,
    pub policy: Policy,
    pub size_field: Option<OwnerField>,
    pub exemptions: Exemptions,
    /// The object that stands for this etcd, and carries its override.
    pub subject: Option<ObjectReference>,
    /// The StatefulSet that makes its hosts, if one does.
    pub set: Option<Arc<StatefulSet>>,
    /// What [`Host::ready`] is taken from, for people to read.
    pub readiness: &'static str,
    /// Whether a Lease that the subject owns would outlive this moment.
    pub(super) subject_is_staying: bool,
}

impl Topology {
    pub(super) fn new(kind: HostKind, hosts: Vec<Host>, product: Detected, exemptions: Exemptions) -> Self {
        Self {
            target: None,
            kind,
            hosts,
            policy: product.policy,
            size_field: product.size_field,
            exemptions: Exemptions { teardown: exemptions.teardown.or(product.teardown), ..exemptions },
            subject: None,
            set: None,
            readiness: "nothing",
            subject_is_staying: true,
        }
    }

    pub fn host(&self, name: &str) -> Option<&Host> {
        self.hosts.iter().find(|host| host.name == name)
    }

    /// Otherwise nothing watches the hosts, and there may be more than we were told of.
    pub fn is_in_kubernetes(&self) -> bool {
        self.target.is_some()
    }

    /// What follows the word "etcd" in a message.
    pub fn title(&self) -> String {
        self.target.as_ref().map_or_else(|| "at these endpoints".to_owned(), Target::title)
    }

    /// The owner for the ledger's Lease, so that a later etcd of the same name starts afresh.
    pub fn ledger_owner(&self) -> Option<OwnerReference> {
        let subject = self.subject.clone().filter(|subject| subject.namespace.is_some())?;
        self.subject_is_staying.then_some(OwnerReference {
            api_version: subject.api_version?,
            kind: subject.kind?,
            name: subject.name?,
            uid: subject.uid?,
            ..OwnerReference::default()
        })
    }
}
