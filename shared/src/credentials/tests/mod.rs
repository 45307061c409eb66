mod discover;
mod tls;

use std::sync::Arc;

use rcgen::ExtendedKeyUsagePurpose::{self, ClientAuth, ServerAuth};
use rcgen::{BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, Issuer, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConnection, Connection, RootCertStore, ServerConfig, ServerConnection};

use super::pem::PROVIDER;
use super::{CertificateFacts, Tls};

/// A certificate and its key, in PEM.
struct Pair {
    crt: String,
    key: String,
}

fn params(name: &str, hosts: &[&str], usages: &[ExtendedKeyUsagePurpose]) -> CertificateParams {
    let mut params =
        CertificateParams::new(hosts.iter().map(|host| host.to_string()).collect::<Vec<_>>()).unwrap();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.extended_key_usages = usages.to_vec();
    params
}

impl Pair {
    /// All have the same name, so only the signature tells them apart.
    fn authority() -> Self {
        Self::authority_with(KeyPair::generate().unwrap())
    }

    fn authority_with(key: KeyPair) -> Self {
        let mut params = params("ca", &["ca.test"], &[]);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self { crt: params.self_signed(&key).unwrap().pem(), key: key.serialize_pem() }
    }

    fn sign(&self, params: CertificateParams) -> Self {
        let issuer = Issuer::from_ca_cert_pem(&self.crt, KeyPair::from_pem(&self.key).unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        Self { crt: params.signed_by(&key, &issuer).unwrap().pem(), key: key.serialize_pem() }
    }

    fn client(&self, name: &str) -> Self {
        self.sign(params(name, &[], &[ClientAuth]))
    }

    fn server(&self) -> Self {
        self.sign(params("server", &["*.peers.db", "::1"], &[ServerAuth]))
    }

    fn der(&self) -> CertificateDer<'static> {
        CertificateDer::from_pem_slice(self.crt.as_bytes()).unwrap()
    }
}

/// Shakes hands in memory with a server that trusts `clients`. Returns the subject that the server saw.
fn handshake(tls: &Tls, names: &[&str], server: &Pair, clients: &Pair) -> Result<String, rustls::Error> {
    let mut roots = RootCertStore::empty();
    roots.add(clients.der()).unwrap();
    let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), PROVIDER.clone());
    let config = ServerConfig::builder_with_provider(PROVIDER.clone())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(verifier.allow_unauthenticated().build().unwrap())
        .with_single_cert(
            vec![server.der()],
            PrivateKeyDer::from_pem_slice(server.key.as_bytes()).unwrap(),
        )?;
    let mut server = Connection::from(ServerConnection::new(Arc::new(config))?);
    let names: Vec<_> = names.iter().map(|name| name.to_string()).collect();
    let config = tls.client_config(&names, &[b"h2"]).unwrap();
    let mut client = Connection::from(ClientConnection::new(config, "127.0.0.1".try_into().unwrap())?);
    for _ in 0..3 {
        deliver(&mut client, &mut server)?;
        deliver(&mut server, &mut client)?;
    }
    assert!(!client.is_handshaking() && !server.is_handshaking());
    let shown = server.peer_certificates().and_then(|chain| CertificateFacts::parse(&chain[0]));
    Ok(shown.map(|facts| facts.subject).unwrap_or_default())
}

fn deliver(from: &mut Connection, to: &mut Connection) -> Result<(), rustls::Error> {
    let mut bytes = Vec::new();
    while from.wants_write() {
        from.write_tls(&mut bytes).unwrap();
    }
    let mut rest = bytes.as_slice();
    while !rest.is_empty() {
        to.read_tls(&mut rest).unwrap();
        to.process_new_packets()?;
    }
    Ok(())
}
