//! Each host as a plan sees it. `tests/seats.txt` has every case.

use super::{Evidence, Matched};
use crate::hosts::{Clock, DiskState, EtcdPod, Host, Topology};
use crate::ledger::{Journal, Ledger};
use crate::metadata::is_deleting;
use crate::quorum::{Lifecycle, Seat, SeatState, Volume};
use crate::spec::Setting;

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
        invited: member.is_some_and(|member| {
            is_seeded(host, member)
                || (member.listed.learner
                    && joins_from_template(host, member, ledger.journal.as_ref())
                    && is_its_own(host, member, ledger))
        }),
        marked: host.marked,
        young: host.is_young(clock),
        node: host.node_state().filter(|_| host.lifecycle != Lifecycle::Ordinal && !host.is_sibling),
    }
}

fn is_seeded(host: &Host, member: &Evidence) -> bool {
    let is_free = host.seeding.pod.is_none() && !host.seeding.is_held;
    member.listed.learner && has_started(member) && is_free && host.state == SeatState::Open
}

fn has_started(member: &Evidence) -> bool {
    !member.listed.name.is_empty() || member.answered()
}

fn volume(host: &Host, member: Option<&Evidence>, ledger: &Ledger) -> Volume {
    let (seeding, id) = (&host.seeding, member.map(|member| member.listed.id));
    if let Some(seed) = &seeding.pod {
        return match (id.is_some() && seeding.member() == id, is_deleting(&seed.metadata)) {
            (true, _) => Volume::Current,
            (false, true) => Volume::Wiping,
            (false, false) => Volume::Stale,
        };
    }
    let is_current = member.is_some_and(|member| is_its_own(host, member, ledger));
    let pod_is_going = host.uid.is_none() || host.leaving;
    if seeding.is_in_place {
        let has_stopped = host.pod.as_ref().is_some_and(|etcd| etcd.has_stopped_for_good());
        return match host.state {
            _ if is_current => Volume::Current,
            // The seed Pod wipes it.
            SeatState::Closed => Volume::Absent,
            _ if seeding.is_held && has_stopped => Volume::Absent,
            _ if pod_is_going => Volume::Wiping,
            _ => Volume::Stale,
        };
    }
    match &host.disk.uid {
        None => Volume::Absent,
        Some(_) if is_current => Volume::Current,
        // Only our finalizer keeps it, and with it the controller's Pod away.
        Some(_) if host.disk.is_terminating() && seeding.is_held && host.uid.is_none() => Volume::Absent,
        Some(_) if host.disk.is_terminating() && pod_is_going => Volume::Wiping,
        Some(_) if host.disk.state == DiskState::Doomed => Volume::Wiping,
        Some(_) => Volume::Stale,
    }
}

/// A learner that has never run has nothing there, and whatever else has run may have written under another ID.
fn is_its_own(host: &Host, member: &Evidence, ledger: &Ledger) -> bool {
    let journal = ledger.journal.as_ref();
    let is_noted =
        journal.zip(host.disk.uid.as_ref()).is_some_and(|(it, uid)| it.stale_volumes.contains(uid));
    let is_untouched = host.seeding.made_for == Some(member.listed.id) && host.uid.is_none();
    let may_be_own = !member.listed.learner
        || has_started(member)
        || is_untouched
        || joins_from_template(host, member, journal);
    member.answered() || (may_be_own && !is_noted)
}

/// The first release has edited the template, so that its Pod joins.
fn joins_from_template(host: &Host, member: &Evidence, journal: Option<&Journal>) -> bool {
    let lists_it = |etcd: &EtcdPod| {
        etcd.settings.get(Setting::InitialClusterState) == Some("existing")
            && etcd
                .settings
                .initial_cluster
                .iter()
                .any(|(_, url)| member.listed.peers().any(|own| own == *url))
    };
    journal.is_some_and(|journal| journal.template.is_some())
        && host.state == SeatState::Open
        && host.pod.as_deref().is_some_and(lists_it)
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
