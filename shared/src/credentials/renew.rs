//! An etcd's own certificates, and issuing them again under the same CA, for the same keys.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Container, Pod};
use rcgen::{
    CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, KeyUsagePurpose,
    SubjectPublicKeyInfo,
};
use time::OffsetDateTime;

use super::CertificateFacts;
use super::certificate::{Certificate, authority_of, x509};
use super::discover::likely_objects;
use super::inventory::{Bundle, EtcdContainer, Inventory};
use super::issue::{BACKDATE, Error, Signer};
use crate::spec::{Object, Setting, Settings, Sources};

const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
const END: &str = "-----END CERTIFICATE-----";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Server,
    Peer,
    Client,
}

pub struct Leaf {
    pub purpose: Purpose,
    pub secret: String,
    pub key: String,
    pub facts: CertificateFacts,
    certificate: Certificate,
    /// Among the certificates in its file.
    index: usize,
    /// With the end of its own validity. `None` unless its key is at hand.
    issuer: Option<(Signer, Timestamp)>,
}

/// The server's and the peer's, and those of its clients that are where we look for our own.
pub(crate) async fn leaves(
    pod: &Pod,
    container: &Container,
    settings: &Settings,
    sources: &Sources,
    client_secret: Option<&str>,
) -> Vec<Leaf> {
    let member = EtcdContainer { pod, container, settings, sources };
    let mut inventory = member.mounted().await;
    let (server, peer) = member.own_certificates(&inventory).await;
    let mut unmounted = likely_objects(pod, container);
    unmounted.extend(client_secret.map(|name| Object::Secret(name.trim().to_owned())));
    inventory.add(sources, unmounted.clone()).await;

    // A Secret may also hold other programs' certificates, under other CAs.
    let trusted =
        member.bundle_in(Setting::TrustedCaFile).await.map(|it| it.certificates).unwrap_or_default();
    let clients = inventory.bundles.iter().filter(|it| {
        unmounted.contains(&it.object) || it.says("client") || it.leaf().is_some_and(|leaf| leaf.is_root_user)
    });
    let clients = clients.filter(|it| authority_of(&it.certificates, &trusted).is_some());
    let own = [(Purpose::Server, &server), (Purpose::Peer, &peer)]
        .into_iter()
        .filter_map(|(purpose, it)| Some((purpose, it.as_ref()?)));
    let mut leaves: Vec<Leaf> = Vec::new();
    for leaf in own
        .chain(clients.map(|it| (Purpose::Client, it)))
        .filter_map(|(purpose, it)| Leaf::of(purpose, it, &inventory))
    {
        if leaves.iter().all(|other| (&other.secret, &other.key) != (&leaf.secret, &leaf.key)) {
            leaves.push(leaf);
        }
    }
    leaves
}

impl Leaf {
    fn of(purpose: Purpose, bundle: &Bundle, inventory: &Inventory) -> Option<Self> {
        let Object::Secret(secret) = &bundle.object else { return None };
        let (index, certificate) = bundle.certificates.iter().enumerate().find(|(_, it)| !it.is_ca)?;
        let authorities = inventory.authorities();
        let issuer = authority_of(std::slice::from_ref(certificate), &authorities)
            .filter(|it| it.can_sign())
            .and_then(|authority| {
                Some((
                    Signer::from_der(&authority.der, &inventory.key_of(authority)?.der).ok()?,
                    authority.facts.not_after,
                ))
            });
        Some(Self {
            purpose,
            secret: secret.clone(),
            key: bundle.key.clone(),
            facts: certificate.facts.clone(),
            certificate: certificate.clone(),
            index,
            issuer,
        })
    }

    /// When its CA expires, if we can sign for that.
    pub fn renewable_until(&self) -> Option<Timestamp> {
        self.issuer.as_ref().map(|(_, end)| *end)
    }

    /// `file` with a new certificate in the place of this one: as long-lived, but not beyond its CA.
    pub fn renewed(&self, file: &str, more_names: &[String], now: Timestamp) -> Result<String, Error> {
        let (signer, ca_end) = self.issuer.as_ref().ok_or(Error::CouldNotParseKeyPair)?;
        let old = x509(&self.certificate.der).ok_or(Error::CouldNotParseCertificate)?;
        let mut params = CertificateParams::new([&self.facts.names[..], more_names].concat())?;
        params.distinguished_name = DistinguishedName::new();
        for attribute in old.subject().iter_attributes() {
            let kind: Vec<_> = attribute.attr_type().iter().into_iter().flatten().collect();
            params.distinguished_name.push(
                DnType::from_oid(&kind),
                attribute.as_str().map_err(|_| Error::CouldNotParseCertificate)?,
            );
        }
        let end = now
            .saturating_add(self.facts.not_after.duration_since(self.facts.not_before))
            .unwrap_or(*ca_end)
            .min(*ca_end);
        let [now, end] = [now, end]
            .map(|time| OffsetDateTime::from_unix_timestamp(time.as_second()).map_err(|_| Error::Time));
        (params.not_before, params.not_after) = (now? - BACKDATE, end?);
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyEncipherment];
        let usages = [
            (self.certificate.for_servers, ExtendedKeyUsagePurpose::ServerAuth),
            (self.certificate.for_clients, ExtendedKeyUsagePurpose::ClientAuth),
        ];
        params.extended_key_usages =
            usages.into_iter().filter(|(has, _)| *has).map(|(_, usage)| usage).collect();
        let new =
            params.signed_by(&SubjectPublicKeyInfo::from_der(&self.certificate.public_key)?, &signer.0)?;

        let (before, rest) = file
            .match_indices(BEGIN)
            .nth(self.index)
            .map(|(start, _)| file.split_at(start))
            .ok_or(Error::CouldNotParseCertificate)?;
        let (_, after) = rest.split_once(END).ok_or(Error::CouldNotParseCertificate)?;
        Ok(format!("{before}{}{after}", new.pem().trim_end()))
    }
}
