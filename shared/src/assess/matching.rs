//! Which member runs on which host.

use std::collections::BTreeMap;

use crate::etcd::{Failure, ListedMember};
use crate::facts::Probes;
use crate::hosts::{Host, Identity};
use crate::quorum::{Lifecycle, MemberId};
use crate::spec::Url;

type Clue<'a> = &'a dyn Fn(&Host, &ListedMember) -> bool;
pub(super) type Seats<'a> = BTreeMap<MemberId, &'a Host>;

/// Fails if that is ambiguous.
pub(super) fn pair<'a>(
    hosts: &'a [Host],
    members: &[ListedMember],
    probes: &Probes,
) -> Result<Seats<'a>, Failure> {
    let answers = |host: &Host, member: &ListedMember| {
        probes.get(&host.name).is_some_and(|probe| probe.answers_as(member.id))
    };
    let clues: [Clue; 5] = [&by_peer_url, &by_name, &answers, &by_address, &by_client_url];

    let mut seats = Seats::new();
    for fits in clues {
        for host in hosts {
            if seats.values().any(|taken| taken.name == host.name) {
                continue;
            }
            // Several hosts fit one member when a template gives them all one name. The one that answers has it.
            let is_elsewhere = |member: &ListedMember| {
                !answers(host, member) && hosts.iter().any(|it| fits(it, member) && answers(it, member))
            };
            let mut fitting = members
                .iter()
                .filter(|it| !seats.contains_key(&it.id) && fits(host, it) && !is_elsewhere(it));
            match (fitting.next(), fitting.next()) {
                (Some(one), Some(other)) => return Err(ambiguous(host, one, other)),
                (Some(member), None) => seats.insert(member.id, host),
                (None, _) => None,
            };
        }
    }

    // Deleting a Machine takes every member at its address with it, not only the one of its name.
    for stray in members.iter().filter(|member| !seats.contains_key(&member.id)) {
        let shared = seats
            .iter()
            .find(|(_, host)| matches!(host.lifecycle, Lifecycle::Machine { .. }) && by_address(host, stray));
        if let Some((owner, host)) =
            shared.and_then(|(id, host)| Some((members.iter().find(|it| it.id == *id)?, host)))
        {
            return Err(ambiguous(host, owner, stray));
        }
    }
    Ok(seats)
}

fn by_peer_url(host: &Host, member: &ListedMember) -> bool {
    member.peers().any(|url| host.identity.peer_urls.contains(&url))
}

fn by_name(host: &Host, member: &ListedMember) -> bool {
    host.identity.names.contains(&member.name)
}

fn by_address(host: &Host, member: &ListedMember) -> bool {
    let Identity { addresses, hostname, .. } = &host.identity;
    let is_its_own =
        |url: Url| addresses.contains(&url.host) || url.host.split('.').next() == hostname.as_deref();
    member.peers().any(is_its_own)
}

fn by_client_url(host: &Host, member: &ListedMember) -> bool {
    member.clients().any(|url| Some(url) == host.identity.client_url)
}

fn ambiguous(host: &Host, one: &ListedMember, other: &ListedMember) -> Failure {
    Failure::NoAccess(format!(
        "{} {} matches two members, {} and {}, so the match is ambiguous. Correct its addresses, or remove one with --endpoints.",
        host.kind, host.name, one.id, other.id
    ))
}
