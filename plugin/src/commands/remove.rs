//! `kubectl etcd remove`

use etcd_guard_shared::hosts::{Host, HostKind};
use etcd_guard_shared::observe::Observation;
use etcd_guard_shared::quorum::{Change, Goal, Health, Member, SeatState, Task, judge};

use super::scale;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::etcd::Etcd;
use crate::member::{self, Pick, TargetAndMember};
use crate::operation::{ChangeFlags, Job, Operation, refused};
use crate::output::quoted;

const EXAMPLES: &str = "\
Examples:
  kubectl etcd remove sts/etcd etcd-2 -n db
  kubectl etcd remove control-plane cp3
  kubectl etcd remove --endpoints https://127.0.0.1:2379 --cacert ca.crt --cert c.crt --key c.key 8e9e05c52164694d";

/// Take one member out of the cluster
///
/// Leadership moves first if it leads. From a StatefulSet, only the highest ordinal can go, or a member that has
/// no Pod to return to.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    change: ChangeFlags,
    #[command(flatten)]
    words: TargetAndMember,
}

pub(crate) async fn run(context: &Context, args: Args) -> Result<()> {
    let (target, member) = args.words.with_member()?;
    let etcd = Etcd::open(context, target, &args.words.endpoints).await?;
    let operation = Operation::new(context, &etcd, &args.change, format!("remove {}", quoted(member)));
    operation.resume_or(|seen| job(&etcd, seen, member::pick(seen, member)?, args.change.delete_data)).await
}

fn job(etcd: &Etcd, seen: &Observation, pick: Pick, delete_data: bool) -> Result<Job> {
    let unlist = |member: &Member| Job::new(Goal { tasks: vec![Task::Remove(member.id)] });
    if let Some(member) = pick.member {
        judge(&seen.cluster, &Change::Remove(member.id)).map_err(|refusal| refused(etcd, seen, &refusal))?;
    }
    match (pick.member, pick.place) {
        (_, Some((seat, host))) if host.kind == HostKind::Pod => {
            let vacate = |seen: &Observation| Goal::vacate(&seen.cluster, seat, delete_data);
            let goal = vacate(seen).map_err(|refusal| refused(etcd, seen, &refusal))?;
            match seat.position.filter(|_| seat.state == SeatState::Open) {
                Some(size) => scale::job(etcd, seen, size, vacate),
                None => Ok(Job::new(goal)),
            }
        }
        (_, Some((_, host))) if host.kind == HostKind::Machine && seen.site.product.removes_members => {
            Ok(mark(etcd, seen, host))
        }
        (member, Some((_, host))) if host.kind == HostKind::Machine => {
            let job = Job::new(remove_with_machine(member, host));
            Ok(job.noting(format!(
                "The controller replaces the Machine. To shrink instead: {}",
                etcd.command("scale", "--replicas N")
            )))
        }
        (Some(member), Some((_, host))) if host.kind == HostKind::Node => {
            Ok(from_control_plane(etcd, unlist(member), member, host))
        }
        (Some(member), _) => Ok(unlist(member).afterwards(
            "If its process still runs, stop it. Wipe its data directory before it joins again.",
        )),
        (None, place) => {
            let host = place.map(|(_, host)| format!("{} {}", host.kind, host.name)).unwrap_or_default();
            Err(Error::Failed(format!(
                "{host} has no member.\nTo see the members: {}",
                etcd.command("status", "")
            )))
        }
    }
}

/// For a Machine whose controller leaves the member listed. It goes even if the member is gone already.
pub(super) fn remove_with_machine(member: Option<&Member>, machine: &Host) -> Goal {
    let removal = member.map(|member| Task::Remove(member.id));
    Goal { tasks: removal.into_iter().chain([Task::DeleteMachine(machine.name.clone())]).collect() }
}

/// A KubeadmControlPlane would replace a deleted Machine, and stall on one that has lost its member.
fn mark(etcd: &Etcd, seen: &Observation, machine: &Host) -> Job {
    let smaller = seen.cluster.owner_size.unwrap_or_default().saturating_sub(2).max(1);
    Job::new(Goal { tasks: vec![Task::MarkMachine(machine.name.clone())] }).afterwards(format!(
        "The member stays for now: {} is marked delete-machine, and goes first at the next scale.\n\
         To shrink: {}\nTo swap it for a new Machine: {}",
        machine.name,
        etcd.command("scale", &format!("--replicas {smaller}")),
        etcd.command("replace", &machine.name),
    ))
}

fn from_control_plane(etcd: &Etcd, job: Job, member: &Member, node: &Host) -> Job {
    let name = &node.name;
    let tense = if member.health == Health::Healthy { "stops" } else { "will not work again" };
    job.noting(format!("The API server on {name} {tense}: it talks only to the member on its own node.")).afterwards(format!(
        "To clean up: take {name} out of the API load balancer, and run `kubeadm reset` on it if it is still up.\n\
         Once its Node is NotReady, this deletes it: {}",
        etcd.command("repair", ""),
    ))
}
