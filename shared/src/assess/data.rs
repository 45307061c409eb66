//! Whether a member's volume holds the data. `tests/data.txt` has every case.

use super::{Evidence, Matched};
use crate::hosts::DiskState;
use crate::ledger::Ledger;
use crate::quorum::{Data, Health};

pub(super) fn of(matched: &Matched, member: &Evidence, health: Health, ledger: &Ledger) -> Data {
    let answers = matched.own_status(member).is_some();
    let Some(host) = member.host else {
        return if answers { Data::Intact } else { Data::Unverified };
    };
    // Where etcd can be asked, being Ready is not enough.
    let is_healthy = health == Health::Healthy && (answers || matched.blind.is_some());
    let has_moved = has_moved(member, ledger);
    match host.disk.state {
        DiskState::Terminating | DiskState::Doomed => Data::Going,
        DiskState::Missing | DiskState::Partial if answers => Data::Going,
        DiskState::Partial => Data::Unverified,
        DiskState::Missing => Data::Empty,
        _ if member.started_empty || member.discarded => Data::Empty,
        _ if is_healthy => Data::Intact,
        _ if has_moved && !answers && host.disk.is_ephemeral() => Data::Empty,
        DiskState::Blank if !answers && (has_moved || ledger.volume_of(member.listed.id).is_none()) => {
            Data::Empty
        }
        // The data may have been moved. But from an empty volume, etcd can bootstrap under the very same ID.
        _ if has_moved => Data::Unverified,
        DiskState::Late if ledger.volume_of(member.listed.id).is_none() => Data::Unverified,
        _ if answers => Data::Intact,
        // Its database may be what it fails on.
        _ if host.pod.as_ref().is_some_and(|etcd| etcd.has_failed()) => Data::Unverified,
        _ if ledger.volume_of(member.listed.id).is_some() => Data::Intact,
        DiskState::Original => Data::Intact,
        DiskState::Blank | DiskState::Newer | DiskState::Late => Data::Unverified,
    }
}

/// Its volume is not the one on which it was last healthy.
pub(super) fn has_moved(member: &Evidence, ledger: &Ledger) -> bool {
    let seen_on = ledger.volume_of(member.listed.id);
    seen_on.is_some() && seen_on != member.host.and_then(|host| host.disk.uid.as_ref())
}
