//! From what people type as MEMBER to one member, or to a host that has none.

use etcd_guard_shared::hosts::{Host, HostKind};
use etcd_guard_shared::observe::Observation;
use etcd_guard_shared::quorum::{Member, MemberId, Seat};

use crate::endpoint_flags::EndpointFlags;
use crate::error::{Error, Result};

/// At least one of the two is there.
#[derive(Clone, Copy)]
pub(crate) struct Pick<'a> {
    pub member: Option<&'a Member>,
    pub place: Option<(&'a Seat, &'a Host)>,
}

/// `TARGET MEMBER`, or `MEMBER` alone where endpoints stand in for TARGET.
#[derive(clap::Args)]
pub(crate) struct TargetAndMember {
    /// sts/NAME, cluster/NAME, control-plane or a bare name
    #[arg(value_name = "TARGET")]
    target: Option<String>,
    /// The member's name or hex ID, or its Pod, Node or Machine
    #[arg(value_name = "MEMBER")]
    member: Option<String>,
    #[command(flatten)]
    pub endpoints: EndpointFlags,
}

impl TargetAndMember {
    pub(crate) fn split(&self) -> (Option<&str>, Option<&str>) {
        match (self.target.as_deref(), self.member.as_deref()) {
            (Some(word), None) if self.endpoints.are_given() && !crate::target::is_unmistakable(word) => {
                (None, Some(word))
            }
            both => both,
        }
    }

    pub(crate) fn with_member(&self) -> Result<(Option<&str>, &str)> {
        let (target, member) = self.split();
        let missing = || {
            Error::Usage(
                "name both TARGET and MEMBER, as in: sts/etcd etcd-2.\nTo see the members: kubectl etcd status".to_owned(),
            )
        };
        Ok((target, member.ok_or_else(missing)?))
    }
}

pub(crate) fn pick<'a>(seen: &'a Observation, typed: &str) -> Result<Pick<'a>> {
    let typed = typed.trim();
    let (kind, name) = match typed.split_once('/') {
        Some(("po" | "pod" | "pods", name)) => (Some(HostKind::Pod), name),
        Some(("no" | "node" | "nodes", name)) => (Some(HostKind::Node), name),
        Some(("ma" | "machine" | "machines", name)) => (Some(HostKind::Machine), name),
        _ => (None, typed),
    };
    let id = name.parse::<MemberId>().ok();
    let by_id = |pick: &Pick| pick.member.is_some_and(|member| Some(member.id) == id);
    let by_own_name = |pick: &Pick| {
        let static_pod = |host: &Host| {
            host.pod.as_ref().is_some_and(|etcd| etcd.pod.metadata.name.as_deref() == Some(name))
        };
        let host = pick.place.is_some_and(|(_, host)| {
            (host.name == name && kind.is_none_or(|it| it == host.kind)) || static_pod(host)
        });
        host || (kind.is_none() && pick.member.is_some_and(|member| member.name == name))
    };
    let by_node = |pick: &Pick| {
        pick.place.is_some_and(|(_, host)| host.node.as_ref().is_some_and(|node| node.name == name))
    };

    let everyone = everyone(seen);
    for fits in [&by_id as &dyn Fn(&Pick) -> bool, &by_own_name, &by_node] {
        let fitting: Vec<_> = everyone.iter().copied().filter(fits).collect();
        match fitting.as_slice() {
            [] => {}
            [only] => return Ok(*only),
            several => {
                return Err(Error::Failed(format!(
                    "{typed} is ambiguous: it could be {}.\nName the member by its ID.",
                    listing(several)
                )));
            }
        }
    }
    let members: Vec<_> = everyone.into_iter().filter(|pick| pick.member.is_some()).collect();
    Err(Error::Failed(format!(
        "etcd {} has no member {typed}.\nIts members are {}.",
        seen.site.title(),
        listing(&members)
    )))
}

fn everyone<'a>(seen: &'a Observation) -> Vec<Pick<'a>> {
    let place = |seat: &'a Seat| Some((seat, seen.site.host(&seat.name)?));
    let members = seen
        .cluster
        .members
        .iter()
        .map(|member| Pick { member: Some(member), place: seen.cluster.seat_of(member.id).and_then(place) });
    let vacant = seen
        .cluster
        .seats
        .iter()
        .filter(|seat| seat.member.is_none())
        .map(|seat| Pick { member: None, place: place(seat) });
    members.chain(vacant).collect()
}

fn listing(picks: &[Pick]) -> String {
    let label = |pick: &Pick| match (pick.member, pick.place) {
        (Some(member), _) => format!("{} ({})", member.name, member.id),
        (None, place) => place.map(|(_, host)| format!("{} {}", host.kind, host.name)).unwrap_or_default(),
    };
    picks.iter().map(label).collect::<Vec<_>>().join(", ")
}
