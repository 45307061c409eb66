//! What runs the members, as Kubernetes tells it. No I/O.
//!
//! Each kind of host has one module, with the objects that are read for it and the hosts that follow from them.

pub(crate) mod control_plane;
mod endpoints;
mod exemptions;
mod first_install;
mod host;
pub(crate) mod machines;
mod pod;
#[doc(hidden)]
pub mod restore;
#[doc(hidden)]
pub mod seed;
pub(crate) mod statefulset;
mod taints;
mod target;
mod topology;

use std::time::Duration;

use jiff::Timestamp;

use self::control_plane::ControlPlaneObjects;
#[doc(hidden)]
pub use self::control_plane::node_asks_for_removal;
#[doc(hidden)]
pub use self::exemptions::Exemptions;
pub use self::exemptions::{ALLOW_UNTIL, Override};
pub(crate) use self::host::{Clock, DiskState, Identity, Presumed};
pub use self::host::{Disk, DiskKind, Host, HostKind, HostNode, Process};
pub use self::machines::{CLUSTER_GROUP, DELETE_NEXT, machine_is_moving};
use self::machines::{ClusterObjects, Controller};
pub use self::pod::EtcdPod;
pub(crate) use self::pod::NextPod;
use self::statefulset::SetObjects;
pub use self::target::Target;
#[doc(hidden)]
pub use self::topology::Topology;
pub use crate::compat::hosts::*;
use crate::spec::Url;
#[doc(hidden)]
pub use crate::spec::deletes_claims_when_deleted;
pub use crate::spec::{deletes_claims_when_scaled, etcd_container_of, ordinals, split_ordinal};

/// The annotation that names a Secret with credentials for one etcd.
pub const CLIENT_SECRET: &str = "etcd-guard.io/client-secret";

/// The annotation in which Helm names the release of an object.
#[doc(hidden)]
pub const HELM_RELEASE: &str = "meta.helm.sh/release-name";

/// What Kubernetes said about one etcd.
#[derive(Clone)]
pub(crate) enum Objects {
    StatefulSet(Box<SetObjects>),
    Machines(Box<(ClusterObjects, Controller)>),
    ControlPlane(Box<ControlPlaneObjects>),
    Endpoints(Vec<Url>),
}

impl Objects {
    pub(crate) fn topology(&self, grace: Duration, now: Timestamp) -> Topology {
        let clock = Clock { now, grace };
        match self {
            Self::StatefulSet(objects) => objects.topology(clock),
            Self::Machines(objects) => objects.0.topology(&objects.1, clock),
            Self::ControlPlane(objects) => objects.topology(clock),
            Self::Endpoints(urls) => endpoints::topology(urls),
        }
    }

    /// Only a StatefulSet has more to be read once the member list is known.
    pub(crate) fn of_set_mut(&mut self) -> Option<&mut SetObjects> {
        match self {
            Self::StatefulSet(objects) => Some(objects),
            Self::Machines(_) | Self::ControlPlane(_) | Self::Endpoints(_) => None,
        }
    }
}

impl From<SetObjects> for Objects {
    fn from(objects: SetObjects) -> Self {
        Self::StatefulSet(Box::new(objects))
    }
}

impl From<(ClusterObjects, Controller)> for Objects {
    fn from(objects: (ClusterObjects, Controller)) -> Self {
        Self::Machines(Box::new(objects))
    }
}

impl From<ControlPlaneObjects> for Objects {
    fn from(objects: ControlPlaneObjects) -> Self {
        Self::ControlPlane(Box::new(objects))
    }
}

impl From<Vec<Url>> for Objects {
    fn from(urls: Vec<Url>) -> Self {
        Self::Endpoints(urls)
    }
}
