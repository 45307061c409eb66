//! What it takes to act on an etcd, or to read more of it. Kept apart from the facts, which are plain values.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::BoxFuture;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::Api;
use kube::api::DynamicObject;

use super::address::LazyCredentials;
use super::statefulset::SetReader;
use crate::assess::MemberDetail;
use crate::credentials::renew::{self, Leaf};
use crate::credentials::{Credentials, MountedCertificate, mounted_certificates};
use crate::etcd::{Client, Failure, Grpc, Route, Session};
use crate::hosts::EtcdPod;
use crate::quorum::MemberId;
use crate::spec::{Inherited, Uninheritable};

#[derive(Clone, Default)]
pub struct Connections {
    /// The Nodes of the cluster whose control plane runs the members, if one does and can be reached.
    pub nodes: Option<Api<Node>>,
    pub machines: Option<Api<DynamicObject>>,
    pub(super) set: Option<Arc<SetReader>>,
    pub(super) credentials: Option<LazyCredentials>,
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

    /// Whoever answers there, member or not.
    pub fn client_on(&self, host: &str) -> Option<&Client> {
        self.by_host.get(host)
    }

    /// The Pod that the template of `set` gives for a seat.
    pub fn template<'a>(&'a self, set: &'a StatefulSet, seat: &'a str) -> BoxFuture<'a, Option<EtcdPod>> {
        Box::pin(async move { self.set.as_ref()?.template(set, seat).await })
    }

    /// The settings that a seed Pod takes over from a StatefulSet's Pod.
    pub fn inherited<'a>(&'a self, etcd: &'a EtcdPod) -> BoxFuture<'a, Result<Inherited, Uninheritable>> {
        Box::pin(async move {
            let sources = &self.set.as_ref().ok_or(Uninheritable::DataDir)?.sources;
            Inherited::read(&etcd.pod, &etcd.container, &etcd.settings, sources).await
        })
    }

    /// What we log in with.
    pub async fn credentials(&self) -> Result<Credentials, Failure> {
        match &self.credentials {
            Some(credentials) => credentials.find.clone().await,
            None => Ok(Credentials::default()),
        }
    }

    /// For a Pod of ours that takes clients on its loopback as `template` would.
    pub async fn client_in(&self, pods: &Api<Pod>, pod: &str, template: &EtcdPod) -> Result<Client, Failure> {
        let url = template.loopback_url();
        let route = Route::Forward { pods: Box::new(pods.clone()), pod: pod.to_owned(), port: url.port };
        let names = url.tls.then(|| template.own_names());
        Ok(Grpc::new(route, names.as_deref(), Session::new(self.credentials().await?))?.into())
    }

    /// The certificates that a StatefulSet's Pod mounts.
    pub fn certificates<'a>(&'a self, etcd: &'a EtcdPod) -> BoxFuture<'a, Vec<MountedCertificate>> {
        Box::pin(async move {
            let Some(set) = &self.set else { return Vec::new() };
            mounted_certificates(&etcd.pod, &etcd.container, &etcd.settings, &set.sources).await
        })
    }

    /// Those of them that are no CA's, and its clients'.
    pub fn leaves<'a>(
        &'a self,
        etcd: &'a EtcdPod,
        client_secret: Option<&'a str>,
    ) -> BoxFuture<'a, Vec<Leaf>> {
        Box::pin(async move {
            let Some(set) = &self.set else { return Vec::new() };
            renew::leaves(&etcd.pod, &etcd.container, &etcd.settings, &set.sources, client_secret).await
        })
    }

    pub(super) fn client_of(&self, member: MemberId, host: Option<&str>) -> Option<&Client> {
        self.by_member.get(&member).or_else(|| self.by_host.get(host?))
    }
}
