//! The loop: observe, plan, judge, reserve, act, until the goal holds.

use std::time::{Duration, Instant};

use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::gather::Scope;
use etcd_guard_shared::quorum::{Awaited, Change, Goal, Step, Task};
use etcd_guard_shared::transaction::{Commit, Until};

use super::advice::refused;
use super::consent::ChangeFlags;
use super::lock::Lock;
use super::{checks, describe, until_done};
use crate::connect::etcd::Etcd;
use crate::drivers::{self, Failed, KubeletWait, Observed, StepError};
use crate::terminal::error::{Error, Result};
use crate::terminal::output;
use crate::terminal::progress::Progress;

/// Outlasts an election, etcd's 5 s of distrust in a new peer, and a load balancer noticing a dead API server.
const LONGEST_RETRY: Duration = Duration::from_secs(60);

/// Covers a Pod that is still going from its node, and the scheduler's own back-off.
const SCHEDULING_TIME: Duration = Duration::from_secs(40);
const SHORT_PAUSE: Duration = Duration::from_millis(100);

/// For a controller that takes minutes.
const LONG_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Runner<'a> {
    etcd: &'a Etcd,
    lock: &'a Lock<'a>,
    goal: Goal,
    ready_nodes: Vec<String>,
    by_name: bool,
    scope: Scope,
    flags: &'a ChangeFlags,
    progress: Progress,
    /// Since when the Pod that we wait for has had no node.
    unschedulable_since: Option<Instant>,
    kubelet: KubeletWait,
    /// Why the goal was given up. It is then that of undoing the join.
    given_up: Option<Error>,
    /// Whether anything but the ledger may have been written.
    has_acted: bool,
}

impl<'a> Runner<'a> {
    pub(super) fn new(
        etcd: &'a Etcd,
        lock: &'a Lock<'a>,
        goal: Goal,
        by_name: bool,
        scope: Scope,
        flags: &'a ChangeFlags,
    ) -> Self {
        Self {
            etcd,
            lock,
            goal,
            ready_nodes: Vec::new(),
            by_name,
            scope,
            flags,
            progress: Progress::new(),
            unschedulable_since: None,
            kubelet: KubeletWait::default(),
            given_up: None,
            has_acted: false,
        }
    }

    pub(super) fn then_deleting(self, ready_nodes: Vec<String>) -> Self {
        Self { ready_nodes, ..self }
    }

    /// Returns the observation in which the goal held.
    pub(super) async fn run(mut self) -> Result<Observation> {
        let (lock, consent) = (self.lock, &self.flags.consent);
        let outcome = until_done(lock, consent, self.pursue()).await;
        let stopped_at = self.progress.finish(outcome.is_ok());
        lock.release(outcome.as_ref().ok(), self.has_acted).await;
        if let Some(why) = self.given_up.filter(|_| outcome.is_ok()) {
            return Err(why);
        }
        outcome.map_err(|error| {
            let error =
                stopped_at.into_iter().fold(error, |error, step| error.and(format!("Stopped at: {step}")));
            if self.has_acted {
                error.and("To resume, run the same command again.")
            } else {
                error.and("Nothing was changed.")
            }
        })
    }

    async fn pursue(&mut self) -> Result<Observation> {
        let mut troubled_since: Option<Instant> = None;
        loop {
            match self.advance().await {
                Ok(Some(seen)) => return Ok(seen),
                Ok(None) => troubled_since = None,
                Err(StepError::Transient(error))
                    if troubled_since.get_or_insert_with(Instant::now).elapsed() < LONGEST_RETRY =>
                {
                    self.progress.detail(error.to_string().lines().next().unwrap_or_default());
                    tokio::time::sleep(SHORT_PAUSE).await;
                }
                Err(StepError::Transient(error) | StepError::Fatal(error)) => return Err(error),
            }
        }
    }

    /// One turn. Whatever came of the last one, this starts from what Kubernetes and etcd say now.
    async fn advance(&mut self) -> std::result::Result<Option<Observation>, StepError> {
        let mut transaction = self.etcd.begin(&self.scope).await?;
        let seen = transaction.seen();
        if self.has_acted && seen.history.contest.is_none() {
            Observed::new(self.etcd, &transaction)
                .disarm_former_members()
                .await
                .map_err(|failure| Failed::from(failure).error)?;
        }
        let refuse = |refusal| refused(&self.etcd.name, seen, &refusal);
        let is_left =
            |node: &&String| seen.topology.host(node).is_some_and(|host| host.uid.is_some() && !host.leaving);
        let last = || self.ready_nodes.iter().find(is_left).cloned().map(Step::DeleteNode);
        let Some(step) = self.goal.next_step(&seen.cluster).map_err(refuse)?.or_else(last) else {
            if self.has_acted && self.kubelet.goes_on(seen) {
                tokio::time::sleep(SHORT_PAUSE).await;
                return Ok(None);
            }
            return Ok(Some(transaction.into_seen()));
        };
        seen.history.may_pursue(&seen.cluster, &self.goal, self.by_name).map_err(refuse)?;
        self.progress.step(describe::step(seen, &step));
        if self.gives_up(seen, &step) {
            return Ok(None);
        }
        if let Step::Invite(seat) = &step {
            self.progress.detail(&describe::seeding(seen, seat));
        }
        if let Step::Wait(awaited) = &step {
            self.progress.detail(&describe::delay(seen, awaited));
            let on_controller = matches!(awaited, Awaited::Voters(_) | Awaited::Removal(_));
            tokio::time::sleep(if on_controller { LONG_PAUSE } else { SHORT_PAUSE }).await;
            return Ok(None);
        }
        let steps = std::slice::from_ref(&step);
        checks::may_delete_data(Observed::new(self.etcd, &transaction), steps, self.flags.delete_data)
            .map_err(StepError::Fatal)?;

        let change = step.change(&seen.cluster);
        if let Some(change) = &change {
            let admitted = transaction.judge(change).map_err(refuse)?;
            let is_of_list = matches!(change, Change::Remove(_) | Change::Promote(_));
            transaction
                .reserve(admitted, if is_of_list { Until::MemberListChanges } else { Until::HostGoes });
        }
        if self.lock.commit(&transaction).await? == Commit::Stored {
            self.take(
                Observed::new(self.etcd, &transaction).wiping_with(self.flags.wipe_image.as_deref()),
                &step,
                change,
            )
            .await?;
        }
        Ok(None)
    }

    /// A learner that cannot start would block every other join.
    fn gives_up(&mut self, seen: &Observation, step: &Step) -> bool {
        let Some((seat, why)) = drivers::of(seen.topology.kind).unschedulable(seen, step) else {
            self.unschedulable_since = None;
            return false;
        };
        let since = self.unschedulable_since.get_or_insert_with(|| {
            output::note(format_args!("No node can take {seat}: {why}"));
            Instant::now()
        });
        if since.elapsed() < SCHEDULING_TIME {
            return false;
        }
        let error = Error::Failed(format!("no node can take {seat}: {why}"));
        self.given_up = Some(error.and("Its learner was removed again. Add a node or loosen the Pod's constraints, and run the same command."));
        self.goal = Goal {
            tasks: seen
                .member_on(&seat)
                .map(Task::Remove)
                .into_iter()
                .chain([Task::RestoreTemplate])
                .collect(),
        };
        true
    }

    async fn take(
        &mut self,
        at: Observed<'_>,
        step: &Step,
        reserved: Option<Change>,
    ) -> std::result::Result<(), StepError> {
        let had_acted = std::mem::replace(&mut self.has_acted, true);
        let Err(Failed { error, took_no_effect }) = at.take(self.lock, step).await else { return Ok(()) };
        self.has_acted = had_acted || !took_no_effect;
        if let Some(change) = reserved.filter(|_| took_no_effect) {
            self.lock.unreserve(&change).await?;
        }
        Err(error)
    }
}
