//! `defrag`: compact if asked to, defragment one member at a time, and disarm NOSPACE once there is room.

mod run;

use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::gather::Scope;
use etcd_guard_shared::ledger::Journal;
use etcd_guard_shared::quorum::{Member, MemberId, Refusal};
use serde::Serialize;

use self::run::Run;
use super::consent::Consent;
use super::lock::{self, Lock};
use super::report::Report;
use super::{checks, refused, until_done};
use crate::connect::etcd::Etcd;
use crate::connect::kubeconfig::Context;
use crate::diagnosis::{Space, defrag_order, judge_defrag};
use crate::drivers::Observed;
use crate::terminal::error::{Error, Result};
use crate::terminal::progress::Progress;
use crate::terminal::words::bytes;

const COMPACTING: &str = "Compact the history";
const DISARMING: &str = "Disarm the NOSPACE alarm, once every member has room";

/// What `-o json` adds.
#[derive(Serialize)]
struct Sizes {
    members: Vec<Size>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Size {
    id: MemberId,
    name: String,
    db_size_before: u64,
    db_size: Option<u64>,
}

pub(crate) async fn run(context: &Context, etcd: &Etcd, compact: bool, consent: &Consent) -> Result<()> {
    let command = if compact { "defrag --compact" } else { "defrag" };
    let abandoned = lock::wait_until_free(etcd, consent).await?;
    let transaction = etcd.begin(&Scope::default()).await?;
    let (at, seen) = (Observed::new(etcd, &transaction), transaction.seen());
    let resumes = checks::resumes_or_is_alone(at, "defrag")?;

    // A run that was killed has left its member reserved, and no other may pause until that one is done.
    let is_reserved = |member: &Member| resumes && member.leaving;
    let mut members =
        defrag_order(seen, |member, space| compact || is_reserved(member) || is_due(seen, space));
    members.sort_by_key(|member| !is_reserved(member));
    let judged = if resumes { members.get(..1).unwrap_or_default() } else { &members };
    let caution = judge_defrag(seen, judged).map_err(|refusal| refusal_of(etcd, seen, &refusal))?;

    let mut report = Report {
        name: etcd.name.clone(),
        format: context.format,
        dry_run: consent.is_dry_run(),
        steps: steps(seen, &members, compact),
        notes: Vec::from_iter(compact.then(|| {
            "Compacting drops every old revision. A client that watches from one, or is paging through a list, must list again.".to_owned()
        })),
        afterwards: Vec::new(),
    };
    report.notes.extend(caution.map(|_| "Its only member serves no client meanwhile.".to_owned()));
    let skipped = defrag_order(seen, |member, _| !members.contains(&member));
    report.afterwards = skipped.iter().filter_map(|it| Some(skip(it, Space::of(seen, it)?))).collect();
    report.show_plan();
    let has_work = !report.steps.is_empty() || resumes;
    if has_work && consent.asks_server() {
        checks::has_permissions(at, &[]).await?;
    }
    if !has_work || consent.is_dry_run() {
        return report.show_result_with(&seen.cluster, Sizes::of(seen, seen));
    }
    consent.ask()?;

    let journal = Journal { command: command.to_owned(), ..Journal::default() };
    let (lock, progress) = (Lock::acquire(etcd, seen, abandoned, journal).await?, Progress::new());
    let pending = members.iter().map(|member| member.id).collect();
    let mut run = Run { etcd, lock: &lock, progress: &progress, compact, pending, holds_reservation: false };
    let outcome = until_done(&lock, consent, run.pursue()).await;
    let stopped_at = progress.finish(outcome.is_ok());
    // The journal tells the next run whose reservation that is.
    lock.release(outcome.as_ref().ok(), run.holds_reservation).await;
    let after = outcome.map_err(|error| {
        stopped_at.into_iter().fold(error, |error, step| error.and(format!("Stopped at: {step}")))
    })?;

    let sizes = Sizes::of(seen, &after);
    report.afterwards = sizes.members.iter().map(Size::line).collect();
    if after.is_out_of_space() {
        return Err(report.afterwards.iter().fold(still_full(etcd, &after, compact), Error::and));
    }
    report.show_result_with(&after.cluster, sizes)
}

/// Under the alarm etcd writes nothing, and so its own figure for the free space may be out of date.
fn is_due(seen: &Observation, space: Space) -> bool {
    space.is_worth_defragmenting() || (seen.is_out_of_space() && space.may_lack_room())
}

fn steps(seen: &Observation, members: &[&Member], compact: bool) -> Vec<String> {
    let mut steps = Vec::from_iter(compact.then(|| COMPACTING.to_owned()));
    for (member, space) in members.iter().filter_map(|member| Some((member, Space::of(seen, member)?))) {
        steps.extend(hands_over(seen, member).then(|| handing_over(member)));
        steps.push(format!(
            "{}: {}, of which {} is in use",
            defragmenting(member),
            bytes(space.size),
            bytes(space.in_use)
        ));
    }
    steps.extend(seen.is_out_of_space().then(|| DISARMING.to_owned()));
    steps
}

fn hands_over(seen: &Observation, member: &Member) -> bool {
    member.leader && seen.cluster.voter_count() > 1
}

fn handing_over(leader: &Member) -> String {
    format!("Move leadership away from {}", leader.name)
}

fn defragmenting(member: &Member) -> String {
    format!("Defragment {}", member.name)
}

fn skip(member: &Member, Space { size, in_use, .. }: Space) -> String {
    format!("{} has little to gain: {} of its {} is in use.", member.name, bytes(in_use), bytes(size))
}

fn refusal_of(etcd: &Etcd, seen: &Observation, refusal: &Refusal) -> Error {
    let error = refused(&etcd.name, seen, refusal);
    match refusal {
        Refusal::LosesQuorum(_) => error
            .and("A member serves no client while it is defragmented. To accept an outage, for one member:")
            .and(format!("  {}", etcd.name.command("ctl", "--member MEMBER -- defrag"))),
        _ => error,
    }
}

fn still_full(etcd: &Etcd, seen: &Observation, has_compacted: bool) -> Error {
    let why = seen.cluster.voters().find_map(|voter| match Space::of(seen, voter) {
        None => Some(format!("{} does not answer", voter.name)),
        Some(space) => Some(format!(
            "{} still fills its quota of {}",
            voter.name,
            bytes(space.quota.filter(|_| space.is_full())?)
        )),
    });
    let why = why.unwrap_or_else(|| "the alarm came back at once".to_owned());
    let error = Error::Failed(format!("etcd {} still refuses writes: {why}.", etcd.name.title()));
    let advice = if has_compacted {
        "Delete keys or raise --quota-backend-bytes, and then"
    } else {
        "To drop old revisions too"
    };
    error.and(format!("{advice}: {}", etcd.name.command("defrag", "--compact")))
}

impl Sizes {
    fn of(before: &Observation, after: &Observation) -> Self {
        let size = |member: &Member| {
            Some(Size {
                id: member.id,
                name: member.name.clone(),
                db_size_before: Space::of(before, member)?.size,
                db_size: Space::of(after, member).map(|space| space.size),
            })
        };
        Self { members: before.cluster.members.iter().filter_map(size).collect() }
    }
}

impl Size {
    fn line(&self) -> String {
        let now = self.db_size.map_or_else(|| "not known".to_owned(), bytes);
        format!("{}: {} before, {now} now.", self.name, bytes(self.db_size_before))
    }
}
