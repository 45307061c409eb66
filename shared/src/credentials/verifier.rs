//! Verifying a member that is dialled by an address which its certificate may lack.

use std::sync::Arc;

use jiff::Timestamp;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::certificate::{Certificate, CertificateFacts};
use super::pem::{PROVIDER, PemError};

#[derive(Debug)]
pub(super) struct Trust {
    roots: RootCertStore,
    /// As in etcd's own clients, a trusted certificate is its own chain. Self-signed servers rely on it.
    certificates: Vec<Certificate>,
}

impl Trust {
    pub(super) fn of(certificates: &[Certificate]) -> Result<Self, PemError> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.iter().map(|certificate| certificate.der.clone()));
        if roots.is_empty() {
            return Err(PemError::Damaged("CA"));
        }
        Ok(Self { roots, certificates: certificates.to_vec() })
    }

    pub(super) fn system() -> Result<Self, PemError> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        if roots.is_empty() {
            return Err(PemError::NoSystemRoots);
        }
        Ok(Self { roots, certificates: Vec::new() })
    }

    fn holds(&self, server: &CertificateDer<'_>, now: UnixTime) -> bool {
        let now = i64::try_from(now.as_secs()).ok().and_then(|now| Timestamp::from_second(now).ok());
        self.certificates.iter().any(|trusted| {
            trusted.der == *server
                && trusted.for_servers
                && now.is_some_and(|now| trusted.facts.is_valid_at(now))
        })
    }
}

#[derive(Debug)]
pub(super) struct AnyName {
    trust: Arc<Trust>,
    names: Vec<ServerName<'static>>,
}

impl AnyName {
    pub(super) fn new(trust: Arc<Trust>, names: &[String]) -> Self {
        let names = names.iter().filter_map(|name| name.trim_matches(['[', ']']).to_owned().try_into().ok());
        Self { trust, names: names.collect() }
    }

    fn mismatch(&self, server: &CertificateDer<'_>) -> Error {
        let tried: Vec<_> = self.names.iter().map(ServerName::to_str).collect();
        let mut valid = CertificateFacts::parse(server).map(|facts| facts.names).unwrap_or_default();
        valid.truncate(16);
        Error::General(format!(
            "the server's certificate is valid for [{}], and for none of the names tried: [{}]",
            valid.join(", "),
            tried.join(", ")
        ))
    }
}

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        server: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _dialled: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parsed = ParsedCertificate::try_from(server)?;
        if !self.trust.holds(server, now) {
            let algorithms = PROVIDER.signature_verification_algorithms.all;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &self.trust.roots,
                intermediates,
                now,
                algorithms,
            )?;
        }
        if self.names.iter().any(|name| verify_server_name(&parsed, name).is_ok()) {
            Ok(ServerCertVerified::assertion())
        } else {
            Err(self.mismatch(server))
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        server: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, server, signature, &PROVIDER.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        server: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, server, signature, &PROVIDER.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        PROVIDER.signature_verification_algorithms.supported_schemes()
    }
}
