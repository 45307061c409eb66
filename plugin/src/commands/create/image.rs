//! The default image.

use etcd_guard_shared::gather::{ReadError, Scope};
use etcd_guard_shared::hosts::Target;

use super::spec;
use crate::connect::kubeconfig::Kube;
use crate::terminal::error::{Error, Result};

/// The one that this cluster's own control plane runs: its nodes are known to be able to pull that.
pub(super) async fn of_control_plane(kube: &Kube) -> Result<String> {
    let lacking = |why: &str| {
        Error::Usage(why.to_owned())
            .and("Name one with --image. The etcd project's own will do, from 3.5.11 on.")
    };
    let hosts = match kube.reader().read(&Target::ControlPlane, &Scope::default()).await {
        Ok(reading) => reading.topology.hosts,
        Err(ReadError::Api(error)) if error.is_forbidden() => {
            return Err(lacking(
                "you may not look at the Nodes and kube-system, to see which etcd image this cluster runs.",
            ));
        }
        Err(ReadError::Api(error)) => return Err(error.into()),
        Err(_) => Vec::new(),
    };
    let image = hosts.iter().find_map(|host| host.pod.as_ref()?.container.image.as_ref());
    let image = image.ok_or_else(|| lacking("this cluster shows no etcd image of its own to use."))?;
    spec::image(image).map_err(|why| lacking(&format!("this cluster's own image will not do: {why}.")))
}
