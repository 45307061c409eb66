//! From what people type as MEMBER to one member, or to a host that has none.

use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::hosts::{Host, HostKind};
use etcd_guard_shared::quorum::{MemberId, Selection};

use super::endpoint_flags::EndpointFlags;
use super::kubeconfig::Context;
use crate::terminal::error::{Error, Result};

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
    pub(crate) fn split(&self, context: &Context) -> (Option<&str>, Option<&str>) {
        match (self.target.as_deref(), self.member.as_deref()) {
            (Some(word), None)
                if self.endpoints.are_given(context) && !super::target::is_unmistakable(word) =>
            {
                (None, Some(word))
            }
            both => both,
        }
    }

    pub(crate) fn with_member(&self, context: &Context) -> Result<(Option<&str>, &str)> {
        let (target, member) = self.split(context);
        let missing = || {
            Error::Usage(
                "name both TARGET and MEMBER, as in: sts/etcd etcd-2.\nTo see the members: kubectl etcd status".to_owned(),
            )
        };
        Ok((target, member.ok_or_else(missing)?))
    }
}

pub(crate) fn select<'a>(seen: &'a Observation, typed: &str) -> Result<Selection<'a>> {
    let typed = typed.trim();
    let (kind, name) = match typed.split_once('/') {
        Some(("po" | "pod" | "pods", name)) => (Some(HostKind::Pod), name),
        Some(("no" | "node" | "nodes", name)) => (Some(HostKind::Node), name),
        Some(("ma" | "machine" | "machines", name)) => (Some(HostKind::Machine), name),
        _ => (None, typed),
    };
    let id = name.parse::<MemberId>().ok();
    let by_id = |it: &Selection| it.member.is_some_and(|member| Some(member.id) == id);
    let by_own_name = |it: &Selection| {
        let static_pod = |host: &Host| {
            host.pod.as_ref().is_some_and(|etcd| etcd.pod.metadata.name.as_deref() == Some(name))
        };
        let host = host_of(seen, it).is_some_and(|host| {
            (host.name == name && kind.is_none_or(|kind| kind == host.kind)) || static_pod(host)
        });
        host || (kind.is_none() && it.member.is_some_and(|member| member.name == name))
    };
    let by_node = |it: &Selection| {
        host_of(seen, it).is_some_and(|host| host.node.as_ref().is_some_and(|node| node.name == name))
    };

    let everyone = everyone(seen);
    for fits in [&by_id as &dyn Fn(&Selection) -> bool, &by_own_name, &by_node] {
        let fitting: Vec<_> = everyone.iter().copied().filter(fits).collect();
        match fitting.as_slice() {
            [] => {}
            [only] => return Ok(*only),
            several => {
                return Err(Error::Failed(format!(
                    "{typed} is ambiguous: it could be {}.\nName the member by its ID.",
                    listing(seen, several)
                )));
            }
        }
    }
    let members: Vec<_> = everyone.into_iter().filter(|it| it.member.is_some()).collect();
    Err(Error::Failed(format!(
        "etcd {} has no member {typed}.\nIts members are {}.",
        seen.topology.title(),
        listing(seen, &members)
    )))
}

fn everyone(seen: &Observation) -> Vec<Selection<'_>> {
    let members = seen.cluster.members.iter().map(|member| seen.select_member(member.id));
    let vacant = seen.cluster.seats.iter().filter(|seat| seat.member.is_none());
    members.chain(vacant.map(|seat| seen.select_seat(seat))).collect()
}

pub(crate) fn host_of<'a>(seen: &'a Observation, selected: &Selection) -> Option<&'a Host> {
    seen.topology.host(&selected.seat?.0.name)
}

/// `etcd-1 (8e9e05c52164694d)` or, where there is no member, `Pod etcd-1`.
pub(crate) fn label(seen: &Observation, selected: &Selection) -> String {
    match selected.member {
        Some(member) => format!("{} ({})", member.name, member.id),
        None => {
            host_of(seen, selected).map(|host| format!("{} {}", host.kind, host.name)).unwrap_or_default()
        }
    }
}

fn listing(seen: &Observation, several: &[Selection]) -> String {
    several.iter().map(|selected| label(seen, selected)).collect::<Vec<_>>().join(", ")
}
