//! Issuing certificates: for a new etcd, for the webhook itself, and for an hour's access to a member.

use std::time::Duration;

use jiff::Timestamp;
pub use rcgen::Error;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyPair, KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use time::OffsetDateTime;

/// Allows for a peer whose clock is behind ours.
pub(super) const BACKDATE: Duration = Duration::from_hours(1);

/// What a certificate is to say.
pub struct Request<'a> {
    pub common_name: &'a str,
    pub organization: Option<&'a str>,
    /// DNS names and IP addresses. With any, its holder may serve.
    pub hosts: Vec<String>,
    pub for_clients: bool,
    pub now: Timestamp,
    pub lifetime: Duration,
}

/// A certificate and its key.
pub struct Issued {
    pub certificate: rcgen::Certificate,
    pub key: KeyPair,
}

/// A CA, with its key.
pub struct Signer(pub(super) Issuer<'static, KeyPair>);

impl<'a> Request<'a> {
    /// For a client, from now on.
    pub fn new(common_name: &'a str, lifetime: Duration) -> Self {
        let now = Timestamp::now();
        Self { common_name, organization: None, hosts: Vec::new(), for_clients: true, now, lifetime }
    }

    fn params(&self) -> Result<CertificateParams, Error> {
        let mut params = CertificateParams::new(self.hosts.clone())?;
        params.distinguished_name = DistinguishedName::new();
        if let Some(organization) = self.organization {
            params.distinguished_name.push(DnType::OrganizationName, organization);
        }
        params.distinguished_name.push(DnType::CommonName, self.common_name);
        let now = OffsetDateTime::from_unix_timestamp(self.now.as_second()).map_err(|_| Error::Time)?;
        (params.not_before, params.not_after) = (now - BACKDATE, now + self.lifetime);
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        Ok(params)
    }
}

impl Signer {
    /// A new CA that can sign no other, and its certificate.
    pub fn generate(request: &Request) -> Result<(Self, rcgen::Certificate), Error> {
        let mut params = request.params()?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages.push(KeyUsagePurpose::KeyCertSign);
        let key = new_key()?;
        let certificate = params.self_signed(&key)?;
        Ok((Self(Issuer::new(params, key)), certificate))
    }

    pub fn from_pem(certificate: &str, key: &str) -> Result<Self, Error> {
        Issuer::from_ca_cert_pem(certificate, KeyPair::from_pem(key)?).map(Self)
    }

    pub(super) fn from_der(certificate: &CertificateDer, key: &PrivateKeyDer) -> Result<Self, Error> {
        Issuer::from_ca_cert_der(certificate, KeyPair::try_from(key)?).map(Self)
    }

    pub fn key(&self) -> &KeyPair {
        self.0.key()
    }

    pub fn issue(&self, request: &Request) -> Result<Issued, Error> {
        let mut params = request.params()?;
        let serves = (!request.hosts.is_empty()).then_some(ExtendedKeyUsagePurpose::ServerAuth);
        let calls = request.for_clients.then_some(ExtendedKeyUsagePurpose::ClientAuth);
        params.extended_key_usages = serves.into_iter().chain(calls).collect();
        params.use_authority_key_identifier_extension = true;
        let key = new_key()?;
        Ok(Issued { certificate: params.signed_by(&key, &self.0)?, key })
    }
}

/// rcgen's default is P-384, whose signatures are many times dearer for an API server or a member to check.
fn new_key() -> Result<KeyPair, Error> {
    KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_is_on_p256() {
        let request = Request::new("etcd", Duration::from_hours(1));
        let (signer, _) = Signer::generate(&request).unwrap();
        let issued = signer.issue(&request).unwrap();
        assert_eq!([signer.key(), &issued.key].map(KeyPair::algorithm), [&PKCS_ECDSA_P256_SHA256; 2]);
    }
}
