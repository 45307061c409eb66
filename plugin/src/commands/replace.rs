//! `kubectl etcd replace`

use etcd_guard_shared::hosts::{HostKind, Layout, Scope};
use etcd_guard_shared::observe::Observation;
use etcd_guard_shared::quorum::{Goal, SeatState, Task};

use super::remove::remove_with_machine;
use crate::context::Context;
use crate::error::Result;
use crate::etcd::Etcd;
use crate::member::{self, Pick, TargetAndMember};
use crate::operation::{ChangeFlags, Job, Operation};
use crate::output::quoted;

const EXAMPLES: &str = "\
Examples:
  kubectl etcd replace sts/etcd etcd-1 -n db --delete-data
  kubectl etcd replace cluster/workload workload-control-plane-x7k2p";

/// Swap one member for a new one, with a new ID and no data
///
/// In a StatefulSet: remove the member, wipe its volume and join again, with no other member restarted. On Machines:
/// delete the Machine, and wait for the one that its controller makes.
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
    let site = etcd.survey(&Scope::default()).await?;
    let by_hand = |rejoin: &str| format!("1. {}\n2. {rejoin}", etcd.command("remove", &quoted(member)));
    let steps = match site.layout {
        Layout::ControlPlane => {
            Some(by_hand("On the node: kubeadm reset, and then kubeadm join --control-plane."))
        }
        Layout::Endpoints => Some(by_hand(
            "Wipe its data directory. Then etcdctl member add --learner, start it, and etcdctl member promote.",
        )),
        _ => site.product.own_way_to_replace.map(str::to_owned),
    };
    if let Some(steps) = steps {
        let manager = site.product.name.map_or_else(
            || "something else".to_owned(),
            |name| format!("its operator or installer ({name})"),
        );
        return Err(etcd
            .refusal(format!("cannot have a member replaced from here, because {manager} starts them."))
            .and(steps));
    }
    let operation = Operation::new(context, &etcd, &args.change, format!("replace {}", quoted(member)));
    operation.resume_or(|seen| job(&etcd, seen, member::pick(seen, member)?, member)).await
}

fn job(etcd: &Etcd, seen: &Observation, pick: Pick, typed: &str) -> Result<Job> {
    let replaceable = pick.place.filter(|(seat, host)| match host.kind {
        HostKind::Pod => seat.state == SeatState::Open,
        kind => kind == HostKind::Machine,
    });
    let Some((seat, host)) = replaceable else {
        let remove = etcd.command("remove", &quoted(typed));
        return Err(etcd
            .refusal(format!("has no Pod or Machine for {typed} to come back on."))
            .and(format!("To remove it: {remove}")));
    };
    if host.kind == HostKind::Pod {
        return Ok(Job::new(Goal::replace(seat)));
    }
    let mut goal = match host.removes_member {
        true => Goal { tasks: vec![Task::Retire(host.name.clone())] },
        false => remove_with_machine(pick.member, host),
    };
    goal.tasks
        .push(Task::follow(&seen.cluster, seen.cluster.owner_size.unwrap_or(seen.cluster.voter_count())));
    Ok(Job::new(goal))
}
