//! What an X.509 certificate says.

use std::net::IpAddr;

use jiff::Timestamp;
use rustls::pki_types::CertificateDer;
use x509_parser::oid_registry::{
    OID_PKCS1_SHA256WITHRSA, OID_PKCS1_SHA384WITHRSA, OID_PKCS1_SHA512WITHRSA, OID_SIG_ECDSA_WITH_SHA256,
    OID_SIG_ECDSA_WITH_SHA384, OID_SIG_ED25519,
};
use x509_parser::prelude::{GeneralName, X509Certificate};

use crate::printable;

/// Bounds the signatures checked for one certificate.
const MAX_DEPTH: usize = 4;
const MAX_NAMESAKES: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CertificateFacts {
    /// Such as `O=system:masters, CN=admin`, with control characters escaped.
    pub subject: String,
    pub not_before: Timestamp,
    pub not_after: Timestamp,
    /// The DNS names, wildcards among them, and the IP addresses that it is valid for.
    pub names: Vec<String>,
}

impl CertificateFacts {
    pub fn parse(der: &[u8]) -> Option<Self> {
        Self::of(&x509(der)?)
    }

    fn of(certificate: &X509Certificate<'_>) -> Option<Self> {
        let alternatives = certificate.subject_alternative_name().ok().flatten();
        let names = alternatives.iter().flat_map(|extension| &extension.value.general_names);
        let names = names.filter_map(|name| match name {
            GeneralName::DNSName(name) => Some(printable(name)),
            GeneralName::IPAddress(bytes) => {
                let v4 = <[u8; 4]>::try_from(*bytes).map(IpAddr::from);
                Some(v4.or_else(|_| <[u8; 16]>::try_from(*bytes).map(IpAddr::from)).ok()?.to_string())
            }
            _ => None,
        });
        let validity = certificate.validity();
        Some(Self {
            subject: printable(&certificate.subject().to_string()),
            not_before: Timestamp::from_second(validity.not_before.timestamp()).ok()?,
            // "Never" is written as the last second of 9999, which is just past what a Timestamp holds.
            not_after: Timestamp::from_second(validity.not_after.timestamp()).unwrap_or(Timestamp::MAX),
            names: names.collect(),
        })
    }

    /// Whether it is valid for a DNS name or an IP address. As in etcd, the common name does not count.
    pub fn covers(&self, host: &str) -> bool {
        let host = host.trim_matches(['[', ']']).trim_end_matches('.');
        if let Ok(address) = host.parse::<IpAddr>() {
            return self.names.contains(&address.to_string());
        }
        self.names.iter().any(|name| match (name.strip_prefix("*."), host.split_once('.')) {
            (Some(domain), Some((_, parent))) => domain.eq_ignore_ascii_case(parent),
            _ => name.eq_ignore_ascii_case(host),
        })
    }

    pub(super) fn is_valid_at(&self, time: Timestamp) -> bool {
        (self.not_before..=self.not_after).contains(&time)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Certificate {
    pub(super) der: CertificateDer<'static>,
    pub(super) facts: CertificateFacts,
    pub(super) public_key: Vec<u8>,
    pub(super) is_ca: bool,
    pub(super) for_clients: bool,
    pub(super) for_servers: bool,
    /// With auth on, etcd takes the common name as the user.
    pub(super) is_root_user: bool,
    subject: Vec<u8>,
    issuer: Vec<u8>,
}

impl Certificate {
    pub(super) fn parse(der: CertificateDer<'static>) -> Option<Self> {
        let parsed = x509(&der)?;
        // A certificate that names no usage has them all.
        let usage = parsed.extended_key_usage().ok()?.map(|extension| extension.value);
        Some(Self {
            facts: CertificateFacts::of(&parsed)?,
            public_key: parsed.public_key().raw.to_vec(),
            is_ca: parsed.is_ca(),
            for_clients: usage.is_none_or(|usage| usage.any || usage.client_auth),
            for_servers: usage.is_none_or(|usage| usage.any || usage.server_auth),
            is_root_user: parsed.subject().iter_common_name().any(|name| name.as_str() == Ok("root")),
            subject: parsed.subject().as_raw().to_vec(),
            issuer: parsed.issuer().as_raw().to_vec(),
            der: der.clone(),
        })
    }

    /// Whether it is signed in a way that we can check, so that a failed check means something.
    pub(super) fn can_be_verified(&self) -> bool {
        let known = [
            OID_PKCS1_SHA256WITHRSA,
            OID_PKCS1_SHA384WITHRSA,
            OID_PKCS1_SHA512WITHRSA,
            OID_SIG_ECDSA_WITH_SHA256,
            OID_SIG_ECDSA_WITH_SHA384,
            OID_SIG_ED25519,
        ];
        x509(&self.der).is_some_and(|own| known.contains(&own.signature_algorithm.algorithm))
    }

    /// rcgen panics on an issuer whose name has an empty part.
    pub(super) fn can_sign(&self) -> bool {
        x509(&self.der).is_some_and(|ca| ca.subject().iter().all(|part| part.iter().next().is_some()))
    }

    fn issuer_among<'a>(&self, others: &'a [Certificate]) -> Option<&'a Certificate> {
        let mut namesakes = others.iter().filter(|other| other.subject == self.issuer).take(MAX_NAMESAKES);
        namesakes.find(|other| match (x509(&self.der), x509(&other.der)) {
            (Some(own), Some(other)) => own.verify_signature(Some(other.public_key())).is_ok(),
            _ => false,
        })
    }
}

/// The one of `authorities` that vouches for the first certificate of `chain`.
///
/// This only chooses among credentials. The handshake does the verifying.
pub(super) fn authority_of<'a>(
    chain: &[Certificate],
    authorities: &'a [Certificate],
) -> Option<&'a Certificate> {
    let mut current = chain.first()?;
    for _ in 0..MAX_DEPTH {
        let itself = authorities.iter().find(|authority| authority.der == current.der);
        if let Some(authority) = itself.or_else(|| current.issuer_among(authorities)) {
            return Some(authority);
        }
        current = current.issuer_among(chain)?;
    }
    None
}

pub(super) fn x509(der: &[u8]) -> Option<X509Certificate<'_>> {
    x509_parser::parse_x509_certificate(der).ok().map(|(_, certificate)| certificate)
}
