//! The one order in which both programs disrupt a member: read the ledger, observe, judge, reserve.
//!
//! Two deletes that arrive together each see a healthy etcd. So a reservation is stored only if no other has been
//! since the ledger was read. Each stage here can be had only from the one before.

use futures::future::OptionFuture;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::StatefulSet;

use crate::assess::{Choice, Observation};
use crate::gather::{Connections, Prober, ReadError, Reading};
use crate::hosts::{Host, Topology};
use crate::ledger::{Entry, Journal, Ledger, LedgerError, Precondition, Store, Uninstall};
use crate::quorum::{Caution, Change, Member, Refusal, judge_departures};

/// The ledger has been read, and then Kubernetes.
pub struct Begun {
    store: Option<Store>,
    /// A ledger that cannot be read must not get in the way of teardown or an override, so its error waits.
    entry: Result<Entry, LedgerError>,
    reading: Reading,
}

/// The members have been asked too.
pub struct Transaction {
    store: Option<Store>,
    entry: Entry,
    seen: Observation,
    connections: Connections,
}

/// A change that the rules allow.
pub struct Admitted<'a> {
    change: &'a Change,
    pub caution: Option<Caution>,
}

/// What shows that a reserved change has happened. From then on, observation takes over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Until {
    MemberListChanges,
    HostGoes,
    ContainerStops,
    VolumeGoes,
    /// The Pod alone will not do: it may be replaced while an edit is still on its way to storage.
    PodGoesAndSpecChanges,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Commit {
    Stored,
    /// Someone else got there first, and nothing was written. Begin again.
    Conflict,
}

#[derive(Debug, thiserror::Error)]
pub enum ObserveError {
    #[error(transparent)]
    Ledger(#[from] LedgerError),
    #[error(transparent)]
    Read(#[from] ReadError),
}

impl Transaction {
    /// `read` gets the unfinished command, if there is one. With `--endpoints` there is no `store`.
    pub async fn begin<F>(
        store: Option<&Store>,
        read: impl FnOnce(Option<&Journal>) -> F,
    ) -> Result<Begun, ReadError>
    where
        F: Future<Output = Result<Reading, ReadError>>,
    {
        let entry = match store {
            Some(store) => store.read().await,
            None => Ok(Entry::default()),
        };
        let reading = read(entry.as_ref().ok().and_then(|entry| entry.ledger.journal.as_ref())).await?;
        Ok(Begun { store: store.cloned(), entry, reading })
    }

    /// Reads the ledger and Kubernetes at once. That keeps the order only if the ledger is still as `store` saw it
    /// before, so otherwise Kubernetes is read again.
    pub async fn begin_at_once<F>(store: &Store, read: impl Fn() -> F) -> Result<Begun, ReadError>
    where
        F: Future<Output = Result<Reading, ReadError>>,
    {
        let before = store.last_seen();
        let (entry, early) = tokio::join!(store.read(), OptionFuture::from(before.as_ref().map(|_| read())));
        let reading = match early.filter(|_| entry.as_ref().ok().map(Entry::version) == before) {
            Some(reading) => reading,
            None => read().await,
        };
        Ok(Begun { store: Some(store.clone()), entry, reading: reading? })
    }

    pub fn seen(&self) -> &Observation {
        &self.seen
    }

    pub fn connections(&self) -> &Connections {
        &self.connections
    }

    /// The ledger as it was read.
    pub fn basis(&self) -> &Ledger {
        &self.entry.ledger
    }

    pub fn into_seen(self) -> Observation {
        self.seen
    }

    pub fn judge<'a>(&self, change: &'a Change) -> Result<Admitted<'a>, Refusal> {
        let Observation { cluster, history, topology, .. } = &self.seen;
        // One that is down cannot remove itself, and then only stops.
        let depart = topology.policy.leaves_on_stop
            && matches!(change, Change::Drop { .. })
            && history.contest.is_none()
            && cluster.members.iter().all(Member::is_dependable)
            && judge_departures(cluster, change.members()).is_ok();
        let caution = if depart { None } else { history.judge(cluster, change)? };
        Ok(Admitted { change, caution })
    }

    /// Counts for nothing until it is committed.
    pub fn reserve(&mut self, admitted: Admitted, until: Until) {
        let mut ledger = std::mem::take(&mut self.seen.ledger);
        for object in until.objects() {
            ledger.reserve(admitted.change, Timestamp::now(), |member| {
                let object = self.seen.host_of(member).and_then(object);
                object.map_or(Precondition::MemberList, |id| Precondition::Object(id.to_owned()))
            });
        }
        self.seen.ledger = ledger;
    }

    /// When blind, keeps the presumed member list, which could not be worked out again once hosts have gone.
    pub fn remember_presumed_members(&mut self) {
        self.seen.remember_presumed_members();
    }

    /// Settles a contested history by the user's choice. Counts for nothing until it is committed.
    pub fn keep(&mut self, choice: &Choice) {
        self.seen.ledger.start_over(choice.cluster, choice.volumes.iter().cloned());
    }

    pub fn has_reserved(&self) -> bool {
        self.seen.ledger.has_reserved_since(self.basis())
    }

    /// Stores what was seen and reserved. `also` makes the caller's own edits, and may call the write off.
    pub async fn commit(&self, also: impl Fn(&mut Entry) -> bool) -> Result<Commit, LedgerError> {
        let Some(store) = &self.store else { return Ok(Commit::Stored) };
        // What was merely seen gives way to another caller's newer view.
        let swap = |entry: &mut Entry| {
            also(entry) && (entry.ledger.adopt(self.basis(), &self.seen.ledger) || !self.has_reserved())
        };
        let stored =
            store.update(self.entry.clone(), self.seen.topology.ledger_owner().as_ref(), swap).await?;
        Ok(stored.map_or(Commit::Conflict, |_| Commit::Stored))
    }
}

impl Begun {
    pub fn topology(&self) -> &Topology {
        &self.reading.topology
    }

    pub fn uninstall(&self) -> Option<&Uninstall> {
        self.entry.as_ref().ok()?.ledger.uninstall.as_ref()
    }

    /// Has the observation also say how the Pods would start if the StatefulSet became `proposed`.
    pub async fn propose(&mut self, proposed: &StatefulSet) {
        self.reading.propose(proposed).await;
    }

    pub async fn observe(self, prober: &Prober) -> Result<Transaction, ObserveError> {
        let entry = self.entry?;
        let (seen, connections) = prober.observe(self.reading, entry.ledger.clone()).await?;
        Ok(Transaction { store: self.store, entry, seen, connections })
    }
}

impl Until {
    /// The IDs that must all be gone from a host. Where it has none, the member list stands in.
    fn objects(self) -> &'static [fn(&Host) -> Option<&str>] {
        match self {
            Self::MemberListChanges => &[|_| None],
            Self::HostGoes => &[|host| host.uid.as_deref()],
            Self::ContainerStops => &[|host| host.container_id().or(host.uid.as_deref())],
            Self::VolumeGoes => &[|host| host.disk.uid.as_deref()],
            Self::PodGoesAndSpecChanges => &[
                |host| host.uid.as_deref().or(host.tenure.as_deref()),
                |host| host.tenure.as_deref().or(host.uid.as_deref()),
            ],
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use http::{Request, Response};
    use kube::client::Body;
    use serde_json::json;

    use super::*;
    use crate::hosts::Target;

    /// What happens during `begin_at_once`, and how much had happened before the reading that it goes on with.
    async fn begin(store: &Store, events: &Mutex<Vec<&'static str>>) -> (Vec<&'static str>, String) {
        let read = || async {
            let mut events = events.lock().unwrap();
            events.push("Kubernetes");
            Err(ReadError::UnknownProvider((events.len() - 1).to_string()))
        };
        let Err(ReadError::UnknownProvider(used)) = Transaction::begin_at_once(store, read).await else {
            panic!("the reading's error is lost");
        };
        (std::mem::take(&mut events.lock().unwrap()), used)
    }

    #[tokio::test]
    async fn a_reading_from_before_the_ledgers_counts_only_if_that_is_unchanged() {
        let (events, version) = (Arc::new(Mutex::new(Vec::new())), Arc::new(Mutex::new("1")));
        let api_server = tower::service_fn({
            let (events, version) = (events.clone(), version.clone());
            move |_: Request<Body>| {
                events.lock().unwrap().push("ledger");
                let lease = json!({"metadata": {"resourceVersion": *version.lock().unwrap()}});
                async move { Ok::<_, kube::Error>(Response::new(Body::from(lease.to_string().into_bytes()))) }
            }
        });
        let store = Store::new(kube::Client::new(api_server, "db"), &Target::of_set("db", "etcd"));

        assert_eq!(begin(&store, &events).await, (vec!["ledger", "Kubernetes"], "1".into()));
        assert_eq!(begin(&store, &events).await, (vec!["Kubernetes", "ledger"], "0".into()));
        *version.lock().unwrap() = "2";
        assert_eq!(begin(&store, &events).await, (vec!["Kubernetes", "ledger", "Kubernetes"], "2".into()));
    }
}
