//! What one operator or chart adds to its hosts: who may change the membership, and its signals of teardown.
//!
//! To add a product, write a module with a `detect` function and call it in [`of_statefulset`].

mod bitnami;
mod druid;
mod karmada;
mod kubermatic;
mod operators;
mod owner;

use k8s_openapi::api::apps::v1::StatefulSet;

pub use karmada::is_karmada_operator;
pub(crate) use owner::Owner;
pub use owner::{SizeField, Sizes};

use crate::api::ApiError;

#[derive(Clone)]
#[non_exhaustive]
pub struct Product {
    /// `None` for a plain StatefulSet or plain endpoints.
    pub name: Option<&'static str>,
    pub scaling: Scaling,
    /// Something other than us adds new members, so we must not, and a bare scale-up works.
    pub joins_members: bool,
    /// It removes a member after its host has gone.
    pub removes_members: bool,
    /// How its users replace a member, where we would be fighting it.
    pub own_way_to_replace: Option<&'static str>,
    pub(crate) teardown: bool,
}

#[derive(Clone)]
pub enum Scaling {
    /// We change the members and the StatefulSet.
    Direct,
    /// The same, and then the owner's field, which would otherwise undo it. Writing that rolls every Pod.
    DirectThenOwner(SizeField),
    /// We write the owner's field, and its controller does the rest.
    Owner(SizeField),
    /// With what to do instead.
    Refused(String),
    /// It may have an owner that would undo what we do, and we could not read that.
    Unknown(ApiError),
}

impl Product {
    pub fn size_field(&self) -> Option<&SizeField> {
        match &self.scaling {
            Scaling::DirectThenOwner(field) | Scaling::Owner(field) => Some(field),
            _ => None,
        }
    }

    fn plain(scaling: Scaling) -> Self {
        Self {
            name: None,
            scaling,
            joins_members: false,
            removes_members: false,
            own_way_to_replace: None,
            teardown: false,
        }
    }

    pub(crate) fn managed(name: &'static str, scaling: Scaling) -> Self {
        Self { name: Some(name), joins_members: true, ..Self::plain(scaling) }
    }

    pub(crate) fn control_plane(nodes_remove_members: bool) -> Self {
        let (name, steps) = match nodes_remove_members {
            true => (
                "k3s or RKE2",
                "its members come and go with its servers.\nTo grow, start another server. To shrink, stop one and delete its Node.",
            ),
            false => (
                "kubeadm",
                "its members come and go with its control-plane nodes.\n\
                 To grow: kubeadm join --control-plane, on a new node.\n\
                 To shrink: kubeadm reset, on the node, and then delete its Node.",
            ),
        };
        Self {
            removes_members: nodes_remove_members,
            ..Self::managed(name, Scaling::Refused(steps.to_owned()))
        }
    }

    pub(crate) fn unmanaged() -> Self {
        let steps = "we do not start or stop its processes.\n\
             To grow: etcdctl member add --learner, start the member, then etcdctl member promote.\n\
             To shrink: kubectl etcd remove --endpoints ... MEMBER, then stop it.";
        Self::plain(Scaling::Refused(steps.to_owned()))
    }
}

pub(crate) async fn of_statefulset(kube: &kube::Client, set: Option<&StatefulSet>) -> Product {
    let Some(set) = set else {
        return Product::plain(Scaling::Refused(
            "its Pods have no StatefulSet. Create it again, with the same replicas.".to_owned(),
        ));
    };
    detect(kube, set).await.unwrap_or_else(|error| Product::plain(Scaling::Unknown(error)))
}

async fn detect(kube: &kube::Client, set: &StatefulSet) -> Result<Product, ApiError> {
    if let Some(product) = karmada::detect(kube, set).await? {
        return Ok(product);
    }
    if let Some(product) = kubermatic::detect(kube, set).await? {
        return Ok(product);
    }
    let owned = operators::detect(kube, set).await?;
    Ok(match (owned, bitnami::detect(set)) {
        (Some(owned), _) if owned.teardown || owned.name.is_some() => owned,
        (owned, bitnami) => bitnami.or(owned).unwrap_or(Product::plain(Scaling::Direct)),
    })
}
