//! Further questions, mostly about members that did not answer. They take seconds, so only the plugin asks them.

use std::collections::BTreeMap;

use futures::future::join_all;
use kube::ResourceExt;

use super::connections::enter;
use super::probe::{self, Probe, Probes};
use super::seating::{Evidence, urls};
use crate::etcd::{Client, Etcdctl, Failure, Session};
use crate::hosts::{Door, Host, HostKind, Layout, Site, Vantage};
use crate::quorum::{MemberId, NodeState};
use crate::spec::Url;

/// What etcd says as it dies on an empty volume: with `initial-cluster-state` new, and with existing.
const EMPTY_VOLUME_LOGS: [&str; 2] = ["has already been bootstrapped", "is out of range [lastIndex("];

pub(super) async fn deepen(site: &Site, evidence: &mut [Evidence], vantage: Vantage) {
    if evidence.iter().all(Evidence::answered) {
        return;
    }
    let peers: Vec<_> = evidence
        .iter()
        .filter_map(Evidence::serving_client)
        .filter_map(Client::as_etcdctl)
        .cloned()
        .collect();
    if !peers.is_empty() {
        join_all(
            evidence.iter_mut().filter(|it| !it.answered()).map(|silent| ask_peers(&peers, silent, vantage)),
        )
        .await;
        return;
    }
    if matches!(site.layout, Layout::Endpoints) {
        dial_advertised(site, evidence, vantage).await;
    }
    ask_leader(evidence).await;
    join_all(evidence.iter_mut().filter(|it| !it.answered()).map(|silent| read_log(site, silent))).await;
}

/// A password that the user typed is checked even where nothing needs it yet.
pub(super) async fn rejected_login(site: &Site, probes: &Probes) -> Option<Failure> {
    let serving =
        probes.values().find(|probe| probe.read.is_ok()).filter(|_| matches!(site.layout, Layout::Endpoints));
    serving?.client.as_ref()?.rejected_login().await
}

/// Runs etcdctl against the member from its peers' Pods. This finds a live member whose Node was deleted.
async fn ask_peers(peers: &[Etcdctl], silent: &mut Evidence, vantage: Vantage) {
    let Some(endpoint) = own_client_url(silent) else { return };
    let through = |peer: &Etcdctl| Ok(Etcdctl { endpoint: endpoint.to_string(), ..peer.clone() }.into());
    let probes: Vec<_> =
        probe::all(peers.iter().map(through).enumerate().collect(), vantage).await.into_values().collect();
    silent.unreached =
        probes.iter().all(|probe| matches!(probe.status, Err(Failure::Unreached | Failure::Refused)));
    let telling =
        |probe: &Probe| (probe.read.is_ok(), probe.status.is_ok(), probe.status == Err(Failure::Refused));
    if let Some(best) =
        probes.into_iter().max_by_key(telling).filter(|it| silent.unreached || it.status.is_ok())
    {
        silent.probe = Some(best);
    }
}

/// With `--endpoints`, one member is enough to find the rest. Only an answer under the right ID counts.
async fn dial_advertised(site: &Site, evidence: &mut [Evidence], vantage: Vantage) {
    let Ok(session) = site.keys.credentials.clone().await.map(Session::new) else { return };
    let unlisted = evidence.iter().filter(|it| it.host.is_none());
    let clients: BTreeMap<_, _> = unlisted
        .filter_map(|it| Some((it.listed.id, enter(&Door::at(&own_client_url(it)?), &session))))
        .collect();
    let mut probes = probe::all(clients, vantage).await;
    for member in evidence {
        if let Some(probe) =
            probes.remove(&member.listed.id).filter(|probe| probe.answers_as(member.listed.id))
        {
            member.probe = Some(probe);
        }
    }
}

async fn ask_leader(evidence: &mut [Evidence]) {
    if !evidence.iter().any(|it| !it.answered() && it.host_is_gone()) {
        return;
    }
    let leads = |it: &&Evidence| {
        it.probe
            .as_ref()
            .is_some_and(|probe| probe.status.as_ref().is_ok_and(|status| status.leader == Some(status.id)))
    };
    let Some(leader) = evidence.iter().filter(leads).find_map(Evidence::serving_client) else { return };
    let stragglers: Vec<MemberId> = leader.stragglers().await.unwrap_or_default();
    evidence.iter_mut().for_each(|member| member.unreached = stragglers.contains(&member.listed.id));
}

/// Nothing in Kubernetes shows that a volume was emptied in place, or replaced before the ledger first saw it.
async fn read_log(site: &Site, silent: &mut Evidence) {
    let etcd = silent.host.as_ref().and_then(|host| host.pod.as_ref()).filter(|etcd| etcd.has_crashed());
    // One that hangs may be running well by now, whatever its last run said.
    let hangs = silent.probe.as_ref().is_some_and(|probe| probe.status == Err(Failure::TimedOut));
    if let Some((layout, etcd)) = site.statefulset().zip(etcd).filter(|_| !hangs) {
        let log = layout.last_log_lines(&etcd.pod.name_any(), &etcd.container.name).await;
        silent.started_empty = EMPTY_VOLUME_LOGS.iter().any(|sign| log.contains(sign));
    }
}

/// The client URL on the same host as its peer URL, which a shared Service is not.
fn own_client_url(member: &Evidence) -> Option<Url> {
    let peer = urls(&member.listed.peer_urls).next()?;
    let advertised = urls(&member.listed.client_urls).max_by_key(|url| url.host == peer.host);
    Some(advertised.unwrap_or(Url { port: 2379, ..peer }))
}

impl Evidence {
    pub(super) fn answered(&self) -> bool {
        self.probe.as_ref().is_some_and(|probe| probe.answers_as(self.listed.id))
    }

    /// Its host is missing, or has been NotReady past the grace period.
    pub(super) fn host_is_gone(&self) -> bool {
        // Kubernetes does not watch an endpoint, so there the peers' word is all there is.
        let gone = |host: &Host| {
            host.kind == HostKind::Endpoint
                || matches!(host.node_state(), Some(NodeState::Dead | NodeState::Missing))
        };
        self.host.as_ref().is_none_or(gone)
    }

    fn serving_client(&self) -> Option<&Client> {
        self.probe.as_ref().filter(|probe| self.answered() && probe.read.is_ok())?.client.as_ref()
    }
}
