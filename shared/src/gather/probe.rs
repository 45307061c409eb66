//! Asking every member at once, and not waiting long for the ones that hang.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::etcd::{self, Client, Failure, Route};
use crate::facts::{Location, Probe, Probes};
use crate::hosts::{Host, Topology};
use crate::quorum::majority;

const SELF_REPORT: Duration = Duration::from_millis(300);
const USUAL_READ: Duration = Duration::from_millis(20);

struct Deadlines {
    /// For any member.
    limit: Duration,
    /// For the rest, once a majority has answered and so shown how long an answer takes.
    stragglers: Duration,
    reread: Duration,
}

impl Deadlines {
    fn of(location: Location) -> Self {
        let millis = if location == Location::Inside { [1300, 800, 300] } else { [5000, 900, 3000] };
        let [limit, stragglers, reread] = millis.map(Duration::from_millis);
        Self { limit, stragglers, reread }
    }
}

pub(super) async fn all<K: Ord + Clone>(
    clients: &BTreeMap<K, Result<Client, Failure>>,
    location: Location,
) -> BTreeMap<K, Probe> {
    let (deadlines, started, enough) = (Deadlines::of(location), Instant::now(), majority(clients.len()));
    let cutoff = CancellationToken::new();
    let mut pending = FuturesUnordered::new();
    for (key, client) in clients {
        let cutoff = &cutoff;
        pending.push(async move { (key.clone(), run(client, cutoff).await) });
    }

    let mut deadline = started + deadlines.limit;
    let mut probes = BTreeMap::new();
    while let Ok(Some((key, probe))) = timeout_at(deadline, pending.next()).await {
        probes.insert(key, probe);
        if probes.values().filter(|probe: &&Probe| probe.read.is_ok()).count() >= enough {
            deadline = deadline.min(Instant::now() + deadlines.stragglers.max(started.elapsed()));
        }
    }
    // Each probe still reports the calls that were answered.
    cutoff.cancel();
    probes.extend(pending.collect::<Vec<_>>().await);
    probes
}

/// Probes are not simultaneous, so a lower revision means nothing until a read that began afterwards is lower still.
pub(super) async fn read_again(
    probes: &mut Probes,
    clients: &BTreeMap<String, Result<Client, Failure>>,
    location: Location,
) {
    let highest = probes.values().filter_map(Probe::revision).max();
    let mut reads = Vec::new();
    for (host, probe) in
        probes.iter_mut().filter(|(_, it)| it.read_revision().is_some() && it.read_revision() < highest)
    {
        if let Some(Ok(client)) = clients.get(host) {
            reads.push(async move {
                let read = timeout(Deadlines::of(location).reread, client.read()).await;
                probe.reread = read.ok().and_then(Result::ok).flatten();
            });
        }
    }
    join_all(reads).await;
}

/// With no readiness probe, Ready says nothing. The metrics port needs no credentials.
pub(super) async fn self_reports(topology: &Topology) -> BTreeMap<String, bool> {
    let ask = async |host: &Host| {
        let etcd = host.pod.as_ref().filter(|etcd| !etcd.has_ended())?;
        let route = Route::Direct { host: etcd.ip()?.to_owned(), port: etcd.settings.metrics_port()? };
        Some((host.name.clone(), timeout(SELF_REPORT, etcd::is_healthy(route)).await.ok()?.ok()?))
    };
    let mut asked = Vec::new();
    for host in &topology.hosts {
        asked.push(ask(host));
    }
    join_all(asked).await.into_iter().flatten().collect()
}

async fn run(client: &Result<Client, Failure>, cutoff: &CancellationToken) -> Probe {
    let client = match client {
        Ok(client) => client,
        Err(failure) => return Probe::failed(failure.clone()),
    };
    let hopeless = cutoff.child_token();
    let status = async {
        let status = until(cutoff, client.status()).await;
        // With no leader, the read would only wait for one.
        if status.as_ref().map_or_else(Failure::has_no_leader, |status| status.leader.is_none()) {
            hopeless.cancel();
        }
        status
    };
    // A list taken after a linearizable read is up to date. The other is for when no read comes.
    let (listed, is_by_exec) = (CancellationToken::new(), client.as_etcdctl().is_some());
    let fresh = async {
        let read = until(&hopeless, client.read()).await;
        // etcdctl asks for a linearizable list by itself, and each of its calls costs a process.
        let fresh =
            if read.is_ok() && !is_by_exec { until(cutoff, client.members()).await.ok() } else { None };
        fresh.iter().for_each(|_| listed.cancel());
        (read, fresh)
    };
    let local = listed.run_until_cancelled(async {
        if !is_by_exec {
            tokio::time::sleep(USUAL_READ).await;
        }
        until(cutoff, client.members()).await
    });
    let (status, local, (read, fresh)) = tokio::join!(status, local, fresh);
    Probe { status, read, reread: None, members: fresh.map_or(local.unwrap_or(Err(Failure::TimedOut)), Ok) }
}

async fn until<T>(
    cutoff: &CancellationToken,
    call: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    cutoff.run_until_cancelled(call).await.unwrap_or(Err(Failure::TimedOut))
}
