//! `kubectl etcd snapshot save`

use std::io::IsTerminal;
use std::path::Path;

use etcd_guard_shared::assess::{MemberDetail, Observation};
use etcd_guard_shared::etcd::scratch::restoring_tool;
use etcd_guard_shared::etcd::{Client, Failure, SnapshotStream};
use etcd_guard_shared::gather::Connections;
use etcd_guard_shared::quorum::{Health, Refusal};
use jiff::Timestamp;

use crate::connect::etcd::Etcd;
use crate::connect::file::TargetAndFile;
use crate::connect::kubeconfig::Context;
use crate::connect::member;
use crate::drivers::SnapshotPod;
use crate::snapshot::{Draft, copy, timestamped};
use crate::terminal::error::{Error, Result};
use crate::terminal::progress::Progress;
use crate::terminal::signal::interruption;

const EXAMPLES: &str = "\
Examples:
  kubectl etcd snapshot save sts/etcd backup.db -n db
  kubectl etcd snapshot save control-plane - | gzip > backup.db.gz";

/// Save a snapshot of the data
///
/// Streams it from a healthy follower or, without quorum, from the most advanced member that answers, and checks it.
/// FILE may be a directory, for a timestamped file in it, or - for a pipe.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, override_usage = "kubectl etcd snapshot save [OPTIONS] <TARGET> <FILE>")]
pub(crate) struct Args {
    /// The member to take it from. Required where the hosts hold different data
    #[arg(long = "from", id = "member", value_name = "MEMBER")]
    from: Option<String>,
    /// Replace FILE if it exists, once the new one is whole
    #[arg(long)]
    overwrite: bool,
    /// For the Pod that saves a static Pod's member: an image with etcd's three programs [default: the member's]
    #[arg(long, value_name = "IMAGE")]
    helper_image: Option<String>,
    #[command(flatten)]
    words: TargetAndFile,
}

struct Source<'a> {
    name: &'a str,
    client: &'a Client,
    member: Option<&'a MemberDetail>,
}

pub(super) async fn run(context: &Context, args: Args) -> Result<()> {
    let (target, file) = args.words.split(context)?;
    let etcd = Etcd::open(context, target, &args.words.endpoints).await?;
    let draft = draft(&etcd, file, args.overwrite)?;
    let (seen, connections) = etcd.observe().await?;
    let source = source(&etcd, &seen, &connections, args.from.as_deref())?;

    let (progress, mut helper) = (Progress::new(), None);
    if !seen.cluster.has_quorum() {
        progress.note(&format!("There is no quorum, so {} may lack the latest writes.", source.name));
    }
    progress.step(format!("Take a snapshot of {}", source.name));
    let save = async {
        let stream =
            open(&etcd, &seen, &source, args.helper_image.as_deref(), &mut helper, &progress).await?;
        match draft {
            Some(draft) => draft.fill(stream, &progress).await.map(Some),
            None => copy(stream, tokio::io::stdout(), Path::new("the output"), &progress).await.map(|_| None),
        }
    };
    let saved = tokio::select! {
        saved = save => saved,
        () = interruption() => Err(Error::Interrupted("stopped by a signal. Nothing was saved.".to_owned())),
    };
    progress.finish(saved.is_ok());
    if let Some(helper) = helper
        && let Err(error) = helper.delete().await
    {
        progress.note(&format!("Its Pod ends by itself within an hour: {error}"));
    }
    saved?.map_or(Ok(()), |snapshot| super::show(context, &snapshot, "is saved"))
}

/// `None` for standard output.
fn draft(etcd: &Etcd, file: &Path, overwrite: bool) -> Result<Option<Draft>> {
    match file.metadata() {
        _ if file.as_os_str() == "-" && std::io::stdout().is_terminal() => {
            Err(Error::Usage("a snapshot is not for a terminal. Name a file, or add a pipe.".to_owned()))
        }
        _ if file.as_os_str() == "-" => Ok(None),
        _ if file.extension().is_some_and(|it| it == "gz") => Err(Error::Usage(
            "a snapshot is saved as it is. To compress it, give - as FILE, and pipe that to gzip.".to_owned(),
        )),
        Ok(found) if found.is_dir() => {
            Draft::create(&file.join(timestamped(&etcd.name.title(), Timestamp::now())), overwrite).map(Some)
        }
        Ok(found) if !found.is_file() => Err(Error::Usage(format!(
            "{} is no ordinary file. To write to it, give - and redirect the output.",
            file.display()
        ))),
        Ok(_) if !overwrite => {
            Err(Error::Refused(format!("{} exists.\nName another file, or add --overwrite.", file.display())))
        }
        _ => Draft::create(file, overwrite).map(Some),
    }
}

fn source<'a>(
    etcd: &Etcd,
    seen: &'a Observation,
    connections: &'a Connections,
    typed: Option<&str>,
) -> Result<Source<'a>> {
    let of_member = |member: &'a MemberDetail| {
        Some(Source {
            name: &seen.cluster.member(member.listed.id)?.name,
            client: connections.client(member)?,
            member: Some(member),
        })
    };
    if let Some(typed) = typed {
        let selected = member::select(seen, typed)?;
        // On another side of a contested history, it answers under another ID.
        let of_host = || {
            member::host_of(seen, &selected).and_then(|host| {
                Some(Source { name: &host.name, client: connections.client_on(&host.name)?, member: None })
            })
        };
        let source = selected.member.and_then(|member| of_member(seen.detail(member.id)?)).or_else(of_host);
        return source.ok_or_else(|| {
            Error::Failed(format!("{typed} does not answer.\nName another member with --from."))
        });
    }
    if seen.history.contest.is_some() {
        return Err(etcd.name.refusal(Refusal::Contested).and(format!(
            "Name a member with --from. To see the sides: {}",
            etcd.name.command("status", "")
        )));
    }
    // Reading a large database would slow the leader down.
    let rank = |detail: &&MemberDetail| {
        let serving = seen
            .cluster
            .member(detail.listed.id)
            .filter(|member| member.health == Health::Healthy && member.votes());
        (
            serving.map(|member| !member.leader),
            detail.status.as_ref().map(|status| (status.revision, status.applied)),
        )
    };
    let best = seen.members.iter().filter(|member| member.status.is_some()).max_by_key(rank);
    best.and_then(of_member).ok_or_else(|| etcd.unreadable(seen.blind.as_ref().unwrap_or(&Failure::TimedOut)))
}

async fn open(
    etcd: &Etcd,
    seen: &Observation,
    source: &Source<'_>,
    image: Option<&str>,
    helper: &mut Option<SnapshotPod>,
    progress: &Progress,
) -> Result<SnapshotStream> {
    let mut stream = source.client.snapshot().await;
    let way = source.member.and_then(|member| {
        Some((
            seen.host_of(member.listed.id)?.pod.as_deref()?,
            member
                .listed
                .clients()
                .max_by_key(|url| member.listed.peers().any(|peer| peer.host == url.host))?,
            member.status.as_ref()?,
        ))
    });
    if let (None, Some(place), Some((pod, url, status))) = (&stream, etcd.in_kubernetes(), way) {
        if image.is_none() && seen.topology.rancher.is_some() && restoring_tool(&status.version) == "etcdutl"
        {
            return Err(etcd
                .name
                .refusal("runs in RKE2's image, which lacks the etcdutl that a snapshot from here takes.")
                .and(format!(
                    "Name etcd's own image for {} with --helper-image, or run this on a server, as root.",
                    status.version
                )));
        }
        let helper =
            helper.insert(SnapshotPod::create(&place.kube, pod, &url, &status.version, image).await?);
        stream = helper.client(progress).await?.snapshot().await;
    }
    stream.unwrap_or(Err(Failure::Unreached)).map_err(|failure| etcd.no_snapshot(&failure))
}
