//! Reading the stopped members' volumes. etcd is only ever restarted on one, which rewrites no history.

use std::time::Duration;

use etcd_guard_shared::api;
use etcd_guard_shared::etcd::Client;
use etcd_guard_shared::etcd::scratch::{Gauges, Scratch};
use etcd_guard_shared::hosts::restore::Restore;
use futures::StreamExt;
use futures::future::try_join_all;
use futures::stream::FuturesUnordered;

use super::pods::Ended;
use super::{Restorer, seeds, workload};
use crate::drivers::Observed;
use crate::drivers::statefulset::seed::Seed;
use crate::terminal::error::{Error, Result};

/// New Pods have new addresses, and cluster DNS may keep the old ones for 30 s.
const ELECTION_TIME: Duration = Duration::from_secs(90);
/// etcd writes what it has applied to its database every 100 ms.
const FLUSH_TIME: Duration = Duration::from_secs(1);

pub(crate) struct Copy {
    pub seat: String,
    pub found: std::result::Result<Gauges, Unread>,
}

pub(crate) enum Unread {
    Empty,
    Failed(String),
}

impl Restorer<'_> {
    /// Has the old members elect a leader, out of their clients' reach. That commits every write that any of them
    /// acknowledged, however they were stopped. `None` if they do not.
    pub(crate) async fn serve_together(&self, restore: &Restore) -> Result<Option<Client>> {
        let transaction = self.look(restore).await?;
        let workload = workload(Observed::new(self.etcd, &transaction))?;
        let mut serving = FuturesUnordered::new();
        for seed in seeds(&workload, restore.peer_urls.keys()).await?.into_iter().filter(has_a_volume) {
            api::create(&self.pods, &seed.reading(restore.peer_urls.get(&seed.seat.name).map(Vec::as_slice)))
                .await?;
            serving.push(self.client_once_serving(workload.at, seed));
        }
        let first = async {
            while let Some(outcome) = serving.next().await {
                if let Ok(client) = outcome? {
                    return Ok(Some(client));
                }
            }
            Ok(None)
        };
        tokio::time::timeout(ELECTION_TIME, first).await.unwrap_or(Ok(None))
    }

    /// Starts each by itself, so that it applies what is only in its log and known to be committed.
    pub(crate) async fn read_each(&self, restore: &Restore) -> Result<Vec<Copy>> {
        self.remove_pods(restore.peer_urls.keys()).await?;
        let transaction = self.look(restore).await?;
        let seeds =
            seeds(&workload(Observed::new(self.etcd, &transaction))?, restore.peer_urls.keys()).await?;
        let read = async |seed: &Seed| {
            Ok::<_, Error>(Copy { seat: seed.seat.name.clone(), found: self.replay(seed).await? })
        };
        let copies = try_join_all(seeds.iter().map(read)).await?;
        tokio::time::sleep(FLUSH_TIME).await;
        self.remove_pods(restore.peer_urls.keys()).await?;
        Ok(copies)
    }

    pub(crate) async fn serve_copy(&self, restore: &Restore, seat: &String, version: &str) -> Result<Client> {
        let transaction = self.look(restore).await?;
        let workload = workload(Observed::new(self.etcd, &transaction))?;
        let failed = |why: &str| Error::Failed(format!("cannot copy the data of {seat}: {why}."));
        let seed = seeds(&workload, [seat]).await?.pop().ok_or_else(|| failed("it has no volume"))?;
        api::create(&self.pods, &seed.copying(version)).await?;
        self.client_once_serving(workload.at, seed).await?.map_err(|ended| failed(&ended.why))
    }

    async fn replay(&self, seed: &Seed<'_>) -> Result<std::result::Result<Gauges, Unread>> {
        if !has_a_volume(seed) {
            return Ok(Err(Unread::Empty));
        }
        api::create(&self.pods, &seed.reading(None)).await?;
        let pod = &seed.name();
        let replayed = async || {
            let gauges = Scratch { pods: &self.pods, pod }.gauges().await.ok()?;
            let committed = committed(&self.log(pod, &seed.template.container.name).await)?;
            (gauges.applied >= committed).then_some(gauges)
        };
        Ok(match self.watch(pod, replayed).await? {
            Ok(gauges) if gauges.applied == 0 => Err(Unread::Empty),
            Ok(gauges) => Ok(gauges),
            Err(Ended { log, .. }) if log.contains("cannot fetch cluster info") => Err(Unread::Empty),
            Err(Ended { why, .. }) => Err(Unread::Failed(why)),
        })
    }

    async fn client_once_serving(
        &self,
        at: Observed<'_>,
        seed: Seed<'_>,
    ) -> Result<std::result::Result<Client, Ended>> {
        let client = at.connections.client_in(&self.pods, &seed.name(), seed.template).await;
        let client = client.map_err(|failure| self.etcd.unreadable(&failure))?;
        Ok(self.watch(&seed.name(), async || client.serves().await.then_some(())).await?.map(|()| client))
    }
}

fn has_a_volume(seed: &Seed) -> bool {
    seed.seat.seeding.is_in_place || (seed.seat.disk.is_whole() && !seed.seat.disk.is_terminating())
}

/// Without a leader, only raft's first log line shows its commit index.
fn committed(log: &str) -> Option<u64> {
    let (_, rest) = log.split_once("newRaft ")?.1.split_once("commit: ")?;
    rest.split_once(',')?.0.parse().ok()
}
