//! The plugin's hold on the ledger: one plugin at a time, its journal, and its reservations.

use std::time::{Duration, Instant};

use etcd_guard_shared::ledger::{self, Entry, Journal, Store, Witness};
use etcd_guard_shared::observe::Observation;
use etcd_guard_shared::quorum::Change;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::act::Setback;
use crate::error::{Error, Result};
use crate::etcd::Etcd;
use crate::output;

const HEARTBEAT: Duration = Duration::from_secs(2);

/// A holder that misses this many seconds of heartbeats is taken for dead. If it is not, its next write tells it.
const SILENCE: Duration = Duration::from_secs(12);

/// How long to wait for a holder that is alive.
const PATIENCE: Duration = Duration::from_secs(20);

/// With `--endpoints` there is no ledger, and all of this does nothing.
pub(crate) struct Lock<'a> {
    store: Option<&'a Store>,
    holder: String,
    owner: Option<OwnerReference>,
    /// Whether a journal was there before ours.
    inherited: bool,
}

/// Waits until no live plugin holds the lock. Returns the lock of a dead one.
///
/// Clocks differ, so this watches whether the heartbeat changes, and never how old it is.
pub(super) async fn wait_until_free(etcd: &Etcd, timeout: Duration) -> Result<Option<ledger::Lock>> {
    let Some(place) = etcd.in_kubernetes() else { return Ok(None) };
    let Some(mut held) = place.store.read().await?.lock else { return Ok(None) };
    output::note(format_args!(
        "etcd {} is locked by {}. Waiting to see whether that is still running.",
        etcd.title(),
        held.holder
    ));
    let (started, mut last_beat) = (Instant::now(), Instant::now());
    while last_beat.elapsed() < SILENCE {
        tokio::time::sleep(Duration::from_millis(500)).await;
        match place.store.read().await?.lock {
            None => return Ok(None),
            Some(now) if now == held => {}
            Some(now) if started.elapsed() > PATIENCE.min(timeout) => return Err(locked(etcd, &now)),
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
        let store = etcd.in_kubernetes().map(|place| &place.store);
        let lock = Self {
            store,
            holder: holder(),
            owner: seen.site.ledger_owner(),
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
            return Ok(lock);
        }
        Err(store.read().await?.lock.map_or_else(
            || etcd.refusal("was just changed by another command. Try again."),
            |held| locked(etcd, &held),
        ))
    }

    /// Returns only if another plugin has taken the lock.
    pub(super) async fn keep_alive(&self) -> Error {
        loop {
            tokio::time::sleep(HEARTBEAT).await;
            if let Err(Setback::Final(lost)) = self.write(None, |_| true).await {
                return lost;
            }
        }
    }

    /// Shows that we still hold the lock, and reserves `change`. False if another caller has reserved since `entry`.
    pub(super) async fn reserve(
        &self,
        entry: Entry,
        seen: &Observation,
        change: Option<&Change>,
    ) -> std::result::Result<bool, Setback> {
        let (basis, mut decided) = (entry.ledger.clone(), seen.ledger.clone());
        if let Some(change) = change {
            decided.reserve(change, Timestamp::now(), |member| {
                match (change, seen.host_of(member).and_then(|host| host.uid.clone())) {
                    (Change::Remove(_) | Change::Promote(_), _) | (_, None) => Witness::MemberList,
                    (_, Some(uid)) => Witness::Object(uid),
                }
            });
        }
        self.write(Some(entry), |entry| entry.ledger.adopt(&basis, &decided) || change.is_none()).await
    }

    pub(super) async fn unreserve(&self, change: &Change) -> std::result::Result<(), Setback> {
        self.edit(|entry| entry.ledger.release(change)).await
    }

    /// Adds to the journal, before the write that makes the addition matter.
    pub(crate) async fn note(&self, edit: impl Fn(&mut Journal)) -> std::result::Result<(), Setback> {
        self.edit(|entry| entry.ledger.journal.iter_mut().for_each(&edit)).await
    }

    /// `reached` is the observation in which the goal held. Short of that, the journal stays if there is work to finish.
    pub(super) async fn release(&self, reached: Option<&Observation>, has_acted: bool) -> Result<()> {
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
        let mut outcome = Ok(());
        for _ in 0..3 {
            match self.edit(release).await {
                Err(Setback::Passing(error)) => outcome = Err(error),
                Ok(()) | Err(Setback::Final(_)) => return Ok(()),
            }
        }
        outcome
    }

    async fn edit(&self, edit: impl Fn(&mut Entry)) -> std::result::Result<(), Setback> {
        let always = |entry: &mut Entry| {
            edit(entry);
            true
        };
        self.write(None, always).await.map(drop)
    }

    /// Every write is a heartbeat too, and fails for good once the lock is another's.
    async fn write(
        &self,
        entry: Option<Entry>,
        edit: impl Fn(&mut Entry) -> bool,
    ) -> std::result::Result<bool, Setback> {
        let Some(store) = self.store else { return Ok(true) };
        let is_ours = |entry: &Entry| entry.lock.as_ref().is_some_and(|lock| lock.holder == self.holder);
        let entry = match entry {
            Some(entry) => entry,
            None => store.read().await?,
        };
        let fenced =
            |entry: &mut Entry| is_ours(entry) && entry.lock.replace(self.beat()).is_some() && edit(entry);
        if store.update(entry, self.owner.as_ref(), fenced).await?.is_some() {
            return Ok(true);
        }
        if is_ours(&store.read().await?) {
            return Ok(false);
        }
        Err(Setback::Final(Error::Refused(format!(
            "this command no longer holds the lock in Lease {store}: another has taken over."
        ))))
    }

    fn beat(&self) -> ledger::Lock {
        ledger::Lock { holder: self.holder.clone(), heartbeat: Timestamp::now() }
    }
}

fn locked(etcd: &Etcd, lock: &ledger::Lock) -> Error {
    etcd.refusal(format!("is locked by {}, which is still running.", lock.holder))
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
