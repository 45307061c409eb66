//! `kubectl etcd remove`

use etcd_guard_shared::assess::Observation;

use crate::connect::etcd::Etcd;
use crate::connect::kubeconfig::Context;
use crate::connect::member::{self, TargetAndMember};
use crate::connect::name::Name;
use crate::drivers;
use crate::jobs::{ChangeFlags, Job, Operation, on_kept_pvcs, on_size, refused};
use crate::terminal::error::{Error, Result};
use crate::terminal::output::quoted;

const EXAMPLES: &str = "\
Examples:
  kubectl etcd remove sts/etcd etcd-2 -n db
  kubectl etcd remove control-plane cp3
  kubectl etcd remove --endpoints https://127.0.0.1:2379 --cacert ca.crt --cert c.crt --key c.key 8e9e05c52164694d";

/// Take one member out of the cluster
///
/// Leadership moves first if it leads. From a StatefulSet, only the highest ordinal can go, or a member that has
/// no Pod to return to. k3s and RKE2 are asked to do it, through an annotation on the Node.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, override_usage = "kubectl etcd remove [OPTIONS] <TARGET> <MEMBER>")]
pub(crate) struct Args {
    #[command(flatten)]
    change: ChangeFlags,
    #[command(flatten)]
    words: TargetAndMember,
}

pub(crate) async fn run(context: &Context, args: Args) -> Result<()> {
    let (target, member) = args.words.with_member(context)?;
    let etcd = Etcd::open(context, target, &args.words.endpoints).await?.trusting_its_servers();
    let operation = Operation::new(context, &etcd, &args.change, format!("remove {}", quoted(member)));
    operation.resume_or(|seen| job(&etcd.name, seen, member, args.change.delete_data)).await
}

fn job(etcd: &Name, seen: &Observation, typed: &str, delete_data: bool) -> Result<Job> {
    let selected = member::select(seen, typed)?;
    let goal = seen.topology.policy.remove(&seen.cluster, selected, delete_data);
    let mut job = Job::new(goal.map_err(|refusal| refused(etcd, seen, &refusal))?);
    if job.goal.tasks.is_empty() {
        let error = Error::Failed(format!("{} has no member.", member::label(seen, &selected)));
        return Err(error.and(format!("To see the members: {}", etcd.command("status", ""))));
    }
    job.notes = drivers::of_host(member::host_of(seen, &selected)).removal_notes(etcd, seen, selected);
    job.notes.afterwards.extend(on_kept_pvcs(etcd, seen, &job.goal));
    if let Some(size) = selected.size_without() {
        job.notes.with_plan.extend(on_size(seen, &job.goal, size));
    }
    Ok(job)
}
