//! From what Kubernetes said to all the facts, by asking the members.

use futures::future::BoxFuture;
use jiff::Timestamp;

use super::pool::Pool;
use super::{Connections, ReadError, Reading, follow_up, probe};
use crate::MOST_MEMBERS;
use crate::assess::{self, MemberList, Observation};
use crate::facts::{Facts, Location};
use crate::ledger::Ledger;

/// Keeps connections open between observations, and nothing else: every answer is fresh.
pub struct Prober {
    location: Location,
    pool: Pool,
}

impl Prober {
    pub fn new(location: Location) -> Self {
        Self { location, pool: Pool::default() }
    }

    /// Gathers, then assesses. To act on the result, go through a [`Transaction`](crate::transaction::Transaction).
    pub fn observe(
        &self,
        reading: Reading,
        ledger: Ledger,
    ) -> BoxFuture<'_, Result<(Observation, Connections), ReadError>> {
        Box::pin(async move {
            let (facts, connections) = self.gather(reading, ledger).await?;
            Ok((assess::assess(&facts, Timestamp::now()), connections))
        })
    }

    async fn gather(&self, reading: Reading, ledger: Ledger) -> Result<(Facts, Connections), ReadError> {
        let mut has_retried = false;
        let (clients, access, mut probes) = loop {
            let was_kept = self.pool.has_credentials(&reading);
            let (clients, access) = self.pool.open(&reading).await;
            let probes = probe::all(&clients, self.location).await;
            self.pool.drop_failed(&reading, &probes);
            // They may have been renewed since, so a member that turns them down gets fresh ones at once.
            if !was_kept || self.pool.has_credentials(&reading) || std::mem::replace(&mut has_retried, true) {
                break (clients, access, probes);
            }
        };
        probe::read_again(&mut probes, &clients, self.location).await;

        let Reading { topology, objects, mut connections, credentials, .. } = reading;
        connections.by_host =
            clients.into_iter().filter_map(|(host, client)| Some((host, client.ok()?))).collect();
        let mut facts = Facts {
            location: self.location,
            objects,
            ledger,
            access,
            probes,
            self_reports: Default::default(),
            follow_ups: Default::default(),
        };
        if !topology.is_in_kubernetes() {
            follow_up::check_login(&mut facts, &connections).await;
        }
        let listed = MemberList::choose(&facts, &topology).members;
        if listed.len() > MOST_MEMBERS {
            return Err(ReadError::TooLarge(topology.title()));
        }
        if let Some((reader, objects)) = connections.set.as_ref().zip(facts.objects.of_set_mut()) {
            reader.add_seats_of(&listed, objects).await?;
            reader
                .add_nodes(objects, |host| facts.probes.get(host).is_none_or(|probe| probe.status.is_err()))
                .await;
        }
        if self.location == Location::Inside {
            if connections.set.is_some() && facts.probes.values().all(|probe| probe.status.is_err()) {
                facts.self_reports = probe::self_reports(&topology).await;
            }
        } else {
            follow_up::ask(&mut facts, &mut connections, &credentials).await;
        }
        connections.credentials = Some(credentials);
        Ok((facts, connections))
    }
}
