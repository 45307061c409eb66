//! One etcd, as far as Kubernetes knows it.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{ObjectReference, Service};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::restore::{Restore, Unreadable};
use super::{Exemptions, Host, HostKind, Target};
use crate::products::{Detected, OwnerField, Rancher};
use crate::quorum::Policy;
use crate::read::Read;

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
    /// The operator's or control plane's object.
    #[doc(hidden)]
    pub owner: Option<ObjectReference>,
    /// Whether that can carry the override too, since its operator wipes it off the subject.
    #[doc(hidden)]
    pub owner_carries_override: bool,
    /// Its product's own procedure may stop every member now.
    #[doc(hidden)]
    pub is_paused: bool,
    #[doc(hidden)]
    pub rancher: Option<Rancher>,
    /// The StatefulSet that makes its hosts, if one does.
    pub set: Option<Arc<StatefulSet>>,
    /// What [`Host::ready`] is taken from, for people to read.
    pub readiness: &'static str,
    /// Whether a Lease that the subject owns would outlive this moment.
    pub(super) subject_is_staying: bool,
    /// The steps to take, where its operator restores it.
    pub own_restore: Option<String>,
    pub(super) peer_service: Read<Service>,
    /// Where one etcd spans several StatefulSets, the ledger is that of the first by name, with its owner.
    pub(super) shared_ledger: Option<(Target, Option<OwnerReference>)>,
}

impl Topology {
    pub(super) fn new(kind: HostKind, hosts: Vec<Host>, product: Detected, exemptions: Exemptions) -> Self {
        Self {
            target: None,
            kind,
            hosts,
            policy: product.policy,
            size_field: product.size_field,
            own_restore: product.own_restore,
            exemptions: Exemptions { teardown: exemptions.teardown.or(product.teardown), ..exemptions },
            subject: None,
            owner: product.owner,
            owner_carries_override: product.owner_metadata.is_some(),
            is_paused: false,
            rancher: None,
            set: None,
            readiness: "nothing",
            subject_is_staying: true,
            peer_service: Read::Skipped,
            shared_ledger: None,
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

    /// The Service that gives a StatefulSet's Pods their names, if it was read and is there.
    #[doc(hidden)]
    pub fn peer_service(&self) -> Option<&Service> {
        self.peer_service.found()
    }

    #[doc(hidden)]
    pub fn lacks_peer_service(&self) -> bool {
        matches!(self.peer_service, Read::NotFound)
    }

    /// Whether a join has left a seed Pod, or a mark on a PVC, a Pod or the Service.
    #[doc(hidden)]
    pub fn has_leftovers(&self) -> bool {
        self.hosts.iter().any(|host| !host.is_sibling && host.seeding.is_under_way())
            || self.peer_service().is_some_and(super::seed::is_published_for_a_join)
    }

    /// A `restore` or `recover` that has not ended.
    #[doc(hidden)]
    pub fn restore(&self) -> Result<Option<Restore>, Unreadable> {
        self.set.as_deref().map_or(Ok(None), Restore::of)
    }

    /// Whose ledger to use, if that is not its own.
    #[doc(hidden)]
    pub fn shared_ledger(&self) -> Option<&Target> {
        self.shared_ledger.as_ref().map(|(target, _)| target)
    }

    /// The owner for the ledger's Lease, so that a later etcd of the same name starts afresh.
    pub fn ledger_owner(&self) -> Option<OwnerReference> {
        if let Some((_, owner)) = &self.shared_ledger {
            return owner.clone();
        }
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
