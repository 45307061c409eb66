//! A certificate with its key, and the authority that vouches for it.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use etcd_guard_shared::credentials::issue::{Issued, Request, Signer};
use jiff::Timestamp;
use rustls::{
    RootCertStore,
    client::{WebPkiServerVerifier, danger::ServerCertVerifier},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    sign::CertifiedKey,
};

use super::provider;

/// A certificate chain and its key, in PEM, that match and were in date when parsed.
#[derive(Clone)]
pub(super) struct Pair {
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
    pub certified: Arc<CertifiedKey>,
    pub expires: Timestamp,
}

impl PartialEq for Pair {
    fn eq(&self, other: &Self) -> bool {
        self.certificate == other.certificate
    }
}

impl Pair {
    pub(super) fn parse(certificate: Vec<u8>, key: Vec<u8>, now: Timestamp) -> anyhow::Result<Self> {
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&certificate).collect();
        let chain = chain.context("the certificate is not valid PEM")?;
        let leaf = chain.first().context("there is no certificate in PEM form")?;
        let (_, leaf) = x509_parser::parse_x509_certificate(leaf).context("the certificate is not X.509")?;
        let expires = Timestamp::from_second(leaf.validity().not_after.timestamp()).unwrap_or(Timestamp::MAX);
        ensure!(now < expires, "the certificate expired at {expires}");

        let private = PrivateKeyDer::from_pem_slice(&key).context("there is no private key in PEM form")?;
        let certified = CertifiedKey::from_der(chain, private, &provider())
            .context("the key does not fit the certificate")?;
        Ok(Self { certificate, key, certified: Arc::new(certified), expires })
    }

    /// Every pair gets an authority of its own, whose key is dropped here, so it can sign nothing else.
    pub(super) fn issue(
        name: &ServerName<'_>,
        now: Timestamp,
        lifetime: Duration,
    ) -> anyhow::Result<(Authority, Self)> {
        let common_name = format!("etcd-guard CA {}", now.as_millisecond());
        let (signer, authority) = Signer::generate(&Request { now, ..Request::new(&common_name, lifetime) })?;
        let hosts = vec![name.to_str().into_owned()];
        let request = Request { hosts, for_clients: false, now, ..Request::new("etcd-guard", lifetime) };
        let Issued { certificate, key } = signer.issue(&request)?;
        let pair = Self::parse(certificate.pem().into_bytes(), key.serialize_pem().into_bytes(), now)?;
        Ok((Authority(authority.der().clone()), pair))
    }
}

#[derive(Clone, PartialEq)]
pub(super) struct Authority(CertificateDer<'static>);

impl Authority {
    /// Skips whatever is not a certificate.
    pub(super) fn parse_bundle(bundle: &[u8]) -> Vec<Self> {
        let certificates = CertificateDer::pem_slice_iter(bundle).filter_map(Result::ok);
        certificates.filter(|der| x509_parser::parse_x509_certificate(der).is_ok()).map(Self).collect()
    }

    pub(super) fn bundle(authorities: &[Self]) -> Vec<u8> {
        let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        let encode =
            |Self(der): &Self| pem::encode_config(&pem::Pem::new("CERTIFICATE", der.to_vec()), config);
        authorities.iter().map(encode).collect::<String>().into_bytes()
    }

    /// Whether a caller that trusts this authority would accept `pair` for `name`.
    pub(super) fn vouches_for(&self, pair: &Pair, name: &ServerName<'_>, now: Timestamp) -> bool {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates([self.0.clone()]);
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider()).build();
        let (Ok(verifier), [leaf, intermediates @ ..]) = (verifier, pair.certified.cert.as_slice()) else {
            return false;
        };
        let now = UnixTime::since_unix_epoch(now.as_duration().unsigned_abs());
        verifier.verify_server_cert(leaf, intermediates, name, &[], now).is_ok()
    }
}
