//! What it takes to be let into an etcd member, found from what is already in Kubernetes.

mod certificate;
mod discover;
mod inventory;
#[doc(hidden)]
pub mod issue;
mod login;
mod mounted;
mod pem;
#[doc(hidden)]
pub mod renew;
#[cfg(test)]
mod tests;
mod tls;
mod verifier;

use std::fmt;

pub use certificate::CertificateFacts;
pub use login::Login;
pub use mounted::{CertificateRole, MountedCertificate};
pub(crate) use mounted::{broken_peer_chain, mounted_certificates};
pub use pem::PemError;
pub use tls::Tls;

/// The default is plain HTTP with no login.
#[derive(Clone)]
pub struct Credentials {
    pub tls: Option<Tls>,
    pub login: Option<Login>,
    /// Where they came from, for people to read. Never holds a secret.
    pub source: String,
}

impl Default for Credentials {
    fn default() -> Self {
        Self { tls: None, login: None, source: "none".to_owned() }
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").field("source", &self.source).finish_non_exhaustive()
    }
}
