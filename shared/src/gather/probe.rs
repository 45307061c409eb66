//! Asking every member at once, and not waiting long for the ones that hang.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::etcd::{Client, Failure};
use crate::facts::{Location, Probe};
use crate::quorum::majority;

struct Deadlines {
    /// For any member.
    limit: Duration,
    /// For the rest, once a majority has answered and so shown how long an answer takes.
    stragglers: Duration,
}

impl Deadlines {
    fn of(location: Location) -> Self {
        let (limit, stragglers) = if location == Location::Inside { (1300, 800) } else { (5000, 900) };
        Self { limit: Duration::from_millis(limit), stragglers: Duration::from_millis(stragglers) }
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

async fn run(client: &Result<Client, Failure>, cutoff: &CancellationToken) -> Probe {
    let client = match client {
        Ok(client) => client,
        Err(failure) => return Probe::failed(failure.clone()),
    };
    let hopeless = cutoff.child_token();
    let status = async {
        let status = until(cutoff, client.status()).await;
        // With no leader, the read would only wait for one.
        if status.as_ref().is_ok_and(|status| status.leader.is_none()) {
            hopeless.cancel();
        }
        status
    };
    // A list taken after a linearizable read is up to date. The other is for when no read comes.
    let fresh = async {
        let read = until(&hopeless, client.read()).await;
        // etcdctl asks for a linearizable list by itself, and each of its calls costs a process.
        let relist = read.is_ok() && client.as_etcdctl().is_none();
        (read, if relist { until(cutoff, client.members()).await.ok() } else { None })
    };
    let (status, local, (read, fresh)) = tokio::join!(status, until(cutoff, client.members()), fresh);
    Probe { status, read, members: fresh.map_or(local, Ok) }
}

async fn until<T>(
    cutoff: &CancellationToken,
    call: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    cutoff.run_until_cancelled(call).await.unwrap_or(Err(Failure::TimedOut))
}
