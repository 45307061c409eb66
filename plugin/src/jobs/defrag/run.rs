//! Each turn looks afresh, and takes the next step that is left.

use std::time::{Duration, Instant};

use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::etcd::AlarmKind;
use etcd_guard_shared::gather::Scope;
use etcd_guard_shared::quorum::{Change, Member, MemberId};
use etcd_guard_shared::transaction::{Commit, Transaction, Until};

use super::{COMPACTING, DISARMING, defragmenting, handing_over, hands_over, is_due, refusal_of};
use crate::connect::etcd::Etcd;
use crate::diagnosis::{Space, judge_defrag};
use crate::drivers::{Failed, Observed, StepError};
use crate::jobs::lock::Lock;
use crate::terminal::error::{Error, Result};
use crate::terminal::progress::Progress;

/// For the last member to catch up with what was written during its pause.
const LONGEST_RETRY: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(200);

pub(super) struct Run<'a> {
    pub etcd: &'a Etcd,
    pub lock: &'a Lock<'a>,
    pub progress: &'a Progress,
    /// Whether that is still to be done.
    pub compact: bool,
    pub pending: Vec<MemberId>,
    pub holds_reservation: bool,
}

impl Run<'_> {
    pub(super) async fn pursue(&mut self) -> Result<Observation> {
        let mut troubled_since: Option<Instant> = None;
        loop {
            match self.advance().await.map_err(|failed| failed.error) {
                Ok(Some(seen)) => return Ok(seen),
                Ok(None) => troubled_since = None,
                Err(StepError::Transient(error))
                    if troubled_since.get_or_insert_with(Instant::now).elapsed() < LONGEST_RETRY =>
                {
                    self.progress.detail(error.to_string().lines().next().unwrap_or_default());
                    tokio::time::sleep(PAUSE).await;
                }
                Err(StepError::Transient(error) | StepError::Fatal(error)) => return Err(error),
            }
        }
    }

    async fn advance(&mut self) -> std::result::Result<Option<Observation>, Failed> {
        let transaction = self.etcd.begin(&Scope::default()).await?;
        let (at, seen) = (Observed::new(self.etcd, &transaction), transaction.seen());
        let pending = self.pending.iter().filter_map(|id| seen.cluster.member(*id));
        let next = pending.min_by_key(|member| (!member.leaving, member.leader)).cloned();
        judge_defrag(seen, next.as_ref().as_slice())
            .map_err(|refusal| refusal_of(self.etcd, seen, &refusal))?;

        match next {
            _ if self.compact => self.compact(at).await?,
            Some(leader) if hands_over(seen, &leader) => {
                self.progress.step(handing_over(&leader));
                let successor = seen
                    .cluster
                    .successor(|_| true)
                    .map_err(|refusal| refusal_of(self.etcd, seen, &refusal))?;
                at.leader()?.move_leader(successor.id).await?;
            }
            Some(member) => self.defragment(transaction, &member).await?,
            None if seen.is_out_of_space() && has_room(seen) => {
                self.progress.step(DISARMING.to_owned());
                for alarm in seen.alarms().iter().filter(|alarm| alarm.kind == AlarmKind::NoSpace) {
                    at.leader()?.disarm_no_space(alarm.member).await?;
                }
                // A follower may apply that a moment later. If the alarm stays, a write has found no room again.
                tokio::time::sleep(PAUSE).await;
                return Ok(Some(self.etcd.begin(&Scope::default()).await?.into_seen()));
            }
            None => return Ok(Some(transaction.into_seen())),
        }
        Ok(None)
    }

    async fn compact(&mut self, at: Observed<'_>) -> std::result::Result<(), Failed> {
        self.progress.step(COMPACTING.to_owned());
        let revision = at.seen.members.iter().filter_map(|it| Some(it.status.as_ref()?.revision)).max();
        // What a compaction frees shows only some writes later, so after one no member is skipped.
        if !at.leader()?.compact(revision.unwrap_or_default()).await? {
            self.progress
                .note("The history was already compacted, so members with little to gain are skipped.");
            let gains = |member: &Member| {
                member.leaving || Space::of(at.seen, member).is_some_and(|space| is_due(at.seen, space))
            };
            self.pending.retain(|id| at.seen.cluster.member(*id).is_some_and(gains));
        }
        self.compact = false;
        Ok(())
    }

    async fn defragment(
        &mut self,
        mut transaction: Transaction,
        member: &Member,
    ) -> std::result::Result<(), Failed> {
        self.progress.step(defragmenting(member));
        let (seen, stop) = (transaction.seen(), Change::Stop(member.id));
        let client =
            seen.detail(member.id).and_then(|detail| transaction.connections().client(detail)).cloned();
        let client = client.ok_or_else(|| Error::Failed(format!("{} does not answer.", member.name)))?;
        let admitted = transaction.judge(&stop).map_err(|refusal| refusal_of(self.etcd, seen, &refusal))?;
        transaction.reserve(admitted, Until::MemberListChanges);
        if self.lock.commit(&transaction).await? == Commit::Conflict {
            return Ok(());
        }
        self.holds_reservation = true;
        let outcome = tokio::select! {
            outcome = client.defragment() => outcome,
            lost = self.lock.keep_reserved(&stop) => return Err(StepError::Fatal(lost).into()),
        };
        match outcome {
            // It may still be at it, so the reservation stays.
            Err(failure) if failure.is_ambiguous() => return Err(failure.into()),
            _ => self.lock.unreserve(&stop).await?,
        }
        self.holds_reservation = false;
        // Such as a disk with no room for the copy. Another try would only pause it again.
        outcome.map_err(|failure| {
            let (StepError::Fatal(error) | StepError::Transient(error)) = Failed::from(failure).error;
            StepError::Fatal(error)
        })?;
        self.pending.retain(|id| *id != member.id);
        Ok(())
    }
}

/// A member that does not answer may be the full one.
fn has_room(seen: &Observation) -> bool {
    seen.cluster.voters().all(|voter| Space::of(seen, voter).is_some_and(|space| !space.is_full()))
}
