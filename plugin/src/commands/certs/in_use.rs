//! The certificates in an etcd's Secrets, and whether its members serve them yet.

use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::credentials::renew::{Leaf, Purpose};
use etcd_guard_shared::credentials::{CertificateFacts, CertificateRole, MountedCertificate};
use etcd_guard_shared::etcd::Failure;
use etcd_guard_shared::gather::Connections;
use etcd_guard_shared::hosts::{CLIENT_SECRET, Host};
use futures::future::join_all;
use kube::ResourceExt;

use crate::connect::etcd::Etcd;
use crate::terminal::error::Result;

pub(super) struct InUse {
    pub seen: Observation,
    pub leaves: Vec<Leaf>,
    pub authorities: Vec<MountedCertificate>,
    /// The Pods that show clients another certificate than their Secret now has.
    pub behind: Vec<String>,
}

pub(super) async fn read(etcd: &Etcd) -> Result<InUse> {
    let (seen, connections) = etcd.observe().await?;
    let Some(set) = seen.topology.set.as_deref() else {
        return Err(etcd
            .name
            .refusal("keeps its certificates on its machines.")
            .and("On kubeadm: kubeadm certs check-expiration, and kubeadm certs renew."));
    };
    let (hint, mut leaves, mut authorities, mut servers) =
        (set.annotations().get(CLIENT_SECRET), Vec::<Leaf>::new(), Vec::new(), Vec::new());
    for (host, template) in seen
        .topology
        .hosts
        .iter()
        .filter(|host| host.uid.is_some() || host.position == Some(0))
        .filter_map(|host| Some((host, host.template()?)))
    {
        for leaf in connections.leaves(template, hint.map(String::as_str)).await {
            servers.extend((leaf.purpose == Purpose::Server).then(|| (host, leaf.facts.clone())));
            if leaves.iter().all(|other| (&other.secret, &other.key) != (&leaf.secret, &leaf.key)) {
                leaves.push(leaf);
            }
        }
        for mounted in connections.certificates(template).await {
            if mounted.role == CertificateRole::Ca && !authorities.contains(&mounted) {
                authorities.push(mounted);
            }
        }
    }
    let behind =
        join_all(servers.iter().map(async |(host, facts)| {
            is_behind(&connections, host, facts).await.then(|| host.name.clone())
        }))
        .await;
    let behind = behind.into_iter().flatten().collect();
    Ok(InUse { seen, leaves, authorities, behind })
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

pub(super) fn purpose(leaf: &Leaf) -> &'static str {
    match leaf.purpose {
        Purpose::Server => "server",
        Purpose::Peer => "peer",
        Purpose::Client => "client",
    }
}
