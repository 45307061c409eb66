//! What it takes to act on an etcd, or to read more of it. Kept apart from the facts, which are plain values.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Node;
use kube::Api;
use kube::api::DynamicObject;

use super::statefulset::SetReader;
use crate::assess::MemberDetail;
use crate::credentials::{MountedCertificate, mounted_certificates};
use crate::etcd::Client;
use crate::hosts::EtcdPod;
use crate::quorum::MemberId;
use crate::spec::{Inherited, Uninheritable};

#[derive(Clone, Default)]
pub struct Connections {
    /// The Nodes of the cluster whose control plane runs the members, if one does and can be reached.
    pub nodes: Option<Api<Node>>,
    pub machines: Option<Api<DynamicObject>>,
    pub(super) set: Option<Arc<SetReader>>,
    pub(super) by_host: BTreeMap<String, Client>,
    /// For members that were reached in some other way than through their host.
    pub(super) by_member: BTreeMap<MemberId, Client>,
}

impl Connections {
    /// Only for a member that answered under its own ID.
    pub fn client(&self, member: &MemberDetail) -> Option<&Client> {
        member.status.as_ref()?;
        self.client_of(member.listed.id, member.host.as_deref())
    }

    /// The Pod that the template of `set` gives for a seat.
    pub async fn template(&self, set: &StatefulSet, seat: &str) -> Option<EtcdPod> {
        self.set.as_ref()?.template(set, seat).await
    }

    /// The settings that a seed Pod takes over from a StatefulSet's Pod.
    pub async fn inherited(&self, etcd: &EtcdPod) -> Result<Inherited, Uninheritable> {
        let sources = &self.set.as_ref().ok_or(Uninheritable::DataDir)?.sources;
        Inherited::read(&etcd.pod, &etcd.container, &etcd.settings, sources).await
    }

    /// The certificates that a StatefulSet's Pod mounts.
    pub async fn certificates(&self, etcd: &EtcdPod) -> Vec<MountedCertificate> {
        let Some(set) = &self.set else { return Vec::new() };
        mounted_certificates(&etcd.pod, &etcd.container, &etcd.settings, &set.sources).await
    }

    pub(super) fn client_of(&self, member: MemberId, host: Option<&str>) -> Option<&Client> {
        self.by_member.get(&member).or_else(|| self.by_host.get(host?))
    }
}
