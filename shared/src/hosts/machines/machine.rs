//! The fields of a Machine that matter here, which v1beta1 and v1beta2 share.

use kube::api::{DynamicObject, ObjectMeta};
use serde::Deserialize;

use crate::hosts::{Host, HostKind, HostNode, Identity};
use crate::metadata::annotation;
use crate::printable;

/// While this is set, the KubeadmControlPlane removes the member before the machine goes.
const CLEANUP_HOOK: &str = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/kcp-cleanup";

/// The owner picks a Machine with this annotation first when it shrinks.
pub const DELETE_NEXT: &str = "cluster.x-k8s.io/delete-machine";

pub(super) struct Machine {
    pub metadata: ObjectMeta,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Status {
    node_ref: Option<NodeRef>,
    addresses: Vec<Address>,
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeRef {
    name: String,
}

#[derive(Deserialize)]
struct Address {
    r#type: String,
    address: String,
}

#[derive(Deserialize)]
struct Condition {
    r#type: String,
    status: String,
}

impl Machine {
    pub(super) fn parse(object: DynamicObject) -> Self {
        let status = object.data.get("status").and_then(|status| Status::deserialize(status).ok());
        Self { metadata: object.metadata, status: status.unwrap_or_default() }
    }

    pub(super) fn node_name(&self) -> Option<&str> {
        self.status.node_ref.as_ref().map(|node| node.name.as_str()).filter(|name| crate::api::is_name(name))
    }

    pub(super) fn address(&self, kind: &str) -> Option<&str> {
        self.status.addresses.iter().find(|it| it.r#type == kind).map(|it| it.address.as_str())
    }

    /// `None` while the condition is absent or Unknown.
    pub(super) fn condition(&self, kind: &str) -> Option<bool> {
        match self.status.conditions.iter().find(|it| it.r#type == kind)?.status.as_str() {
            "True" => Some(true),
            "False" => Some(false),
            _ => None,
        }
    }

    pub(super) fn owner(&self, kind: &str) -> Option<&str> {
        self.metadata
            .owner_references
            .iter()
            .flatten()
            .find(|owner| owner.kind == kind)
            .map(|owner| owner.name.as_str())
    }

    pub(super) fn host(&self) -> Host {
        let host = Host {
            removes_member: annotation(&self.metadata, CLEANUP_HOOK).is_some(),
            marked: annotation(&self.metadata, DELETE_NEXT).is_some(),
            node: self.node_name().map(HostNode::unseen),
            identity: Identity {
                peer_urls: Vec::new(),
                names: self.node_name().map(str::to_owned).into_iter().collect(),
                addresses: self.status.addresses.iter().map(|it| printable(&it.address)).collect(),
            },
            ..Host::new(HostKind::Machine, self.metadata.name.clone().unwrap_or_default())
        };
        host.with_object(&self.metadata)
    }
}
