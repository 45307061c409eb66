//! Which member runs on which host.

use std::collections::BTreeMap;

use super::probe::{Probe, Probes};
use super::roster::Roster;
use crate::etcd::{Failure, ListedMember};
use crate::hosts::{DiskState, Host, HostKind, Site};
use crate::ledger::Ledger;
use crate::quorum::{MemberId, SeatState};
use crate::spec::Url;

/// All that we have on one member.
pub(super) struct Evidence {
    pub listed: ListedMember,
    pub host: Option<Host>,
    pub probe: Option<Probe>,
    /// Its peers say that they cannot reach it either.
    pub unreached: bool,
    /// Its log says that it started on an empty volume.
    pub started_empty: bool,
}

/// Pairs the roster's members with the site's hosts. If that is ambiguous, the roster turns blind.
pub(super) fn seat(site: &Site, roster: &mut Roster, mut probes: Probes, ledger: &Ledger) -> Vec<Evidence> {
    let mut seats = pair(&site.hosts, &roster.members, &probes).unwrap_or_else(|ambiguity| {
        *roster = Roster { members: Vec::new(), cluster_id: None, blind: Some(ambiguity) };
        BTreeMap::new()
    });
    if roster.blind.is_some() {
        presume_members(site, roster, &mut seats, ledger);
    }
    let mut evidence: Vec<_> = (roster.members.iter())
        .map(|listed| {
            let host = seats.get(&listed.id).map(|host| (*host).clone());
            let probe = host.as_ref().and_then(|host| probes.remove(&host.name));
            Evidence { listed: listed.clone(), host, probe, unreached: false, started_empty: false }
        })
        .collect();
    evidence.sort_by_cached_key(|it| {
        (
            it.host
                .as_ref()
                .map_or((true, None, String::new()), |host| (false, host.position, host.name.clone())),
            it.listed.name.clone(),
        )
    });
    evidence
}

type Clue<'a> = &'a dyn Fn(&Host, &ListedMember) -> bool;
type Seats<'a> = BTreeMap<MemberId, &'a Host>;

fn pair<'a>(hosts: &'a [Host], members: &[ListedMember], probes: &Probes) -> Result<Seats<'a>, Failure> {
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
        let shared = seats.iter().find(|(_, host)| host.kind == HostKind::Machine && by_address(host, stray));
        if let Some((owner, host)) =
            shared.and_then(|(id, host)| Some((members.iter().find(|it| it.id == *id)?, host)))
        {
            return Err(ambiguous(host, owner, stray));
        }
    }
    Ok(seats)
}

fn by_peer_url(host: &Host, member: &ListedMember) -> bool {
    urls(&member.peer_urls).any(|url| host.identity.peer_urls.contains(&url))
}

fn by_name(host: &Host, member: &ListedMember) -> bool {
    host.identity.names.contains(&member.name)
}

fn by_address(host: &Host, member: &ListedMember) -> bool {
    let is_its_own = |address: &str| host.identity.addresses.iter().any(|own| own == address);
    // A Pod's own name is the first label of its name in DNS.
    let first_label =
        |url: &Url| host.kind == HostKind::Pod && url.host.split('.').next().is_some_and(is_its_own);
    urls(&member.peer_urls).any(|url| is_its_own(&url.host) || first_label(&url))
}

fn by_client_url(host: &Host, member: &ListedMember) -> bool {
    host.kind == HostKind::Endpoint && urls(&member.client_urls).any(|url| url.to_string() == host.name)
}

pub(super) fn urls(texts: &[String]) -> impl Iterator<Item = Url> {
    texts.iter().filter_map(|text| text.parse().ok())
}

fn ambiguous(host: &Host, one: &ListedMember, other: &ListedMember) -> Failure {
    Failure::NoAccess(format!(
        "{} {} matches two members, {} and {}, so the match is ambiguous. Correct its addresses, or remove one with --endpoints.",
        host.kind, host.name, one.id, other.id
    ))
}

/// Brings a remembered list, which may be old or empty, in line with the hosts that there are now.
fn presume_members<'a>(site: &'a Site, roster: &mut Roster, seats: &mut Seats<'a>, ledger: &Ledger) {
    if site.product.removes_members {
        let has_host = |id: &MemberId| seats.get(id).is_some_and(|host| host.state != SeatState::Closed);
        roster.members.retain(|member| has_host(&member.id));
    }
    let from_scratch = roster.members.is_empty();
    let could_have_data = |host: &&Host| !matches!(host.disk.state, DiskState::Missing | DiskState::Blank);
    if from_scratch && !site.hosts.iter().any(|host| could_have_data(&host)) {
        return;
    }
    let hibernating = site.hosts.iter().all(|host| host.state == SeatState::Closed);
    let presumed = |host: &&Host| match host.kind {
        HostKind::Endpoint => false,
        _ if !site.speaks_for_it(host) => false,
        _ if !from_scratch && host.created <= ledger.listed_at => false,
        HostKind::Node => host.pod.is_some() || host.removes_member,
        _ if !from_scratch => host.ready,
        HostKind::Pod if hibernating => could_have_data(host),
        HostKind::Pod => host.state != SeatState::Closed,
        HostKind::Machine => host.node.is_some() || !host.identity.peer_urls.is_empty(),
    };
    for host in site.hosts.iter().filter(presumed) {
        if seats.values().all(|taken| taken.name != host.name) {
            let id = made_up_id(&host.name);
            let peer_urls = host.identity.peer_urls.iter().map(Url::to_string).collect();
            roster.members.push(ListedMember {
                id,
                name: host.name.clone(),
                peer_urls,
                client_urls: Vec::new(),
                learner: false,
            });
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
