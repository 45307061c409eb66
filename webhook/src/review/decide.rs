//! From what a request would do to the decision on it, in one [`Transaction`].

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::gather::ReadError;
use etcd_guard_shared::hosts::{Target, Topology};
use etcd_guard_shared::ledger::{LedgerError, Store};
use etcd_guard_shared::quorum::Caution;
use etcd_guard_shared::transaction::{Commit, Transaction};
use futures::FutureExt;
use futures::future::{Either, join_all, select};
use jiff::Timestamp;
use kube::core::admission::Operation;
use tokio::time::{timeout, timeout_at};

use super::effect::{Action, Effect, Proposal};
use super::look::{Look, Progress};
use super::{Review, Reviewed, Undecided, budget, unrelated};
use crate::report::decision::{Decision, Outcome};
use crate::report::messages;
use crate::request::{is_dry_run, user};

/// More etcds than one PVC, Service or sensible namespace is shared by.
const MOST_TARGETS: usize = 16;
/// A review that takes longer is waiting for a member, which a namespace that is going need not.
const QUICK: Duration = Duration::from_millis(500);

/// The review of one request, as it concerns one etcd.
struct TargetReview<'a> {
    review: &'a Review<'a>,
    target: &'a Target,
    action: &'a dyn Action,
    /// Set once this review, or one that it waits behind, knows that there is an etcd.
    admission: Arc<OnceLock<Decision>>,
    /// Whose ledger this etcd uses.
    ledger: Target,
}

impl Review<'_> {
    /// A namespace can only relax a verdict, so it is not read for one that admits, quickly and without a word.
    pub(super) async fn decide(&self, target: &Target, action: &dyn Action) -> Reviewed {
        let exempted = self.exempted(target).boxed().shared();
        // The API server keeps an opted-out namespace's own requests from us, but not a Node's.
        if self.request.namespace.is_none()
            && let Some(exempted) = exempted.clone().await
        {
            return Ok(exempted);
        }
        let mut judged = self.judged(target, action).boxed();
        match timeout(QUICK, &mut judged).await {
            Ok(Ok(decision)) if decision.is_plain_admission() => Ok(decision),
            Ok(judged) => exempted.await.map_or(judged, Ok),
            Err(_) => match select(exempted, judged).await {
                Either::Left((Some(exempted), _)) => Ok(exempted),
                Either::Left((None, judged)) => judged.await,
                Either::Right((judged, exempted)) => exempted.await.map_or(judged, Ok),
            },
        }
    }

    /// The decision, if the namespace is going or has opted out.
    async fn exempted(&self, target: &Target) -> Option<Decision> {
        let exemptions = self.look_up(self.guard.reader.namespace_exemptions(target)).await.ok()?;
        match exemptions.opted_out {
            true => Some(Outcome::Unrelated.into()),
            false => exemptions.teardown.map(|_| Outcome::Admitted.into()),
        }
    }

    async fn judged(&self, target: &Target, action: &dyn Action) -> Reviewed {
        let mut review =
            TargetReview { review: self, target, action, admission: Arc::default(), ledger: target.clone() };
        let why = match timeout_at(self.deadline, Box::pin(review.run())).await {
            Ok(Ok(decision)) => return Ok(decision),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "Kubernetes or etcd did not answer in time".to_owned(),
        };
        match review.admission.get().cloned() {
            Some(known) => Ok(Decision { outcome: Outcome::Retry(messages::retry(target, &why)), ..known }),
            None => Err(Undecided(why)),
        }
    }

    /// The gravest decision over several etcds, with the warnings of them all.
    pub(super) async fn decide_all(&self, targets: &BTreeSet<Target>, action: &dyn Action) -> Reviewed {
        let decided =
            join_all(targets.iter().take(MOST_TARGETS).map(|target| self.decide(target, action))).await;
        let decisions = decided.into_iter().collect::<Result<Vec<_>, _>>()?;
        let unjudged = (targets.len() > MOST_TARGETS).then(|| {
            format!("This touches {} etcds, and etcd-guard has judged only {MOST_TARGETS}.", targets.len())
        });
        let warnings =
            decisions.iter().flat_map(|decision| decision.warnings.clone()).chain(unjudged).collect();
        let gravity = |decision: &Decision| match decision.outcome {
            Outcome::Unrelated => 0,
            Outcome::Admitted => 1,
            Outcome::Overridden(_) | Outcome::Uninstalled(_) => 2,
            Outcome::Retry(_) | Outcome::Undecided(_) => 3,
            Outcome::Denied(_) => 4,
        };
        decisions
            .into_iter()
            .max_by_key(gravity)
            .map_or_else(unrelated, |gravest| Ok(Decision { warnings, ..gravest }))
    }
}

impl TargetReview<'_> {
    async fn run(&mut self) -> anyhow::Result<Decision> {
        loop {
            let decision = if self.action.needs_its_own_look() {
                self.attempt(&mut Progress::Unread).await?
            } else {
                let batch = self.review.guard.batches.join((self.target.clone(), self.ledger.clone())).await;
                let known = std::mem::replace(&mut self.admission, batch.shared.admission.clone());
                known.get().inspect(|known| _ = self.admission.set((*known).clone()));
                batch.shared.charges.lock().await.push((self.review.guard.charge)());
                let mut progress = batch.shared.progress.lock().await;
                self.attempt(&mut progress).await?
            };
            match decision {
                Some(decision) => return Ok(decision),
                None => tracing::debug!("another caller reserved first; observing again"),
            }
        }
    }

    /// `None` if someone else reserved while we were looking, or if it was the wrong ledger.
    ///
    /// It goes on from what the reviews before it have left in `shared`, and leaves there what still holds.
    async fn attempt(&mut self, shared: &mut Progress) -> anyhow::Result<Option<Decision>> {
        let found = match std::mem::take(shared) {
            Progress::Unread => self.begin().await?,
            Progress::Unrelated => None,
            Progress::Found(look) => Some(look),
        };
        let Some(mut look) = found else {
            *shared = Progress::Unrelated;
            return Ok(Some(Outcome::Unrelated.into()));
        };
        let Topology { subject, owner, .. } = look.topology();
        let admission =
            Decision { subject: subject.clone(), owner: owner.clone(), ..Outcome::Admitted.into() };
        self.admission.get_or_init(|| admission.clone());
        let (screened, ledger) =
            (self.screen(&look, &admission), look.topology().shared_ledger().unwrap_or(self.target));
        if screened.is_some() || *ledger != self.ledger {
            self.ledger = ledger.clone();
            *shared = Progress::Found(look);
            return Ok(screened);
        }

        if let Look::Begun(begun) = &mut look
            && let Some(proposed) = self.action.proposed(begun.topology().set.as_deref())
        {
            begun.propose(&proposed).await;
        }
        let mut observed = look.observe(&self.review.guard.prober).await?;
        let transaction = &mut observed.transaction;
        let decision = match self.action.effect(transaction.seen()) {
            Effect::Changes(proposal) => self.judge(transaction, &proposal, admission).await?,
            other => self.without_judging(other, admission),
        };
        if transaction.has_reserved() {
            return self.commit(transaction, decision).await;
        }
        // What we merely saw is stored if that is easy.
        if !is_dry_run(self.review.request) && std::mem::take(&mut observed.has_news) {
            let _ = transaction.commit(|_| true).await;
        }
        *shared = Progress::Found(Look::Observed(observed));
        Ok(Some(decision))
    }

    /// `None` if there is no etcd to guard.
    async fn begin(&self) -> Result<Option<Look>, ReadError> {
        let (guard, scope) = (self.review.guard, self.action.scope());
        let store = guard.stores.get_or_insert(&self.ledger, || Store::new(guard.kube.clone(), &self.ledger));
        let read = || async {
            match self.action.created() {
                Some(created) => guard.reader.read_before(created, self.target, &scope).await,
                None => guard.reader.read(self.target, &scope).await,
            }
        };
        match Transaction::begin_at_once(&store, read).await {
            Ok(begun) if begun.topology().exemptions.opted_out => Ok(None),
            Ok(begun) => Ok(Some(Look::Begun(Box::new(begun)))),
            Err(ReadError::NotFound(_) | ReadError::NotEtcd { .. } | ReadError::UnknownProvider(_)) => {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// A reservation must be stored for the decision to stand.
    async fn commit(
        &self,
        transaction: &Transaction,
        decision: Decision,
    ) -> anyhow::Result<Option<Decision>> {
        let commit = transaction.commit(|_| true).await;
        if let Err(LedgerError::Api(error)) = &commit
            && let Some(quota) = error.exceeded_quota()
        {
            return Ok(Some(self.without_judging(
                Effect::Forbidden(messages::no_lease(self.target, &quota)),
                Decision { warnings: Vec::new(), ..decision },
            )));
        }
        Ok((commit? == Commit::Stored).then_some(decision))
    }

    /// The decision, if it needs no answer from the members.
    fn screen(&self, look: &Look, admission: &Decision) -> Option<Decision> {
        let (topology, request) = (look.topology(), self.review.request);
        let uninstall = look.uninstall().filter(|it| {
            request.operation == Operation::Delete && it.covers(user(request), Timestamp::now())
        });
        let effect = self.action.screen(topology);
        if topology.exemptions.teardown.is_some()
            || (uninstall.is_none() && matches!(effect, Some(Effect::None)))
        {
            return Some(admission.clone());
        }
        if self.action.disturbs_restore(topology) {
            return Some(self.without_judging(
                Effect::Forbidden(messages::being_restored(self.target)),
                admission.clone(),
            ));
        }
        let overrides = topology.exemptions.allow.iter().chain(self.action.allow());
        if let Some(end) = overrides.filter_map(|it| it.in_force_at(Timestamp::now())).max() {
            let outcome = Outcome::Overridden(messages::overridden(self.target, end));
            return Some(Decision { outcome, ..admission.clone() });
        }
        if let Some(uninstall) = uninstall {
            let outcome = match (self.review.guard.strict, request.resource.resource.as_str()) {
                (true, _) => Outcome::Denied(messages::denial(
                    self.target,
                    &messages::uninstall_denied(uninstall),
                    &[],
                )),
                (false, "statefulsets") => {
                    Outcome::Uninstalled(messages::uninstalled(self.target, uninstall, topology))
                }
                (false, _) => Outcome::Admitted,
            };
            return Some(Decision { outcome, ..admission.clone() });
        }
        effect.map(|effect| self.without_judging(effect, admission.clone()))
    }

    fn without_judging(&self, effect: Effect, admission: Decision) -> Decision {
        match effect {
            Effect::Warns(warnings) => Decision {
                warnings: warnings.iter().map(|it| messages::about(self.target, it)).collect(),
                ..admission
            },
            Effect::Forbidden(why) => {
                Decision { outcome: Outcome::Denied(messages::denial(self.target, &why, &[])), ..admission }
            }
            Effect::Refused { refusal, grows_to } => {
                let advice = messages::on_refusal(self.target, &refusal, grows_to);
                Decision {
                    outcome: Outcome::Denied(messages::denial(self.target, &refusal.to_string(), &advice)),
                    ..admission
                }
            }
            Effect::None | Effect::Changes(_) => admission,
        }
    }

    async fn judge(
        &self,
        transaction: &mut Transaction,
        proposal: &Proposal,
        admission: Decision,
    ) -> anyhow::Result<Decision> {
        let (target, seen, Proposal { change, size, .. }) = (self.target, transaction.seen(), proposal);
        if let Some(why) = &seen.blind {
            // Only the log gets the cause: a tenant must not learn what we met where they made us dial.
            tracing::warn!(etcd = target.title(), %why, "judging blind");
        }
        let admission = Decision { blind: seen.blind.is_some(), ..admission };
        let deny = |why: String| {
            let advice = messages::way_forward(target, seen, change, *size);
            Ok(Decision {
                outcome: Outcome::Denied(messages::denial(target, &why, &advice)),
                ..admission.clone()
            })
        };
        let admitted = match transaction.judge(change) {
            Ok(admitted) => admitted,
            Err(refusal) if messages::on_refusal(target, &refusal, None).is_empty() => {
                return deny(refusal.to_string());
            }
            Err(refusal) => {
                return Ok(self.without_judging(Effect::Refused { refusal, grows_to: None }, admission));
            }
        };
        let caution = admitted.caution.filter(|_| !proposal.is_passing);
        if let Some(caution) = caution.filter(|caution| self.forbids(*caution, seen, proposal)) {
            return deny(caution.to_string());
        }
        if proposal.evicts
            && let Some(budget) = budget::refusing(&self.review.guard.kube, seen, change).await?
        {
            return Ok(Decision {
                outcome: Outcome::Retry(messages::over_budget(target, &budget)),
                ..admission
            });
        }

        let warnings = messages::warnings(target, seen, caution, *size, &proposal.warnings);
        if is_dry_run(self.review.request) {
            return Ok(Decision { warnings, ..admission });
        }
        if matches!(caution, Some(Caution::LeavesMembersListed { .. })) && !seen.topology.policy.joins_members
        {
            transaction.remember_presumed_members();
        }
        transaction.reserve(admitted, proposal.until);
        Ok(Decision { warnings, ..admission })
    }

    fn forbids(&self, caution: Caution, seen: &Observation, proposal: &Proposal) -> bool {
        let strict = self.review.guard.strict;
        match caution {
            // The rollout's first restart would be one failure too many.
            Caution::LeavesMembersListed { tolerance: 0, .. } if proposal.starts_rollout => true,
            Caution::LeavesMembersListed { .. } => strict && !seen.topology.policy.removes_members,
            _ => strict,
        }
    }
}
