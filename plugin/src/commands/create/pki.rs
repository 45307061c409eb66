//! A private CA and the certificates under it. Wildcards cover members that join later.

use std::collections::BTreeMap;
use std::time::Duration;

use etcd_guard_shared::credentials::issue::{Error, Issued, Request, Signer};

use super::spec::Spec;

/// Peers let in no other name, so a client's certificate cannot speak raft.
pub(super) const PEER_NAME: &str = "etcd-peer";

const CA_LIFETIME: Duration = Duration::from_hours(10 * 365 * 24);
const LIFETIME: Duration = Duration::from_hours(5 * 365 * 24);

/// A Secret's keys, and the PEM under each.
pub(super) type Files = BTreeMap<&'static str, String>;

/// Whose certificate a Secret holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Holder {
    Authority,
    Server,
    Peer,
    Client,
}

pub(super) struct Authority {
    certificate: String,
    signer: Signer,
}

impl Holder {
    pub(super) fn secret(self, spec: &Spec) -> String {
        let suffix = match self {
            Self::Authority => "ca",
            Self::Server => "server-tls",
            Self::Peer => "peer-tls",
            Self::Client => "client-tls",
        };
        spec.shape.tls_secret.clone().unwrap_or_else(|| format!("{}-{suffix}", spec.name()))
    }
}

impl Authority {
    pub(super) fn generate(spec: &Spec) -> Result<Self, Error> {
        let (signer, certificate) =
            Signer::generate(&Request::new(&format!("{} CA", spec.name()), CA_LIFETIME))?;
        Ok(Self { certificate: certificate.pem(), signer })
    }

    pub(super) fn from_pem(certificate: &str, key: &str) -> Result<Self, Error> {
        Ok(Self { certificate: certificate.to_owned(), signer: Signer::from_pem(certificate, key)? })
    }

    pub(super) fn files(&self, holder: Holder, spec: &Spec) -> Result<Files, Error> {
        let members = || names(spec, &format!("*.{}", spec.peer_service()));
        let mut files = Files::from([("ca.crt", self.certificate.clone())]);
        let (certificate, key) = match holder {
            Holder::Authority => (self.certificate.clone(), self.signer.key().serialize_pem()),
            Holder::Server => {
                let loopback = ["localhost", "127.0.0.1", "::1"].map(str::to_owned);
                let service = names(spec, spec.name()).chain([spec.name().to_owned()]);
                self.issue("etcd-server", members().chain(service).chain(loopback).collect())?
            }
            Holder::Peer => {
                // etcd checks the names in a calling peer's certificate by reverse DNS, which lags behind a new
                // Pod. So peers call each other with one that has none.
                let (certificate, key) = self.issue(PEER_NAME, Vec::new())?;
                files.extend([("dial.crt", certificate), ("dial.key", key)]);
                self.issue(PEER_NAME, members().collect())?
            }
            // If authentication is turned on later, etcd takes this name for the user's.
            Holder::Client => self.issue("root", Vec::new())?,
        };
        files.extend([("tls.crt", certificate), ("tls.key", key)]);
        Ok(files)
    }

    /// A certificate and its key. All may act as clients, because etcd's HTTP gateway dials etcd with the server's.
    fn issue(&self, common_name: &str, hosts: Vec<String>) -> Result<(String, String), Error> {
        let Issued { certificate, key } =
            self.signer.issue(&Request { hosts, ..Request::new(common_name, LIFETIME) })?;
        Ok((certificate.pem(), key.serialize_pem()))
    }
}

/// The ways to write a Service's name from any namespace.
fn names(spec: &Spec, service: &str) -> impl Iterator<Item = String> + use<> {
    let namespace = &spec.namespace;
    [spec.host(service), format!("{service}.{namespace}.svc"), format!("{service}.{namespace}")].into_iter()
}

#[cfg(test)]
mod tests {
    use etcd_guard_shared::credentials::CertificateFacts;
    use rustls::pki_types::CertificateDer;
    use rustls::pki_types::pem::PemObject;

    use super::*;

    fn facts(holder: Holder, file: &str) -> CertificateFacts {
        let spec = Spec::parse("fresh --cluster-domain corp.test").unwrap();
        let files = Authority::generate(&spec).unwrap().files(holder, &spec).unwrap();
        CertificateFacts::parse(&CertificateDer::from_pem_slice(files[file].as_bytes()).unwrap()).unwrap()
    }

    #[test]
    fn certificates_cover_later_members_the_service_and_loopback() {
        let (server, later) = (facts(Holder::Server, "tls.crt"), "fresh-8.fresh-peers.db.svc.corp.test");
        for host in [later, "fresh", "fresh.db.svc", "fresh.db.svc.corp.test", "localhost", "127.0.0.1"] {
            assert!(server.covers(host), "{host} is not among {:?}", server.names);
        }
        assert!(facts(Holder::Peer, "tls.crt").covers(later));
    }

    #[test]
    fn only_peers_bear_the_name_that_peers_admit() {
        let dial = facts(Holder::Peer, "dial.crt");
        assert_eq!((dial.subject.as_str(), dial.names.len()), ("CN=etcd-peer", 0));
        assert_eq!(facts(Holder::Client, "tls.crt").subject, "CN=root");
    }
}
