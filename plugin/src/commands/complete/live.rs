//! Names from the cluster. Someone is waiting at a prompt, so whatever fails or is slow offers nothing.

use std::time::Duration;

use etcd_guard_shared::hosts::Target;
use etcd_guard_shared::{DEFAULT_GRACE, api};
use k8s_openapi::api::core::v1::Namespace;
use kube::config::Kubeconfig;
use kube::{Api, ResourceExt};
use tokio::time::timeout;

use crate::connect::etcd::Etcd;
use crate::connect::kubeconfig::Context;
use crate::connect::kubectl_flags::KubectlFlags;
use crate::connect::target;
use crate::terminal::error::Result;
use crate::terminal::output::quoted;

const DEADLINE: Duration = Duration::from_secs(3);

/// Leaves time to fall back on the hosts' names.
const ETCD_DEADLINE: Duration = Duration::from_secs(2);

pub(super) async fn targets(flags: KubectlFlags) -> Vec<Target> {
    promptly(async {
        let kube = Context::new(flags).kube().await?;
        let (reader, control_plane) = (kube.reader(), Target::ControlPlane);
        // The control plane is a target from any namespace.
        let (here, there) = tokio::join!(
            reader.search(Some(&kube.namespace)),
            reader.search(Some(control_plane.namespace()))
        );
        let mut targets = here?;
        targets.extend(there.unwrap_or_default().take(&control_plane));
        Ok(targets.into_iter().collect())
    })
    .await
}

/// Asks etcd, since the member that is to be removed often has no host.
pub(super) async fn members(flags: KubectlFlags, typed: Option<&str>) -> Vec<String> {
    promptly(async {
        let kube = Context::new(flags).kube().await?;
        let target = target::resolve(&kube.reader(), &kube.namespace, typed).await?;
        let etcd = Etcd::at(&kube, target, DEFAULT_GRACE);
        let (seen, topology) = tokio::join!(timeout(ETCD_DEADLINE, etcd.observe()), etcd.topology());
        Ok(match seen {
            Ok(Ok((seen, _))) => {
                let members = seen.cluster.members.into_iter();
                members.map(|it| if is_one_word(&it.name) { it.name } else { it.id.to_string() }).collect()
            }
            _ => topology?.hosts.into_iter().map(|host| host.name).collect(),
        })
    })
    .await
}

pub(super) async fn namespaces(flags: KubectlFlags) -> Vec<String> {
    promptly(async {
        let namespaces = Api::<Namespace>::all(Context::new(flags).kube().await?.client);
        Ok(api::list(&namespaces, "").await?.iter().map(ResourceExt::name_any).collect())
    })
    .await
}

pub(super) fn contexts(flags: &KubectlFlags) -> Vec<String> {
    let kubeconfig = flags.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from);
    let contexts = kubeconfig.map(|it| it.contexts).unwrap_or_default();
    contexts.into_iter().map(|context| context.name).filter(|name| is_one_word(name)).collect()
}

/// Shells paste a candidate as it is, and kubectl's script for bash even expands it.
fn is_one_word(name: &str) -> bool {
    quoted(name) == name && !name.starts_with(['-', ':'])
}

async fn promptly<T>(names: impl Future<Output = Result<Vec<T>>>) -> Vec<T> {
    timeout(DEADLINE, names).await.ok().and_then(Result::ok).unwrap_or_default()
}
