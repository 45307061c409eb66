//! Further questions, mostly about members that did not answer. They take seconds, so only the plugin asks them.

use std::collections::BTreeMap;

use futures::future::join_all;
use jiff::Timestamp;

use super::address::{Address, LazyCredentials};
use super::pool::connect;
use super::{Connections, probe};
use crate::assess::{Evidence, Matched};
use crate::etcd::{Client, Etcdctl, Failure, ListedMember, Session};
use crate::facts::{Access, Facts, FollowUp, Location, Probe};
use crate::quorum::MemberId;
use crate::spec::Url;

/// A further probe of one member, with the client that made it.
type Reached = (MemberId, Client, Probe);

/// A password that the user typed is checked even where nothing needs it yet.
pub(super) async fn check_login(facts: &mut Facts, connections: &Connections) {
    let serving = facts.probes.iter().find(|(_, probe)| probe.read.is_ok());
    if let Some(client) = serving.and_then(|(host, _)| connections.by_host.get(host))
        && let Some(failure) = client.rejected_login().await
        && let Access::From(source) = &facts.access
    {
        facts.access = Access::Rejected { source: source.clone(), failure };
    }
}

pub(super) async fn ask(facts: &mut Facts, connections: &mut Connections, credentials: &LazyCredentials) {
    let (location, topology) =
        (facts.location, facts.objects.topology(facts.location.grace(), Timestamp::now()));
    let matched = Matched::of(facts, &topology);
    if matched.blind.is_none() && matched.silent().next().is_some() {
        let serving = matched.members.iter().filter_map(|it| serving_client(it, connections));
        let peers: Vec<_> =
            serving.filter_map(Client::as_etcdctl).filter(|it| !it.has_preset_endpoints()).cloned().collect();
        if peers.is_empty() || connections.set.is_some() {
            if !topology.is_in_kubernetes() {
                let reached = dial_advertised(&matched, credentials, location).await;
                reached.into_iter().for_each(|reached| keep(reached, facts, connections));
            }
            let matched = Matched::of(facts, &topology);
            let (unreached, logs) =
                tokio::join!(ask_leader(&matched, connections), read_logs(&matched, connections));
            unreached.into_iter().for_each(|id| follow_up(facts, id).unreached = true);
            logs.into_iter().for_each(|(id, log)| follow_up(facts, id).log = log);
        } else {
            let asked: Vec<_> =
                matched.silent().map(|silent| ask_peers(&peers, &silent.listed, location)).collect();
            for (reached, unreached) in join_all(asked).await.into_iter().flatten() {
                follow_up(facts, reached.0).unreached = unreached;
                keep(reached, facts, connections);
            }
        }
    }
}

/// Runs etcdctl against the member from its peers' Pods. This finds a live member whose Node was deleted.
///
/// Gives the most telling probe, and whether no peer reached it. `None` if they could not tell.
async fn ask_peers(peers: &[Etcdctl], silent: &ListedMember, location: Location) -> Option<(Reached, bool)> {
    let endpoint = own_client_url(silent)?.to_string();
    let through = |peer: &Etcdctl| Ok(Etcdctl { endpoint: endpoint.clone(), ..peer.clone() }.into());
    let mut clients = peers.iter().map(through).enumerate().collect();
    let probes = probe::all(&clients, location).await;
    let unreached =
        probes.values().all(|probe| matches!(probe.status, Err(Failure::Unreached | Failure::Refused)));
    let telling = |(_, probe): &(usize, Probe)| {
        (probe.read.is_ok(), probe.status.is_ok(), probe.status == Err(Failure::Refused))
    };
    let (peer, best) =
        probes.into_iter().max_by_key(telling).filter(|(_, it)| unreached || it.status.is_ok())?;
    Some(((silent.id, clients.remove(&peer)?.ok()?, best), unreached))
}

/// With `--endpoints`, one member is enough to find the rest. Only an answer under the right ID counts.
async fn dial_advertised(
    matched: &Matched<'_>,
    credentials: &LazyCredentials,
    location: Location,
) -> Vec<Reached> {
    let Ok(session) = credentials.find.clone().await.map(Session::new) else { return Vec::new() };
    let unlisted = matched.members.iter().filter(|it| it.host.is_none()).map(|it| &it.listed);
    let mut clients: BTreeMap<_, _> = unlisted
        .filter_map(|it| Some((it.id, connect(&Address::at(&own_client_url(it)?), &session))))
        .collect();
    let answers =
        probe::all(&clients, location).await.into_iter().filter(|(id, probe)| probe.answers_as(*id));
    answers.filter_map(|(id, probe)| Some((id, clients.remove(&id)?.ok()?, probe))).collect()
}

/// The members that the leader fails to replicate to.
async fn ask_leader(matched: &Matched<'_>, connections: &Connections) -> Vec<MemberId> {
    let leads = |it: &&Evidence| it.status().is_some_and(|status| status.leader == Some(status.id));
    let leader = matched.members.iter().filter(leads).find_map(|it| serving_client(it, connections));
    match leader.filter(|_| matched.silent().any(|it| it.host_is_gone)) {
        Some(leader) => leader.stragglers().await.unwrap_or_default(),
        None => Vec::new(),
    }
}

/// Nothing in Kubernetes shows that a volume was emptied in place, or replaced before the ledger first saw it.
async fn read_logs(matched: &Matched<'_>, connections: &Connections) -> Vec<(MemberId, String)> {
    let Some(reader) = &connections.set else { return Vec::new() };
    let mut reads = Vec::new();
    // One that hangs may be running well by now, whatever its last run said.
    for silent in matched.silent().filter(|it| it.failure() != Some(&Failure::TimedOut)) {
        if let Some(etcd) = silent.host.and_then(|host| host.pod.as_ref()).filter(|etcd| etcd.has_crashed()) {
            reads.push(async { (silent.listed.id, reader.last_log_lines(etcd).await) });
        }
    }
    join_all(reads).await
}

/// The client URL on the same host as its peer URL, which a shared Service is not.
fn own_client_url(member: &ListedMember) -> Option<Url> {
    let peer = member.peers().next()?;
    let advertised = member.clients().max_by_key(|url| url.host == peer.host);
    Some(advertised.unwrap_or(Url { port: 2379, ..peer }))
}

fn serving_client<'a>(member: &Evidence, connections: &'a Connections) -> Option<&'a Client> {
    let client = connections.client_of(member.listed.id, member.host.map(|host| host.name.as_str()));
    client.filter(|_| member.answered() && member.probe.is_some_and(|probe| probe.read.is_ok()))
}

fn keep((id, client, probe): Reached, facts: &mut Facts, connections: &mut Connections) {
    follow_up(facts, id).probe = Some(probe);
    connections.by_member.insert(id, client);
}

fn follow_up(facts: &mut Facts, member: MemberId) -> &mut FollowUp {
    facts.follow_ups.entry(member).or_default()
}
