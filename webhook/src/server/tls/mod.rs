//! The serving certificate: read from a directory, or issued by the webhook itself. Either way it is
//! swapped without a restart, and only for one that works.

mod directory;
mod manager;
mod pair;
mod store;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum_server::tls_rustls::RustlsConfig;
use rustls::{
    ServerConfig,
    crypto::{CryptoProvider, aws_lc_rs},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use tracing::{info, warn};

use self::pair::Pair;
pub(crate) use self::{directory::Directory, manager::Manager, store::Policy};
use crate::report::metrics::Metrics;

fn provider() -> Arc<CryptoProvider> {
    CryptoProvider::get_default().cloned().unwrap_or_else(|| Arc::new(aws_lc_rs::default_provider()))
}

/// What the next handshake will present.
pub(crate) struct Serving {
    state: Mutex<State>,
    metrics: Arc<Metrics>,
}

#[derive(Default)]
struct State {
    pair: Option<Pair>,
    last_error: String,
}

impl Serving {
    pub(crate) fn new(metrics: Arc<Metrics>) -> Self {
        Self { state: Mutex::default(), metrics }
    }

    pub(crate) fn config(self: &Arc<Self>) -> Result<RustlsConfig, rustls::Error> {
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(self.clone());
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(RustlsConfig::from_config(Arc::new(config)))
    }

    pub(crate) fn has_certificate(&self) -> bool {
        self.state().pair.is_some()
    }

    fn is(&self, certificate: &[u8], key: &[u8]) -> bool {
        self.state().pair.as_ref().is_some_and(|pair| pair.certificate == certificate && pair.key == key)
    }

    fn set(&self, pair: &Pair) {
        if !self.is(&pair.certificate, &pair.key) {
            info!(expires = %pair.expires, "serving a new certificate");
            self.metrics.certificate_expiry.set(pair.expires.as_second());
            self.state().pair = Some(pair.clone());
        }
    }

    /// Counts every failure, and logs one that repeats only once.
    fn report(&self, result: anyhow::Result<()>) {
        let error = result.err().map(|error| format!("{error:#}")).unwrap_or_default();
        let previous = std::mem::replace(&mut self.state().last_error, error.clone());
        if !error.is_empty() {
            self.metrics.certificate_errors.inc();
            if error != previous {
                warn!(error, "cannot update the certificate; will keep trying");
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ResolvesServerCert for Serving {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.state().pair.as_ref().map(|pair| pair.certified.clone())
    }
}

impl std::fmt::Debug for Serving {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Serving").finish_non_exhaustive()
    }
}
