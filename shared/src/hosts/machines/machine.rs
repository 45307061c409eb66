//! The fields of a Machine that matter here, which v1beta1 and v1beta2 share.

use kube::api::{DynamicObject, ObjectMeta};
use serde::Deserialize;

use crate::printable;

#[derive(Clone)]
pub(crate) struct Machine {
    pub metadata: ObjectMeta,
    status: Status,
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Status {
    node_ref: Option<NodeRef>,
    addresses: Vec<Address>,
    conditions: Vec<Condition>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct NodeRef {
    name: String,
}

#[derive(Clone, Deserialize)]
struct Address {
    r#type: String,
    address: String,
}

#[derive(Clone, Deserialize)]
struct Condition {
    r#type: String,
    status: String,
}

impl Machine {
    pub(crate) fn parse(object: DynamicObject) -> Self {
        let status = object.data.get("status").and_then(|status| Status::deserialize(status).ok());
        Self { metadata: object.metadata, status: status.unwrap_or_default() }
    }

    pub(super) fn node_name(&self) -> Option<&str> {
        self.status
            .node_ref
            .as_ref()
            .map(|node| node.name.as_str())
            .filter(|name| crate::names::is_name(name))
    }

    /// The last of that kind, as etcdadm's controller takes it.
    pub(super) fn address(&self, kind: &str) -> Option<&str> {
        self.status.addresses.iter().rfind(|it| it.r#type == kind).map(|it| it.address.as_str())
    }

    pub(super) fn addresses(&self) -> Vec<String> {
        self.status.addresses.iter().map(|it| printable(&it.address)).collect()
    }

    /// `None` while the condition is absent or Unknown.
    pub(super) fn condition(&self, kind: &str) -> Option<bool> {
        match self.status.conditions.iter().find(|it| it.r#type == kind)?.status.as_str() {
            "True" => Some(true),
            "False" => Some(false),
            _ => None,
        }
    }

    pub(crate) fn owner(&self, kind: &str) -> Option<&str> {
        self.metadata
            .owner_references
            .iter()
            .flatten()
            .find(|owner| owner.kind == kind)
            .map(|owner| owner.name.as_str())
    }
}
