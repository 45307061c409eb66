//! What Kubernetes says of an etcd, with the means to read and write more.

use std::collections::BTreeSet;

use jiff::Timestamp;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{Node, ObjectReference, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::Api;
use kube::api::{DynamicObject, ObjectMeta};

use super::products::Product;
use crate::api::ApiError;
use crate::credentials::{Credentials, MountedCertificate};
pub use crate::facts::Location;
use crate::gather::{Connections, Reader, Reading};
pub use crate::gather::{ReadError, Scope};
use crate::hosts::{EtcdPod, Exemptions, Host, Objects, Override, Target};
use crate::read::Read;
use crate::spec::{SecretAccess, Url};

#[deprecated(note = "renamed to `Location`")]
pub type Vantage = Location;
#[deprecated(note = "renamed to `Override`")]
pub type Allowance = Override;
#[deprecated(note = "renamed to `ReadError`")]
pub type SurveyError = ReadError;

/// One etcd, as far as Kubernetes knows it.
pub struct Site {
    /// `None` for `--endpoints`.
    pub target: Option<Target>,
    pub layout: Layout,
    pub hosts: Vec<Host>,
    pub product: Product,
    pub standing: Standing,
    /// The object that stands for this etcd, and carries its override.
    pub subject: Option<ObjectReference>,
    /// The Nodes of the cluster whose control plane runs the members, if one does and can be reached.
    pub nodes: Option<Api<Node>>,
    pub(super) reading: Box<Reading>,
}

#[non_exhaustive]
pub enum Layout {
    StatefulSet(Box<SetLayout>),
    Machines(Box<Api<DynamicObject>>),
    ControlPlane,
    Endpoints,
}

pub struct SetLayout {
    /// `None` after an orphaning delete.
    pub set: Option<StatefulSet>,
    connections: Connections,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Standing {
    pub opted_out: bool,
    /// Its namespace or owner is going, or its product is deleting, hibernating or restoring it.
    pub teardown: bool,
    pub allowance: Option<Override>,
}

/// Reads [`Site`]s, afresh every time.
#[derive(Clone)]
pub struct Surveyor {
    kube: kube::Client,
    reader: Reader,
}

impl Surveyor {
    pub fn new(kube: kube::Client, location: Location, secrets: SecretAccess) -> Self {
        Self { reader: Reader::new(kube.clone(), location, secrets), kube }
    }

    pub async fn survey(&self, target: &Target, scope: &Scope) -> Result<Site, ReadError> {
        Ok(Site::of(self.reader.read(target, scope).await?, Some(&self.kube)))
    }

    /// Every etcd in a namespace or, with `None`, in the cluster. Kinds that we may not list are left out.
    pub async fn search(&self, namespace: Option<&str>) -> Result<BTreeSet<Target>, ApiError> {
        self.reader.search(namespace).await
    }

    /// The etcd StatefulSets that `wanted` picks.
    pub async fn statefulsets(
        &self,
        namespace: Option<&str>,
        wanted: impl Fn(&StatefulSet) -> bool,
    ) -> Result<BTreeSet<Target>, ApiError> {
        self.reader.statefulsets(namespace, wanted).await
    }

    /// The etcd StatefulSets, present or deleted, that made the Pods which `selector` and `wanted` pick.
    pub async fn behind_pods(
        &self,
        namespace: &str,
        selector: &str,
        wanted: impl Fn(&Pod) -> bool,
    ) -> Result<BTreeSet<Target>, ApiError> {
        self.reader.behind_pods(namespace, selector, wanted).await
    }
}

impl Site {
    pub fn at_endpoints(endpoints: &[Url], credentials: Credentials) -> Self {
        Self::of(Reading::at_endpoints(endpoints, credentials), None)
    }

    fn of(reading: Reading, kube: Option<&kube::Client>) -> Self {
        let Reading { topology, objects, connections, .. } = &reading;
        let mut unreadable = None;
        let layout = match (objects, &connections.machines) {
            (Objects::StatefulSet(objects), _) => {
                unreadable = objects.owners.iter().find_map(|(_, owner)| match owner {
                    Read::Failed(error) => Some(error.clone()),
                    _ => None,
                });
                let set = objects.set.as_deref().cloned();
                Layout::StatefulSet(Box::new(SetLayout { set, connections: connections.clone() }))
            }
            (_, Some(machines)) => Layout::Machines(Box::new(machines.clone())),
            (Objects::Endpoints(_), _) => Layout::Endpoints,
            (_, None) => Layout::ControlPlane,
        };
        Self {
            target: topology.target.clone(),
            layout,
            hosts: topology.hosts.clone(),
            product: Product::of(topology, kube, unreadable),
            standing: Standing::from_exemptions(topology.exemptions.clone()),
            subject: topology.subject.clone(),
            nodes: connections.nodes.clone(),
            reading: Box::new(reading),
        }
    }

    pub fn host(&self, name: &str) -> Option<&Host> {
        self.hosts.iter().find(|host| host.name == name)
    }

    pub fn statefulset(&self) -> Option<&SetLayout> {
        match &self.layout {
            Layout::StatefulSet(layout) => Some(layout),
            _ => None,
        }
    }

    /// What follows the word "etcd" in a message.
    pub fn title(&self) -> String {
        self.reading.topology.title()
    }

    /// The owner for the ledger's Lease, so that a later etcd of the same name starts afresh.
    pub fn ledger_owner(&self) -> Option<OwnerReference> {
        self.reading.topology.ledger_owner()
    }
}

impl SetLayout {
    /// The Pod that the present template gives for a seat.
    pub async fn template(&self, seat: &str) -> Option<EtcdPod> {
        self.connections.template(self.set.as_ref()?, seat).await
    }

    pub async fn certificates(&self, pod: &EtcdPod) -> Vec<MountedCertificate> {
        self.connections.certificates(pod).await
    }
}

impl Standing {
    /// What an object's own metadata says.
    pub fn of(object: &ObjectMeta) -> Self {
        Self::from_exemptions(Exemptions::of(object))
    }

    fn from_exemptions(Exemptions { opted_out, teardown, allow }: Exemptions) -> Self {
        Self { opted_out, teardown: teardown.is_some(), allowance: allow }
    }
}

impl Override {
    /// The override's end, if that is still to come.
    pub fn in_force(&self) -> Option<Timestamp> {
        self.in_force_at(Timestamp::now())
    }
}
