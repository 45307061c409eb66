//! An EtcdadmCluster. Its members run on the Machines themselves, with no Pod or Node, and are dialled directly.

use super::{ETCD_CLUSTER, Fleet, Machine, secret};
use crate::credentials::{Credentials, Tls};
use crate::etcd::{Failure, Route};
use crate::hosts::{Door, Host, Keys, SurveyError, Surveyor, Target};
use crate::metadata::label;
use crate::products::{Owner, Product, Scaling, Sizes};
use crate::spec::{Sources, Url};

const GROUP: &str = "etcdcluster.cluster.x-k8s.io";
const KIND: &str = "EtcdadmCluster";
const CLIENT_PORT: u16 = 2379;
const PEER_PORT: u16 = 2380;

/// The controller builds a member's URLs from the first of these that its Machine has.
const ADDRESS_KINDS: [&str; 4] = ["ExternalDNS", "ExternalIP", "InternalDNS", "InternalIP"];

pub(super) async fn fleet(
    surveyor: &Surveyor,
    target: &Target,
    cluster: &Owner,
    machines: &[Machine],
) -> Result<Fleet, SurveyError> {
    // During an upgrade the old Machines lose their owner and stay members, so the label comes first.
    let labelled = machines
        .iter()
        .find_map(|machine| label(&machine.metadata, ETCD_CLUSTER).filter(|name| !name.is_empty()));
    let name = labelled
        .or_else(|| cluster.text("/spec/managedExternalEtcdRef/name"))
        .or_else(|| machines.iter().find_map(|machine| machine.owner(KIND)));
    let owner = match name {
        Some(name) => Owner::find(&surveyor.kube, Some(target.namespace()), GROUP, KIND, name).await?,
        None => None,
    };
    let scaling = match &owner {
        Some(owner) => Scaling::Owner(owner.size_field("/spec/replicas", Sizes::ODD)),
        None => Scaling::Refused(format!("its Machines have no {KIND}.")),
    };
    let teardown = name.is_some() && owner.as_ref().is_none_or(Owner::is_deleting);

    let realm = format!("{} {:?} etcdadm", target.title(), cluster.object.metadata.uid);
    let (sources, cluster) = (surveyor.sources(target.namespace()), target.name().to_owned());
    Ok(Fleet {
        hosts: machines.iter().map(host).collect(),
        product: Product { teardown, ..Product::managed("etcdadm", scaling) },
        keys: Keys::new(realm, async move { credentials(&sources, &cluster).await }),
        nodes: None,
    })
}

fn host(machine: &Machine) -> Host {
    let mut host = machine.host();
    host.ready = label(&machine.metadata, "cluster.x-k8s.io/etcd-ready") == Some("true");
    let addresses: Vec<_> =
        ADDRESS_KINDS.iter().filter_map(|kind| machine.address(kind)).map(str::to_owned).collect();
    host.identity.peer_urls =
        addresses.iter().map(|host| Url { tls: true, host: host.clone(), port: PEER_PORT }).collect();
    host.door = addresses.first().map(|address| Door::Grpc {
        route: Route::Direct { host: address.clone(), port: CLIENT_PORT },
        tls_names: Some(host.identity.addresses.clone()),
        identity: format!("{:?} {address}", host.uid),
    });
    host
}

/// The API server's client certificate or, failing that, one minted from the CA.
async fn credentials(sources: &Sources, cluster: &str) -> Result<Credentials, Failure> {
    let [ca, client, signer] =
        ["etcd", "apiserver-etcd-client", "managed-etcd"].map(|suffix| format!("{cluster}-{suffix}"));
    let unusable = |name: &str, error| Failure::NoAccess(format!("Secret {name}: {error}"));
    let issued = async {
        let [authority] = secret(sources, &ca, ["tls.crt"]).await?;
        let [certificate, key] = secret(sources, &client, ["tls.crt", "tls.key"]).await?;
        let tls = Tls::from_pem(Some(&authority), Some((&certificate, &key)));
        Ok((tls.map_err(|error| unusable(&format!("{client} or {ca}"), error))?, format!("Secret {client}")))
    };
    let minted = async {
        let [certificate, key] = secret(sources, &signer, ["tls.crt", "tls.key"]).await?;
        let tls = Tls::minted(&certificate, &key).map_err(|error| unusable(&signer, error))?;
        Ok((tls, format!("a certificate minted from Secret {signer}")))
    };
    let (tls, source) = match issued.await {
        Ok(found) => found,
        Err::<_, Failure>(first) => {
            minted.await.map_err(|second: Failure| Failure::NoAccess(format!("{first}\n{second}")))?
        }
    };
    Ok(Credentials { tls: Some(tls), login: None, source })
}
