//! Certificates, made on the spot.

use std::time::Duration;

use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};

/// A certificate and its key, as PEM.
#[derive(Clone)]
pub struct Identity {
    pub cert: String,
    pub key: String,
}

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new(name: &str) -> Self {
        let mut params = named(name, &[]);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        Self(CertifiedIssuer::self_signed(params, new_key()).expect("a CA certificate"))
    }

    pub fn cert(&self) -> String {
        self.0.pem()
    }

    pub fn key(&self) -> String {
        self.0.key().serialize_pem()
    }

    pub(crate) fn der(&self) -> Vec<u8> {
        self.0.der().to_vec()
    }

    pub fn server(&self, hosts: &[String]) -> Identity {
        self.issue(named("server", hosts), vec![ServerAuth])
    }

    pub fn client(&self, user: &str) -> Identity {
        self.issue(named(user, &[]), vec![ClientAuth])
    }

    /// Good at both ends of a connection.
    pub fn peer(&self, hosts: &[String]) -> Identity {
        self.issue(named("peer", hosts), vec![ServerAuth, ClientAuth])
    }

    /// As [`Self::peer`], for the year up to `end`.
    pub fn peer_until(&self, hosts: &[String], end: jiff::Timestamp) -> Identity {
        let mut params = named("peer", hosts);
        params.not_after =
            rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(end.as_second().unsigned_abs());
        params.not_before = params.not_after - Duration::from_hours(365 * 24);
        self.issue(params, vec![ServerAuth, ClientAuth])
    }

    fn issue(&self, mut params: CertificateParams, usages: Vec<ExtendedKeyUsagePurpose>) -> Identity {
        params.extended_key_usages = usages;
        let key = new_key();
        Identity {
            cert: params.signed_by(&key, &self.0).expect("a certificate").pem(),
            key: key.serialize_pem(),
        }
    }
}

pub(super) fn new_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).expect("a key")
}

fn named(name: &str, hosts: &[String]) -> CertificateParams {
    let mut params = CertificateParams::new(hosts).expect("valid host names");
    params.distinguished_name.push(DnType::CommonName, name);
    params
}
