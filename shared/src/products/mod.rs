//! What one operator or chart adds to its hosts: who manages the members, and its signals of teardown. No I/O.
//!
//! A product that runs etcd in a StatefulSet is one file here, with a table beside it, and a line in `DETECTORS`.

mod bitnami;
pub(crate) mod cluster_api;
mod druid;
mod hypershift;
pub(crate) mod installers;
mod k0smotron;
mod karmada;
mod kubermatic;
mod operators;
mod owner;
mod teardown;
#[cfg(test)]
mod tests;
mod vcluster;

use jiff::Timestamp;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::ObjectMeta;

#[doc(hidden)]
pub use self::installers::Rancher;
pub(crate) use self::k0smotron::is_resized_by_k0smotron;
pub use self::karmada::is_karmada_operator;
#[doc(hidden)]
pub use self::karmada::karmada_api_server;
#[doc(hidden)]
pub use self::owner::OwnerField;
pub(crate) use self::owner::{Owner, OwnerName};
#[doc(hidden)]
pub use self::teardown::Teardown;
#[doc(hidden)]
pub use self::vcluster::is_paused_by_vcluster;
pub use crate::compat::products::*;
pub use crate::quorum::Sizes;
use crate::quorum::{ManagedBy, Policy, Sizing};
use crate::read::Read;

/// The first to recognise a StatefulSet has it.
const DETECTORS: [Detector; 6] = [
    karmada::DETECTOR,
    kubermatic::DETECTOR,
    operators::DETECTOR,
    k0smotron::DETECTOR,
    vcluster::DETECTOR,
    bitnami::DETECTOR,
];

struct Detector {
    /// The object that must be read to tell, if any.
    owner: fn(&StatefulSet) -> Option<OwnerName>,
    /// Gets that object, or `None` if it does not exist or none was named.
    detect: fn(&StatefulSet, Option<&Owner>) -> Option<Detected>,
}

#[derive(Clone, Debug)]
pub(crate) struct Detected {
    pub policy: Policy,
    pub size_field: Option<OwnerField>,
    pub teardown: Option<Teardown>,
    pub own_restore: Option<String>,
    pub owner: Option<ObjectReference>,
    /// The owner's, where its operator wipes our labels and annotations off the StatefulSet.
    pub owner_metadata: Option<ObjectMeta>,
    /// Until then, its product's own procedure may stop every member.
    pub paused_until: Option<Timestamp>,
}

/// What came of reading each of [`owners_of`].
pub(crate) type Owners = Vec<(OwnerName, Read<Owner>)>;

/// The objects that [`detect`] needs.
pub(crate) fn owners_of(set: &StatefulSet) -> impl Iterator<Item = OwnerName> {
    DETECTORS.iter().filter_map(|detector| (detector.owner)(set))
}

pub(crate) fn detect(set: Option<&StatefulSet>, owners: &Owners) -> Detected {
    let Some(set) = set else {
        return Detected::PLAIN
            .unscalable("its Pods have no StatefulSet. Create it again, with the same replicas.");
    };
    let mut unnamed = None;
    for detector in &DETECTORS {
        let wanted = (detector.owner)(set);
        let owner = match owners.iter().find(|(name, _)| Some(name) == wanted.as_ref()) {
            Some((_, Read::Failed(error))) => return Detected::unknown(Sizing::Unknown(error.to_string())),
            // A reference to a kind that is not served still names a controller. A label only suggests one.
            Some((name, Read::Unserved)) if name.version.is_some() => {
                return Detected::unknown(Sizing::Unknown(format!(
                    "the API server knows no kind {}.",
                    crate::printable(&name.kind)
                )));
            }
            read => read.and_then(|(_, owner)| owner.found()),
        };
        match (detector.detect)(set, owner).map(|found| found.owned_by(owner)) {
            Some(found) if found.policy.product.is_some() || found.teardown.is_some() => return found,
            // A later one may know the chart that this unknown owner installed.
            found => unnamed = unnamed.or(found),
        }
    }
    unnamed.unwrap_or(Detected::PLAIN)
}

impl Detected {
    const PLAIN: Self = Self {
        policy: Policy::PLAIN,
        size_field: None,
        teardown: None,
        own_restore: None,
        owner: None,
        owner_metadata: None,
        paused_until: None,
    };

    /// One that leaves the members to us.
    fn named(product: &'static str) -> Self {
        Self { policy: Policy { product: Some(product), ..Policy::PLAIN }, ..Self::PLAIN }
    }

    /// One that adds members by itself.
    fn joining(product: &'static str, members: ManagedBy) -> Self {
        let policy = Policy { product: Some(product), members, joins_members: true, ..Policy::PLAIN };
        Self { policy, ..Self::PLAIN }
    }

    fn unknown(size: Sizing) -> Self {
        Self { policy: Policy { members: ManagedBy::Unknown, size, ..Policy::PLAIN }, ..Self::PLAIN }
    }

    fn managed_by(self, members: ManagedBy) -> Self {
        Self { policy: Policy { members, ..self.policy }, ..self }
    }

    fn removing_members(self, removes_members: bool) -> Self {
        Self { policy: Policy { removes_members, ..self.policy }, ..self }
    }

    fn unscalable(self, instead: impl Into<String>) -> Self {
        Self { policy: Policy { size: Sizing::Refused(instead.into()), ..self.policy }, ..self }
    }

    fn scaled_by(self, field: OwnerField, sizes: Sizes) -> Self {
        let size = Sizing::Owner { field: field.to_string(), sizes };
        Self { policy: Policy { size, ..self.policy }, size_field: Some(field), ..self }
    }

    fn scaled_before(self, field: OwnerField) -> Self {
        let size = Sizing::DirectThenOwner { field: field.to_string() };
        Self { policy: Policy { size, ..self.policy }, size_field: Some(field), ..self }
    }

    fn owned_by(self, owner: Option<&Owner>) -> Self {
        Self { owner: owner.map(Owner::reference), ..self }
    }

    fn exempted_on(self, owner: &Owner) -> Self {
        Self { owner_metadata: Some(owner.object.metadata.clone()), ..self }
    }

    fn restored_by(self, steps: String) -> Self {
        Self { own_restore: Some(steps), ..self }
    }

    fn torn_down(self, reason: Teardown, applies: bool) -> Self {
        Self { teardown: self.teardown.or(applies.then_some(reason)), ..self }
    }
}
