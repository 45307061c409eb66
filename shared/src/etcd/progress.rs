//! Asking the leader whom it fails to reach. Our own failure to reach a member proves nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;

use super::{Failure, Grpc, http};
use crate::quorum::MemberId;

/// Several heartbeats: time enough for any live follower to take one small entry.
const REPLICATION_TIME: Duration = Duration::from_millis(600);

#[derive(Deserialize)]
struct Variables {
    #[serde(rename = "raft.status")]
    raft: RaftStatus,
}

#[derive(Deserialize)]
struct RaftStatus {
    commit: u64,
    /// Empty on a follower.
    progress: BTreeMap<MemberId, Progress>,
}

#[derive(Deserialize)]
struct Progress {
    #[serde(rename = "match")]
    matched: u64,
    state: String,
}

/// The members that are behind a fresh entry, take none while we watch, and are not loading a snapshot.
pub(super) async fn stragglers(leader: &Grpc) -> Result<Vec<MemberId>, Failure> {
    leader.nudge().await?;
    let before = raft_status(leader).await?;
    tokio::time::sleep(REPLICATION_TIME).await;
    let after = raft_status(leader).await?;
    let stalled = after.progress.into_iter().filter(|(id, now)| {
        let unmoved = before.progress.get(id).is_some_and(|then| then.matched == now.matched);
        unmoved && now.matched < before.commit && now.state != "StateSnapshot"
    });
    Ok(stalled.map(|(id, _)| id).collect())
}

async fn raft_status(leader: &Grpc) -> Result<RaftStatus, Failure> {
    http::get(leader.open_http().await?, "/debug/vars").await.map(|Variables { raft }| raft)
}
