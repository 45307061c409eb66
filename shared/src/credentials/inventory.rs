//! The certificates and keys in and around one member's Pod.

use std::collections::BTreeSet;

use futures::future::join_all;
use k8s_openapi::api::core::v1::{Container, Pod};

use super::certificate::Certificate;
use super::pem::{self, Key};
use super::tls::Identity;
use crate::spec::{File, Object, Setting, Settings, SourceError, Sources, mounted_objects, read_file};

const MAX_FILES: usize = 64;
const MAX_KEYS: usize = 32;
const MAX_BYTES: usize = 2 << 20;

/// The member whose credentials are sought.
#[derive(Clone, Copy)]
pub(super) struct EtcdContainer<'a> {
    pub(super) pod: &'a Pod,
    pub(super) container: &'a Container,
    pub(super) settings: &'a Settings,
    pub(super) sources: &'a Sources,
}

impl EtcdContainer<'_> {
    pub(super) async fn file(self, path: &str) -> Result<Option<File>, SourceError> {
        read_file(self.pod, self.container, &self.settings.environment, self.sources, path).await
    }

    /// The certificates in the file at `path`, if a readable Secret or ConfigMap provides it.
    pub(super) async fn bundle(self, path: Option<&str>) -> Option<Bundle> {
        let file = self.file(path?).await.ok()??;
        Bundle::parse(&file.object, &file.key, &file.bytes)
    }

    pub(super) async fn bundle_in(self, setting: Setting) -> Option<Bundle> {
        self.bundle(self.settings.get(setting)).await
    }

    /// Whole objects, so also the keys that a volume leaves out, such as a CA's private key.
    pub(super) async fn mounted(self) -> Inventory {
        let mut inventory = Inventory::default();
        inventory.add(self.sources, mounted_objects(self.pod, self.container)).await;
        inventory
    }

    /// The server's certificate and the peer's: those that the settings name, or else the likeliest.
    pub(super) async fn own_certificates(self, mounted: &Inventory) -> (Option<Bundle>, Option<Bundle>) {
        let serving = || {
            let bundles = mounted.bundles.iter().filter(|_| self.settings.opaque);
            bundles.filter(|bundle| bundle.leaf().is_some_and(|c| c.for_servers && !c.facts.names.is_empty()))
        };
        let mut server = self.bundle_in(Setting::CertFile).await;
        if self.settings.get(Setting::CertFile).is_none() {
            let candidates = serving().filter(|bundle| !bundle.says("peer") && !bundle.says("backup"));
            let rank = |b: &&Bundle| (b.says("client"), !b.key.contains("etcd"), !b.says("server"));
            server = candidates.min_by_key(rank).cloned();
        }
        let mut peer = self.bundle_in(Setting::PeerCertFile).await;
        if self.settings.get(Setting::PeerCertFile).is_none() {
            peer = serving().find(|bundle| bundle.says("peer")).cloned();
        }
        (server, peer)
    }
}

/// The certificates under one key of a Secret or ConfigMap.
#[derive(Clone)]
pub(super) struct Bundle {
    pub(super) object: Object,
    pub(super) key: String,
    pub(super) certificates: Vec<Certificate>,
}

impl Bundle {
    fn parse(object: &Object, key: &str, bytes: &[u8]) -> Option<Self> {
        let certificates = pem::certificates(bytes, "certificate").ok()?;
        Some(Self { object: object.clone(), key: key.to_owned(), certificates })
    }

    pub(super) fn source(&self) -> String {
        format!("{}, key {}", self.object, self.key)
    }

    pub(super) fn leaf(&self) -> Option<&Certificate> {
        self.certificates.iter().find(|certificate| !certificate.is_ca)
    }

    /// Whether its key or its object's name has `word` in it.
    pub(super) fn says(&self, word: &str) -> bool {
        self.key.contains(word) || self.object.name().contains(word)
    }
}

#[derive(Default)]
pub(super) struct Inventory {
    pub(super) bundles: Vec<Bundle>,
    keys: Vec<Key>,
    pub(super) read: BTreeSet<Object>,
    pub(super) failures: Vec<SourceError>,
    /// What is wrong with files that look like PEM.
    pub(super) faults: Vec<String>,
    files_parsed: usize,
    bytes_parsed: usize,
}

impl Inventory {
    pub(super) async fn add(&mut self, sources: &Sources, objects: Vec<Object>) {
        let results = join_all(objects.iter().map(|object| sources.get(object))).await;
        for (object, result) in objects.into_iter().zip(results) {
            match result {
                Ok(data) if self.read.insert(object.clone()) => {
                    data.iter().for_each(|(key, bytes)| self.add_file(&object, key, bytes));
                }
                Ok(_) => {}
                Err(error) => self.failures.push(error),
            }
        }
    }

    fn add_file(&mut self, object: &Object, key: &str, bytes: &[u8]) {
        let text = String::from_utf8_lossy(bytes);
        if !text.contains("-----BEGIN") || self.files_parsed >= MAX_FILES || self.bytes_parsed >= MAX_BYTES {
            return;
        }
        self.files_parsed += 1;
        self.bytes_parsed += bytes.len();
        if text.contains("BEGIN CERTIFICATE-") {
            match Bundle::parse(object, key, bytes) {
                Some(bundle) => self.bundles.push(bundle),
                None => self.faults.push(format!("{object}, key {key}: the certificate is damaged")),
            }
        }
        if text.contains("PRIVATE KEY-") && self.keys.len() < MAX_KEYS {
            match Key::from_pem(bytes) {
                Ok(key) => self.keys.push(key),
                Err(error) => self.faults.push(format!("{object}, key {key}: {error}")),
            }
        }
    }

    pub(super) fn authorities(&self) -> Vec<Certificate> {
        let all = self.bundles.iter().flat_map(|bundle| &bundle.certificates);
        all.filter(|certificate| certificate.is_ca).cloned().collect()
    }

    pub(super) fn key_of(&self, certificate: &Certificate) -> Option<&Key> {
        self.keys.iter().find(|key| key.belongs_to(certificate))
    }

    /// Pairs go by public key, since file names follow no rule. A CA's key pairs only with a bundle that has
    /// no leaf.
    pub(super) fn identity(&self, bundle: &Bundle) -> Option<Identity> {
        let key = self.keys.iter().find(|key| match bundle.leaf() {
            Some(leaf) => key.belongs_to(leaf),
            None => bundle.certificates.iter().any(|authority| key.belongs_to(authority)),
        })?;
        Identity::new(bundle.certificates.clone(), key.clone()).ok()
    }
}
