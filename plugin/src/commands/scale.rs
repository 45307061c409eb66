//! `kubectl etcd scale`

use etcd_guard_shared::MOST_MEMBERS;
use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::quorum::Refusal;

use crate::connect::endpoint_flags::EndpointFlags;
use crate::connect::etcd::Etcd;
use crate::connect::kubeconfig::Context;
use crate::connect::name::Name;
use crate::jobs::{ChangeFlags, Job, Operation, on_growth, on_helm_release, on_kept_pvcs, on_size, refused};
use crate::terminal::error::Result;

const EXAMPLES: &str = "\
Examples:
  kubectl etcd scale sts/etcd -n db --replicas 5
  kubectl etcd scale sts/etcd -n db --replicas 3 --delete-data --dry-run
  kubectl etcd scale cluster/workload --replicas 3 --yes";

/// Grow or shrink to a number of voters
///
/// A StatefulSet grows one learner at a time, with no other member restarted, and shrinks from its highest
/// ordinal. Where an operator manages the members, this edits the operator's object and follows.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// sts/NAME, cluster/NAME or a bare name [default: the namespace's only etcd]
    target: Option<String>,
    /// The number of voters to end with
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(..=MOST_MEMBERS as i64), allow_negative_numbers = true)]
    replicas: u8,
    #[command(flatten)]
    change: ChangeFlags,
    #[command(flatten)]
    endpoints: EndpointFlags,
}

pub(crate) async fn run(context: &Context, args: Args) -> Result<()> {
    let size = usize::from(args.replicas);
    let etcd = Etcd::open(context, args.target.as_deref(), &args.endpoints).await?;
    if size == 0 {
        let advice = format!(
            "Use --replicas 1 or more. To delete it on purpose, first run: {}",
            etcd.name.command("allow", "")
        );
        return Err(etcd.name.refusal(Refusal::LastMember).and(advice));
    }
    // This needs no answer from etcd, so it is said even where we could get none.
    etcd.topology().await?.policy.may_scale().map_err(|refusal| etcd.name.refusal(refusal))?;
    let operation =
        Operation::new(context, &etcd, &args.change, format!("scale --replicas {size}")).reaching(size);
    operation.run(|seen| job(&etcd.name, seen, size, args.change.delete_data)).await
}

fn job(etcd: &Name, seen: &Observation, size: usize, delete_data: bool) -> Result<Job> {
    let goal = seen.topology.policy.scale(&seen.cluster, size, delete_data);
    let mut job = Job::new(goal.map_err(|refusal| refused(etcd, seen, &refusal))?);
    job.notes.with_plan = on_size(seen, &job.goal, size);
    job.notes.afterwards.extend(on_kept_pvcs(etcd, seen, &job.goal));
    job.notes.afterwards.extend(on_growth(etcd, seen, size).into_iter().chain(on_helm_release(seen, size)));
    Ok(job)
}
