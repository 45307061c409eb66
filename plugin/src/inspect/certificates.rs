//! The certificates that an etcd uses, and whose they are to renew.

use etcd_guard_shared::api;
use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::credentials::renew::{Leaf, Purpose};
use etcd_guard_shared::credentials::{CertificateFacts, CertificateRole, MountedCertificate};
use etcd_guard_shared::etcd::Failure;
use etcd_guard_shared::gather::Connections;
use etcd_guard_shared::hosts::{CLIENT_SECRET, Host};
use etcd_guard_shared::printable;
use futures::future::join_all;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, ResourceExt};

use crate::connect::etcd::{Etcd, InKubernetes};
use crate::diagnosis::Certificate;
use crate::terminal::error::Result;

pub(crate) const CERT_MANAGER: &str = "cert-manager.io/certificate-name";

pub(crate) struct InUse {
    pub seen: Observation,
    pub leaves: Vec<Leaf>,
    pub authorities: Vec<MountedCertificate>,
    /// The Pods that show clients another certificate than their Secret now has.
    pub behind: Vec<String>,
}

/// What a StatefulSet's Pods mount, and its clients' certificates.
#[derive(Default)]
struct Stored<'a> {
    leaves: Vec<Leaf>,
    /// With the CAs, and whatever is in a ConfigMap.
    mounted: Vec<MountedCertificate>,
    servers: Vec<(&'a Host, CertificateFacts)>,
}

pub(crate) async fn in_use(etcd: &Etcd) -> Result<InUse> {
    let (seen, connections) = etcd.observe().await?;
    if seen.topology.set.is_none() {
        return Err(etcd
            .name
            .refusal("keeps its certificates on its machines.")
            .and("On kubeadm: kubeadm certs check-expiration, and kubeadm certs renew."));
    }
    let Stored { leaves, mut mounted, servers } = stored(&seen, &connections).await;
    mounted.retain(|it| it.role == CertificateRole::Ca);
    let behind = servers
        .iter()
        .map(async |(host, facts)| is_behind(&connections, host, facts).await.then(|| host.name.clone()));
    let behind = join_all(behind).await.into_iter().flatten().collect();
    Ok(InUse { seen, leaves, authorities: mounted, behind })
}

/// When each ends, and whether `certs renew` would work. The second is looked into only if one is due.
pub(super) async fn expiries(
    place: Option<&InKubernetes>,
    seen: &Observation,
    connections: &Connections,
) -> (Vec<Certificate>, bool) {
    let Some(place) = place.filter(|_| seen.topology.set.is_some()) else {
        return (served(seen, connections).await, false);
    };
    let Stored { leaves, mounted, .. } = stored(seen, connections).await;
    let mut all = Vec::<Certificate>::new();
    let of_leaves = leaves.iter().map(|leaf| (purpose(leaf), source(leaf), &leaf.facts));
    let of_mounts = mounted.iter().map(|it| (role(it.role), it.source.clone(), &it.facts));
    for (role, source, facts) in of_leaves.chain(of_mounts) {
        let source = format!("in {source}");
        if all.iter().all(|other| (&other.source, other.not_after) != (&source, facts.not_after)) {
            all.push(Certificate {
                role,
                is_authority: role == self::role(CertificateRole::Ca),
                source,
                not_after: facts.not_after,
            });
        }
    }
    let secrets = Api::<Secret>::namespaced(place.kube.clone(), place.target.namespace());
    let is_ours = async |leaf: &Leaf| {
        let has_owner = |secret: &Secret| {
            secret.annotations().contains_key(CERT_MANAGER)
                || secret.owner_references().iter().any(|it| it.controller == Some(true))
        };
        leaf.renewable_until() > Some(seen.now)
            && matches!(api::get(&secrets, &leaf.secret).await, Ok(Some(secret)) if !has_owner(&secret))
    };
    let is_asked = !leaves.is_empty() && all.iter().any(|it| it.is_due(seen.now));
    let can_renew = is_asked && join_all(leaves.iter().map(is_ours)).await.into_iter().all(|is_ours| is_ours);
    (all, can_renew)
}

async fn stored<'a>(seen: &'a Observation, connections: &Connections) -> Stored<'a> {
    let hint = seen.topology.set.as_ref().and_then(|set| set.annotations().get(CLIENT_SECRET));
    let hosts = seen.topology.hosts.iter().filter(|host| host.uid.is_some() || host.position == Some(0));
    let mut stored = Stored::default();
    for (host, template) in hosts.filter_map(|host| Some((host, host.template()?))) {
        let mounted = connections.certificates(template).await;
        // With no TLS there is no client certificate to look for either.
        if mounted.is_empty() {
            continue;
        }
        for leaf in connections.leaves(template, hint.map(String::as_str)).await {
            stored.servers.extend((leaf.purpose == Purpose::Server).then(|| (host, leaf.facts.clone())));
            if stored.leaves.iter().all(|other| (&other.secret, &other.key) != (&leaf.secret, &leaf.key)) {
                stored.leaves.push(leaf);
            }
        }
        for certificate in mounted {
            if !stored.mounted.contains(&certificate) {
                stored.mounted.push(certificate);
            }
        }
    }
    stored
}

/// Where the files are on the machines, a handshake is all that shows them.
async fn served(seen: &Observation, connections: &Connections) -> Vec<Certificate> {
    let members = seen.cluster.members.iter().zip(&seen.members).map(async |(member, detail)| {
        let not_after = connections.client(detail)?.served_certificate().await.ok()??.not_after;
        Some(Certificate {
            role: role(CertificateRole::Server),
            is_authority: false,
            source: format!("of {}", member.name),
            not_after,
        })
    });
    join_all(members).await.into_iter().flatten().collect()
}

async fn is_behind(connections: &Connections, host: &Host, in_secret: &CertificateFacts) -> bool {
    let Some(client) = connections.client_on(&host.name) else { return false };
    match client.served_certificate().await {
        Ok(served) => served.is_some_and(|served| served != *in_secret),
        // It has expired, and the Secret's has not.
        Err(Failure::Tls(_)) => in_secret.not_after > jiff::Timestamp::now(),
        // One that is down reads the new files when it starts.
        Err(_) => host.ready,
    }
}

pub(crate) fn purpose(leaf: &Leaf) -> &'static str {
    match leaf.purpose {
        Purpose::Server => "server",
        Purpose::Peer => "peer",
        Purpose::Client => "client",
    }
}

pub(crate) fn source(leaf: &Leaf) -> String {
    printable(&format!("Secret {}, key {}", leaf.secret, leaf.key))
}

fn role(role: CertificateRole) -> &'static str {
    match role {
        CertificateRole::Server => "server",
        CertificateRole::Peer => "peer",
        CertificateRole::Ca => "CA",
    }
}
