//! Whether a member votes. `tests/health.txt` has every case.

use std::collections::BTreeSet;

use super::{Evidence, Matched};
use crate::etcd::Failure;
use crate::facts::{Location, Probe};
use crate::hosts::{Host, Process};
use crate::quorum::{Health, majority};

/// A health other than healthy, with its reason.
pub(super) type Trouble = (Health, String);

/// For each member, why it is not healthy.
pub(super) fn troubles(matched: &Matched, location: Location) -> Vec<Option<Trouble>> {
    let mut troubles: Vec<_> =
        matched.members.iter().map(|member| check(matched, member, location).err()).collect();
    let voters = || matched.members.iter().zip(&troubles).filter(|(member, _)| !member.listed.learner);
    let may_vote = voters().filter(|(_, trouble)| !matches!(trouble, Some((Health::Down, _)))).count();
    // A served read proves a live majority, so some of that evidence is wrong, and nothing says which.
    if matched.is_serving() && may_vote < majority(voters().count()) {
        for (health, why) in troubles.iter_mut().flatten().filter(|(health, _)| *health == Health::Down) {
            (*health, *why) = (Health::Unknown, format!("{why}, and yet a majority is voting"));
        }
    }
    troubles
}

fn check(matched: &Matched, member: &Evidence, location: Location) -> Result<(), Trouble> {
    let unknown = |why: &str| Err((Health::Unknown, why.to_owned()));
    if member.discarded {
        return Err((Health::Down, "you chose to give its data up".to_owned()));
    }
    let Some((probe, status)) = member.probe.zip(member.status()).filter(|_| matched.blind.is_none()) else {
        return check_silent(matched, member, location);
    };
    if matched.own_status(member).is_none() {
        return Err((
            Health::Down,
            format!("its host answers as member {} of cluster {}", status.id, status.cluster_id),
        ));
    }
    match &probe.read {
        Err(_) if status.leader.is_none() => unknown("it has no leader"),
        // A learner serves neither reads nor the member list.
        _ if member.listed.learner => Ok(()),
        Err(failure) => unknown(&format!("it serves no read: {failure}")),
        Ok(_) if !lists_the_same(probe, matched) => unknown("its member list differs from the others'"),
        Ok(_) => Ok(()),
    }
}

/// Down takes positive evidence. Our own failure to get an answer is none.
fn check_silent(matched: &Matched, member: &Evidence, location: Location) -> Result<(), Trouble> {
    let blind = matched.blind.is_some();
    // A minority with no leader shows no more of the others than no answer at all.
    let goes_by_readiness =
        location == Location::Inside && (blind || (matched.has_no_leader() && !matched.majority_answers()));
    match (member.host, member.failure()) {
        (Some(Host { process: Process::Stopped(why), .. }), _) => Err((Health::Down, why.clone())),
        _ if member.started_empty => Err((Health::Down, "it keeps failing to start".to_owned())),
        (_, Some(failure)) if failure.has_no_leader() => {
            Err((Health::Unknown, "it has no leader".to_owned()))
        }
        _ if member.self_report == Some(false) => {
            Err((Health::Unknown, "its metrics port says that it is not healthy".to_owned()))
        }
        (Some(host), _) if (goes_by_readiness || (blind && host.is_vouched_for)) && host.seems_to_run() => {
            Ok(())
        }
        // When every connection is refused, a firewall is as likely as an outage.
        (_, Some(Failure::Refused)) if !blind => Err((Health::Down, Failure::Refused.to_string())),
        _ if member.unreached && member.host_is_gone => Err((Health::Down, "no peer reaches it".to_owned())),
        (_, Some(failure)) => Err((Health::Unknown, failure.to_string())),
        (Some(_), None) => Err((Health::Unknown, "there is no way to reach it".to_owned())),
        (None, None) => Err((Health::Unknown, "it has no host that we know of".to_owned())),
    }
}

fn lists_the_same(probe: &Probe, matched: &Matched) -> bool {
    let believed: BTreeSet<_> = matched.members.iter().map(|it| (it.listed.id, it.listed.learner)).collect();
    probe.members.as_ref().is_ok_and(|own| believed == own.iter().map(|it| (it.id, it.learner)).collect())
}
