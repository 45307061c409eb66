//! A certificate with its key, and the authority that vouches for it.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use rustls::{
    RootCertStore,
    client::{WebPkiServerVerifier, danger::ServerCertVerifier},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    sign::CertifiedKey,
};
use time::OffsetDateTime;

use super::provider;

/// Allows for an API server whose clock is behind ours.
const BACKDATE: Duration = Duration::from_hours(1);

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
        let start = OffsetDateTime::from_unix_timestamp(now.as_second())?;
        let params = |names: Vec<String>, common_name: String| {
            CertificateParams::new(names).map(|mut params| {
                params.distinguished_name.push(DnType::CommonName, common_name);
                (params.not_before, params.not_after) = (start - BACKDATE, start + lifetime);
                params
            })
        };

        let mut authority = params(Vec::new(), format!("etcd-guard CA {}", now.as_millisecond()))?;
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

        let mut leaf = params(vec![name.to_str().into_owned()], "etcd-guard".into())?;
        leaf.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        leaf.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let leaf = leaf.signed_by(&key, &authority)?;

        let pair = Self::parse(leaf.pem().into_bytes(), key.serialize_pem().into_bytes(), now)?;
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
