//! The plugin's hold on the ledger: one plugin at a time, its journal, and its reservations.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::ledger::{self, Entry, Journal, Precondition, Store};
use etcd_guard_shared::quorum::Change;
use etcd_guard_shared::transaction::{Commit, Transaction};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::{Consent, event};
use crate::connect::etcd::Etcd;
use crate::drivers::{Recorder, StepError};
use crate::terminal::error::{Error, Result};
use crate::terminal::output;

const HEARTBEAT: Duration = Duration::from_secs(2);

/// A reservation lasts 2 minutes.
const RENEWAL: Duration = Duration::from_secs(20);

/// A holder that misses this many seconds of heartbeats is taken for dead. If it is not, its next write tells it.
const SILENCE: Duration = Duration::from_secs(12);

/// How long to wait for a holder that is alive.
const PATIENCE: Duration = Duration::from_secs(20);

/// With `--endpoints` there is no ledger, and all of this does nothing.
pub(super) struct Lock<'a> {
    store: Option<&'a Store>,
    holder: String,
    owner: Option<OwnerReference>,
    /// Whether a journal was there before ours.
    inherited: bool,
}

/// Waits until no live plugin holds the lock, unless this is a dry run. Returns the lock of a dead one.
///
/// Clocks differ, so this watches whether the heartbeat changes, and never how old it is.
pub(crate) async fn wait_until_free(etcd: &Etcd, consent: &Consent) -> Result<Option<ledger::Lock>> {
    let Some(place) = etcd.in_kubernetes() else { return Ok(None) };
    let Some(mut held) = place.store().read().await?.lock else { return Ok(None) };
    if consent.is_dry_run() {
        output::note(format_args!(
            "etcd {} is locked by {}, which may still be running. This plan takes it as interrupted.",
            etcd.name.title(),
            held.holder
        ));
        return Ok(None);
    }
    output::note(format_args!(
        "etcd {} is locked by {}. Waiting to see whether that is still running.",
        etcd.name.title(),
        held.holder
    ));
    let (started, mut last_beat) = (Instant::now(), Instant::now());
    while last_beat.elapsed() < SILENCE {
        tokio::time::sleep(Duration::from_millis(500)).await;
        match place.store().read().await?.lock {
            None => return Ok(None),
            Some(now) if now == held => {}
            Some(now) if started.elapsed() > PATIENCE.min(consent.timeout) => return Err(locked(etcd, &now)),
            Some(now) => (held, last_beat) = (now, Instant::now()),
        }
    }
    output::note(format_args!("{} has stopped. Taking over.", held.holder));
    Ok(Some(held))
}

impl<'a> Lock<'a> {
    /// Takes the lock and records the goal in one write, which comes before any other.
    pub(super) async fn acquire(
        etcd: &'a Etcd,
        seen: &Observation,
        abandoned: Option<ledger::Lock>,
        journal: Journal,
    ) -> Result<Self> {
        let store = etcd.in_kubernetes().map(|place| place.store());
        let lock = Self {
            store,
            holder: holder(),
            owner: seen.topology.ledger_owner(),
            inherited: seen.ledger.journal.is_some(),
        };
        let Some(store) = store else { return Ok(lock) };
        let take = |entry: &mut Entry| {
            let is_free = entry.lock.is_none() || entry.lock == abandoned;
            let earlier = entry.ledger.journal.take().unwrap_or_default();
            entry.ledger.journal =
                Some(Journal { command: journal.command.clone(), goal: journal.goal.clone(), ..earlier });
            entry.lock = Some(lock.beat());
            is_free
        };
        if store.update(store.read().await?, lock.owner.as_ref(), take).await?.is_some() {
            event::record(etcd, &seen.topology, &journal.command).await;
            return Ok(lock);
        }
        Err(store.read().await?.lock.map_or_else(
            || etcd.name.refusal("was just changed by another command. Try again."),
            |held| locked(etcd, &held),
        ))
    }

    /// Returns only if another plugin has taken the lock.
    pub(super) async fn keep_alive(&self) -> Error {
        loop {
            tokio::time::sleep(HEARTBEAT).await;
            if let Err(StepError::Fatal(lost)) = self.edit(|_| {}).await {
                return lost;
            }
        }
    }

    /// Stores what `transaction` has reserved, if we still hold the lock.
    pub(super) async fn commit(&self, transaction: &Transaction) -> std::result::Result<Commit, StepError> {
        let commit = transaction.commit(|entry| self.renew(entry)).await?;
        if commit == Commit::Conflict {
            self.check_held().await?;
        }
        Ok(commit)
    }

    /// Keeps a reservation that has no object to wait for from expiring. Returns only if the lock is lost.
    pub(super) async fn keep_reserved(&self, change: &Change) -> Error {
        loop {
            tokio::time::sleep(RENEWAL).await;
            let renew = |entry: &mut Entry| {
                entry.ledger.reserve(change, Timestamp::now(), |_| Precondition::MemberList)
            };
            if let Err(StepError::Fatal(lost)) = self.edit(renew).await {
                return lost;
            }
        }
    }

    pub(super) async fn unreserve(&self, change: &Change) -> std::result::Result<(), StepError> {
        self.edit(|entry| entry.ledger.release(change)).await
    }

    /// `reached` is the observation in which the goal held. Short of that, the journal stays if there is work to finish.
    pub(super) async fn release(&self, reached: Option<&Observation>, has_acted: bool) {
        let release = |entry: &mut Entry| {
            if let Some(seen) = reached {
                // Only if no one has reserved since. The list is for a guard that is blind, and can do with an older one.
                let _ = entry.ledger.adopt(&seen.ledger, &seen.ledger);
            }
            if reached.is_some() || !(has_acted || self.inherited) {
                entry.ledger.journal = None;
            }
            entry.lock = None;
        };
        // After a control plane's member is removed, one of the API servers fails its requests for a while.
        for tries_left in (0..3).rev() {
            match self.edit(release).await {
                Err(StepError::Transient(error)) if tries_left == 0 => not_released(&error),
                Err(StepError::Transient(_)) => {}
                Ok(()) | Err(StepError::Fatal(_)) => return,
            }
        }
    }

    /// For a command that keeps its own note of what is unfinished. Only a borrowed template keeps the journal.
    pub(super) async fn release_for_good(mut self, reached: Option<&Observation>) {
        let Some(store) = self.store else { return };
        match store.read().await {
            Ok(entry) => {
                self.inherited = entry.ledger.journal.is_some_and(|journal| journal.template.is_some());
                self.release(reached, false).await;
            }
            Err(error) => not_released(&error.into()),
        }
    }

    /// Every write is a heartbeat too, and fails for good once the lock is another's.
    async fn edit(&self, edit: impl Fn(&mut Entry)) -> std::result::Result<(), StepError> {
        let Some(store) = self.store else { return Ok(()) };
        let fenced = |entry: &mut Entry| self.renew(entry).then(|| edit(entry)).is_some();
        match store.update(store.read().await?, self.owner.as_ref(), fenced).await? {
            Some(_) => Ok(()),
            None => Err(lost(store)),
        }
    }

    async fn check_held(&self) -> std::result::Result<(), StepError> {
        let Some(store) = self.store else { return Ok(()) };
        if self.is_ours(&store.read().await?) { Ok(()) } else { Err(lost(store)) }
    }

    /// False, with no heartbeat, if the lock is another's.
    fn renew(&self, entry: &mut Entry) -> bool {
        self.is_ours(entry) && entry.lock.replace(self.beat()).is_some()
    }

    fn is_ours(&self, entry: &Entry) -> bool {
        entry.lock.as_ref().is_some_and(|lock| lock.holder == self.holder)
    }

    fn beat(&self) -> ledger::Lock {
        ledger::Lock { holder: self.holder.clone(), heartbeat: Timestamp::now() }
    }
}

#[async_trait(?Send)]
impl Recorder for Lock<'_> {
    async fn note(&self, edit: &dyn for<'a> Fn(&'a mut Journal)) -> std::result::Result<(), StepError> {
        self.edit(|entry| entry.ledger.journal.iter_mut().for_each(edit)).await
    }
}

fn not_released(why: &Error) {
    output::note(format_args!(
        "The lock was not released, and lapses by itself: {}",
        output::printable_lines(&why.to_string())
    ));
}

fn lost(store: &Store) -> StepError {
    StepError::Fatal(Error::Refused(format!(
        "this command no longer holds the lock in Lease {store}: another has taken over."
    )))
}

fn locked(etcd: &Etcd, lock: &ledger::Lock) -> Error {
    etcd.name
        .refusal(format!("is locked by {}, which is still running.", lock.holder))
        .and("Wait for that command to finish, or stop it.")
}

/// Enough for a colleague to find the terminal. The start time tells apart containers that all have PID 1.
fn holder() -> String {
    let variable = |names: [&str; 2]| names.iter().find_map(|name| std::env::var(name).ok());
    let user = variable(["USER", "USERNAME"]).unwrap_or_else(|| "someone".to_owned());
    let host = gethostname::gethostname();
    etcd_guard_shared::printable(&format!(
        "{user}@{} (pid {}, since {:.3})",
        host.to_string_lossy(),
        std::process::id(),
        Timestamp::now()
    ))
}
