//! All the reading. A [`Reader`] asks Kubernetes, and a [`Prober`] then asks the members, which gives [`Facts`].
//!
//! Nothing here concludes anything. It calls the pure layers only to learn whom to ask next.
//!
//! The ways in return a `BoxFuture`. The body of an `async fn` would be compiled again by each program that awaits it.
//!
//! [`Facts`]: crate::facts::Facts

mod address;
mod connections;
mod control_plane;
mod endpoints;
mod follow_up;
mod listing;
mod machines;
mod memory;
mod owners;
mod pods;
mod pool;
mod probe;
mod prober;
mod reading;
mod recent;
mod search;
mod statefulset;

pub use connections::Connections;
pub use memory::{Meter, parsed_size};
pub use prober::Prober;
pub use reading::{NodeCredentials, ReadError, Reading, Scope};
pub use recent::Recent;

use futures::FutureExt;
use futures::future::BoxFuture;
use k8s_openapi::api::apps::v1::StatefulSet;

use self::reading::Kubernetes;
use crate::api::ApiError;
use crate::facts::Location;
use crate::hosts::{Exemptions, Target};
use crate::read::Read;
use crate::spec::SecretAccess;

/// Reads Kubernetes, afresh every time.
#[derive(Clone)]
pub struct Reader(Kubernetes);

impl Reader {
    pub fn new(kube: kube::Client, location: Location, secrets: SecretAccess) -> Self {
        Self(Kubernetes {
            kube,
            location,
            secrets,
            meter: |_| async {}.boxed(),
            on_node: None,
            reads_namespaces: true,
            queries: Recent::default(),
        })
    }

    pub fn with_credentials(self, on_node: Option<NodeCredentials>) -> Self {
        Self(Kubernetes { on_node: on_node.map(Into::into), ..self.0 })
    }

    pub fn metered(self, meter: Meter) -> Self {
        Self(Kubernetes { meter, ..self.0 })
    }

    /// Leaves a StatefulSet's namespace unread. The caller must ask for its exemptions before it denies anything.
    pub fn without_namespaces(self) -> Self {
        Self(Kubernetes { reads_namespaces: false, ..self.0 })
    }

    /// Those that `read` has left out.
    pub fn namespace_exemptions<'a>(
        &'a self,
        target: &'a Target,
    ) -> BoxFuture<'a, Result<Exemptions, ApiError>> {
        Box::pin(async move {
            let namespace = match target {
                Target::StatefulSet { .. } => self.0.namespace(target.namespace()).await?,
                Target::Cluster { .. } | Target::ControlPlane => Read::Skipped,
            };
            Ok(Exemptions::default().within(&namespace))
        })
    }

    /// For a StatefulSet that is about to be created, and may find Pods or PVCs of an earlier one.
    pub fn read_before<'a>(
        &'a self,
        created: &'a StatefulSet,
        target: &'a Target,
        scope: &'a Scope,
    ) -> BoxFuture<'a, Result<Reading, ReadError>> {
        Box::pin(statefulset::read(&self.0, target, scope, Some(created)))
    }

    pub fn read<'a>(
        &'a self,
        target: &'a Target,
        scope: &'a Scope,
    ) -> BoxFuture<'a, Result<Reading, ReadError>> {
        match target {
            Target::StatefulSet { .. } => Box::pin(statefulset::read(&self.0, target, scope, None)),
            Target::Cluster { .. } => Box::pin(machines::read(&self.0, target)),
            Target::ControlPlane => Box::pin(control_plane::read(&self.0, target)),
        }
    }
}
