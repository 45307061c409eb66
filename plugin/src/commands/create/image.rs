//! The default image.

use etcd_guard_shared::hosts::{Scope, Target};

use crate::context::Kube;
use crate::error::{Error, Result};

/// The one that this cluster's own control plane runs: its nodes are known to be able to pull that.
pub(super) async fn of_control_plane(kube: &Kube) -> Result<String> {
    let site = kube.surveyor().survey(&Target::ControlPlane, &Scope::default()).await.ok();
    let mut hosts = site.iter().flat_map(|site| &site.hosts);
    hosts.find_map(|host| host.pod.as_ref()?.container.image.clone()).ok_or_else(|| {
        Error::Usage("this cluster shows no etcd image of its own to use.".to_owned())
            .and("Name one with --image. The etcd project's own will do, from 3.5.11 on.")
    })
}
