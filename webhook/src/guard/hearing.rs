//! The one order in which every request is heard: read the ledger, observe, judge, reserve.

use std::collections::BTreeSet;

use etcd_guard_shared::hosts::{Allowance, Host, Scope, Site, SurveyError, Target};
use etcd_guard_shared::ledger::{Entry, Store, Witness};
use etcd_guard_shared::observe::Observation;
use etcd_guard_shared::quorum::{Caution, Change, judge};
use futures::future::join_all;
use jiff::Timestamp;
use tokio::time::timeout_at;

use super::{Review, Reviewed, Undecided, budget, unrelated, wording};
use crate::decision::{Decision, Outcome};

/// More etcds than one claim, Service or sensible namespace is shared by.
const MOST_TARGETS: usize = 16;

/// What one request would do to one etcd.
pub(super) trait Motion: Sync {
    /// Says what it can from Kubernetes alone. `None` if the members must be asked.
    fn screen(&self, site: &Site) -> Option<Effect>;

    fn weigh(&self, seen: &Observation) -> Effect;

    fn scope(&self) -> Scope {
        Scope::default()
    }

    /// An override that the request itself brings.
    fn allowance(&self) -> Option<&Allowance> {
        None
    }
}

pub(super) enum Effect {
    None,
    /// Each reads as the rest of a sentence that starts "etcd db/etcd", as does `Forbidden`.
    Warns(Vec<String>),
    Forbidden(String),
    Changes(Proposal),
}

/// Something that a member's host keeps until a change has happened.
pub(super) type HostWitness = fn(&Host) -> Option<&str>;

pub(super) struct Proposal {
    pub change: Change,
    /// The change stays reserved until all of these are gone.
    pub witnesses: &'static [HostWitness],
    pub warnings: Vec<String>,
    /// The size that the caller was after, for the way forward.
    pub size: Option<usize>,
    pub starts_roll: bool,
    pub evicts: bool,
}

impl Proposal {
    pub(super) fn of(change: Change) -> Self {
        let witnesses: &[HostWitness] = &[|host| host.uid.as_deref()];
        Self { change, witnesses, warnings: Vec::new(), size: None, starts_roll: false, evicts: false }
    }
}

/// Why a round ended without a decision.
enum Adjourned {
    /// Someone else reserved while we were looking.
    Overtaken,
    Failed(String),
}

impl<E: std::error::Error> From<E> for Adjourned {
    fn from(error: E) -> Self {
        Self::Failed(error.to_string())
    }
}

struct Hearing<'a> {
    review: &'a Review<'a>,
    target: &'a Target,
    motion: &'a dyn Motion,
    store: Store,
    /// Set once we know that the request touches an etcd.
    decision: Option<Decision>,
}

impl Review<'_> {
    pub(super) async fn hear(&self, target: &Target, motion: &dyn Motion) -> Reviewed {
        let store = Store::new(self.guard.kube.clone(), target);
        let mut hearing = Hearing { review: self, target, motion, store, decision: None };
        let why = match timeout_at(self.deadline, Box::pin(hearing.run())).await {
            Ok(Ok(decision)) => return Ok(decision),
            Ok(Err(why)) => why,
            Err(_) => "Kubernetes or etcd did not answer in time".to_owned(),
        };
        match hearing.decision {
            Some(known) => Ok(Decision { outcome: Outcome::Retry(wording::retry(target, &why)), ..known }),
            None => Err(Undecided(why)),
        }
    }

    /// The gravest decision over several etcds, with the warnings of them all.
    pub(super) async fn hear_all(&self, targets: &BTreeSet<Target>, motion: &dyn Motion) -> Reviewed {
        let heard = join_all(targets.iter().take(MOST_TARGETS).map(|target| self.hear(target, motion))).await;
        let decisions = heard.into_iter().collect::<Result<Vec<_>, _>>()?;
        let warnings = decisions.iter().flat_map(|decision| decision.warnings.clone()).collect();
        let gravity = |decision: &Decision| match decision.outcome {
            Outcome::Unrelated => 0,
            Outcome::Admitted => 1,
            Outcome::Overridden(_) => 2,
            Outcome::Retry(_) | Outcome::Undecided(_) => 3,
            Outcome::Denied(_) => 4,
        };
        decisions
            .into_iter()
            .max_by_key(gravity)
            .map_or_else(unrelated, |gravest| Ok(Decision { warnings, ..gravest }))
    }
}

impl Hearing<'_> {
    async fn run(&mut self) -> Result<Decision, String> {
        loop {
            match self.round().await {
                Ok(decision) => return Ok(decision),
                Err(Adjourned::Overtaken) => {
                    tracing::debug!("another caller reserved first; observing again")
                }
                Err(Adjourned::Failed(why)) => return Err(why),
            }
        }
    }

    async fn round(&mut self) -> Result<Decision, Adjourned> {
        let guard = self.review.guard;
        // A ledger that cannot be read must not get in the way of teardown or an override, so its error waits.
        let entry = self.store.read().await;
        let site = match guard.surveyor.survey(self.target, &self.motion.scope()).await {
            Err(SurveyError::NotFound(_) | SurveyError::NotEtcd { .. }) => {
                return Ok(Outcome::Unrelated.into());
            }
            Ok(site) if site.standing.opted_out => return Ok(Outcome::Unrelated.into()),
            other => other?,
        };
        let mut decision = Decision { subject: site.subject.clone(), ..Outcome::Admitted.into() };
        self.decision = Some(decision.clone());

        let screened = self.motion.screen(&site);
        if site.standing.teardown || matches!(screened, Some(Effect::None)) {
            return Ok(decision);
        }
        let allowances = site.standing.allowance.iter().chain(self.motion.allowance());
        if let Some(end) = allowances.filter_map(Allowance::in_force).max() {
            return Ok(Decision {
                outcome: Outcome::Overridden(wording::overridden(self.target, end)),
                ..decision
            });
        }
        if let Some(effect) = screened {
            self.settle_without_judging(&mut decision, effect);
            return Ok(decision);
        }

        let entry = entry?;
        let mut seen = guard.observer.observe(site, &entry.ledger).await?;
        match self.motion.weigh(&seen) {
            Effect::Changes(proposal) => self.judge(&mut decision, &mut seen, proposal).await?,
            other => self.settle_without_judging(&mut decision, other),
        }
        self.record(entry, &seen).await?;
        Ok(decision)
    }

    fn settle_without_judging(&self, decision: &mut Decision, effect: Effect) {
        match effect {
            Effect::Warns(warnings) => {
                decision.warnings.extend(warnings.iter().map(|it| wording::about(self.target, it)))
            }
            Effect::Forbidden(why) => {
                decision.outcome = Outcome::Denied(wording::denial(self.target, &why, &[]))
            }
            Effect::None | Effect::Changes(_) => {}
        }
    }

    async fn judge(
        &self,
        decision: &mut Decision,
        seen: &mut Observation,
        proposal: Proposal,
    ) -> Result<(), Adjourned> {
        if let Some(why) = &seen.blind {
            // Only the log gets the cause: a tenant must not learn what we met where they made us dial.
            tracing::warn!(etcd = self.target.title(), %why, "judging blind");
            decision.blind = true;
        }
        let verdict = match judge(&seen.cluster, &proposal.change) {
            Err(refusal) => Err(refusal.to_string()),
            Ok(Some(caution)) if self.forbids(caution, seen, &proposal) => Err(caution.to_string()),
            Ok(caution) => Ok(caution),
        };
        let caution = match verdict {
            Ok(caution) => caution,
            Err(why) => {
                let advice = wording::way_forward(self.target, seen, &proposal);
                decision.outcome = Outcome::Denied(wording::denial(self.target, &why, &advice));
                return Ok(());
            }
        };
        if proposal.evicts
            && let Some(budget) = budget::refusing(&self.review.guard.kube, seen, &proposal.change).await?
        {
            decision.outcome = Outcome::Retry(wording::over_budget(self.target, &budget));
            return Ok(());
        }
        decision.warnings = wording::warnings(self.target, seen, &proposal, caution);

        if matches!(caution, Some(Caution::LeavesMembersListed { .. })) && !seen.site.product.joins_members {
            seen.remember_presumed_members();
        }
        let mut ledger = std::mem::take(&mut seen.ledger);
        for witness in proposal.witnesses {
            ledger.reserve(&proposal.change, Timestamp::now(), |member| {
                let object = seen.host_of(member).and_then(witness);
                object.map_or(Witness::MemberList, |id| Witness::Object(id.to_owned()))
            });
        }
        seen.ledger = ledger;
        Ok(())
    }

    fn forbids(&self, caution: Caution, seen: &Observation, proposal: &Proposal) -> bool {
        let strict = self.review.guard.strict;
        match caution {
            // The roll's first restart would be one failure too many.
            Caution::LeavesMembersListed { tolerance: 0, .. } if proposal.starts_roll => true,
            Caution::LeavesMembersListed { .. } => strict && !seen.site.product.removes_members,
            _ => strict,
        }
    }

    /// A reservation must be stored for the decision to stand. What we merely saw is stored if that is easy.
    async fn record(&self, entry: Entry, seen: &Observation) -> Result<(), Adjourned> {
        if crate::admission::is_dry_run(self.review.request) || seen.ledger == entry.ledger {
            return Ok(());
        }
        let basis = entry.ledger.clone();
        let owner = seen.site.ledger_owner();
        let stored =
            self.store.update(entry, owner.as_ref(), |entry| entry.ledger.adopt(&basis, &seen.ledger)).await;
        match stored {
            _ if !seen.ledger.has_reserved_since(&basis) => Ok(()),
            Ok(Some(_)) => Ok(()),
            Ok(None) => Err(Adjourned::Overtaken),
            Err(error) => Err(error.into()),
        }
    }
}
