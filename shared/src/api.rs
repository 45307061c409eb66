//! Calls to Kubernetes. Each has a deadline, and an error that says what was tried and what to do about it.

use std::error::Error;
use std::fmt::{self, Debug};
use std::time::Duration;

use kube::api::{
    ApiResource, DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams, Preconditions,
};
use kube::core::Status;
use kube::discovery::{self, ApiCapabilities, ApiGroup};
use kube::error::DiscoveryError;
use kube::{Api, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use crate::names::is_name;
use crate::{printable, printable_lines};

/// A backstop. Each program bounds its calls more tightly: by `--request-timeout`, or by the review's deadline.
const DEADLINE: Duration = Duration::from_secs(120);

/// The name under which our writes appear in `managedFields`.
pub const FIELD_MANAGER: &str = "kubectl-etcd";

/// Any kind of Kubernetes object.
pub trait Object: Resource + Clone + Debug + Serialize + DeserializeOwned {}
impl<K: Resource + Clone + Debug + Serialize + DeserializeOwned> Object for K {}

#[derive(Clone, Debug, thiserror::Error)]
pub struct ApiError {
    attempt: String,
    cause: Cause,
}

#[derive(Clone, Debug)]
enum Cause {
    Answered(Box<Status>),
    Unreachable(String),
}

#[derive(Debug, PartialEq)]
pub(crate) enum Absent {
    Object,
    Kind,
}

/// `None` if there is no such object, or no such kind.
pub async fn get<K: Object>(api: &Api<K>, name: &str) -> Result<Option<K>, ApiError> {
    // Names often come from other objects, and must not be able to steer the URL.
    if !is_name(name) {
        return Ok(None);
    }
    absent_is_none(call(api, "get", api.get(name)).await)
}

pub async fn list<K: Object>(api: &Api<K>, selector: &str) -> Result<Vec<K>, ApiError> {
    let listed = call(api, "list", api.list(&ListParams::default().labels(selector))).await;
    Ok(absent_is_none(listed)?.map(|list| list.items).unwrap_or_default())
}

pub async fn create<K: Object>(api: &Api<K>, object: &K) -> Result<K, ApiError> {
    call(api, "create", api.create(&post_params(), object)).await
}

pub async fn replace<K: Object>(api: &Api<K>, object: &K) -> Result<K, ApiError> {
    call(api, "update", api.replace(&object.name_any(), &post_params(), object)).await
}

pub async fn patch<K: Object>(
    api: &Api<K>,
    name: &str,
    patch: &Patch<serde_json::Value>,
) -> Result<K, ApiError> {
    let params = PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() };
    call(api, "patch", api.patch(name, &params, patch)).await
}

/// Deletes the object with this UID, and never a successor of the same name. One that is gone is no error.
pub async fn delete<K: Object>(api: &Api<K>, name: &str, uid: &str) -> Result<(), ApiError> {
    delete_with(api, name, uid, DeleteParams::default()).await
}

/// The same for a Pod, without waiting for its kubelet.
#[doc(hidden)]
pub async fn force_delete<K: Object>(api: &Api<K>, name: &str, uid: &str) -> Result<(), ApiError> {
    delete_with(api, name, uid, DeleteParams::default().grace_period(0)).await
}

async fn delete_with<K: Object>(
    api: &Api<K>,
    name: &str,
    uid: &str,
    params: DeleteParams,
) -> Result<(), ApiError> {
    let params = params.preconditions(Preconditions { uid: Some(uid.to_owned()), resource_version: None });
    match call(api, "delete", api.delete(name, &params)).await {
        Err(error) if !matches!(error.code(), Some(404 | 409)) => Err(error),
        _ => Ok(()),
    }
}

/// What a group serves. `None` if it is not installed.
pub(crate) async fn discover(kube: &kube::Client, group: &str) -> Result<Option<ApiGroup>, ApiError> {
    let request = async {
        match discovery::group(kube, group).await {
            Err(kube::Error::Discovery(DiscoveryError::MissingApiGroup(_))) => Ok(None),
            other => other.map(Some),
        }
    };
    attempt(format!("discover {group}"), request).await
}

/// A kind in the group's preferred version or, where several projects share the group, in its own newest.
pub(crate) fn kind_in(group: &ApiGroup, kind: &str) -> Option<(ApiResource, ApiCapabilities)> {
    let in_any_version =
        || group.resources_by_stability().into_iter().find(|(resource, _)| resource.kind == kind);
    group.recommended_kind(kind).or_else(in_any_version)
}

/// Objects of a kind that is known only at run time. With no namespace, all of them.
#[doc(hidden)]
pub fn dynamic(kube: &kube::Client, namespace: Option<&str>, resource: &ApiResource) -> Api<DynamicObject> {
    match namespace {
        Some(namespace) => Api::namespaced_with(kube.clone(), namespace, resource),
        None => Api::all_with(kube.clone(), resource),
    }
}

/// Runs any other call on `api`. `verb` is the one that RBAC asks for.
pub fn call<K: Resource, T>(
    api: &Api<K>,
    verb: &str,
    request: impl Future<Output = kube::Result<T>>,
) -> impl Future<Output = Result<T, ApiError>> {
    let resource = api.resource_url().rsplit('/').next().unwrap_or_default();
    let place = api.namespace().map(|namespace| format!(" in namespace {namespace}")).unwrap_or_default();
    // Unboxed, it would be part of every caller's future, and those would overflow a thread's stack.
    attempt(format!("{verb} {resource}{place}"), Box::pin(request))
}

pub(crate) async fn attempt<T>(
    attempt: String,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, ApiError> {
    let cause = match tokio::time::timeout(DEADLINE, request).await {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(kube::Error::Api(status))) => Cause::Answered(status),
        Ok(Err(error)) => Cause::Unreachable(root_cause(&error)),
        Err(_) => Cause::Unreachable("timed out".to_owned()),
    };
    Err(ApiError { attempt, cause })
}

pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    let root = std::iter::successors(Some(error), |&error| error.source()).last();
    printable(&root.unwrap_or(error).to_string())
}

fn post_params() -> PostParams {
    PostParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PostParams::default() }
}

fn absent_is_none<T>(result: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match result {
        Err(error) if error.code() == Some(404) => Ok(None),
        other => other.map(Some),
    }
}

impl ApiError {
    #[cfg(any(test, feature = "fixtures"))]
    pub(crate) fn forbidden(attempt: &str) -> Self {
        let status = Status::failure("forbidden", "Forbidden").with_code(403);
        Self { attempt: attempt.to_owned(), cause: Cause::Answered(Box::new(status)) }
    }

    #[doc(hidden)]
    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    /// What the API server said.
    #[doc(hidden)]
    pub fn message(&self) -> Option<String> {
        match &self.cause {
            Cause::Answered(status) => Some(printable_lines(&status.message)),
            Cause::Unreachable(_) => None,
        }
    }

    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403) && !self.is_denial() && self.exceeded_quota().is_none()
    }

    /// The name of the ResourceQuota that refused it.
    #[doc(hidden)]
    pub fn exceeded_quota(&self) -> Option<String> {
        let Cause::Answered(status) = &self.cause else { return None };
        let (_, rest) = status.message.split_once("exceeded quota: ")?;
        rest.split(',').next().map(printable)
    }

    /// An admission webhook said no.
    pub fn is_denial(&self) -> bool {
        matches!(&self.cause, Cause::Answered(status) if status.message.contains("denied the request"))
    }

    /// A missing object and a kind that is not served are both a 404, but only the first is named in it.
    pub(crate) fn absent(&self, name: &str) -> Option<Absent> {
        let Cause::Answered(status) = &self.cause else { return None };
        let is_named = status.details.as_ref().is_some_and(|details| details.name == name);
        (status.code == 404).then_some(if is_named { Absent::Object } else { Absent::Kind })
    }

    fn code(&self) -> Option<u16> {
        match &self.cause {
            Cause::Answered(status) => Some(status.code),
            Cause::Unreachable(_) => None,
        }
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let attempt = &self.attempt;
        match &self.cause {
            Cause::Unreachable(cause) => write!(
                f,
                "cannot reach the API server to {attempt}: {cause}.\n\
                 Check the kubeconfig and its context. To reach etcd without Kubernetes, use --endpoints."
            ),
            Cause::Answered(status) => {
                let message = printable_lines(&status.message);
                write!(f, "cannot {attempt}: {message}")?;
                if let Some(quota) = self.exceeded_quota() {
                    return write!(f, "\nRaise ResourceQuota {quota}.");
                }
                match status.code {
                    401 => f.write_str("\nThe API server does not accept these credentials. Log in again."),
                    403 if self.is_forbidden() => write!(f, "\nAsk for a Role that may {attempt}."),
                    429 | 503 if !self.is_denial() => f.write_str("\nThe API server is busy. Try again."),
                    _ => Ok(()),
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn absent(status: Value) -> Option<Absent> {
        let cause = Cause::Answered(serde_json::from_value(status).unwrap());
        ApiError { attempt: "get it".to_owned(), cause }.absent("owner")
    }

    #[test]
    fn only_a_404_that_names_the_object_says_that_it_is_gone() {
        assert_eq!(absent(json!({"code": 404, "details": {"name": "owner"}})), Some(Absent::Object));
        assert_eq!(absent(json!({"code": 404, "details": {}})), Some(Absent::Kind));
        assert_eq!(absent(json!({"code": 404, "message": "404 page not found"})), Some(Absent::Kind));
        assert_eq!(absent(json!({"code": 403, "details": {"name": "owner"}})), None);
    }
}
