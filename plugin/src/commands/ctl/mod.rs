//! `kubectl etcd ctl`

mod arguments;
mod in_pod;
#[cfg(unix)]
mod local;

use std::process::ExitCode;

use etcd_guard_shared::assess::{MemberDetail, Observation};

use self::arguments::Arguments;
use crate::connect::endpoint_flags::EndpointFlags;
use crate::connect::etcd::Etcd;
use crate::connect::kubeconfig::Context;
use crate::connect::member;
use crate::jobs::event;
use crate::terminal::error::{Error, Result};

const EXAMPLES: &str = "\
Examples:
  kubectl etcd ctl -n db -- get /registry --prefix --keys-only
  kubectl etcd ctl sts/etcd -n db -- endpoint status --cluster -w table
  kubectl etcd ctl control-plane --member cp2 -- alarm list";

/// Run etcdctl, with the credentials that were found
///
/// The etcdctl on your PATH is connected through a private socket, so no key is written anywhere. Without one, and for
/// static Pods, the one in the member's Pod runs. Input, output and the exit code pass through. It refuses to add, remove
/// or promote a member.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// sts/NAME, cluster/NAME, control-plane or a bare name [default: the namespace's only etcd]
    target: Option<String>,
    /// The member to ask [default: the leader]
    #[arg(long, value_name = "MEMBER")]
    member: Option<String>,
    /// What to pass to etcdctl
    #[arg(last = true, required = true, value_name = "ETCDCTL_ARGUMENTS")]
    arguments: Vec<String>,
    #[command(flatten)]
    endpoints: EndpointFlags,
}

pub(crate) async fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let etcd = Etcd::open(context, args.target.as_deref(), &args.endpoints).await?;
    let arguments = Arguments(args.arguments);
    arguments.check(&etcd.name)?;
    let (seen, connections) = etcd.observe().await?;
    let member = choose(&etcd, &seen, args.member.as_deref())?;
    if let Some(verb) = arguments.changing_verb() {
        event::record_hourly(&etcd, &seen.topology, &format!("ctl -- {verb}")).await;
    }
    #[cfg(unix)]
    if let Some(code) = local::run(&seen, &connections, member, &arguments).await? {
        return Ok(code);
    }
    in_pod::run(&etcd, &seen, &connections, member, &arguments).await
}

fn choose<'a>(etcd: &Etcd, seen: &'a Observation, typed: Option<&str>) -> Result<&'a MemberDetail> {
    let member = match typed {
        Some(typed) => member::select(seen, typed)?.member,
        None => {
            let answers = |id| seen.detail(id).is_some_and(|detail| detail.status.is_some());
            seen.cluster
                .members
                .iter()
                .filter(|it| answers(it.id))
                .min_by_key(|it| (!it.leader, !it.is_dependable(), !it.votes()))
        }
    };
    member.and_then(|member| seen.detail(member.id)).ok_or_else(|| match &seen.blind {
        Some(why) => etcd.unreadable(why),
        None => Error::Failed(format!("{} has no member.", typed.unwrap_or("it")))
            .and(format!("To see the members: {}", etcd.name.command("status", ""))),
    })
}
