//! Asking the leader whom it fails to reach. Our own failure to reach a member proves nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use http_body_util::{BodyExt, Empty, Limited};
use hyper::body::Bytes;
use hyper_util::rt::TokioIo;
use serde::Deserialize;

use super::{Failure, Grpc};
use crate::quorum::MemberId;

/// Several heartbeats: time enough for any live follower to take one small entry.
const REPLICATION_TIME: Duration = Duration::from_millis(600);

const LARGEST_BODY: usize = 1 << 20;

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
    let stream = leader.open_http().await?;
    let fetch = async {
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let request =
            http::Request::get("/debug/vars").header("host", "localhost").body(Empty::<Bytes>::new())?;
        let body =
            Limited::new(sender.send_request(request).await?.into_body(), LARGEST_BODY).collect().await?;
        Ok::<Variables, tower::BoxError>(serde_json::from_slice(&body.to_bytes())?)
    };
    fetch.await.map(|variables| variables.raft).map_err(|error| Failure::from_transport(error.as_ref()))
}
