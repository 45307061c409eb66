//! A product, with the means to write to its owner.

use std::fmt;

use kube::Api;
use kube::api::{DynamicObject, Patch};

use crate::api::{self, ApiError};
use crate::hosts::Topology;
use crate::products::OwnerField;
use crate::quorum::{Sizes, Sizing};

#[derive(Clone)]
#[non_exhaustive]
pub struct Product {
    /// `None` for a plain StatefulSet or plain endpoints.
    pub name: Option<&'static str>,
    pub scaling: Scaling,
    /// Something other than us adds new members, so a bare scale-up works.
    pub joins_members: bool,
    /// It removes a member after its host has gone.
    pub removes_members: bool,
    /// How its users replace a member, where we would be fighting it.
    pub own_way_to_replace: Option<&'static str>,
}

#[derive(Clone)]
pub enum Scaling {
    /// We change the members and the StatefulSet.
    Direct,
    /// The same, and then the owner's field, which would otherwise undo it.
    DirectThenOwner(SizeField),
    /// We write the owner's field, and its controller does the rest.
    Owner(SizeField),
    /// With what to do instead.
    Refused(String),
    /// It may have an owner that would undo what we do, and we could not read that.
    Unknown(ApiError),
}

/// The field in which an owner keeps the number of members.
#[derive(Clone)]
pub struct SizeField {
    field: OwnerField,
    api: Box<Api<DynamicObject>>,
    pub sizes: Sizes,
}

impl Product {
    pub(super) fn of(topology: &Topology, kube: Option<&kube::Client>, unreadable: Option<ApiError>) -> Self {
        let policy = &topology.policy;
        let field = |sizes| {
            let field = topology.size_field.clone()?;
            let (resource, namespace, _) = field.object();
            Some(SizeField { api: Box::new(api::dynamic(kube?, namespace, resource)), field, sizes })
        };
        let scaling = match &policy.size {
            Sizing::Direct => Some(Scaling::Direct),
            Sizing::DirectThenOwner { .. } => field(Sizes::ANY).map(Scaling::DirectThenOwner),
            Sizing::Owner { sizes, .. } => field(*sizes).map(Scaling::Owner),
            Sizing::Refused(why) => Some(Scaling::Refused(why.clone())),
            Sizing::Unknown(_) => unreadable.map(Scaling::Unknown),
        };
        Self {
            name: policy.product,
            scaling: scaling.unwrap_or_else(|| Scaling::Refused("its owner was not read.".to_owned())),
            joins_members: policy.joins_members,
            removes_members: policy.removes_members,
            own_way_to_replace: policy.own_way_to_replace(),
        }
    }

    pub fn size_field(&self) -> Option<&SizeField> {
        match &self.scaling {
            Scaling::DirectThenOwner(field) | Scaling::Owner(field) => Some(field),
            _ => None,
        }
    }
}

impl SizeField {
    pub fn value(&self) -> Option<usize> {
        self.field.value()
    }

    /// Where the owner is, and its name.
    pub fn object(&self) -> (&Api<DynamicObject>, Option<&str>) {
        (&self.api, Some(self.field.object().2))
    }

    pub async fn write(&self, size: usize) -> Result<(), ApiError> {
        api::patch(&self.api, self.field.object().2, &Patch::Merge(self.field.patch(size))).await.map(drop)
    }
}

impl fmt::Display for SizeField {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.field.fmt(f)
    }
}
