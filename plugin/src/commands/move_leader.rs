//! `kubectl etcd move-leader`

use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::gather::Scope;
use etcd_guard_shared::quorum::{Member, MemberId};
use serde::Serialize;

use crate::connect::etcd::Etcd;
use crate::connect::kubeconfig::Context;
use crate::connect::member::{self, TargetAndMember};
use crate::drivers::Observed;
use crate::jobs::{DryRunFlag, event, refused};
use crate::terminal::error::{Error, Result};
use crate::terminal::output;

const EXAMPLES: &str = "\
Examples:
  kubectl etcd move-leader sts/etcd -n db
  kubectl etcd move-leader control-plane cp2";

/// Hand leadership to another member, or to the one named
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    dry_run: DryRunFlag,
    #[command(flatten)]
    words: TargetAndMember,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Leader<'a> {
    id: MemberId,
    name: &'a str,
    moved: bool,
    dry_run: bool,
}

pub(crate) async fn run(context: &Context, args: Args) -> Result<()> {
    let (target, member) = args.words.split(context);
    let etcd = Etcd::open(context, target, &args.words.endpoints).await?;
    let transaction = etcd.begin(&Scope::default()).await?;
    let at = Observed::new(&etcd, &transaction);
    let successor = successor(&etcd, at.seen, member)?;

    let dry_run = args.dry_run.is_set();
    if !successor.leader && !dry_run {
        event::record(&etcd, &at.seen.topology, &format!("move-leader {}", output::quoted(&successor.name)))
            .await;
        let moved = async { at.leader()?.move_leader(successor.id).await }.await;
        // An error does not mean that it did not happen, so etcd has the last word either way.
        let after = etcd.begin(&Scope::default()).await?.into_seen();
        if !after.cluster.member(successor.id).is_some_and(|member| member.leader) {
            let why = moved.map_or_else(
                |failure| failure.to_string(),
                |()| "another member has taken over since".to_owned(),
            );
            return Err(Error::Failed(format!(
                "{} did not become the leader: {why}.\nTo see who is: {}",
                successor.name,
                etcd.name.command("status", "")
            )));
        }
    }
    let leader =
        Leader { id: successor.id, name: &successor.name, moved: !successor.leader && !dry_run, dry_run };
    let (name, title) = (leader.name, etcd.name.title());
    output::show(context.format, &leader, || match (successor.leader, dry_run) {
        (true, _) => format!("{name} already leads etcd {title}."),
        (false, true) => format!("{name} would lead etcd {title}.\nDry run: nothing was changed."),
        (false, false) => format!("{name} now leads etcd {title}."),
    })
}

fn successor<'a>(etcd: &Etcd, seen: &'a Observation, typed: Option<&str>) -> Result<&'a Member> {
    let named = typed.map(|typed| member::select(seen, typed).map(|it| (typed, it.member))).transpose()?;
    if !seen.cluster.has_quorum() {
        return Err(etcd
            .name
            .refusal("has no quorum, and so no leader.")
            .and(format!("For what to do: {}", etcd.name.command("status", ""))));
    }
    match named {
        None => seen.cluster.successor(|_| true).map_err(|refusal| refused(&etcd.name, seen, &refusal)),
        // etcd does not check, and drops every write while it waits for a successor that never answers.
        Some((_, Some(member))) if member.leader || (member.votes() && member.is_dependable()) => Ok(member),
        Some((typed, _)) => Err(etcd
            .name
            .refusal(format!("cannot be led by {typed}: only a healthy voter that is staying can lead."))
            .and(format!("To pick one: {}", etcd.name.command("status", "")))),
    }
}
