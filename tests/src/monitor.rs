//! A client that writes throughout a test, and watches etcd's quorum.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use etcd_client::{Client, GetOptions};
use futures::StreamExt;
use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::runtime::reflector::{self, Store};
use kube::runtime::{WatchStreamExt, watcher};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::direct::{CALL_TIME, ask, member_list};
use crate::members::Members;
use crate::runtime::{Fallible, RUNTIME, bounded};
use crate::statefulset::EtcdStatefulSet;
use crate::wait::eventually;

const PREFIX: &str = "monitor/";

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

pub struct Monitor {
    record: Shared,
    tasks: JoinSet<()>,
}

impl Monitor {
    /// For an etcd without TLS, whose members are named after their Pods.
    #[track_caller]
    pub fn start(etcd: &impl EtcdStatefulSet) -> Self {
        let (namespace, record) = (etcd.namespace(), Shared::default());
        let api = kube::Api::namespaced(namespace.api().client(), &namespace.namespace);
        let (pods, cache) = reflector::store();
        let changes = watcher(api, watcher::Config::default()).default_backoff().reflect(cache);
        let mut tasks = JoinSet::new();
        tasks.spawn_on(changes.for_each(async |_| ()), RUNTIME.handle());
        tasks.spawn_on(count_voters(pods, etcd.members(), record.clone()), RUNTIME.handle());
        tasks.spawn_on(write(record.clone()), RUNTIME.handle());
        let monitor = Self { record, tasks };
        monitor.wait_for_a_write();
        monitor
    }

    pub fn quorum_loss(&self) -> Option<String> {
        self.record.get().quorum_loss.clone()
    }

    /// Quorum was never lost, etcd still takes writes, and each member holds every write that any acknowledged.
    #[track_caller]
    pub fn assert_no_harm(mut self) {
        assert_eq!(self.quorum_loss(), None, "quorum was lost");
        self.wait_for_a_write();
        assert!(self.tasks.try_join_next().is_none(), "the monitor stopped early");
        let acknowledged = self.record.get().acknowledged.clone();
        eventually("every member has every acknowledged write", || -> Fallible<_> {
            let listening = self.record.get().listening.clone();
            listening.values().next().ok_or("none listens")?;
            listening.into_iter().try_for_each(|(name, endpoint)| {
                let keys = Some(GetOptions::new().with_prefix().with_keys_only());
                let stored = RUNTIME
                    .block_on(ask(endpoint, |mut etcd| async move { etcd.get(PREFIX, keys).await }))?;
                let stored: BTreeSet<_> = stored.kvs().iter().map(|pair| pair.key()).collect();
                let lost: Vec<_> =
                    acknowledged.iter().filter(|key| !stored.contains(key.as_bytes())).collect();
                assert!(
                    lost.is_empty(),
                    "of {} acknowledged writes, {name} lacks {lost:?}",
                    acknowledged.len()
                );
                Ok(())
            })
        });
        eprintln!("{} acknowledged writes are on every member", acknowledged.len());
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
    // A connection costs both sides more than the write. One is kept for as long as it works.
    let mut connections: BTreeMap<String, Client> = BTreeMap::new();
    for turn in 0_usize.. {
        sleep(Duration::from_millis(100)).await;
        let endpoints: Vec<_> = record.get().listening.values().cloned().collect();
        let Some(endpoint) = endpoints.get(turn % endpoints.len().max(1)) else { continue };
        let key = format!("{PREFIX}{turn}");
        let put = async {
            let mut etcd = match connections.remove(endpoint) {
                Some(open) => open,
                None => Client::connect([endpoint], None).await?,
            };
            etcd.put(key.as_str(), "", None).await.map(|_| etcd)
        };
        if let Ok(etcd) = bounded(CALL_TIME, put).await {
            connections.insert(endpoint.clone(), etcd);
            record.get().acknowledged.push(key);
        }
    }
}

/// Counts the voters whose process is there. A stall in writes could not tell a lost quorum from an election
/// on a busy machine; the kernel accepts a connection however busy it is.
async fn count_voters(pods: Store<Pod>, mut members: Members, record: Shared) {
    let (mut was_short, mut was_listening) = (false, BTreeMap::new());
    pods.wait_until_ready().await.expect("the watch runs");
    loop {
        let listening: BTreeMap<_, _> =
            join_all(pods.state().into_iter().map(listens)).await.into_iter().flatten().collect();
        // With all of the same members running, there is no need to ask who votes.
        let is_steady = listening == was_listening && members.names().into_iter().eq(listening.keys());
        if !is_steady && let Ok(current) = member_list(listening.values().cloned().collect()).await {
            members = current;
        }
        let present = members.voters().filter(|voter| listening.contains_key(&voter.name)).count();
        // A new member can be promoted before its Pod shows an address, so etcd has the last word.
        let short = present <= members.voters().count() / 2 && !any_serves_a_read(&listening).await;
        // A sample is not atomic, so one alone may straddle a change of members.
        if short && was_short {
            let loss = format!("only {listening:?} ran, of {:?}", members.names());
            record.get().quorum_loss.get_or_insert(loss);
        }
        record.get().listening.clone_from(&listening);
        (was_short, was_listening) = (short, listening);
        sleep(Duration::from_millis(200)).await;
    }
}

async fn any_serves_a_read(members: &BTreeMap<String, String>) -> bool {
    let read = |endpoint: &String| {
        let get = ask(endpoint.clone(), |mut etcd| async move { etcd.get(PREFIX, None).await });
        timeout(Duration::from_millis(400), get)
    };
    join_all(members.values().map(read)).await.iter().any(|answer| matches!(answer, Ok(Ok(_))))
}

async fn listens(pod: Arc<Pod>) -> Option<(String, String)> {
    let endpoint = format!("{}:2379", pod.status.as_ref()?.pod_ip.as_ref()?);
    bounded(Duration::from_millis(300), TcpStream::connect(&endpoint)).await.ok()?;
    Some((pod.name_any(), endpoint))
}
