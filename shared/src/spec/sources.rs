//! The Secrets and ConfigMaps of one namespace, each fetched at most once.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::Api;
use tokio::sync::OnceCell;

use crate::names::is_name;

const DEADLINE: Duration = Duration::from_secs(5);
const MAX_OBJECTS: usize = 256;

type Data = Arc<BTreeMap<String, Vec<u8>>>;
type Slot = Arc<OnceCell<Result<Data, SourceError>>>;

/// Whether Secrets may be read at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SecretAccess {
    Allowed,
    Forbidden,
}

/// A Secret or ConfigMap, by name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Object {
    Secret(String),
    ConfigMap(String),
}

impl Object {
    pub(crate) fn name(&self) -> &str {
        let (Self::Secret(name) | Self::ConfigMap(name)) = self;
        name
    }

    /// Nearly every Pod has these two, for its service account, and Kubernetes keeps them there.
    pub(super) fn is_ambient(&self) -> bool {
        matches!(self.name(), "kube-root-ca.crt" | "openshift-service-ca.crt")
    }

    fn resource(&self) -> &'static str {
        match self {
            Self::Secret(_) => "secrets",
            Self::ConfigMap(_) => "configmaps",
        }
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Secret(name) => write!(f, "Secret {}", name.escape_debug()),
            Self::ConfigMap(name) => write!(f, "ConfigMap {}", name.escape_debug()),
        }
    }
}

/// Why a Secret or ConfigMap could not be read.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{object} {cause}")]
pub(crate) struct SourceError {
    object: Object,
    cause: Cause,
}

#[derive(Clone, Debug, thiserror::Error)]
enum Cause {
    #[error("does not exist")]
    Missing,
    #[error("cannot be read: RBAC does not allow `get` on `{resource}` in namespace {namespace}")]
    Denied { resource: &'static str, namespace: String },
    #[error("was not read: reading Secrets is turned off (--no-secrets)")]
    SecretsOff,
    #[error("cannot exist: that is not a valid name")]
    InvalidName,
    #[error("was not read: {MAX_OBJECTS} Secrets and ConfigMaps have been asked for already")]
    TooMany,
    #[error("was not read: the API server gave no answer within {DEADLINE:?}")]
    TimedOut,
    #[error("cannot be read: {0}")]
    Failed(String),
}

impl SourceError {
    /// Whether permission is what was lacking: by RBAC, or by [`SecretAccess::Forbidden`].
    pub(crate) fn is_forbidden(&self) -> bool {
        matches!(self.cause, Cause::Denied { .. } | Cause::SecretsOff)
    }

    /// Whether there is no such object.
    pub(crate) fn is_missing(&self) -> bool {
        matches!(self.cause, Cause::Missing | Cause::InvalidName)
    }
}

/// Gets, and never lists, the Secrets and ConfigMaps of one namespace.
///
/// Every outcome is kept for the life of the value, failures too, so make a new one to look again.
pub(crate) struct Sources {
    /// Absent in tests, where only what was preloaded exists.
    kube: Option<kube::Client>,
    namespace: String,
    access: SecretAccess,
    slots: Mutex<BTreeMap<Object, Slot>>,
}

impl Sources {
    pub(crate) fn new(kube: kube::Client, namespace: &str, access: SecretAccess) -> Self {
        Self { kube: Some(kube), namespace: namespace.to_owned(), access, slots: Mutex::default() }
    }

    pub(crate) async fn secret(&self, name: &str) -> Result<Arc<BTreeMap<String, Vec<u8>>>, SourceError> {
        self.get(&Object::Secret(name.to_owned())).await
    }

    pub(crate) async fn get(&self, object: &Object) -> Result<Data, SourceError> {
        let failed = |cause| SourceError { object: object.clone(), cause };
        let slot = self.slot(object).map_err(failed)?;
        slot.get_or_init(|| async {
            let fetched = tokio::time::timeout(DEADLINE, self.fetch(object)).await;
            fetched.unwrap_or(Err(Cause::TimedOut)).map_err(failed)
        })
        .await
        .clone()
    }

    fn slot(&self, object: &Object) -> Result<Slot, Cause> {
        if !is_name(object.name()) || !is_name(&self.namespace) {
            return Err(Cause::InvalidName);
        }
        if matches!(object, Object::Secret(_)) && self.access == SecretAccess::Forbidden {
            return Err(Cause::SecretsOff);
        }
        let mut slots = self.slots.lock().unwrap_or_else(PoisonError::into_inner);
        if slots.len() >= MAX_OBJECTS && !slots.contains_key(object) {
            return Err(Cause::TooMany);
        }
        Ok(slots.entry(object.clone()).or_default().clone())
    }

    async fn fetch(&self, object: &Object) -> Result<Data, Cause> {
        let kube = self.kube.clone().ok_or(Cause::Missing)?;
        let fetched = match object {
            Object::Secret(name) => {
                let secret = Api::<Secret>::namespaced(kube, &self.namespace).get(name).await;
                secret.map(|secret| (secret.data, None))
            }
            Object::ConfigMap(name) => {
                let map = Api::<ConfigMap>::namespaced(kube, &self.namespace).get(name).await;
                map.map(|map| (map.binary_data, map.data))
            }
        };
        let (binary, text) = fetched.map_err(|error| match error {
            kube::Error::Api(status) if status.code == 404 => Cause::Missing,
            kube::Error::Api(status) if status.code == 403 => {
                Cause::Denied { resource: object.resource(), namespace: self.namespace.clone() }
            }
            kube::Error::Api(status) => Cause::Failed(status.message.clone()),
            other => Cause::Failed(other.to_string()),
        })?;
        let binary = binary.into_iter().flatten().map(|(key, bytes)| (key, bytes.0));
        let text = text.into_iter().flatten().map(|(key, text)| (key, text.into_bytes()));
        Ok(Arc::new(binary.chain(text).collect()))
    }
}

#[cfg(any(test, feature = "fixtures"))]
impl Sources {
    pub(crate) fn offline(access: SecretAccess) -> Self {
        Self { kube: None, namespace: "db".into(), access, slots: Mutex::default() }
    }
}

#[cfg(test)]
impl Sources {
    pub(crate) fn with_secret(self, name: &str, data: &[(&str, &str)]) -> Self {
        self.with(Object::Secret(name.into()), data)
    }

    pub(crate) fn with_config_map(self, name: &str, data: &[(&str, &str)]) -> Self {
        self.with(Object::ConfigMap(name.into()), data)
    }

    fn with(self, object: Object, data: &[(&str, &str)]) -> Self {
        let data = data.iter().map(|(key, value)| (key.to_string(), value.as_bytes().to_vec())).collect();
        self.slots.lock().unwrap().insert(object, Arc::new(OnceCell::from(Ok(Arc::new(data)))));
        self
    }

    /// The names of all that was preloaded or asked for.
    pub(crate) fn touched(&self) -> Vec<String> {
        self.slots.lock().unwrap().keys().map(|object| object.name().to_owned()).collect()
    }
}
