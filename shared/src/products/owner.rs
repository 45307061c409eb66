//! Another project's custom resource, of which we read a few fields and write one.

use std::fmt;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::{ApiResource, DynamicObject, Patch};
use kube::{Api, Resource, ResourceExt};
use serde_json::{Value, json};

use crate::api::{self, ApiError};
use crate::metadata::is_deleting;

#[derive(Clone)]
pub(crate) struct Owner {
    pub object: DynamicObject,
    resource: ApiResource,
    api: Api<DynamicObject>,
}

/// The field in which an owner keeps the number of members.
#[derive(Clone)]
pub struct SizeField {
    owner: Box<Owner>,
    pointer: &'static str,
    pub sizes: Sizes,
}

/// The sizes that an owner accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sizes {
    pub(super) least: usize,
    pub(super) most: usize,
    pub(super) odd: bool,
}

impl Owner {
    /// Reads it in the version that the cluster prefers. `None` if it, or its whole kind, is not there.
    pub(crate) async fn find(
        kube: &kube::Client,
        namespace: Option<&str>,
        group: &str,
        kind: &str,
        name: &str,
    ) -> Result<Option<Self>, ApiError> {
        match api::discover(kube, group, kind).await? {
            Some(resource) => Self::read(kube, namespace, resource, name).await,
            None => Ok(None),
        }
    }

    pub(super) async fn read(
        kube: &kube::Client,
        namespace: Option<&str>,
        resource: ApiResource,
        name: &str,
    ) -> Result<Option<Self>, ApiError> {
        let api = match namespace {
            Some(namespace) => Api::namespaced_with(kube.clone(), namespace, &resource),
            None => Api::all_with(kube.clone(), &resource),
        };
        Ok(api::get(&api, name).await?.map(|object| Self { object, resource, api }))
    }

    pub(crate) fn is_deleting(&self) -> bool {
        is_deleting(self.object.meta())
    }

    pub(crate) fn reference(&self) -> ObjectReference {
        self.object.object_ref(&self.resource)
    }

    pub(crate) fn has(&self, pointer: &str) -> bool {
        self.object.data.pointer(pointer).is_some_and(|value| !value.is_null())
    }

    pub(crate) fn text(&self, pointer: &str) -> Option<&str> {
        self.object.data.pointer(pointer)?.as_str()
    }

    pub(crate) fn flag(&self, pointer: &str) -> Option<bool> {
        self.object.data.pointer(pointer)?.as_bool()
    }

    pub(crate) fn number(&self, pointer: &str) -> Option<usize> {
        self.object.data.pointer(pointer)?.as_u64()?.try_into().ok()
    }

    pub(crate) fn size_field(&self, pointer: &'static str, sizes: Sizes) -> SizeField {
        SizeField { owner: Box::new(self.clone()), pointer, sizes }
    }
}

impl SizeField {
    pub fn value(&self) -> Option<usize> {
        self.owner.number(self.pointer)
    }

    /// Where the owner is, and its name.
    pub fn object(&self) -> (&Api<DynamicObject>, Option<&str>) {
        (&self.owner.api, self.owner.object.metadata.name.as_deref())
    }

    pub async fn write(&self, size: usize) -> Result<(), ApiError> {
        let nest = |inner: Value, key: &str| json!({ key: inner });
        let patch = self.pointer.trim_start_matches('/').rsplit('/').fold(json!(size), nest);
        api::patch(&self.owner.api, &self.owner.object.name_any(), &Patch::Merge(patch)).await.map(drop)
    }
}

/// `spec.replicas of KubeadmControlPlane workload`
impl fmt::Display for SizeField {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.pointer.trim_start_matches('/').replace('/', ".");
        write!(f, "{path} of {} {}", self.owner.resource.kind, self.owner.object.name_any())
    }
}

impl Sizes {
    pub(super) const ANY: Self = Self { least: 1, most: crate::MOST_MEMBERS, odd: false };
    pub(crate) const ODD: Self = Self { odd: true, ..Self::ANY };

    pub fn contains(self, size: usize) -> bool {
        (self.least..=self.most).contains(&size) && (!self.odd || size % 2 == 1)
    }
}

impl fmt::Display for Sizes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.odd { "an odd number" } else { "a number" })?;
        write!(f, " from {} to {}", self.least, self.most)
    }
}
