//! How to get at a host's member, and with which credentials.

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt};

use crate::credentials::Credentials;
use crate::etcd::{Etcdctl, Failure, Route};
use crate::hosts::EtcdPod;
use crate::spec::{Url, Via};

#[derive(Clone)]
pub(super) enum Address {
    Grpc {
        route: Route,
        /// The names that the member's certificate may bear. `None` for plain HTTP.
        tls_names: Option<Vec<String>>,
        /// Differs whenever an open connection would lead to some other process.
        identity: String,
        http_port: Option<u16>,
    },
    Exec(Box<Etcdctl>),
}

/// One etcd's credentials. They are looked for only when no open connection will do.
#[derive(Clone)]
pub(super) struct LazyCredentials {
    /// Readings with one key share connections. It includes the namespace, so tenants never share any.
    pub cache_key: String,
    pub find: Shared<BoxFuture<'static, Result<Credentials, Failure>>>,
}

impl Address {
    pub(super) fn at(url: &Url) -> Self {
        Self::Grpc {
            route: Route::Direct { host: url.host.clone(), port: url.port },
            tls_names: url.tls.then(|| vec![url.host.clone()]),
            identity: url.to_string(),
            http_port: None,
        }
    }

    /// The member itself, and never the URL it advertises, which may be a Service shared by all.
    pub(super) fn of_pod(etcd: &EtcdPod, pods: &Api<Pod>, via: Via) -> Option<Self> {
        // A Pod that has ended has given its address back, and another may have it now.
        if !etcd.exists() || etcd.has_ended() {
            return None;
        }
        let (ip, listener) = (etcd.ip(), etcd.settings.listener(via));
        let route = match via {
            Via::PodIp => Route::Direct { host: ip?.to_owned(), port: listener.port },
            Via::Loopback if etcd.settings.shuns_loopback() => return Some(Self::exec_in(etcd, pods)),
            Via::Loopback => {
                etcd.node_name()?;
                Route::Forward { pods: Box::new(pods.clone()), pod: etcd.pod.name_any(), port: listener.port }
            }
        };
        let identity = format!("{:?} {:?} {ip:?}", etcd.pod.uid(), etcd.container_id());
        Some(Self::Grpc {
            route,
            tls_names: listener.tls.then(|| etcd.own_names()),
            identity,
            http_port: etcd.settings.http_port(),
        })
    }

    pub(super) fn exec_in(etcd: &EtcdPod, pods: &Api<Pod>) -> Self {
        Self::Exec(Box::new(Etcdctl {
            pods: pods.clone(),
            pod: etcd.pod.name_any(),
            container: etcd.container.name.clone(),
            tls_flags: etcd.settings.etcdctl_tls_flags(),
            endpoint: etcd.loopback_url().to_string(),
            preset: etcd.settings.preset_etcdctl_flags(),
            own_hosts: etcd.own_names(),
        }))
    }

    pub(super) fn identity(&self) -> &str {
        match self {
            Self::Grpc { identity, .. } => identity,
            Self::Exec(etcdctl) => &etcdctl.pod,
        }
    }
}

impl LazyCredentials {
    pub(super) fn new(
        cache_key: String,
        find: impl Future<Output = Result<Credentials, Failure>> + Send + 'static,
    ) -> Self {
        Self { cache_key, find: find.boxed().shared() }
    }

    pub(super) fn none(why: impl ToString) -> Self {
        Self::new(String::new(), std::future::ready(Err(Failure::NoAccess(why.to_string()))))
    }
}
