//! What every command that changes membership goes through: plan, check, ask, lock, and then step by step.

mod act;
mod advice;
mod checks;
mod describe;
mod lock;
mod runner;

use std::time::{Duration, Instant};

use etcd_guard_shared::hosts::Scope;
use etcd_guard_shared::ledger::Journal;
use etcd_guard_shared::observe::Observation;
use etcd_guard_shared::quorum::{Goal, Health, Step, Task, plan};
use serde::Serialize;

pub(crate) use self::act::{Setback, leader_client};
pub(crate) use self::advice::refused;
pub(crate) use self::lock::Lock;
use self::runner::Runner;
use crate::consent::Consent;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::etcd::Etcd;
use crate::joining;
use crate::output::{self, DOUBTFUL, Format, GOOD, STRONG, count};

/// How long to wait for a cluster that is visibly about to be ready for a plan.
const SETTLING_TIME: Duration = Duration::from_secs(20);

#[derive(clap::Args, Clone)]
pub(crate) struct ChangeFlags {
    #[command(flatten)]
    pub consent: Consent,
    /// Allow the claims of former members to be deleted
    #[arg(long)]
    pub delete_data: bool,
}

/// A goal, with what to tell the user about it.
#[derive(Default)]
pub(crate) struct Job {
    pub goal: Goal,
    /// Shown with the plan.
    pub notes: Vec<String>,
    /// Shown at the end.
    pub closing: Vec<String>,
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
}

struct Prepared {
    seen: Observation,
    job: Job,
    steps: Vec<Step>,
    /// Then even a run with no steps has something to write, for the sake of a blind webhook.
    ledger_is_outdated: bool,
}

/// What `-o json` prints.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    steps: Vec<String>,
    notes: Vec<String>,
    dry_run: bool,
    voters: usize,
    healthy_voters: usize,
}

impl Job {
    pub(crate) fn new(goal: Goal) -> Self {
        Self { goal, ..Self::default() }
    }

    pub(crate) fn resuming(goal: Goal, command: &str) -> Self {
        Self { resumes: Some(command.to_owned()), ..Self::new(goal) }
    }

    pub(crate) fn noting(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    pub(crate) fn afterwards(mut self, advice: impl Into<String>) -> Self {
        self.closing.push(advice.into());
        self
    }
}

impl<'a> Operation<'a> {
    pub(crate) fn new(context: &Context, etcd: &'a Etcd, flags: &'a ChangeFlags, command: String) -> Self {
        Self { etcd, flags, format: context.format, command, scope: Scope::default() }
    }

    /// Also looks at the seats that a StatefulSet of this size would have.
    pub(crate) fn reaching(self, size: usize) -> Self {
        Self { scope: Scope { size, ..Scope::default() }, ..self }
    }

    /// For a command that names a member: once that is gone, only the journal knows what was meant.
    pub(crate) async fn resume_or(&self, decide: impl Fn(&Observation) -> Result<Job>) -> Result<()> {
        self.run(|seen| {
            match seen.ledger.journal.as_ref().filter(|journal| journal.command == self.command) {
                Some(journal) => Ok(Job::resuming(journal.goal.clone(), &journal.command)),
                None => decide(seen),
            }
        })
        .await
    }

    pub(crate) async fn run(&self, decide: impl Fn(&Observation) -> Result<Job>) -> Result<()> {
        let consent = &self.flags.consent;
        let abandoned =
            if consent.dry_run { None } else { lock::wait_until_free(self.etcd, consent.timeout).await? };
        let Prepared { mut seen, job, steps, ledger_is_outdated } = self.prepare(decide).await?;

        let lines: Vec<_> = steps.iter().map(|step| describe::step(&seen, step)).collect();
        let notes = if steps.is_empty() { Vec::new() } else { self.notes(&seen, &job, &steps) };
        self.show_plan(&lines, &notes);
        checks::may_delete_data(self.etcd, &seen, &steps, self.flags)?;

        let has_work = !steps.is_empty() || seen.ledger.journal.is_some() || ledger_is_outdated;
        if has_work && !consent.dry_run {
            checks::has_rights(self.etcd, &seen, &steps).await?;
            if steps.iter().any(|step| !matches!(step, Step::Wait(_))) {
                consent.ask()?;
            }
            let command = job.resumes.clone().unwrap_or_else(|| self.command.clone());
            let journal = Journal { command, goal: job.goal.clone(), ..Journal::default() };
            let lock = Lock::acquire(self.etcd, &seen, abandoned, journal).await?;
            let scope = Scope { seats: job.goal.seats().map(str::to_owned).collect(), ..self.scope.clone() };
            seen = Runner::new(self.etcd, &lock, &job.goal, scope, self.flags).run().await?;
        }
        self.show_result(&seen, lines, [notes, job.closing.clone()].concat(), &job.closing)
    }

    /// Everything that can be known before the first write.
    async fn prepare(&self, decide: impl Fn(&Observation) -> Result<Job>) -> Result<Prepared> {
        let started = Instant::now();
        loop {
            let (entry, seen) = self.etcd.observe(&self.scope).await?;
            let planned = async {
                let mut job = decide(&seen)?;
                // Whichever command comes next gives back a template that an interrupted one borrowed.
                job.goal.tasks.push(Task::RestoreTemplate);
                job.goal.tasks.dedup();
                let steps =
                    plan(&seen.cluster, &job.goal).map_err(|refusal| refused(self.etcd, &seen, &refusal))?;
                joining::check(self.etcd, &seen, &steps).await?;
                Ok((job, steps))
            };
            match planned.await {
                Ok((job, steps)) => {
                    return Ok(Prepared {
                        ledger_is_outdated: entry.ledger.is_outdated(&seen.cluster),
                        seen,
                        job,
                        steps,
                    });
                }
                Err(Error::Refused(_)) if is_settling(&seen) && started.elapsed() < SETTLING_TIME => {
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
        let notes =
            interrupted.into_iter().chain(job.notes.iter().cloned()).chain(advice::on_plan(seen, steps));
        notes.map(|note| output::printable_lines(&note)).collect()
    }

    fn show_plan(&self, steps: &[String], notes: &[String]) {
        if steps.is_empty() {
            return;
        }
        let numbered = steps.iter().zip(1..).map(|(step, number)| format!("{number:>3}. {step}"));
        let noted = notes.iter().map(|note| format!("{DOUBTFUL}Note:{DOUBTFUL:#} {note}"));
        let heading = format!("{STRONG}Plan for etcd {}:{STRONG:#}", self.etcd.title());
        let text = [heading].into_iter().chain(numbered).chain(noted).collect::<Vec<_>>().join("\n");
        // With `-o json`, stdout holds one document and nothing else.
        if output::is_structured(self.format) { output::note(text) } else { output::say(text) }
    }

    fn show_result(
        &self,
        seen: &Observation,
        steps: Vec<String>,
        notes: Vec<String>,
        closing: &[String],
    ) -> Result<()> {
        let (cluster, dry_run) = (&seen.cluster, self.flags.consent.dry_run);
        let report = Report {
            steps,
            notes,
            dry_run,
            voters: cluster.voter_count(),
            healthy_voters: cluster.count_voters(Health::Healthy),
        };
        output::show(self.format, &report, || {
            let state = format!(
                "etcd {} has {}, {} healthy.",
                self.etcd.title(),
                count(report.voters, "voter"),
                report.healthy_voters
            );
            let verdict = match (report.steps.is_empty(), dry_run) {
                (true, _) => format!("Nothing to do: {state}"),
                (false, true) => return "Dry run: nothing was changed.".to_owned(),
                (false, false) => format!("{GOOD}Done:{GOOD:#} {state}"),
            };
            [verdict]
                .into_iter()
                .chain(closing.iter().map(|advice| output::printable_lines(advice)))
                .collect::<Vec<_>>()
                .join("\n")
        })
    }
}

/// Right after another command, or after this one was killed, Kubernetes and etcd can lag each other for a moment.
fn is_settling(seen: &Observation) -> bool {
    let just_interrupted = seen.ledger.journal.is_some() && seen.cluster.count_voters(Health::Unknown) > 0;
    just_interrupted || joining::is_catching_up(seen)
}
