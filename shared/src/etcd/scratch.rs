//! An etcd in a Pod of ours, which listens on that Pod's loopback with no TLS. Never a real member.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use http::{Request, Response};
use http_body_util::{Empty, StreamBody};
use hyper::body::{Bytes, Frame};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use prost::Message;
use serde::Deserialize;
use tokio::io::AsyncRead;
use tokio::sync::watch;
use tokio_util::io::ReaderStream;

use super::http::send;
use super::route::Connector;
use super::snapshot::LONGEST_SILENCE;
use super::{Failure, Route};
use crate::printable;

pub const PEER_PORT: u16 = 23780;
pub const METRICS_PORT: u16 = 23781;
/// Where in its data directory it leaves an upload.
pub const UPLOADED: &str = "member/snap/0000000000000001.snap.db";

const ANSWER_TIME: Duration = Duration::from_secs(5);
const CHUNK: usize = 256 << 10;

pub struct Scratch<'a> {
    pub pods: &'a Api<Pod>,
    pub pod: &'a str,
}

/// What its metrics say, which it serves even without quorum.
pub struct Gauges {
    pub applied: u64,
    pub revision: u64,
    pub has_leader: bool,
    pub version: String,
}

/// Of raft's `Message`, only the fields that announce a snapshot.
#[derive(Message)]
struct Announcement {
    #[prost(uint32, tag = "1")]
    kind: u32,
    #[prost(uint64, tag = "2")]
    to: u64,
    #[prost(uint64, tag = "3")]
    from: u64,
    #[prost(uint64, tag = "4")]
    term: u64,
    #[prost(message, optional, tag = "9")]
    snapshot: Option<RaftSnapshot>,
}

#[derive(Message)]
struct RaftSnapshot {
    #[prost(message, optional, tag = "2")]
    metadata: Option<Position>,
}

#[derive(Message)]
struct Position {
    #[prost(uint64, tag = "2")]
    index: u64,
}

/// Only older images lack etcdutl, and only newer ones have an etcdctl that cannot restore.
pub fn restoring_tool(version: &str) -> &'static str {
    if version.starts_with("3.4.") || version.starts_with("3.5.") { "etcdctl" } else { "etcdutl" }
}

impl Scratch<'_> {
    pub async fn gauges(&self) -> Result<Gauges, Failure> {
        let response = self.get(METRICS_PORT, "/metrics").await?;
        let text = String::from_utf8_lossy(response.body());
        let rest_of = |start: &str| {
            text.lines()
                .find_map(|line| line.strip_prefix(start))
                .ok_or_else(|| Failure::Transport(format!("its metrics lack {start}")))
        };
        let number = |name| rest_of(name).map(|value| value.parse::<f64>().unwrap_or_default() as u64);
        Ok(Gauges {
            applied: number("etcd_server_proposals_applied_total ")?,
            revision: number("etcd_debugging_mvcc_current_revision ")?,
            has_leader: number("etcd_server_has_leader ")? > 0,
            version: printable(
                rest_of("etcd_server_version{server_version=\"")?.split('"').next().unwrap_or_default(),
            ),
        })
    }

    /// Puts a file into a Pod that has no shell, by sending it as a leader sends a snapshot. etcd stores the file,
    /// and then ignores the message, whose term is past. So it must have elected itself first.
    pub async fn upload(
        &self,
        file: impl AsyncRead + Send + 'static,
        on_progress: impl Fn(u64),
    ) -> Result<(), Failure> {
        const MSG_SNAP: u32 = 7;
        #[derive(Deserialize)]
        struct Own {
            id: u64,
        }
        let members = self.get(PEER_PORT, "/members").await?;
        let [Own { id }] =
            serde_json::from_slice(members.body()).map_err(|error| Failure::from_transport(&error))?;
        let snapshot = Some(RaftSnapshot { metadata: Some(Position { index: 1 }) });
        let message = Announcement { kind: MSG_SNAP, to: id, from: 1, term: 1, snapshot }.encode_to_vec();
        let head = Bytes::from([&(message.len() as u64).to_be_bytes()[..], &message].concat());

        let (counter, mut sent) = watch::channel(0);
        let count = counter.clone();
        let chunks = ReaderStream::with_capacity(file, CHUNK)
            .inspect_ok(move |chunk| count.send_modify(|sent| *sent += chunk.len() as u64));
        let body = StreamBody::new(futures::stream::iter([Ok(head)]).chain(chunks).map_ok(Frame::data));
        let cluster = members.headers().get("x-etcd-cluster-id").map(|id| id.as_bytes()).unwrap_or_default();
        let request = Request::post("/raft/snapshot")
            .header("x-etcd-cluster-id", cluster)
            .header("x-server-version", self.gauges().await?.version)
            .header("x-min-cluster-version", "3.0.0");
        let stalled = async {
            // At the end, it writes the whole file to its disk.
            while tokio::time::timeout(4 * LONGEST_SILENCE, sent.changed()).await.is_ok() {
                on_progress(*sent.borrow());
            }
        };
        let response = tokio::select! {
            response = async { send(self.connector(PEER_PORT).connect(None).await?, request, body).await } => response?,
            () = stalled => return Err(Failure::TimedOut),
        };
        match response.status().is_success() {
            true => Ok(()),
            false => Err(Failure::Etcd(printable(String::from_utf8_lossy(response.body()).trim()))),
        }
    }

    async fn get(&self, port: u16, path: &str) -> Result<Response<Bytes>, Failure> {
        let call = async {
            send(self.connector(port).connect(None).await?, Request::get(path), Empty::<Bytes>::new()).await
        };
        tokio::time::timeout(ANSWER_TIME, call).await.unwrap_or(Err(Failure::TimedOut))
    }

    fn connector(&self, port: u16) -> Connector {
        Connector::new(Route::Forward { pods: Box::new(self.pods.clone()), pod: self.pod.to_owned(), port })
    }
}
