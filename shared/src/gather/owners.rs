//! Reading other projects' objects.

use kube::api::{ApiResource, GroupVersionKind};
use kube::discovery::{self, ApiCapabilities, Scope};

use crate::api::{self, Absent, ApiError};
use crate::names::is_name;
use crate::products::{Owner, OwnerName};
use crate::read::Read;

pub(super) async fn find(
    kube: &kube::Client,
    namespace: &str,
    name: &OwnerName,
) -> Result<Read<Owner>, ApiError> {
    match discover(kube, name).await? {
        Some(kind) => read(kube, namespace, kind, &name.name).await,
        None => Ok(Read::Unserved),
    }
}

pub(super) async fn read(
    kube: &kube::Client,
    namespace: &str,
    (resource, capabilities): (ApiResource, ApiCapabilities),
    name: &str,
) -> Result<Read<Owner>, ApiError> {
    let namespace = (capabilities.scope == Scope::Namespaced).then_some(namespace);
    // The name comes from another object, and must not be able to steer the URL.
    if !is_name(name) {
        return Ok(Read::NotFound);
    }
    let objects = api::dynamic(kube, namespace, &resource);
    match api::call(&objects, "get", objects.get(name)).await {
        Ok(object) => Ok(Read::Found(Owner { object, resource })),
        Err(error) => match error.absent(name) {
            Some(Absent::Object) => Ok(Read::NotFound),
            // It may have stopped being served since it was discovered.
            Some(Absent::Kind) => Ok(Read::Unserved),
            None => Err(error),
        },
    }
}

async fn discover(
    kube: &kube::Client,
    name: &OwnerName,
) -> Result<Option<(ApiResource, ApiCapabilities)>, ApiError> {
    let OwnerName { group, version, kind, .. } = name;
    let Some(version) = version else {
        return Ok(api::discover(kube, group).await?.and_then(|group| api::kind_in(&group, kind)));
    };
    if !is_name(version) || !(group.is_empty() || is_name(group)) {
        return Ok(None);
    }
    // A kind that is not served may only be between versions.
    let kind = GroupVersionKind::gvk(group, version, kind);
    api::attempt(format!("discover {}", kind.api_version()), discovery::pinned_kind(kube, &kind))
        .await
        .map(Some)
}
