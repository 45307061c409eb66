//! What a new etcd needs to be there already. The API server's dry run looks at none of it.

use etcd_guard_shared::api::{self, ApiError};
use etcd_guard_shared::credentials::Tls;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use k8s_openapi::api::storage::v1::StorageClass;
use kube::{Api, Client};

use super::spec::Spec;
use crate::terminal::error::{Error, Result};

pub(super) async fn check(kube: &Client, spec: &Spec) -> Result<()> {
    let refusal =
        |why: String| Err(Error::Refused(format!("etcd {} cannot be created: {why}", spec.target().title())));
    let namespace = &spec.namespace;
    if is_missing(api::get(&Api::<Namespace>::all(kube.clone()), namespace).await)? {
        return refusal(format!(
            "namespace {namespace} does not exist.\nTo make it: kubectl create namespace {namespace}"
        ));
    }
    if let Some(class) = &spec.shape.storage_class
        && is_missing(api::get(&Api::<StorageClass>::all(kube.clone()), class).await)?
    {
        return refusal(format!(
            "StorageClass {class} does not exist.\nTo see those that do: kubectl get storageclasses"
        ));
    }
    if let Some(name) = &spec.shape.tls_secret
        && let Err(why) =
            check_certificate(api::get(&Api::namespaced(kube.clone(), namespace), name).await?, spec)
    {
        let wildcard = spec.host(&format!("*.{}", spec.peer_service()));
        return refusal(format!(
            "Secret {name} {why}.\nIt needs ca.crt, tls.crt and tls.key, good for servers and clients, with the name {wildcard}."
        ));
    }
    Ok(())
}

/// Many users may not read what is cluster-wide, and that shows nothing.
fn is_missing<K>(read: std::result::Result<Option<K>, ApiError>) -> Result<bool> {
    match read {
        Err(error) if error.is_forbidden() => Ok(false),
        read => Ok(read?.is_none()),
    }
}

fn check_certificate(secret: Option<Secret>, spec: &Spec) -> std::result::Result<(), String> {
    let data = secret.ok_or("does not exist")?.data.unwrap_or_default();
    let file = |key| data.get(key).map(|bytes| bytes.0.as_slice()).ok_or(format!("has no {key}"));
    let tls = Tls::from_pem(Some(file("ca.crt")?), Some((file("tls.crt")?, file("tls.key")?)));
    let tls = tls.map_err(|error| format!("cannot be used: {}", error.to_string().trim_end_matches('.')))?;
    let hosts = (0..spec.shape.replicas())
        .map(|ordinal| spec.host(&format!("{}-{ordinal}.{}", spec.name(), spec.peer_service())));
    hosts.into_iter().try_for_each(|host| {
        tls.check_as_member(&host).map_err(|why| format!("will not do for {host}: {why}"))
    })
}
