//! All the reading. A [`Reader`] asks Kubernetes, and a [`Prober`] then asks the members, which gives [`Facts`].
//!
//! Nothing here concludes anything. It calls the pure layers only to learn whom to ask next.
//!
//! [`Facts`]: crate::facts::Facts

mod address;
mod connections;
mod control_plane;
mod endpoints;
mod follow_up;
mod machines;
mod owners;
mod pods;
mod pool;
mod probe;
mod prober;
mod reading;
mod search;
mod statefulset;

pub use connections::Connections;
pub use prober::Prober;
pub use reading::{ReadError, Reading, Scope};

use self::reading::Kubernetes;
use crate::facts::Location;
use crate::hosts::Target;
use crate::spec::SecretAccess;

/// Reads Kubernetes, afresh every time.
#[derive(Clone)]
pub struct Reader(Kubernetes);

impl Reader {
    pub fn new(kube: kube::Client, location: Location, secrets: SecretAccess) -> Self {
        Self(Kubernetes { kube, location, secrets })
    }

    pub async fn read(&self, target: &Target, scope: &Scope) -> Result<Reading, ReadError> {
        match target {
            Target::StatefulSet { .. } => Box::pin(statefulset::read(&self.0, target, scope)).await,
            Target::Cluster { .. } => Box::pin(machines::read(&self.0, target)).await,
            Target::ControlPlane => Box::pin(control_plane::read(&self.0, target)).await,
        }
    }
}
