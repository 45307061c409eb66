//! What runs the members, as Kubernetes tells it. One module for each kind of host.

mod access;
mod endpoints;
mod host;
mod machines;
mod pod;
mod search;
mod standing;
mod statefulset;
mod static_pods;
mod target;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Node, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::Api;
use kube::api::DynamicObject;

pub(crate) use access::{Door, Keys};
pub use host::{Disk, DiskKind, Host, HostKind, HostNode, Process};
pub(crate) use host::{DiskState, Identity};
pub use machines::{CLUSTER_GROUP, DELETE_NEXT, machine_is_moving};
pub use pod::{EtcdPod, split_ordinal};
pub use standing::{ALLOW_UNTIL, Allowance, CLIENT_SECRET, Standing};
pub use statefulset::{SetLayout, deletes_claims_when_scaled, etcd_container_of, ordinals};
pub use target::Target;

use crate::api::ApiError;
use crate::products::Product;
use crate::spec::{SecretAccess, Via};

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
    pub(crate) keys: Keys,
}

#[non_exhaustive]
pub enum Layout {
    StatefulSet(Box<SetLayout>),
    Machines(Box<Api<DynamicObject>>),
    ControlPlane,
    Endpoints,
}

/// Reads [`Site`]s, afresh every time.
#[derive(Clone)]
pub struct Surveyor {
    kube: kube::Client,
    vantage: Vantage,
    secrets: SecretAccess,
}

/// Where the program runs, which decides how it reaches members and how much it looks into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vantage {
    /// The webhook: it dials Pods, and has a second or two.
    Inside,
    /// The plugin: it reaches only the API server, and has time to ask peers and read logs.
    Outside {
        /// How long a Node must be NotReady to count as dead, and how long a new host may take to join.
        grace: Duration,
    },
}

/// Seats of a StatefulSet to survey although they have neither a Pod nor a place in its spec.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub size: usize,
    pub seats: BTreeSet<String>,
}

#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SurveyError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("{} was not found in namespace {}.", .0, .0.namespace())]
    NotFound(Target),
    #[error("{target} in namespace {} runs no etcd: {why}", .target.namespace())]
    NotEtcd { target: Target, why: &'static str },
    #[error("{0} has more than {most} members or hosts, which is more than is supported.", most = crate::MOST_MEMBERS)]
    TooLarge(String),
}

impl Surveyor {
    pub fn new(kube: kube::Client, vantage: Vantage, secrets: SecretAccess) -> Self {
        Self { kube, vantage, secrets }
    }

    pub async fn survey(&self, target: &Target, scope: &Scope) -> Result<Site, SurveyError> {
        match target {
            Target::StatefulSet { .. } => Box::pin(statefulset::survey(self, target, scope)).await,
            Target::Cluster { .. } => Box::pin(machines::survey(self, target)).await,
            Target::ControlPlane => Box::pin(static_pods::survey(self)).await,
        }
    }

    fn sources(&self, namespace: &str) -> Arc<crate::spec::Sources> {
        Arc::new(crate::spec::Sources::new(self.kube.clone(), namespace, self.secrets))
    }
}

impl Vantage {
    fn via(self) -> Via {
        match self {
            Self::Inside => Via::PodIp,
            Self::Outside { .. } => Via::Loopback,
        }
    }

    pub(crate) fn grace(self) -> Duration {
        match self {
            Self::Inside => crate::DEFAULT_GRACE,
            Self::Outside { grace } => grace,
        }
    }
}

impl Site {
    pub fn host(&self, name: &str) -> Option<&Host> {
        self.hosts.iter().find(|host| host.name == name)
    }

    /// A Node that belongs to no Machine may well run a member, but does not get to say who the members are.
    pub(crate) fn speaks_for_it(&self, host: &Host) -> bool {
        host.kind != HostKind::Node || matches!(self.layout, Layout::ControlPlane)
    }

    pub fn statefulset(&self) -> Option<&SetLayout> {
        match &self.layout {
            Layout::StatefulSet(layout) => Some(layout),
            _ => None,
        }
    }

    /// What follows the word "etcd" in a message.
    pub fn title(&self) -> String {
        self.target.as_ref().map_or_else(|| "at these endpoints".to_owned(), Target::title)
    }

    /// The owner for the ledger's Lease, so that a later etcd of the same name starts afresh.
    pub fn ledger_owner(&self) -> Option<OwnerReference> {
        let subject = self.subject.clone().filter(|subject| subject.namespace.is_some())?;
        // One that is being orphaned would take a Lease written now down with it.
        let staying = self.statefulset().is_none_or(|layout| layout.is_staying());
        staying.then_some(OwnerReference {
            api_version: subject.api_version?,
            kind: subject.kind?,
            name: subject.name?,
            uid: subject.uid?,
            ..OwnerReference::default()
        })
    }
}
