//! `status --verify`: every member's hash of the same revisions.

use std::collections::BTreeSet;
use std::time::Duration;

use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::etcd::Client;
use etcd_guard_shared::gather::Connections;
use etcd_guard_shared::quorum::{Health, Member};
use futures::future::try_join_all;

use crate::diagnosis::Hashes;

const TRIES: usize = 4;
const PAUSE: Duration = Duration::from_millis(500);

pub(super) async fn compare(seen: &Observation, connections: &Connections) -> Result<Hashes, String> {
    let healthy = || seen.cluster.voters().filter(|voter| voter.health == Health::Healthy);
    let members: Vec<_> =
        healthy().filter_map(|voter| Some((voter, connections.client(seen.detail(voter.id)?)?))).collect();
    if members.len() < 2 {
        return Err("that takes two healthy voters".to_owned());
    }
    let mut revision =
        healthy().filter_map(|voter| Some(seen.detail(voter.id)?.status.as_ref()?.revision)).min();
    let mut outcome = hashes(&members, revision).await;
    // A compaction that is under way can make equal keys differ, so only a difference that lasts is one.
    for _ in 1..TRIES {
        match &outcome {
            Ok(hashes) if BTreeSet::from_iter(hashes.values().map(|hash| hash.value)).len() == 1 => break,
            Ok(_) => {}
            // That revision may have been compacted away. A member's latest never is.
            Err(_) => revision = None,
        }
        tokio::time::sleep(PAUSE).await;
        outcome = hashes(&members, revision).await;
    }
    outcome
}

async fn hashes(members: &[(&Member, &Client)], revision: Option<u64>) -> Result<Hashes, String> {
    let ask = async |(member, client): &(&Member, &Client)| {
        client
            .hash(revision)
            .await
            .map(|hash| (member.id, hash))
            .map_err(|failure| format!("{} gave no hash: {failure}", member.name))
    };
    let hashes = Hashes::from_iter(try_join_all(members.iter().map(ask)).await?);
    let spans = BTreeSet::from_iter(hashes.values().map(|hash| (hash.compacted, hash.revision)));
    if spans.len() == 1 {
        Ok(hashes)
    } else {
        Err("they were at different revisions, or compacting. Try again".to_owned())
    }
}
