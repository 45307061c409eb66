//! The default image.

use etcd_guard_shared::gather::Scope;
use etcd_guard_shared::hosts::Target;

use crate::connect::kubeconfig::Kube;
use crate::terminal::error::{Error, Result};

/// The one that this cluster's own control plane runs: its nodes are known to be able to pull that.
pub(super) async fn of_control_plane(kube: &Kube) -> Result<String> {
    let reading = kube.reader().read(&Target::ControlPlane, &Scope::default()).await.ok();
    let mut hosts = reading.iter().flat_map(|reading| &reading.topology.hosts);
    hosts.find_map(|host| host.pod.as_ref()?.container.image.clone()).ok_or_else(|| {
        Error::Usage("this cluster shows no etcd image of its own to use.".to_owned())
            .and("Name one with --image. The etcd project's own will do, from 3.5.11 on.")
    })
}
