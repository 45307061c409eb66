//! Whom to trust, and which certificate to show.

use std::fmt;
use std::sync::Arc;

use rcgen::{
    CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, Issuer, KeyPair, KeyUsagePurpose,
};
use rustls::ClientConfig;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use time::{Duration, OffsetDateTime};

use super::certificate::{Certificate, authority_of, x509};
use super::pem::{self, Key, PROVIDER, PemError};
use super::verifier::{AnyName, Trust};

const MINTED_LIFETIME: Duration = Duration::hours(1);
const CLOCK_SKEW: Duration = Duration::minutes(5);

#[derive(Clone)]
pub struct Tls {
    trust: Arc<Trust>,
    identity: Option<Arc<CertifiedKey>>,
}

impl fmt::Debug for Tls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tls").field("has_identity", &self.identity.is_some()).finish_non_exhaustive()
    }
}

impl Tls {
    /// With no `ca`, the system's authorities are trusted. `identity` is a certificate and its key.
    pub fn from_pem(ca: Option<&[u8]>, identity: Option<(&[u8], &[u8])>) -> Result<Self, PemError> {
        let trust = match ca {
            Some(ca) => Trust::of(&pem::certificates(ca, "CA")?)?,
            None => Trust::system()?,
        };
        let identity = identity
            .map(|(chain, key)| Identity::new(pem::certificates(chain, "certificate")?, Key::from_pem(key)?));
        Ok(Self::new(trust, identity.transpose()?))
    }

    /// Trusts the CA, and shows a fresh certificate for the user `root`, signed by it and good for an hour.
    pub(crate) fn minted(ca_certificate: &[u8], ca_key: &[u8]) -> Result<Self, PemError> {
        let authorities = pem::certificates(ca_certificate, "CA")?;
        let trust = Trust::of(&authorities)?;
        let authority = Identity::new(authorities, Key::from_pem(ca_key)?)?;
        Ok(Self::new(trust, Some(authority.mint()?)))
    }

    pub(super) fn new(trust: Trust, identity: Option<Identity>) -> Self {
        let identity = identity.map(|Identity { chain, key }| {
            Arc::new(CertifiedKey::new(chain.into_iter().map(|link| link.der).collect(), key.signer))
        });
        Self { trust: Arc::new(trust), identity }
    }

    /// Always verifies the server's chain, and accepts a certificate that is valid for any of `names`,
    /// whatever name the connection is made under.
    pub(crate) fn client_config(
        &self,
        names: &[String],
        alpn: &[&[u8]],
    ) -> Result<Arc<ClientConfig>, PemError> {
        let builder = ClientConfig::builder_with_provider(PROVIDER.clone())
            .with_safe_default_protocol_versions()
            .map_err(|error| PemError::Setup(error.to_string()))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(AnyName::new(self.trust.clone(), names)));
        let mut config = match &self.identity {
            Some(identity) => {
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity.clone())))
            }
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = alpn.iter().map(|protocol| protocol.to_vec()).collect();
        Ok(Arc::new(config))
    }
}

/// A key, and a chain that starts with the key's own certificate.
#[derive(Clone)]
pub(super) struct Identity {
    pub(super) chain: Vec<Certificate>,
    key: Key,
}

impl Identity {
    /// The certificates may come in any order.
    pub(super) fn new(mut chain: Vec<Certificate>, key: Key) -> Result<Self, PemError> {
        let own = chain.iter().position(|certificate| key.belongs_to(certificate));
        let own = chain.remove(own.ok_or(PemError::KeyMismatch)?);
        chain.insert(0, own);
        Ok(Self { chain, key })
    }

    /// A client identity, signed by this one.
    pub(super) fn mint(&self) -> Result<Self, PemError> {
        let cannot = |reason: &str| PemError::CannotMint(reason.to_owned());
        let authority = self.chain.first().filter(|own| own.is_ca).ok_or_else(|| cannot("it is not a CA"))?;
        // rcgen panics on a name with an empty part.
        if x509(&authority.der).is_none_or(|ca| ca.subject().iter().any(|part| part.iter().next().is_none()))
        {
            return Err(cannot("its name is malformed"));
        }
        let (certificate, key) =
            sign_client(authority, &self.key).map_err(|error| cannot(&error.to_string()))?;
        let mut chain: Vec<_> = Certificate::parse(certificate.der().clone()).into_iter().collect();
        if authority_of(&chain, std::slice::from_ref(authority)).is_none() {
            return Err(cannot("its name repeats an attribute"));
        }
        chain.push(authority.clone());
        Ok(Self { chain, key: Key::from_der(key.into())? })
    }
}

fn sign_client(authority: &Certificate, key: &Key) -> Result<(rcgen::Certificate, KeyPair), rcgen::Error> {
    let issuer = Issuer::from_ca_cert_der(&authority.der, KeyPair::try_from(&*key.der)?)?;
    let now = OffsetDateTime::now_utc();
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::OrganizationName, "etcd-guard");
    // With auth on, only root may change the member list.
    params.distinguished_name.push(DnType::CommonName, "root");
    params.not_before = now - CLOCK_SKEW;
    params.not_after = now + MINTED_LIFETIME;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
    let key = KeyPair::generate()?;
    Ok((params.signed_by(&key, &issuer)?, key))
}
