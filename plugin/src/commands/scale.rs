//! `kubectl etcd scale`

use etcd_guard_shared::MOST_MEMBERS;
use etcd_guard_shared::observe::Observation;
use etcd_guard_shared::products::{Scaling, SizeField};
use etcd_guard_shared::quorum::{Goal, Refusal, Task};

use crate::context::Context;
use crate::endpoint_flags::EndpointFlags;
use crate::error::{Error, Result};
use crate::etcd::Etcd;
use crate::operation::{ChangeFlags, Job, Operation};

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
    /// sts/NAME, cluster/NAME or a bare name
    #[arg(required_unless_present = "endpoints")]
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
            etcd.command("allow", "")
        );
        return Err(etcd.refusal(Refusal::LastMember).and(advice));
    }
    // This needs no answer from etcd, so it is said even where we could get none.
    if let Scaling::Refused(why) = etcd.survey(&Default::default()).await?.product.scaling {
        return Err(cannot_scale(&etcd, &why));
    }
    let operation =
        Operation::new(context, &etcd, &args.change, format!("scale --replicas {size}")).reaching(size);
    operation
        .run(|seen| job(&etcd, seen, size, |seen| Goal::scale(&seen.cluster, size, args.change.delete_data)))
        .await
}

/// Brings the cluster to `size` in the way that its product allows. `direct` is the goal where the work is ours.
pub(super) fn job(
    etcd: &Etcd,
    seen: &Observation,
    size: usize,
    direct: impl Fn(&Observation) -> std::result::Result<Goal, Refusal>,
) -> Result<Job> {
    let direct = || direct(seen).map_err(|refusal| crate::operation::refused(etcd, seen, &refusal));
    let mut job = match &seen.site.product.scaling {
        Scaling::Direct => Job::new(direct()?),
        Scaling::DirectThenOwner(field) => then_owner(etcd, seen, size, field, direct()?)?,
        Scaling::Owner(field) if field.sizes.contains(size) => Job::new(Goal::resize(&seen.cluster, size)),
        Scaling::Owner(field) => {
            return Err(etcd.refusal(format!("cannot have {size} members: {field} must be {}.", field.sizes)));
        }
        Scaling::Refused(why) => return Err(cannot_scale(etcd, why)),
        Scaling::Unknown(error) => return Err(error.clone().into()),
    };
    match size {
        1 => job.notes.push("With one member, every restart is an outage.".to_owned()),
        2 => job.notes.push("Two members can spare neither, and so are less available than one.".to_owned()),
        _ if size.is_multiple_of(2) => {
            job.notes.push(format!("{size} members survive no more failures than {} do.", size - 1))
        }
        _ => {}
    }
    Ok(job)
}

fn then_owner(
    etcd: &Etcd,
    seen: &Observation,
    size: usize,
    field: &SizeField,
    mut goal: Goal,
) -> Result<Job> {
    let cannot_roll = |why: &str| {
        etcd.refusal(format!("cannot be scaled to {size}: setting {field} rolls every Pod, and {why}"))
    };
    if field.value() == Some(size) {
        return Ok(Job::new(goal));
    }
    if seen.site.hosts.iter().any(|host| host.disk.is_ephemeral()) {
        return Err(cannot_roll("on ephemeral storage such as an emptyDir that would wipe each member.")
            .and("Move it to claims first."));
    }
    if size == 2 {
        return Err(cannot_roll("two members can spare neither.").and("Choose 1 or 3."));
    }
    goal.tasks.extend([Task::RestoreTemplate, Task::Resize(size)]);
    Ok(Job::new(goal).noting(format!("Once {field} changes, the operator rolls every Pod, one at a time.")))
}

fn cannot_scale(etcd: &Etcd, why: &str) -> Error {
    etcd.refusal(format!("cannot be scaled from here: {why}"))
}
