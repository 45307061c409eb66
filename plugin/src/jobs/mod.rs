//! What every command that changes membership goes through: plan, check, ask, lock, and then step by step.

mod advice;
mod checks;
pub(crate) mod choice;
mod consent;
pub(crate) mod defrag;
pub(crate) mod describe;
pub(crate) mod event;
mod lock;
pub(crate) mod overrides;
pub(crate) mod peer_service;
mod report;
pub(crate) mod restore;
pub(crate) mod rollout;
mod runner;

use std::time::{Duration, Instant};

use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::gather::Scope;
use etcd_guard_shared::ledger::Journal;
use etcd_guard_shared::quorum::{Goal, Health, Step, Task};
use etcd_guard_shared::transaction::Transaction;

pub(crate) use self::advice::{on_growth, on_helm_release, on_kept_pvcs, on_size, on_tolerance, refused};
pub(crate) use self::consent::{ChangeFlags, Consent, DryRunFlag};
use self::lock::Lock;
pub(crate) use self::lock::wait_until_free;
pub(crate) use self::report::Report;
use self::runner::Runner;
use crate::connect::etcd::Etcd;
use crate::connect::kubeconfig::Context;
use crate::drivers::{Notes, Observed};
use crate::terminal::error::{Error, Result};
use crate::terminal::format::Format;
use crate::terminal::output;
use crate::terminal::signal::interruption;

/// How long to wait for a cluster that is visibly about to be ready for a plan.
const SETTLING_TIME: Duration = Duration::from_secs(20);

/// A goal, with what to tell the user about it.
#[derive(Default)]
pub(crate) struct Job {
    pub goal: Goal,
    pub notes: Notes,
    /// To be deleted last. No task can say that: the first release would drop a ledger with a task that it does not know.
    pub ready_nodes: Vec<String>,
    /// The interrupted command that this finishes.
    resumes: Option<String>,
}

pub(crate) struct Operation<'a> {
    etcd: &'a Etcd,
    flags: &'a ChangeFlags,
    format: Option<Format>,
    /// The verb and its argument, as the journal keeps it.
    command: String,
    scope: Scope,
    /// Whether the user named the member that it is about.
    by_name: bool,
}

impl Job {
    pub(crate) fn new(goal: Goal) -> Self {
        Self { goal, ..Self::default() }
    }

    pub(crate) fn resuming(goal: Goal, command: &str) -> Self {
        Self { resumes: Some(command.to_owned()), ..Self::new(goal) }
    }
}

impl<'a> Operation<'a> {
    pub(crate) fn new(context: &Context, etcd: &'a Etcd, flags: &'a ChangeFlags, command: String) -> Self {
        Self { etcd, flags, format: context.format, command, scope: Scope::default(), by_name: false }
    }

    /// Also looks at the seats that a StatefulSet of this size would have.
    pub(crate) fn reaching(self, size: usize) -> Self {
        Self { scope: Scope { size, ..Scope::default() }, ..self }
    }

    /// For a command that names a member: once that is gone, only the journal knows what was meant.
    pub(crate) async fn resume_or(mut self, decide: impl Fn(&Observation) -> Result<Job>) -> Result<()> {
        self.by_name = true;
        self.run(|seen| {
            let same = seen.ledger.journal.as_ref().filter(|journal| journal.command == self.command);
            match same.filter(|journal| journal.goal.still_applies(&seen.cluster)) {
                Some(journal) => Ok(Job::resuming(journal.goal.clone(), &journal.command)),
                None => decide(seen),
            }
        })
        .await
    }

    pub(crate) async fn run(&self, decide: impl Fn(&Observation) -> Result<Job>) -> Result<()> {
        let consent = &self.flags.consent;
        // Which ledger it uses shows only in its objects.
        restore::check_none_is_unfinished(&self.etcd.name, &self.etcd.topology().await?)?;
        let abandoned = wait_until_free(self.etcd, consent).await?;
        let (transaction, job, steps) = self.prepare(decide).await?;
        let (at, seen) = (Observed::new(self.etcd, &transaction), transaction.seen());
        let report = Report {
            name: self.etcd.name.clone(),
            format: self.format,
            dry_run: consent.is_dry_run(),
            steps: steps.iter().map(|step| describe::step(seen, step)).collect(),
            notes: if steps.is_empty() { Vec::new() } else { self.notes(seen, &job, &steps) },
            afterwards: job.notes.afterwards,
        };
        report.show_plan();
        checks::may_delete_data(at, &steps, self.flags.delete_data)?;

        // Even a run with no steps brings the ledger up to date, for the sake of a blind webhook.
        let has_work = !steps.is_empty()
            || seen.ledger.journal.is_some()
            || transaction.basis().is_outdated(&seen.cluster)
            || seen.history.went_back.is_some();
        if has_work && consent.asks_server() {
            checks::has_permissions(at, &steps).await?;
        }
        if !has_work || consent.is_dry_run() {
            return report.show_result(&seen.cluster);
        }
        if steps.iter().any(|step| !matches!(step, Step::Wait(_))) {
            consent.ask()?;
        }
        let command = job.resumes.unwrap_or_else(|| self.command.clone());
        let journal = Journal { command, goal: job.goal.clone(), ..Journal::default() };
        let lock = Lock::acquire(self.etcd, seen, abandoned, journal).await?;
        let scope = Scope { seats: job.goal.seats().map(str::to_owned).collect(), ..self.scope.clone() };
        let runner = Runner::new(self.etcd, &lock, job.goal, self.by_name, scope, self.flags);
        report.show_result(&runner.then_deleting(job.ready_nodes).run().await?.cluster)
    }

    /// Everything that can be known before the first write.
    async fn prepare(
        &self,
        decide: impl Fn(&Observation) -> Result<Job>,
    ) -> Result<(Transaction, Job, Vec<Step>)> {
        let started = Instant::now();
        loop {
            let transaction = self.etcd.begin(&self.scope).await?;
            let at = Observed::new(self.etcd, &transaction).wiping_with(self.flags.wipe_image.as_deref());
            checks::knows_journal(at)?;
            let planned = async {
                let mut job = decide(at.seen)?;
                // Whichever command comes next clears away what an interrupted one has left.
                job.goal.tasks.push(Task::RestoreTemplate);
                job.goal.tasks.dedup();
                let Observation { cluster, history, .. } = at.seen;
                let mut steps = history
                    .may_pursue(cluster, &job.goal, self.by_name)
                    .and_then(|()| job.goal.plan(cluster))
                    .map_err(|refusal| refused(&self.etcd.name, at.seen, &refusal))?;
                steps.extend(job.ready_nodes.iter().cloned().map(Step::DeleteNode));
                at.driver().preflight(at, &steps).await?;
                Ok((job, steps))
            };
            match planned.await {
                Ok((job, steps)) => return Ok((transaction, job, steps)),
                Err(Error::Refused(_)) if is_settling(at) && started.elapsed() < SETTLING_TIME => {
                    tokio::time::sleep(Duration::from_millis(500)).await;
                }
                Err(error) => return Err(error),
            }
        }
    }

    fn notes(&self, seen: &Observation, job: &Job, steps: &[Step]) -> Vec<String> {
        let interrupted = seen.ledger.journal.as_ref().map(|journal| {
            let finishes = job.resumes.is_some() || journal.command == self.command;
            let relation = if finishes { "finishes" } else { "takes the place of" };
            format!("This {relation} the interrupted `{}`.", journal.command)
        });
        let notes = interrupted
            .into_iter()
            .chain(job.notes.with_plan.iter().cloned())
            .chain(advice::on_plan(&self.etcd.name, seen, steps));
        notes.map(|note| output::printable_lines(&note)).collect()
    }
}

/// Right after another command, or after this one was killed, Kubernetes and etcd can lag each other for a moment.
fn is_settling(at: Observed<'_>) -> bool {
    let just_interrupted =
        at.seen.ledger.journal.is_some() && at.seen.cluster.count_voters(Health::Unknown) > 0;
    just_interrupted || at.driver().is_catching_up(at.seen)
}

/// Keeps the lock alive meanwhile. Gives up when that is lost, at the `--timeout`, or on a signal.
async fn until_done<T>(
    lock: &Lock<'_>,
    consent: &Consent,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let timed_out = || {
        Error::Failed(format!(
            "not done after {}, which is the --timeout.",
            humantime::format_duration(consent.timeout)
        ))
    };
    tokio::select! {
        outcome = work => outcome,
        lost = lock.keep_alive() => Err(lost),
        () = consent.timed_out() => Err(timed_out()),
        () = interruption() => Err(Error::Interrupted("stopped by a signal.".to_owned())),
    }
}
