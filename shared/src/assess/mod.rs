//! From [`Facts`] and the time to the one [`Cluster`] that the rules judge. No I/O.
//!
//! The tables in `tests/` show every case, one to a line.

mod choice;
mod consensus;
mod data;
mod evidence;
mod health;
mod history;

mod matching;
mod member_list;
mod observation;
mod presume;
mod recovery;
mod seats;
mod starts;
#[cfg(test)]
mod tests;

use jiff::Timestamp;

pub use self::choice::Choice;
pub(crate) use self::evidence::{Evidence, Matched};
use self::health::Trouble;
use self::history::Comparison;

pub(crate) use self::member_list::MemberList;
pub use self::observation::{MemberDetail, Observation};
pub use self::recovery::NoRecovery;
use crate::facts::{Access, Facts};
use crate::hosts::Clock;
use crate::ledger::{Ledger, SeenMember};
use crate::quorum::{Cluster, Contest, Data, Health, History, Member, Role};

/// etcd's own test, 90% of the leader's index, passes a learner that is millions of entries behind an old cluster.
const MOST_LAG: u64 = 1000;

pub fn assess(facts: &Facts, now: Timestamp) -> Observation {
    let clock = Clock { now, grace: facts.location.grace() };
    let topology = facts.objects.topology(clock.grace, now);
    let matched = Matched::of(facts, &topology);

    // Another cluster's members may have the same IDs, and what was seen of those says nothing of these.
    let is_other_cluster = matched.cluster_id.is_some() && facts.ledger.cluster_id != matched.cluster_id;
    let known = if is_other_cluster { &Ledger::default() } else { &facts.ledger };
    let troubles = matched.members.iter().zip(health::troubles(&matched, facts.location));
    let (mut members, mut details): (Vec<_>, Vec<_>) =
        troubles.map(|(it, trouble)| member(&matched, it, trouble, known)).unzip();

    let comparison = Comparison::new(facts, &topology, &matched, &members);
    let (contest, revision, went_back) =
        (comparison.contest(), comparison.revision(), comparison.went_back());
    contest.iter().for_each(|contest| distrust_minority(contest, &mut members, &mut details));

    let mut ledger = facts.ledger.clone();
    let mut cluster = Cluster {
        consensus: consensus::of(&matched, &members, &mut ledger, now),
        seats: seats::of(&topology, &matched, &ledger, clock),
        owner_size: topology.size_field.as_ref().and_then(|field| field.value()),
        template_borrowed: topology.has_leftovers()
            || ledger.journal.as_ref().is_some_and(|journal| journal.template.is_some()),
        members,
    };
    // While it is contested, what the ledger knows is the evidence.
    if matched.blind.is_none() && contest.is_none() {
        remember(&matched, &cluster, known, &mut ledger, now);
        if revision.is_some() {
            let serving = matched
                .members
                .iter()
                .zip(&cluster.members)
                .filter(|(_, member)| member.health == Health::Healthy);
            ledger.mark.containers =
                serving.filter_map(|(it, _)| it.host?.container_id().map(str::to_owned)).collect();
            ledger.mark.revision = revision;
        }
        ledger.mark.discarded.retain(|uid| topology.hosts.iter().any(|host| host.data_uid() == Some(uid)));
    }
    ledger.settle(&mut cluster, now, |id| {
        let user = matched.members.iter().find(|it| it.host.is_some_and(|host| host.still_has(id)));
        user.map(|member| member.listed.id)
    });

    let [starts, proposed] = starts::of(&topology, &matched, &cluster, known);
    let history = History { went_back: went_back.filter(|_| contest.is_none()), contest, starts };
    let credentials = match &facts.access {
        Access::From(source) | Access::Rejected { source, .. } => Some(source.clone()),
        Access::Failed(_) | Access::Unused => None,
    };
    let blind = matched.blind;
    Observation { now, topology, cluster, history, proposed, members: details, blind, ledger, credentials }
}

fn member(
    matched: &Matched,
    evidence: &Evidence,
    trouble: Option<Trouble>,
    ledger: &Ledger,
) -> (Member, MemberDetail) {
    let Evidence { listed, host, .. } = evidence;
    let health = trouble.as_ref().map_or(Health::Healthy, |(health, _)| *health);
    let (status, leader) = (matched.own_status(evidence), matched.leader());
    let committed =
        matched.statuses().find(|status| Some(status.id) == leader).map(|leader| leader.committed);
    let lag = committed.zip(status).map(|(committed, own)| committed.saturating_sub(own.applied));
    let caught_up = committed.zip(lag).is_some_and(|(committed, lag)| lag <= MOST_LAG.min(committed / 10));
    let name =
        [Some(&listed.name), host.map(|host| &host.name)].into_iter().flatten().find(|name| !name.is_empty());
    let member = Member {
        id: listed.id,
        name: name.cloned().unwrap_or_else(|| listed.id.to_string()),
        role: if listed.learner { Role::Learner { caught_up, promoting: false } } else { Role::Voter },
        leader: leader == Some(listed.id),
        health,
        leaving: host.is_some_and(|host| host.leaving),
        data: data::of(matched, evidence, health, ledger),
        ephemeral: host.is_some_and(|host| host.disk.is_ephemeral()),
    };
    let detail = MemberDetail {
        listed: listed.clone(),
        host: host.map(|host| host.name.clone()),
        status: status.cloned(),
        trouble: trouble.map(|(_, why)| why),
        failure: evidence.failure().cloned(),
        lag,
    };
    (member, detail)
}

fn distrust_minority(contest: &Contest, members: &mut [Member], details: &mut [MemberDetail]) {
    for (member, detail) in members.iter_mut().zip(details) {
        if member.health == Health::Healthy
            && detail.host.as_ref().is_some_and(|host| contest.minority.contains(host))
        {
            (member.health, detail.trouble) =
                (Health::Unknown, Some("its data differs from the others'".to_owned()));
            if member.data == Data::Intact {
                member.data = Data::Unverified;
            }
        }
    }
}

/// Notes the member list for a later, blind review, and on which volume each member was seen alive.
fn remember(matched: &Matched, cluster: &Cluster, known: &Ledger, ledger: &mut Ledger, now: Timestamp) {
    let seen = matched.members.iter().zip(&cluster.members).map(|(Evidence { listed, host, .. }, member)| {
        let alive_on =
            host.filter(|_| member.health == Health::Healthy).and_then(|host| host.disk.uid.as_ref());
        SeenMember::of(listed, alive_on.or(known.volume_of(listed.id)).cloned())
    });
    let seen: Vec<_> = seen.collect();
    if seen != known.members {
        (ledger.members, ledger.listed_at, ledger.cluster_id) = (seen, Some(now), matched.cluster_id);
    }
}
