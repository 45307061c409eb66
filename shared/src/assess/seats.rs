//! Each host as a plan sees it. `tests/seats.txt` has every case.

use super::{Evidence, Matched};
use crate::hosts::{Clock, DiskState, Host, Topology};
use crate::ledger::Ledger;
use crate::quorum::{Lifecycle, Seat, SeatState, Volume};

pub(super) fn of(topology: &Topology, matched: &Matched, ledger: &Ledger, clock: Clock) -> Vec<Seat> {
    let seats = topology.hosts.iter().map(|host| seat(host, matched.on(host), ledger, clock));
    let unseen =
        matched.members.iter().filter(|member| member.host.is_none() && !topology.is_in_kubernetes());
    seats.chain(unseen.map(unseen_seat)).collect()
}

fn seat(host: &Host, member: Option<&Evidence>, ledger: &Ledger, clock: Clock) -> Seat {
    Seat {
        name: host.name.clone(),
        member: member.map(|member| member.listed.id),
        state: host.state,
        position: host.position,
        volume: volume(host, member, ledger),
        invited: false,
        marked: host.marked,
        young: host.is_young(clock),
        node: host.node_state().filter(|_| host.lifecycle != Lifecycle::Ordinal),
    }
}

fn volume(host: &Host, member: Option<&Evidence>, ledger: &Ledger) -> Volume {
    let noted_stale =
        |uid| ledger.journal.as_ref().is_some_and(|journal| journal.stale_volumes.contains(uid));
    let pod_is_going = host.uid.is_none() || host.leaving;
    match &host.disk.uid {
        None => Volume::Absent,
        Some(uid) if member.is_some_and(|member| member.answered() || !noted_stale(uid)) => Volume::Current,
        Some(_) if host.disk.is_terminating() && pod_is_going => Volume::Wiping,
        Some(_) if host.disk.state == DiskState::Doomed => Volume::Wiping,
        Some(_) => Volume::Stale,
    }
}

/// With `--endpoints`, a member that the user did not list has a host all the same, of unknown age.
fn unseen_seat(member: &Evidence) -> Seat {
    Seat {
        name: member.listed.id.to_string(),
        member: Some(member.listed.id),
        state: SeatState::Open,
        position: None,
        volume: Volume::Absent,
        invited: false,
        marked: false,
        young: true,
        node: None,
    }
}
