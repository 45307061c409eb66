//! A client that writes throughout a test, and watches etcd's quorum.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use etcd_client::GetOptions;
use etcd_guard_tests::wait::eventually;
use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::etcd::{Etcd, SELECTOR, ask, endpoint, member_list};
use super::members::Members;
use super::{RUNTIME, bounded};

const PREFIX: &str = "witness/";

#[derive(Default)]
struct Record {
    /// The endpoint of each Pod that accepts connections.
    listening: BTreeMap<String, String>,
    acknowledged: Vec<String>,
    quorum_loss: Option<String>,
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<Record>>);

impl Shared {
    fn get(&self) -> MutexGuard<'_, Record> {
        self.0.lock().expect("no task has panicked")
    }
}

pub struct Witness<'a> {
    etcd: &'a Etcd<'a>,
    record: Shared,
    tasks: JoinSet<()>,
}

impl<'a> Witness<'a> {
    pub fn start(etcd: &'a Etcd) -> Self {
        let record = Shared::default();
        let mut tasks = JoinSet::new();
        tasks.spawn_on(watch(etcd.lab.api(), etcd.members(), record.clone()), RUNTIME.handle());
        tasks.spawn_on(write(record.clone()), RUNTIME.handle());
        let witness = Self { etcd, record, tasks };
        witness.wait_for_a_write();
        witness
    }

    pub fn quorum_loss(&self) -> Option<String> {
        self.record.get().quorum_loss.clone()
    }

    /// Quorum was never lost, etcd still takes writes, and it holds every write that it acknowledged.
    #[track_caller]
    pub fn assert_no_harm(mut self) {
        assert_eq!(self.quorum_loss(), None, "quorum was lost");
        self.wait_for_a_write();
        assert!(self.tasks.try_join_next().is_none(), "the witness stopped early");
        let acknowledged = self.record.get().acknowledged.clone();
        let keys = || Some(GetOptions::new().with_prefix().with_keys_only());
        let stored = self.etcd.call("etcd-0", |mut etcd| async move { etcd.get(PREFIX, keys()).await });
        let stored: BTreeSet<_> = stored.kvs().iter().map(|pair| pair.key()).collect();
        let lost: Vec<_> = acknowledged.iter().filter(|key| !stored.contains(key.as_bytes())).collect();
        assert!(lost.is_empty(), "of {} acknowledged writes, etcd lost {lost:?}", acknowledged.len());
    }

    #[track_caller]
    fn wait_for_a_write(&self) {
        let count = || self.record.get().acknowledged.len();
        let before = count();
        eventually("etcd acknowledges a write", || count() > before);
    }
}

/// Writes to each member in turn, so that one that has formed a cluster of its own shows as lost writes.
async fn write(record: Shared) {
    for turn in 0_usize.. {
        sleep(Duration::from_millis(100)).await;
        let endpoints: Vec<_> = record.get().listening.values().cloned().collect();
        let Some(endpoint) = endpoints.get(turn % endpoints.len().max(1)) else { continue };
        let key = format!("{PREFIX}{turn}");
        let sent = key.clone();
        if ask(endpoint.clone(), |mut etcd| async move { etcd.put(sent, "", None).await }).await.is_ok() {
            record.get().acknowledged.push(key);
        }
    }
}

/// Counts the voters whose process is there. A stall in writes could not tell a lost quorum from an election
/// on a busy machine; the kernel accepts a connection however busy it is.
async fn watch(pods: Api<Pod>, mut members: Members, record: Shared) {
    let params = ListParams::default().labels(SELECTOR);
    let mut was_short = false;
    loop {
        sleep(Duration::from_millis(200)).await;
        let Ok(pods) = bounded(Duration::from_secs(5), pods.list(&params)).await else { continue };
        let listening: BTreeMap<_, _> =
            join_all(pods.items.iter().map(listens)).await.into_iter().flatten().collect();
        if let Ok(current) = member_list(listening.values().cloned().collect()).await {
            members = current;
        }
        let present = members.voters().filter(|voter| listening.contains_key(&voter.name)).count();
        // A new member can be promoted before its Pod shows an address, so etcd has the last word.
        let short = present <= members.voters().count() / 2 && !any_serves_a_read(&listening).await;
        let mut record = record.get();
        // A sample is not atomic, so one alone may straddle a change of members.
        if short && was_short {
            record.quorum_loss.get_or_insert(format!("only {listening:?} ran, of {:?}", members.names()));
        }
        record.listening = listening;
        was_short = short;
    }
}

async fn any_serves_a_read(members: &BTreeMap<String, String>) -> bool {
    let read = |endpoint: &String| {
        let get = ask(endpoint.clone(), |mut etcd| async move { etcd.get(PREFIX, None).await });
        timeout(Duration::from_millis(400), get)
    };
    join_all(members.values().map(read)).await.iter().any(|answer| matches!(answer, Ok(Ok(_))))
}

async fn listens(pod: &Pod) -> Option<(String, String)> {
    let endpoint = endpoint(pod)?;
    bounded(Duration::from_millis(300), TcpStream::connect(&endpoint)).await.ok()?;
    Some((pod.name_any(), endpoint))
}
