//! What an admission request says about itself.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::core::{DynamicObject, admission::AdmissionRequest};

pub(crate) type Request = AdmissionRequest<DynamicObject>;

/// The deletion of a collection leaves `request.name` empty.
pub(crate) fn name(request: &Request) -> &str {
    let object = request.old_object.as_ref().or(request.object.as_ref());
    object.and_then(|object| object.metadata.name.as_deref()).unwrap_or(&request.name)
}

pub(crate) fn user(request: &Request) -> &str {
    request.user_info.username.as_deref().unwrap_or("an unknown user")
}

pub(crate) fn is_eviction(request: &Request) -> bool {
    request.sub_resource.as_deref() == Some("eviction")
}

/// `kubectl drain --dry-run=server` says so only inside the Eviction.
pub(crate) fn is_dry_run(request: &Request) -> bool {
    let hidden = request.object.as_ref().and_then(|object| object.data.pointer("/deleteOptions/dryRun/0"));
    request.dry_run || (is_eviction(request) && hidden.is_some())
}

/// For example, `Update statefulsets/scale etcd by alice`.
pub(crate) fn describe(request: &Request) -> String {
    let subresource = request.sub_resource.as_ref().map(|name| format!("/{name}")).unwrap_or_default();
    format!(
        "{:?} {}{subresource} {} by {}",
        request.operation,
        request.resource.resource,
        name(request),
        user(request)
    )
}

pub(crate) fn reference(request: &Request) -> ObjectReference {
    let metadata = request.old_object.as_ref().or(request.object.as_ref()).map(|object| &object.metadata);
    ObjectReference {
        api_version: Some(request.kind.api_version()),
        kind: Some(request.kind.kind.clone()),
        namespace: metadata.and_then(|metadata| metadata.namespace.clone()),
        name: Some(name(request).into()),
        uid: metadata.and_then(|metadata| metadata.uid.clone()),
        ..ObjectReference::default()
    }
}
