//! The member list when etcd cannot be asked for it.

use super::matching::Seats;
use crate::etcd::ListedMember;
use crate::hosts::{Host, Topology};
use crate::ledger::Ledger;
use crate::quorum::{MemberId, SeatState};
use crate::spec::Url;

/// Brings a remembered list, which may be old or empty, in line with the hosts that there are now.
pub(super) fn members<'a>(
    topology: &'a Topology,
    ledger: &Ledger,
    members: &mut Vec<ListedMember>,
    seats: &mut Seats<'a>,
) {
    if topology.policy.removes_members {
        members.retain(|member| seats.get(&member.id).is_some_and(|host| host.state != SeatState::Closed));
    }
    let without_list = members.is_empty();
    if without_list && !topology.hosts.iter().any(|host| host.disk.may_hold_data()) {
        return;
    }
    let is_presumed = |host: &&Host| match without_list {
        true => host.presumed.without_list,
        false => host.presumed.if_newer && host.created > ledger.listed_at,
    };
    for host in topology.hosts.iter().filter(is_presumed) {
        if seats.values().all(|taken| taken.name != host.name) {
            let (id, name) = (made_up_id(&host.name), host.name.clone());
            let peer_urls = host.identity.peer_urls.iter().map(Url::to_string).collect();
            members.push(ListedMember { id, name, peer_urls, client_urls: Vec::new(), learner: false });
            seats.insert(id, host);
        }
    }
}

/// The same in every replica and release (FNV-1a), so that a repeated request renews its own reservation.
fn made_up_id(host: &str) -> MemberId {
    MemberId(
        host.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
        }),
    )
}
