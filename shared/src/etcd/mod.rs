//! One client for one member: gRPC, direct or through a port-forward, or `etcdctl` run in a Pod.

mod alarm;
mod answer;
mod etcdctl;
mod exec;
mod failure;
mod forward;
mod grpc;
mod http;
mod progress;
mod route;
#[doc(hidden)]
pub mod scratch;
mod snapshot;
mod version;

use std::time::Duration;

use etcd_client::AlarmType;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use tokio::io::{AsyncRead, AsyncWrite};

#[doc(hidden)]
pub use alarm::{Alarm, AlarmKind};
#[doc(hidden)]
pub use answer::Hash;
pub use answer::{ListedMember, Status};
pub(crate) use etcdctl::Etcdctl;
#[doc(hidden)]
pub use exec::exec;
pub use failure::Failure;
pub(crate) use grpc::{Grpc, Session};
pub(crate) use http::is_healthy;
pub(crate) use route::Route;
#[doc(hidden)]
pub use snapshot::SnapshotStream;
#[doc(hidden)]
pub use version::Version;

use crate::credentials::CertificateFacts;
use crate::quorum::MemberId;

/// A change commits in milliseconds or, without quorum, never. etcd itself gives up after about 7 s.
const CALL_DEADLINE: Duration = Duration::from_secs(10);

/// For calls that go through the whole database.
const MAINTENANCE_DEADLINE: Duration = Duration::from_hours(1);

#[derive(Clone)]
pub struct Client(Transport);

#[derive(Clone)]
enum Transport {
    Grpc(Box<Grpc>),
    Etcdctl(Box<Etcdctl>),
}

/// Makes the same call on either transport, within the deadline.
macro_rules! call {
    ($client:ident . $method:ident ( $($argument:expr),* )) => { call!($client.$method($($argument),*), CALL_DEADLINE) };
    ($client:ident . $method:ident ( $($argument:expr),* ), $deadline:expr) => {{
        let call = async {
            match &$client.0 {
                Transport::Grpc(grpc) => grpc.$method($($argument),*).await,
                Transport::Etcdctl(etcdctl) => etcdctl.$method($($argument),*).await,
            }
        };
        tokio::time::timeout($deadline, Box::pin(call)).await.unwrap_or(Err(Failure::TimedOut))
    }};
}

impl Client {
    /// For an etcd of ours, which listens on its Pod's loopback with no TLS.
    #[doc(hidden)]
    pub fn of_seed(pods: &Api<Pod>, pod: &str, port: u16) -> Result<Self, Failure> {
        let route = Route::Forward { pods: Box::new(pods.clone()), pod: pod.to_owned(), port };
        Ok(Grpc::new(route, None, Session::new(Default::default()))?.into())
    }

    /// etcd answers no client until it has applied its own entry in the member list.
    #[doc(hidden)]
    pub async fn has_started(&self) -> bool {
        let status = tokio::time::timeout(Duration::from_secs(1), self.status()).await;
        matches!(status, Ok(Ok(_) | Err(Failure::Etcd(_))))
    }

    /// Positive evidence that it does not run, which no other failure is.
    #[doc(hidden)]
    pub async fn refuses_connections(&self) -> bool {
        tokio::time::timeout(Duration::from_secs(1), self.status()).await == Ok(Err(Failure::Refused))
    }

    /// Whether it is in touch with a quorum, and has applied all that was committed.
    #[doc(hidden)]
    pub async fn serves(&self) -> bool {
        matches!(tokio::time::timeout(Duration::from_secs(2), self.read()).await, Ok(Ok(_)))
    }

    /// `None` without TLS, or where only etcdctl reaches the member.
    #[doc(hidden)]
    pub async fn served_certificate(&self) -> Result<Option<CertificateFacts>, Failure> {
        let Transport::Grpc(grpc) = &self.0 else { return Ok(None) };
        tokio::time::timeout(CALL_DEADLINE, grpc.served_certificate()).await.unwrap_or(Err(Failure::TimedOut))
    }

    /// Needs no quorum. `None` where only etcdctl reaches the member, since that cannot hand a file out.
    #[doc(hidden)]
    pub async fn snapshot(&self) -> Option<Result<SnapshotStream, Failure>> {
        let Transport::Grpc(grpc) = &self.0 else { return None };
        Some(
            tokio::time::timeout(snapshot::LONGEST_SILENCE, grpc.snapshot())
                .await
                .unwrap_or(Err(Failure::TimedOut)),
        )
    }

    pub async fn add_learner(&self, peer_urls: &[String]) -> Result<(), Failure> {
        call!(self.add_learner(peer_urls))
    }

    /// Must be sent to the leader: some releases fail to forward it when authentication is on.
    pub async fn promote(&self, id: MemberId) -> Result<(), Failure> {
        call!(self.promote(id))
    }

    pub async fn remove(&self, id: MemberId) -> Result<(), Failure> {
        call!(self.remove(id))
    }

    /// Must be sent to the leader.
    pub async fn move_leader(&self, to: MemberId) -> Result<(), Failure> {
        call!(self.move_leader(to))
    }

    /// Disarms one member's CORRUPT alarm, and no other.
    #[doc(hidden)]
    pub async fn disarm_corrupt(&self, member: MemberId) -> Result<(), Failure> {
        // etcdctl can only disarm them all.
        let Transport::Grpc(grpc) = &self.0 else { return Ok(()) };
        tokio::time::timeout(CALL_DEADLINE, grpc.disarm(AlarmType::Corrupt, member))
            .await
            .unwrap_or(Err(Failure::TimedOut))
    }

    /// etcdctl can only disarm every alarm at once, so the caller sees to it that there is no other kind.
    #[doc(hidden)]
    pub async fn disarm_no_space(&self, member: MemberId) -> Result<(), Failure> {
        let call = async {
            match &self.0 {
                Transport::Grpc(grpc) => grpc.disarm(AlarmType::Nospace, member).await,
                Transport::Etcdctl(etcdctl) => etcdctl.disarm_all().await,
            }
        };
        tokio::time::timeout(CALL_DEADLINE, call).await.unwrap_or(Err(Failure::TimedOut))
    }

    /// Drops the history before `revision`. False if that was done already.
    #[doc(hidden)]
    pub async fn compact(&self, revision: u64) -> Result<bool, Failure> {
        match call!(self.compact(revision), MAINTENANCE_DEADLINE) {
            Err(failure) if failure.says(&["has been compacted"]) => Ok(false),
            other => other.map(|()| true),
        }
    }

    /// The member serves no client meanwhile.
    #[doc(hidden)]
    pub async fn defragment(&self) -> Result<(), Failure> {
        call!(self.defragment(), MAINTENANCE_DEADLINE)
    }

    /// Up to `revision`, or else to its latest.
    #[doc(hidden)]
    pub async fn hash(&self, revision: Option<u64>) -> Result<Hash, Failure> {
        call!(self.hash(revision), MAINTENANCE_DEADLINE)
    }

    /// A connection on which another program can speak plain gRPC, under our certificate.
    #[doc(hidden)]
    pub async fn tunnel(&self) -> Result<impl AsyncRead + AsyncWrite + Send + Unpin + use<>, Failure> {
        let Transport::Grpc(grpc) = &self.0 else {
            return Err(Failure::NoAccess("only etcdctl in its Pod reaches it".to_owned()));
        };
        tokio::time::timeout(CALL_DEADLINE, grpc.open()).await.unwrap_or(Err(Failure::TimedOut))
    }

    #[doc(hidden)]
    pub fn has_tunnel(&self) -> bool {
        self.as_etcdctl().is_none()
    }

    pub(crate) async fn status(&self) -> Result<Status, Failure> {
        call!(self.status())
    }

    /// The member's own copy of the list, which it can give without quorum.
    pub(crate) async fn members(&self) -> Result<Vec<ListedMember>, Failure> {
        call!(self.members())
    }

    /// A linearizable read, which only a member in touch with a quorum can serve. Gives its revision, if known.
    pub(crate) async fn read(&self) -> Result<Option<u64>, Failure> {
        match call!(self.read()) {
            // etcd catches up with a quorum first and checks permissions after, so the member's own is as good now.
            Err(failure) if failure.wants_login() => {
                Ok(self.status().await.ok().map(|status| status.revision))
            }
            other => other.map(Some),
        }
    }

    /// The members that the leader, which this must be, fails to replicate to.
    pub(crate) async fn stragglers(&self) -> Result<Vec<MemberId>, Failure> {
        let Transport::Grpc(grpc) = &self.0 else { return Ok(Vec::new()) };
        tokio::time::timeout(CALL_DEADLINE, progress::stragglers(grpc))
            .await
            .unwrap_or(Err(Failure::TimedOut))
    }

    /// Whether etcd turns our password down. Most releases answer every probe without asking for it.
    pub(crate) async fn rejected_login(&self) -> Option<Failure> {
        let Transport::Grpc(grpc) = &self.0 else { return None };
        let failure = tokio::time::timeout(CALL_DEADLINE, grpc.log_in()).await.ok()?.err()?;
        failure.says(&["authentication failed"]).then_some(failure)
    }

    pub(crate) fn as_etcdctl(&self) -> Option<&Etcdctl> {
        match &self.0 {
            Transport::Etcdctl(etcdctl) => Some(etcdctl),
            Transport::Grpc(_) => None,
        }
    }
}

impl From<Grpc> for Client {
    fn from(grpc: Grpc) -> Self {
        Self(Transport::Grpc(Box::new(grpc)))
    }
}

impl From<Etcdctl> for Client {
    fn from(etcdctl: Etcdctl) -> Self {
        Self(Transport::Etcdctl(Box::new(etcdctl)))
    }
}
