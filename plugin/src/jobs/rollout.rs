//! An edit of a StatefulSet's template, and the rollout that follows. The controller restarts the Pods, each once the
//! one before is Ready, and the webhook judges each restart.

use std::time::{Duration, Instant};

use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::ledger::{self, Journal};
use etcd_guard_shared::quorum::{Change, Health, Refusal, SeatState};
use etcd_guard_shared::spec::is_observed;

use super::lock::Lock;
use super::{Consent, Report, checks, refused, until_done};
use crate::connect::etcd::Etcd;
use crate::diagnosis::cause_on;
use crate::drivers::Observed;
use crate::inspect;
use crate::terminal::error::{Error, Result};
use crate::terminal::progress::Progress;

const STEP: &str = "Restart the members one at a time, from the highest ordinal";
const PAUSE: Duration = Duration::from_secs(1);
/// A pull or a start can fail once, and then work.
const PATIENCE: Duration = Duration::from_secs(30);

/// With no webhook, the controller would stop the first Pod whatever the state of the others. So that one is judged here.
pub(crate) fn plan(at: Observed<'_>, rolls: bool, report: &mut Report) -> Result<()> {
    checks::resumes_or_is_alone(at, "create")?;
    if !rolls {
        return Ok(());
    }
    let seen = at.seen;
    let first = seen
        .topology
        .hosts
        .iter()
        .rfind(|host| host.state == SeatState::Open)
        .and_then(|host| seen.member_on(&host.name));
    let judged = match first {
        _ if seen.history.contest.is_some() => Err(Refusal::Contested),
        Some(member) => seen.history.judge(&seen.cluster, &Change::Stop(member)),
        None => Ok(None),
    };
    let caution = judged.map_err(|refusal| refused(&at.etcd.name, seen, &refusal))?;
    report.steps.push(STEP.to_owned());
    report.notes.extend(caution.map(|caution| format!("etcd {} {caution}", at.etcd.name.title())));
    Ok(())
}

pub(crate) fn has_ended(seen: &Observation) -> bool {
    let Some(set) = seen.topology.set.as_deref() else { return true };
    let status = set.status.clone().unwrap_or_default();
    is_observed(set) && status.updated_replicas.unwrap_or_default() == status.replicas
}

pub(crate) async fn run(
    at: Observed<'_>,
    abandoned: Option<ledger::Lock>,
    consent: &Consent,
    command: &str,
    rolls: bool,
    write: impl Future<Output = Result<()>>,
) -> Result<Observation> {
    checks::has_permissions(at, &[]).await?;
    consent.ask()?;
    let journal = Journal { command: command.to_owned(), ..Journal::default() };
    let (lock, progress) = (Lock::acquire(at.etcd, at.seen, abandoned, journal).await?, Progress::new());
    let work = async {
        write.await?;
        if rolls { follow(at.etcd, &progress).await } else { Ok(at.seen.clone()) }
    };
    let outcome = until_done(&lock, consent, work).await;
    progress.finish(outcome.is_ok());
    lock.release_for_good(None).await;
    outcome.map_err(|error| {
        error.and(format!("To see how far it got, and the way back: {}", at.etcd.name.command("status", "")))
    })
}

async fn follow(etcd: &Etcd, progress: &Progress) -> Result<Observation> {
    progress.step(STEP.to_owned());
    let mut well_at = Instant::now();
    loop {
        let obstacle = match inspect::state(etcd, false).await {
            Err(error) => Some(error),
            Ok(state) => {
                let is_healthy = |name| {
                    state
                        .seen
                        .member_on(name)
                        .and_then(|id| state.seen.cluster.member(id))
                        .is_some_and(|it| it.health == Health::Healthy && !it.leaving)
                };
                let wanted = state.seen.topology.hosts.iter().filter(|host| host.state == SeatState::Open);
                let waiting: Vec<_> = wanted.filter(|host| !host.ready || !is_healthy(&host.name)).collect();
                if waiting.is_empty() && has_ended(&state.seen) {
                    return Ok(state.seen);
                }
                let explained = waiting.iter().find_map(|host| Some((&host.name, cause_on(&state, host)?)));
                explained.iter().for_each(|(host, it)| progress.detail(&format!("{host}: {}", it.why)));
                explained.filter(|(_, it)| !it.cause.passes()).map(|(host, it)| {
                    Error::Failed(format!("the rollout has stalled at {host}: {}.", it.why))
                })
            }
        };
        match obstacle {
            Some(error) if well_at.elapsed() > PATIENCE => return Err(error),
            Some(_) => {}
            None => well_at = Instant::now(),
        }
        tokio::time::sleep(PAUSE).await;
    }
}
