//! How each ordinal's next Pod would start. `tests/starts.txt` has every case.

use super::{Evidence, Matched, data};
use crate::hosts::{DiskState, Host, NextPod, Topology};
use crate::ledger::Ledger;
use crate::quorum::{Cluster, Data, SeatState, Start};

/// With the StatefulSet as it is, and as the edit under review would have it.
pub(super) fn of(
    topology: &Topology,
    matched: &Matched,
    cluster: &Cluster,
    ledger: &Ledger,
) -> [Vec<Start>; 2] {
    let start = |host: &Host, next: &NextPod| {
        let member = matched.on(host);
        Start {
            seat: host.name.clone(),
            holds_history: member.is_some_and(|member| holds_history(host, member, cluster, ledger)),
            bootstrap: next.etcd.settings.bootstrap().filter(|_| !topology.policy.joins_members),
            obstacle: next
                .obstacle
                .clone()
                .or_else(|| unserved_peer_url(member?, next))
                .or_else(|| lost_data(host, member?, next, cluster)),
        }
    };
    let wanted = topology.hosts.iter().filter(|host| host.state == SeatState::Open);
    [
        wanted.filter_map(|host| Some(start(host, host.next.as_ref()?))).collect(),
        topology.hosts.iter().filter_map(|host| Some(start(host, host.proposed.as_ref()?))).collect(),
    ]
}

fn holds_history(host: &Host, member: &Evidence, cluster: &Cluster, ledger: &Ledger) -> bool {
    match cluster.member(member.listed.id).map(|member| member.data) {
        Some(Data::Intact) => true,
        // Only a seed, or a Pod that was told to join, can have given a learner its name.
        Some(Data::Unverified) if member.listed.learner => !member.listed.name.is_empty(),
        // A new PVC under a Pod was most likely made empty by the controller. With no Pod, someone put it there.
        Some(Data::Unverified) => {
            let is_unseen =
                host.disk.state == DiskState::Late && ledger.volume_of(member.listed.id).is_none();
            !(data::has_moved(member, ledger) || is_unseen) || host.state == SeatState::Closed
        }
        Some(Data::Reserved | Data::Going | Data::Empty) | None => false,
    }
}

/// Open connections hide this until the last member has restarted.
fn unserved_peer_url(member: &Evidence, next: &NextPod) -> Option<String> {
    let tls = member.listed.peers().next()?.tls;
    let (listed, served) = if tls { ("https", "http") } else { ("http", "https") };
    let serves_none = member.listed.peers().all(|url| next.etcd.settings.refuses_peers(url.tls));
    serves_none
        .then(|| format!("its peers call it by {listed}, and its next Pod would listen by {served} only"))
}

fn lost_data(host: &Host, member: &Evidence, next: &NextPod, cluster: &Cluster) -> Option<String> {
    if next.etcd.settings.forces_new_cluster() && cluster.voter_count() > 1 {
        return Some(
            "its template has force-new-cluster, which would make it a cluster of its own".to_owned(),
        );
    }
    (member.answered() && host.pod.as_ref()?.data_is_hidden_from(&next.etcd))
        .then(|| "its template now puts the data directory elsewhere, so it would start empty".to_owned())
}
