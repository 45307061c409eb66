//! Whether a member's volume holds the data. `tests/data.txt` has every case.

use super::{Evidence, Matched};
use crate::hosts::DiskState;
use crate::ledger::Ledger;
use crate::quorum::{Data, Health};

pub(super) fn of(matched: &Matched, member: &Evidence, health: Health, ledger: &Ledger) -> Data {
    let answers = matched.own_status(member).is_some();
    let Some(disk) = member.host.map(|host| &host.disk) else {
        return if answers { Data::Intact } else { Data::Unverified };
    };
    let seen_on = ledger.volume_of(member.listed.id);
    let has_moved = seen_on.is_some() && seen_on != disk.uid.as_ref();
    match disk.state {
        DiskState::Terminating | DiskState::Doomed => Data::Going,
        DiskState::Missing if answers => Data::Going,
        DiskState::Missing => Data::Empty,
        _ if health == Health::Healthy => Data::Intact,
        _ if member.started_empty => Data::Empty,
        // The data may have been moved. But from an empty volume, etcd can bootstrap under the very same ID.
        _ if has_moved && answers => Data::Unverified,
        _ if has_moved => Data::Empty,
        _ if answers || seen_on.is_some() => Data::Intact,
        DiskState::Original => Data::Intact,
        DiskState::Blank => Data::Empty,
        DiskState::Newer => Data::Unverified,
    }
}
