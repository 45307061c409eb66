//! Reading and writing the ledger's Lease.

use std::sync::{Arc, Mutex, PoisonError};

use futures::future::BoxFuture;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, OwnerReference};
use kube::api::ObjectMeta;
use kube::{Api, ResourceExt};

use super::record::{self, Unreadable};
use super::{Ledger, Mark, Uninstall};
use crate::api::{self, ApiError};
use crate::hosts::Target;

const ANNOTATION: &str = "etcd-guard.io/ledger";
/// The first release rewrites the one above from the fields that it knows, so what is new has its own.
const HISTORY: &str = "etcd-guard.io/history";
const UNINSTALL: &str = "etcd-guard.io/uninstall";
/// Writers are few and each write is quick, so losing this often in a row means that something else is wrong.
const MOST_ATTEMPTS: usize = 8;

#[derive(Clone)]
pub struct Store {
    leases: Api<Lease>,
    namespace: String,
    name: String,
    last_seen: Arc<Mutex<Option<Version>>>,
}

/// Differs after every write.
#[derive(Clone, PartialEq)]
pub(crate) enum Version {
    Absent,
    Stored(String),
}

/// The Lease as it was read.
#[derive(Clone, Debug, Default)]
pub struct Entry {
    pub ledger: Ledger,
    pub lock: Option<Lock>,
    /// Empty until the Lease exists.
    metadata: ObjectMeta,
}

/// One plugin's claim to be the only one changing this etcd.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lock {
    pub holder: String,
    /// By the holder's clock. Others only watch whether it changes.
    pub heartbeat: Timestamp,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LedgerError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("Lease {lease} has format version {version}, which a newer release wrote. Upgrade this program.")]
    Newer { lease: String, version: u32 },
    #[error("Lease {0} keeps changing under us. Try again.")]
    Contended(String),
    #[error("cannot encode the ledger: {0}")]
    Encode(#[from] serde_json::Error),
}

impl Store {
    pub fn new(kube: kube::Client, target: &Target) -> Self {
        let namespace = target.namespace().to_owned();
        Self {
            leases: Api::namespaced(kube, &namespace),
            namespace,
            name: target.lease_name(),
            last_seen: Arc::default(),
        }
    }

    #[doc(hidden)]
    pub async fn exists(&self) -> Result<bool, ApiError> {
        Ok(api::get(&self.leases, &self.name).await?.is_some())
    }

    pub fn read(&self) -> BoxFuture<'_, Result<Entry, LedgerError>> {
        Box::pin(async move { self.open(api::get(&self.leases, &self.name).await?.unwrap_or_default()) })
    }

    /// Of the Lease that this store, or a clone of it, last read or wrote.
    pub(crate) fn last_seen(&self) -> Option<Version> {
        self.last_seen.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Applies `edit` to the stored entry, starting from `entry` and reading again whenever that proves stale.
    ///
    /// Returns `None`, with nothing written, as soon as `edit` returns false. A new Lease goes when `owner` does.
    pub async fn update(
        &self,
        mut entry: Entry,
        owner: Option<&OwnerReference>,
        edit: impl Fn(&mut Entry) -> bool,
    ) -> Result<Option<Entry>, LedgerError> {
        for _ in 0..MOST_ATTEMPTS {
            if !edit(&mut entry) {
                return Ok(None);
            }
            match self.write(entry, owner).await {
                Err(LedgerError::Api(error)) if error.is_conflict() => entry = self.read().await?,
                written => return written.map(Some),
            }
        }
        Err(LedgerError::Contended(self.to_string()))
    }

    #[doc(hidden)]
    pub async fn note_uninstall(
        &self,
        uninstall: &Uninstall,
        owner: Option<&OwnerReference>,
    ) -> Result<(), LedgerError> {
        let text = record::encode(uninstall)?;
        let note = |entry: &mut Entry| {
            entry.metadata.annotations.get_or_insert_default().insert(UNINSTALL.to_owned(), text.clone());
            true
        };
        self.update(self.read().await?, owner, note).await.map(drop)
    }

    fn write<'a>(
        &'a self,
        entry: Entry,
        owner: Option<&'a OwnerReference>,
    ) -> BoxFuture<'a, Result<Entry, LedgerError>> {
        Box::pin(async move {
            let Entry { ledger, lock, metadata } = entry;
            let spec = LeaseSpec {
                renew_time: lock.as_ref().map(|lock| MicroTime(lock.heartbeat)),
                holder_identity: lock.map(|lock| lock.holder),
                ..LeaseSpec::default()
            };
            let mut lease = Lease { metadata, spec: Some(spec) };
            lease.metadata.name = Some(self.name.clone());
            lease.annotations_mut().insert(ANNOTATION.to_owned(), ledger.encode()?);
            let stored = lease.annotations().get(HISTORY).map(|text| record::decode::<Mark>(text));
            let is_newer = matches!(stored, Some(Err(Unreadable::Newer(_))));
            if !is_newer && (stored.is_some() || ledger.mark != Mark::default()) {
                lease.annotations_mut().insert(HISTORY.to_owned(), record::encode(&ledger.mark)?);
            }
            let mut owned = lease.clone();
            if let Some(owner) = owner {
                owned.metadata.owner_references = Some(vec![owner.clone()]);
            }
            let written = match lease.resource_version() {
                Some(_) => match api::replace(&self.leases, &owned).await {
                    // Some API servers let only those who may delete an object change its owner.
                    Err(error) if error.is_forbidden() && owned != lease => {
                        api::replace(&self.leases, &lease).await?
                    }
                    written => written?,
                },
                None => api::create(&self.leases, &owned).await?,
            };
            self.open(written)
        })
    }

    fn open(&self, lease: Lease) -> Result<Entry, LedgerError> {
        let mut ledger = match lease.annotations().get(ANNOTATION).map(|text| Ledger::decode(text)) {
            Some(Ok(ledger)) => ledger,
            Some(Err(Unreadable::Newer(version))) => {
                return Err(LedgerError::Newer { lease: self.to_string(), version });
            }
            // Whoever could spoil the Lease could as well delete it, and a spoilt one must not block repairs.
            Some(Err(Unreadable::Malformed)) | None => Ledger::default(),
        };
        ledger.mark =
            lease.annotations().get(HISTORY).and_then(|text| record::decode(text).ok()).unwrap_or_default();
        ledger.uninstall = lease.annotations().get(UNINSTALL).and_then(|text| record::decode(text).ok());
        let lock = lease.spec.and_then(|spec| {
            let holder = spec.holder_identity.filter(|holder| !holder.is_empty())?;
            Some(Lock { holder: crate::printable(&holder), heartbeat: spec.renew_time?.0 })
        });
        let entry = Entry { ledger, lock, metadata: lease.metadata };
        *self.last_seen.lock().unwrap_or_else(PoisonError::into_inner) = Some(entry.version());
        Ok(entry)
    }
}

impl Entry {
    pub(crate) fn version(&self) -> Version {
        self.metadata.resource_version.clone().map_or(Version::Absent, Version::Stored)
    }
}

impl std::fmt::Display for Store {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
