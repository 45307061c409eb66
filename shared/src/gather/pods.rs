//! Reading a Pod's settings, which may lie in its Secrets and ConfigMaps.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Pod;

use crate::hosts::EtcdPod;
use crate::spec::{self, Settings, Sources};

/// `None` if the Pod runs no etcd. `labels` may say that it does, whatever it looks like.
pub(super) async fn etcd_in(
    pod: Pod,
    labels: &BTreeMap<String, String>,
    sources: &Sources,
) -> Option<EtcdPod> {
    let container = spec::etcd_container(labels, pod.spec.as_ref()?)?.clone();
    let settings = Settings::read(&pod, &container, sources).await;
    Some(EtcdPod { pod, container, settings })
}
