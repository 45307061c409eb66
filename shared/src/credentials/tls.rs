//! Whom to trust, and which certificate to show.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use rustls::ClientConfig;
use rustls::client::ResolvesClientCert;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::{ServerName, UnixTime};
use rustls::sign::{CertifiedKey, SingleCertAndKey};

use super::certificate::{Certificate, CertificateFacts, authority_of, x509};
use super::issue::{self, Issued, Request, Signer};
use super::pem::{self, Key, PROVIDER, PemError};
use super::verifier::{AnyName, Trust};

const MINTED_LIFETIME: Duration = Duration::from_hours(1);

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

    /// The certificate that it shows.
    #[doc(hidden)]
    pub fn own_certificate(&self) -> Option<CertificateFacts> {
        CertificateFacts::parse(self.identity.as_ref()?.cert.first()?)
    }

    /// For a client of the API server. Unlike rustls's own way, it takes X.509 v1, as Go does.
    #[doc(hidden)]
    pub fn client_identity(certificate: &[u8], key: &[u8]) -> Result<Arc<dyn ResolvesClientCert>, PemError> {
        let identity = Identity::new(pem::certificates(certificate, "certificate")?, Key::from_pem(key)?)?;
        Ok(Arc::new(SingleCertAndKey::from(identity.certified())))
    }

    /// Why a member could not use this certificate at both ends of a connection, under the name `host`.
    #[doc(hidden)]
    pub fn check_as_member(&self, host: &str) -> Result<(), String> {
        let (own, chain) =
            self.identity.as_ref().and_then(|it| it.cert.split_first()).ok_or("it has no certificate")?;
        if !Certificate::parse(own.clone()).is_some_and(|it| it.for_servers && it.for_clients) {
            return Err("its certificate is not for both servers and clients".to_owned());
        }
        let name = ServerName::try_from(host).map_err(|error| error.to_string())?;
        let verifier = AnyName::new(self.trust.clone(), &[host.to_owned()]);
        verifier
            .verify_server_cert(own, chain, &name, &[], UnixTime::now())
            .map(drop)
            .map_err(|error| error.to_string())
    }

    /// Whom etcd takes us for, by our certificate.
    #[doc(hidden)]
    pub fn common_name(&self) -> Option<String> {
        let certificate = x509(self.identity.as_ref()?.cert.first()?)?;
        certificate.subject().iter_common_name().next()?.as_str().ok().map(str::to_owned)
    }

    /// Trusts the CA, and shows a fresh certificate for the user `root`, signed by it and good for an hour.
    pub(crate) fn minted(ca_certificate: &[u8], ca_key: &[u8]) -> Result<Self, PemError> {
        let authorities = pem::certificates(ca_certificate, "CA")?;
        let trust = Trust::of(&authorities)?;
        let authority = Identity::new(authorities, Key::from_pem(ca_key)?)?;
        Ok(Self::new(trust, Some(authority.mint()?)))
    }

    pub(super) fn new(trust: Trust, identity: Option<Identity>) -> Self {
        Self { trust: Arc::new(trust), identity: identity.map(Identity::certified) }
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

    fn certified(self) -> Arc<CertifiedKey> {
        Arc::new(CertifiedKey::new(self.chain.into_iter().map(|link| link.der).collect(), self.key.signer))
    }

    /// A client identity, signed by this one.
    pub(super) fn mint(&self) -> Result<Self, PemError> {
        let cannot = |reason: &str| PemError::CannotMint(reason.to_owned());
        let authority = self.chain.first().filter(|own| own.is_ca).ok_or_else(|| cannot("it is not a CA"))?;
        if !authority.can_sign() {
            return Err(cannot("its name is malformed"));
        }
        let Issued { certificate, key } =
            sign_client(authority, &self.key).map_err(|error| cannot(&error.to_string()))?;
        let mut chain: Vec<_> = Certificate::parse(certificate.der().clone()).into_iter().collect();
        if authority_of(&chain, std::slice::from_ref(authority)).is_none() {
            return Err(cannot("its name repeats an attribute"));
        }
        chain.push(authority.clone());
        Ok(Self { chain, key: Key::from_der(key.into())? })
    }
}

fn sign_client(authority: &Certificate, key: &Key) -> Result<Issued, issue::Error> {
    // With auth on, only root may change the member list.
    let request = Request { organization: Some("etcd-guard"), ..Request::new("root", MINTED_LIFETIME) };
    Signer::from_der(&authority.der, &key.der)?.issue(&request)
}
