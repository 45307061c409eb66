//! Another project's custom resource, of which we read a few fields and write one.

use std::fmt;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::{ApiResource, DynamicObject};
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use crate::metadata::is_deleting;

/// Where to find an owner: in its StatefulSet's namespace, if its kind has namespaces.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct OwnerName {
    pub group: String,
    /// `None` for whichever the cluster serves.
    pub version: Option<String>,
    pub kind: String,
    pub name: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Owner {
    pub object: DynamicObject,
    pub resource: ApiResource,
}

/// The field in which an owner keeps the number of members.
#[derive(Clone, Debug)]
pub struct OwnerField {
    pub(crate) owner: Box<Owner>,
    pointer: &'static str,
}

impl OwnerName {
    pub(crate) fn new(group: &str, kind: &str, name: &str) -> Self {
        Self { group: group.to_owned(), version: None, kind: kind.to_owned(), name: name.to_owned() }
    }
}

impl Owner {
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

    pub(crate) fn field(&self, pointer: &'static str) -> OwnerField {
        OwnerField { owner: Box::new(self.clone()), pointer }
    }
}

impl OwnerField {
    pub fn value(&self) -> Option<usize> {
        self.owner.number(self.pointer)
    }

    /// The owner's kind, namespace and name.
    pub fn object(&self) -> (&ApiResource, Option<&str>, &str) {
        let metadata = &self.owner.object.metadata;
        (&self.owner.resource, metadata.namespace.as_deref(), metadata.name.as_deref().unwrap_or_default())
    }

    /// The merge patch that sets it.
    pub fn patch(&self, size: usize) -> Value {
        let nest = |inner: Value, key: &str| json!({ key: inner });
        self.pointer.trim_start_matches('/').rsplit('/').fold(json!(size), nest)
    }
}

/// `spec.replicas of KubeadmControlPlane workload`
impl fmt::Display for OwnerField {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.pointer.trim_start_matches('/').replace('/', ".");
        write!(f, "{path} of {} {}", self.owner.resource.kind, self.owner.object.name_any())
    }
}
