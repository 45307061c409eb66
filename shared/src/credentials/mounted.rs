//! The certificates that a member runs with.

use std::fmt;

use k8s_openapi::api::core::v1::{Container, Pod};

use super::certificate::{Certificate, CertificateFacts, authority_of};
use super::inventory::{Bundle, EtcdContainer, Inventory};
use crate::spec::{Setting, Settings, Sources};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CertificateRole {
    Server,
    Peer,
    Ca,
}

impl fmt::Display for CertificateRole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Server => "server",
            Self::Peer => "peer",
            Self::Ca => "CA",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MountedCertificate {
    pub role: CertificateRole,
    /// Such as `Secret etcd-certs, key server.crt`.
    pub source: String,
    pub facts: CertificateFacts,
}

/// The member's server and peer certificates and their authorities, as far as Secrets and ConfigMaps show.
pub(crate) async fn mounted_certificates(
    pod: &Pod,
    container: &Container,
    settings: &Settings,
    sources: &Sources,
) -> Vec<MountedCertificate> {
    let member = EtcdContainer { pod, container, settings, sources };
    let mounted = if settings.opaque { member.mounted().await } else { Inventory::default() };
    let (server, peer) = member.own_certificates(&mounted).await;
    let mut found = Vec::new();
    let mut add = |role, bundle: &Bundle, certificate: &Certificate| {
        let entry = MountedCertificate { role, source: bundle.source(), facts: certificate.facts.clone() };
        if !found.contains(&entry) {
            found.push(entry);
        }
    };
    for (role, own, trusted) in [
        (CertificateRole::Server, server, Setting::TrustedCaFile),
        (CertificateRole::Peer, peer, Setting::PeerTrustedCaFile),
    ] {
        let Some(own) = own else { continue };
        let Some(certificate) = own.leaf().or(own.certificates.first()) else { continue };
        add(role, &own, certificate);

        // A bundle may keep a retired CA, whose expiry harms nobody.
        let trusted = member.bundle_in(trusted).await;
        let mut bundles = trusted.iter().chain(&mounted.bundles).filter(|bundle| bundle.leaf().is_none());
        let issuer =
            bundles.find_map(|bundle| Some((bundle, authority_of(&own.certificates, &bundle.certificates)?)));
        let newest = || {
            let bundle = trusted.as_ref()?;
            Some((bundle, bundle.certificates.iter().max_by_key(|ca| ca.facts.not_after)?))
        };
        if let Some((bundle, authority)) = issuer.or_else(newest) {
            add(CertificateRole::Ca, bundle, authority);
        }
    }
    found
}

/// Says so if the member's peer certificate is not signed by any CA that it trusts for its peers.
pub(crate) async fn broken_peer_chain(
    pod: &Pod,
    container: &Container,
    settings: &Settings,
    sources: &Sources,
) -> Option<String> {
    // Without TLS between peers, these files are not used.
    if !settings.refuses_peers(false) {
        return None;
    }
    let member = EtcdContainer { pod, container, settings, sources };
    let (own, trusted) =
        (member.bundle_in(Setting::PeerCertFile).await?, member.bundle_in(Setting::PeerTrustedCaFile).await?);
    let is_broken = own.certificates.iter().all(Certificate::can_be_verified)
        && authority_of(&own.certificates, &trusted.certificates).is_none();
    is_broken.then(|| {
        format!("the peer certificate in {} is not signed by the CA in {}", own.source(), trusted.source())
    })
}
