//! What one look at Kubernetes gives, whatever the kind of host.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::BoxFuture;
use jiff::Timestamp;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Resource};

use super::address::{Address, LazyCredentials};
use super::listing::Query;
use super::{Connections, Meter, Recent};
use crate::api::{self, ApiError};
use crate::credentials::{CertificateFacts, Credentials};
use crate::facts::Location;
use crate::hosts::{Host, Objects, Target, Topology};
use crate::read::Read;
use crate::spec::{SecretAccess, Sources};

/// One etcd's objects, and the ways to its members.
#[derive(Clone)]
pub struct Reading {
    /// For what needs no answer from etcd.
    pub topology: Topology,
    pub(crate) objects: Objects,
    pub(crate) connections: Connections,
    /// By the name of the host.
    pub(super) addresses: BTreeMap<String, Address>,
    pub(super) credentials: LazyCredentials,
}

/// Seats of a StatefulSet to read although they have neither a Pod nor a place in its spec.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub size: usize,
    pub seats: BTreeSet<String>,
}

#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("{} was not found in namespace {}.", .0, .0.namespace())]
    NotFound(Target),
    #[error("{target} in namespace {} runs no etcd: {why}", .target.namespace())]
    NotEtcd { target: Target, why: &'static str },
    #[error("not guarded: {0} is a control plane that we do not know. To reach its etcd, use --endpoints.")]
    UnknownProvider(String),
    #[error("{0} has more than {most} members or hosts, which is more than is supported.", most = crate::MOST_MEMBERS)]
    TooLarge(String),
}

/// The API server, as one program may use it.
#[derive(Clone)]
pub(super) struct Kubernetes {
    pub kube: kube::Client,
    pub location: Location,
    pub secrets: SecretAccess,
    pub meter: Meter,
    pub on_node: Option<Arc<NodeCredentials>>,
    pub reads_namespaces: bool,
    pub queries: Recent<Query>,
}

/// The files of the member on the host where the plugin runs.
pub struct NodeCredentials {
    pub credentials: Credentials,
    /// Its names show which cluster that host belongs to.
    pub certificate: CertificateFacts,
}

impl Reading {
    /// Also reads what the Pods would be if the StatefulSet became `proposed`.
    pub fn propose<'a>(&'a mut self, proposed: &'a StatefulSet) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            if let Some((reader, objects)) = self.connections.set.as_ref().zip(self.objects.of_set_mut()) {
                reader.add_proposed(proposed, objects).await;
            }
        })
    }

    pub(super) fn new(
        objects: Objects,
        location: Location,
        credentials: LazyCredentials,
        address: impl Fn(&Host) -> Option<Address>,
    ) -> Self {
        let topology = objects.topology(location.grace(), Timestamp::now());
        let addresses =
            topology.hosts.iter().filter_map(|host| Some((host.name.clone(), address(host)?))).collect();
        Self { topology, objects, connections: Connections::default(), addresses, credentials }
    }
}

impl Kubernetes {
    /// With no namespace, all of them.
    pub(super) fn api<K>(&self, namespace: Option<&str>) -> Api<K>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        namespace.map_or_else(
            || Api::all(self.kube.clone()),
            |namespace| Api::namespaced(self.kube.clone(), namespace),
        )
    }

    pub(super) fn sources(&self, namespace: &str) -> Arc<Sources> {
        Arc::new(Sources::new(self.kube.clone(), namespace, self.secrets))
    }

    /// Many users may read only inside their namespace, so being forbidden is no error.
    pub(super) async fn namespace(&self, name: &str) -> Result<Read<Namespace>, ApiError> {
        match api::get(&Api::all(self.kube.clone()), name).await {
            Err(error) if !error.is_forbidden() => Err(error),
            read => Ok(read.into()),
        }
    }
}
