//! What is wrong with the Service that gives a StatefulSet's Pods their names, and what it should be.

use std::collections::BTreeMap;
use std::fmt;

use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::hosts::EtcdPod;
use etcd_guard_shared::printable;
use k8s_openapi::api::core::v1::{Service, ServicePort, ServiceSpec};
use kube::ResourceExt;

use crate::terminal::words::series;

pub(crate) struct PeerService {
    pub name: String,
    /// Never empty.
    pub faults: Vec<Fault>,
    /// `None` where it is not ours to change.
    pub wanted: Option<ServiceSpec>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Missing,
    WrongSelector,
    NotHeadless,
    HidesUnready,
    LacksPeerPort,
}

impl PeerService {
    /// `None` if it is right, or was not read.
    pub(crate) fn of(seen: &Observation) -> Option<Self> {
        let (topology, set) = (&seen.topology, seen.topology.set.as_ref()?.spec.as_ref()?);
        let (name, service) = (set.service_name.clone()?, topology.peer_service());
        let pods: Vec<&EtcdPod> = topology.hosts.iter().filter_map(|host| host.template()).collect();
        let listed = seen.members.iter().flat_map(|member| member.listed.peers());
        let url = listed
            .chain(pods.iter().flat_map(|etcd| etcd.settings.peer_urls.clone()))
            .find(|url| url.resolves_through(&name));
        // Nothing shows that the members use it. A script may, so this much is still worth saying.
        let Some(url) = url else {
            let spec = service?.spec.as_ref()?;
            let hides =
                spec.cluster_ip.as_deref() == Some("None") && spec.publish_not_ready_addresses != Some(true);
            return hides.then(|| Self { name, faults: vec![Fault::HidesUnready], wanted: None });
        };
        let named = || {
            pods.iter()
                .filter(|etcd| etcd.pod.spec.as_ref().is_some_and(|it| it.subdomain.as_ref() == Some(&name)))
        };
        let all_have =
            |(key, value): (&String, &String)| named().all(|etcd| etcd.pod.labels().get(key) == Some(value));

        let mut wanted = service.and_then(|service| service.spec.clone()).unwrap_or_default();
        let mut faults = Vec::new();
        // With no selector, someone else writes its endpoints.
        if service.is_none() || !wanted.selector.iter().flatten().all(all_have) {
            let common = set.selector.match_labels.iter().flatten().filter(|label| all_have(*label));
            wanted.selector = Some(common.map(|(key, value)| (key.clone(), value.clone())).collect());
            faults.push(Fault::WrongSelector);
        }
        if wanted.cluster_ip.replace("None".to_owned()).as_deref() != Some("None") {
            faults.push(Fault::NotHeadless);
        }
        if wanted.publish_not_ready_addresses.replace(true) != Some(true) {
            faults.push(Fault::HidesUnready);
        }
        let ports = wanted.ports.get_or_insert_default();
        if add_port(ports, "peer", url.port) {
            faults.push(Fault::LacksPeerPort);
        }
        if service.is_none() {
            add_port(ports, "client", named().next()?.client_port());
            faults = Vec::from_iter(topology.lacks_peer_service().then_some(Fault::Missing));
        }
        let is_ours = topology.owner.is_none()
            && service.is_none_or(is_internal)
            && !wanted.selector.as_ref().is_some_and(BTreeMap::is_empty);
        (!faults.is_empty()).then(|| Self { name, faults, wanted: is_ours.then_some(wanted) })
    }
}

/// A NodePort or a LoadBalancer cannot be headless, and clients outside depend on it.
fn is_internal(service: &Service) -> bool {
    !matches!(service.spec.as_ref().and_then(|spec| spec.type_.as_deref()), Some("NodePort" | "LoadBalancer"))
}

/// False if it is there already.
fn add_port(ports: &mut Vec<ServicePort>, name: &str, number: u16) -> bool {
    if ports.iter().any(|port| port.port == i32::from(number)) {
        return false;
    }
    // Among several ports each needs a name of its own.
    ports.iter_mut().for_each(|port| _ = port.name.get_or_insert_with(|| format!("port-{}", port.port)));
    let is_taken = ports.iter().any(|port| port.name.as_deref() == Some(name));
    let name = if is_taken { format!("{name}-{number}") } else { name.to_owned() };
    ports.push(ServicePort { name: Some(name), port: number.into(), ..ServicePort::default() });
    true
}

/// `Service etcd does not exist`
impl fmt::Display for PeerService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let faults = self.faults.iter().map(|fault| match fault {
            Fault::Missing => "does not exist",
            Fault::WrongSelector => "does not select the members' Pods",
            Fault::NotHeadless => "is not headless",
            Fault::HidesUnready => "hides Pods that are not Ready",
            Fault::LacksPeerPort => "lacks the peer port",
        });
        write!(f, "Service {} {}", printable(&self.name), series(faults))
    }
}
