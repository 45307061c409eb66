//! `endpoints`: the live voters' own client URLs.

use std::net::IpAddr;

use etcd_guard_shared::assess::{MemberDetail, Observation};
use etcd_guard_shared::hosts::Topology;
use etcd_guard_shared::quorum::SeatState;
use etcd_guard_shared::spec::Url;
use serde::Serialize;

use crate::connect::endpoint_flags::EndpointFlags;
use crate::connect::etcd::Etcd;
use crate::connect::kubeconfig::Context;
use crate::terminal::error::{Error, Result};
use crate::terminal::output;

const AFTER_HELP: &str = "\
Examples:
  kubectl etcd endpoints sts/etcd -n db
  kubectl etcd endpoints sts/etcd -n db --from-spec
  kube-apiserver --etcd-servers=$(kubectl etcd endpoints -n db) ...";

/// Print the live voters' client URLs on one line, ready for --etcd-servers
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(crate) struct Args {
    /// The etcd [default: the namespace's only one]
    target: Option<String>,
    /// Go by the Pods' settings and ask no member, so that it works while none runs
    #[arg(long, conflicts_with = "endpoints")]
    from_spec: bool,
    #[command(flatten)]
    endpoints: EndpointFlags,
}

#[derive(Serialize)]
struct Endpoints {
    endpoints: Vec<String>,
}

/// What tells a member's own client URL from one that it merely advertises.
struct Addresses {
    advertised: Vec<Url>,
    advertised_by_others: Vec<Url>,
    peer: Vec<Url>,
    /// Set for a StatefulSet's member, where even a URL that no other advertises may be a Service's.
    pod: Option<Pod>,
}

struct Pod {
    name: String,
    address: Option<String>,
    /// A Service's port may differ.
    client_port: u16,
}

pub(crate) async fn run(context: &Context, args: Args) -> Result<()> {
    let etcd = Etcd::open(context, args.target.as_deref(), &args.endpoints).await?;
    let endpoints =
        if args.from_spec { intended(&etcd, &etcd.topology().await?)? } else { live(&etcd).await? };
    let result = Endpoints { endpoints };
    output::show(context.format, &result, || result.endpoints.join(","))
}

fn intended(etcd: &Etcd, topology: &Topology) -> Result<Vec<String>> {
    let hosts = || {
        let wanted = topology.hosts.iter().filter(|host| host.state == SeatState::Open);
        wanted.filter_map(|host| Some((host, host.template().or(host.pod.as_deref())?)))
    };
    let mut endpoints = Vec::new();
    for (host, pod) in hosts() {
        let others = hosts().filter(|(other, _)| other.name != host.name);
        let addresses = Addresses {
            advertised: pod.settings.client_urls.clone(),
            advertised_by_others: others.flat_map(|(_, other)| other.settings.client_urls.clone()).collect(),
            peer: pod.settings.peer_urls.clone(),
            pod: host.template().map(|_| Pod {
                name: host.name.clone(),
                address: None,
                client_port: pod.client_port(),
            }),
        };
        // A script or the Pod's address may stand in the settings. Its name in DNS is known all the same.
        let in_dns = || {
            let (service, namespace) =
                (pod.pod.spec.as_ref()?.subdomain.as_ref()?, pod.pod.metadata.namespace.as_ref()?);
            Some(Url {
                host: format!("{}.{service}.{namespace}.svc", host.name),
                port: pod.client_port(),
                ..pod.loopback_url()
            })
        };
        let unknown = || {
            Error::Failed(format!(
                "the spec does not show a client URL of {}.\nLeave --from-spec out, to ask the members.",
                host.name
            ))
        };
        endpoints.push(addresses.own_client_url().or_else(in_dns).ok_or_else(unknown)?.to_string());
    }
    if endpoints.is_empty() {
        return Err(Error::Failed(format!(
            "etcd {} has 0 replicas, or no Pod spec.\nRaise them, or leave --from-spec out.",
            etcd.name.title()
        )));
    }
    Ok(endpoints)
}

async fn live(etcd: &Etcd) -> Result<Vec<String>> {
    let seen = etcd.observe().await?.0;
    if let Some(why) = &seen.blind {
        return Err(etcd.unreadable(why));
    }
    let mut endpoints = Vec::new();
    for (member, detail) in seen.cluster.members.iter().zip(&seen.members).filter(|(it, _)| it.votes()) {
        match (&detail.trouble, Addresses::of(&seen, detail).own_client_url()) {
            (None, Some(url)) => endpoints.push(url.to_string()),
            (why, _) => {
                let why = why.as_deref().unwrap_or("it has no TCP address of its own");
                output::note(format_args!("Left out {}: {}", member.name, output::printable_lines(why)));
            }
        }
    }
    if endpoints.is_empty() {
        let error =
            Error::Failed(format!("etcd {} has no voter that a client could use.", etcd.name.title()));
        return Err(error.and(format!("To see why: {}", etcd.name.command("status", ""))));
    }
    Ok(endpoints)
}

impl Addresses {
    fn of(seen: &Observation, member: &MemberDetail) -> Self {
        let others = seen.members.iter().filter(|other| other.listed.id != member.listed.id);
        let host = seen.host_of(member.listed.id).filter(|host| host.position.is_some());
        Self {
            advertised: member.listed.clients().collect(),
            advertised_by_others: others.flat_map(|other| other.listed.clients()).collect(),
            peer: member.listed.peers().collect(),
            pod: host.and_then(|host| {
                let etcd = host.pod.as_ref()?;
                Some(Pod {
                    name: host.name.clone(),
                    address: etcd.ip().map(str::to_owned),
                    client_port: etcd.client_port(),
                })
            }),
        }
    }

    fn own_client_url(&self) -> Option<Url> {
        let unshared = || self.advertised.iter().filter(|url| !self.advertised_by_others.contains(url));
        let on_peer_host = unshared().find(|url| self.peer.iter().any(|peer| peer.host == url.host));
        let leads_here = |url: &&Url| match &self.pod {
            Some(pod) => {
                // A Pod's bare name resolves only in that Pod.
                url.host.split_once('.').is_some_and(|(first, _)| first == pod.name)
                    || pod.address.as_ref() == Some(&url.host)
            }
            None => !is_local(url),
        };
        on_peer_host.or_else(|| unshared().find(leads_here)).cloned().or_else(|| self.derived())
    }

    /// A peer URL is always the member's own, so its host will do for clients too.
    fn derived(&self) -> Option<Url> {
        let model = self.advertised.iter().min_by_key(|url| is_local(url))?;
        let port = self.pod.as_ref().map_or(model.port, |pod| pod.client_port);
        Some(Url { tls: model.tls, host: self.peer.first()?.host.clone(), port })
    }
}

fn is_local(url: &Url) -> bool {
    url.host == "localhost"
        || url.host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback() || ip.is_unspecified())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn own(advertised: &str, by_others: &str, in_pod: bool) -> String {
        let urls = |list: &str| list.split_whitespace().map(|url| url.parse().unwrap()).collect();
        let pod = Pod { name: "etcd-0".into(), address: Some("10.0.0.7".into()), client_port: 2379 };
        let addresses = Addresses {
            advertised: urls(advertised),
            advertised_by_others: urls(by_others),
            peer: urls("http://etcd-0.peers:2380"),
            pod: in_pod.then_some(pod),
        };
        addresses.own_client_url().unwrap().to_string()
    }

    #[test]
    fn an_advertised_url_of_its_own_is_kept() {
        let both = "https://etcd:2379 https://etcd-0.peers:12379";
        assert_eq!(own(both, "https://etcd:2379", true), "https://etcd-0.peers:12379");
        assert_eq!(own("https://etcd-0.clients:2379", "", true), "https://etcd-0.clients:2379");
        assert_eq!(own("https://10.0.0.7:2379", "", true), "https://10.0.0.7:2379");
        assert_eq!(own("https://front.example:2379", "", false), "https://front.example:2379");
    }

    #[test]
    fn a_shared_or_local_one_gives_way_to_the_peer_urls_host() {
        let derived = "https://etcd-0.peers:2379";
        assert_eq!(own("https://etcd:443", "https://etcd:443", true), derived);
        assert_eq!(own("https://etcd:2379", "", true), derived, "a sole member's Service");
        assert_eq!(own("https://balancer:2379", "https://balancer:2379", false), derived);
        assert_eq!(own("https://0.0.0.0:2379", "", false), derived);
        assert_eq!(own("https://etcd-0:2379", "", true), derived);
    }
}
