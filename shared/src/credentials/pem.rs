//! PEM files as people save them.

use std::sync::{Arc, LazyLock};

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::certificate::Certificate;
use crate::text;

const MAX_BYTES: usize = 1 << 20;
/// Room for a bundle of every public CA.
const MAX_CERTIFICATES: usize = 512;

pub(super) static PROVIDER: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| Arc::new(rustls::crypto::aws_lc_rs::default_provider()));

/// Why certificates or a key cannot be used. Never quotes the input.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PemError {
    #[error("the {0} file holds no certificate: it must be PEM, with a BEGIN CERTIFICATE line")]
    NoCertificate(&'static str),
    #[error("the key file holds no private key: it must be PEM, in PKCS#1, PKCS#8 or SEC1 form")]
    NoKey,
    #[error("the {0} file is damaged or cut short: save it again")]
    Damaged(&'static str),
    #[error("the {0} file is too large: the limits are 1 MiB and {MAX_CERTIFICATES} certificates")]
    TooLarge(&'static str),
    #[error("the private key is encrypted: decrypt it first, with `openssl pkey`")]
    EncryptedKey,
    #[error(
        "the private key is damaged or of an unsupported kind: use RSA of 2048 bits or more, ECDSA or Ed25519"
    )]
    UnsupportedKey,
    #[error("the private key does not belong to the certificate: check that the two files are a pair")]
    KeyMismatch,
    #[error("this system trusts no certificate authority: name etcd's CA certificate")]
    NoSystemRoots,
    #[error("cannot sign a client certificate with this CA: {0}")]
    CannotMint(String),
    #[error("cannot set up TLS: {0}")]
    Setup(String),
}

/// At least one certificate. `role` names the file in errors.
pub(super) fn certificates(pem: &[u8], role: &'static str) -> Result<Vec<Certificate>, PemError> {
    let text = tidy(pem, role)?;
    let mut certificates = Vec::new();
    for der in CertificateDer::pem_slice_iter(text.as_bytes()) {
        if certificates.len() == MAX_CERTIFICATES {
            return Err(PemError::TooLarge(role));
        }
        certificates.push(der.ok().and_then(Certificate::parse).ok_or(PemError::Damaged(role))?);
    }
    if certificates.is_empty() { Err(PemError::NoCertificate(role)) } else { Ok(certificates) }
}

/// A private key that can sign.
#[derive(Clone)]
pub(super) struct Key {
    pub(super) der: Arc<PrivateKeyDer<'static>>,
    pub(super) signer: Arc<dyn rustls::sign::SigningKey>,
    public: Vec<u8>,
}

impl Key {
    /// The first private key in the file.
    pub(super) fn from_pem(pem: &[u8]) -> Result<Self, PemError> {
        let text = tidy(pem, "key")?;
        if text.contains("BEGIN ENCRYPTED PRIVATE KEY") || text.contains("Proc-Type: 4,ENCRYPTED") {
            return Err(PemError::EncryptedKey);
        }
        let der = PrivateKeyDer::pem_slice_iter(text.as_bytes()).next().ok_or(PemError::NoKey)?;
        let der = der.map_err(|_| PemError::Damaged("key"))?;
        // Go tries every form whatever the label says, so wrongly labelled keys work in etcd.
        Self::from_der(PrivateKeyDer::try_from(der.secret_der().to_vec()).unwrap_or(der))
    }

    pub(super) fn from_der(der: PrivateKeyDer<'static>) -> Result<Self, PemError> {
        let signer = PROVIDER.key_provider.load_private_key(der.clone_key());
        let signer = signer.map_err(|_| PemError::UnsupportedKey)?;
        let public = signer.public_key().ok_or(PemError::UnsupportedKey)?.to_vec();
        Ok(Self { der: Arc::new(der), signer, public })
    }

    pub(super) fn belongs_to(&self, certificate: &Certificate) -> bool {
        self.public == certificate.public_key
    }
}

/// Drops indentation and carriage returns, and parts files that were joined with no newline between them.
fn tidy(pem: &[u8], role: &'static str) -> Result<String, PemError> {
    if pem.len() > MAX_BYTES {
        return Err(PemError::TooLarge(role));
    }
    let text = text::decode(pem).replace("-----BEGIN", "\n-----BEGIN");
    Ok(text
        .split(['\r', '\n'])
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .flat_map(|line| [line, "\n"])
        .collect())
}
