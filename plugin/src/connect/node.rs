//! What a control-plane node has on its own disk, for when the plugin runs there.

use std::path::PathBuf;

use etcd_guard_shared::credentials::{Credentials, Tls};
use etcd_guard_shared::gather::NodeCredentials;
use etcd_guard_shared::products::Rancher;

pub(super) fn kubeconfigs() -> [PathBuf; 2] {
    Rancher::ALL.map(|it| format!("/etc/rancher/{0}/{0}.yaml", it.program()).into())
}

/// Its member's own certificate, which k3s, RKE2 and kubeadm all make fit for clients too.
pub(super) fn credentials() -> Option<NodeCredentials> {
    let rancher = Rancher::ALL.map(|it| {
        let moved = std::env::var_os(format!("{}_DATA_DIR", it.program().to_uppercase()));
        let root = moved.map_or_else(|| PathBuf::from("/var/lib/rancher").join(it.program()), PathBuf::from);
        (root.join("server/tls/etcd"), ["server-ca.crt", "server-client.crt", "server-client.key"])
    });
    let kubeadm = ("/etc/kubernetes/pki/etcd".into(), ["ca.crt", "server.crt", "server.key"]);
    rancher.into_iter().chain([kubeadm]).find_map(|(directory, files)| {
        let [ca, certificate, key] = files.map(|file| std::fs::read(directory.join(file)).ok());
        let tls = Tls::from_pem(Some(&ca?), Some((&certificate?, &key?))).ok()?;
        let (certificate, source) =
            (tls.own_certificate()?, format!("the certificates in {}", directory.display()));
        Some(NodeCredentials {
            certificate,
            credentials: Credentials { tls: Some(tls), login: None, source },
        })
    })
}
