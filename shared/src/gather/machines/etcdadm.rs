//! An EtcdadmCluster. Its members run on the Machines themselves, with no Pod or Node, and are dialled directly.

use super::secrets::{mint, secret};
use crate::credentials::{Credentials, Tls};
use crate::etcd::{Failure, Route};
use crate::gather::address::{Address, LazyCredentials};
use crate::gather::{Kubernetes, ReadError, Reading, owners};
use crate::hosts::Host;
use crate::hosts::machines::{ClusterObjects, Controller, ETCD_CLUSTER};
use crate::metadata::label;
use crate::products::OwnerName;
use crate::products::cluster_api::{ETCDADM_GROUP, ETCDADM_KIND};
use crate::read::Read;
use crate::spec::Sources;

const CLIENT_PORT: u16 = 2379;

pub(super) async fn read(kubernetes: &Kubernetes, objects: ClusterObjects) -> Result<Reading, ReadError> {
    let ClusterObjects { target, cluster, machines, .. } = &objects;
    // During an upgrade the old Machines lose their owner and stay members, so the label comes first.
    let labelled = machines
        .iter()
        .find_map(|machine| label(&machine.metadata, ETCD_CLUSTER).filter(|name| !name.is_empty()));
    let name = labelled
        .or_else(|| cluster.text("/spec/managedExternalEtcdRef/name"))
        .or_else(|| machines.iter().find_map(|machine| machine.owner(ETCDADM_KIND)));
    let owner = match name.map(|name| OwnerName::new(ETCDADM_GROUP, ETCDADM_KIND, name)) {
        Some(name) => owners::find(&kubernetes.kube, target.namespace(), &name).await?,
        None => Read::Skipped,
    };
    let cache_key = format!("{} {:?} etcdadm", target.title(), cluster.object.metadata.uid);
    let (sources, cluster) = (kubernetes.sources(target.namespace()), target.name().to_owned());
    let credentials = LazyCredentials::new(cache_key, async move { credentials(&sources, &cluster).await });
    Ok(Reading::new(
        (objects, Controller::Etcdadm { owner }).into(),
        kubernetes.location,
        credentials,
        address,
    ))
}

fn address(host: &Host) -> Option<Address> {
    let address = &host.identity.peer_urls.first()?.host;
    Some(Address::Grpc {
        route: Route::Direct { host: address.clone(), port: CLIENT_PORT },
        tls_names: Some(host.identity.addresses.clone()),
        identity: format!("{:?} {address}", host.uid),
        http_port: None,
    })
}

/// The API server's client certificate or, failing that, one minted from the CA.
async fn credentials(sources: &Sources, cluster: &str) -> Result<Credentials, Failure> {
    let [ca, client, signer] =
        ["etcd", "apiserver-etcd-client", "managed-etcd"].map(|suffix| format!("{cluster}-{suffix}"));
    let issued = async {
        let [authority] = secret(sources, &ca, ["tls.crt"]).await?;
        let [certificate, key] = secret(sources, &client, ["tls.crt", "tls.key"]).await?;
        let tls = Tls::from_pem(Some(&authority), Some((&certificate, &key)))
            .map_err(|error| Failure::NoAccess(format!("Secret {client} or {ca}: {error}")))?;
        Ok(Credentials { tls: Some(tls), login: None, source: format!("Secret {client}") })
    };
    match issued.await {
        Ok(credentials) => Ok(credentials),
        Err::<_, Failure>(first) => {
            mint(sources, &signer).await.map_err(|second| Failure::NoAccess(format!("{first}\n{second}")))
        }
    }
}
