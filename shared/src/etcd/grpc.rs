//! etcd's gRPC API, over any [`Route`].

use std::sync::Arc;
use std::time::Duration;

use etcd_client::{
    AlarmAction, AlarmOptions, AlarmType, AuthClient, Channel, CompactionOptions, GetOptions,
    MemberAddOptions,
};
use futures::FutureExt;
use http::{HeaderValue, Uri};
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::AsyncReadExt;
use tokio::sync::{Mutex, watch};
use tonic::transport::Endpoint;
use tower::ServiceBuilder;
use tower::util::BoxCloneSyncService;

use super::answer::{leader, printable_items};
use super::route::{Connector, Stream};
use super::{CALL_DEADLINE, Failure, Hash, ListedMember, Route, SnapshotStream, Status};
use crate::credentials::{CertificateFacts, Credentials};
use crate::quorum::MemberId;
use crate::{MOST_MEMBERS, printable};

/// etcd drops a client that pings more often than every 5 s.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

const ALERT_DEADLINE: Duration = Duration::from_millis(500);
const TOKEN_PAUSES: [Duration; 3] =
    [Duration::from_millis(20), Duration::from_millis(100), Duration::from_millis(300)];

/// Our identity at one etcd. Its members share the token, because a learner cannot issue one.
pub(crate) struct Session {
    pub credentials: Credentials,
    token: watch::Sender<Option<HeaderValue>>,
    /// The last voter to answer with a leader.
    voter: watch::Sender<Option<AuthClient>>,
}

impl Session {
    pub(crate) fn new(credentials: Credentials) -> Arc<Self> {
        Arc::new(Self { credentials, token: watch::Sender::new(None), voter: watch::Sender::new(None) })
    }

    pub(crate) fn forget_token(&self) {
        self.token.send_if_modified(|token| {
            *token = None;
            // Whoever waits for a change takes it for a login.
            false
        });
    }

    fn tls(
        &self,
        names: &[String],
        protocol: &[u8],
    ) -> Result<(Arc<ClientConfig>, ServerName<'static>), Failure> {
        let no_ca =
            || Failure::NoAccess("the member speaks TLS, and no CA certificate was found for it".into());
        let tls = self.credentials.tls.as_ref().ok_or_else(no_ca)?;
        let config =
            tls.client_config(names, &[protocol]).map_err(|error| Failure::Tls(error.to_string()))?;
        // Only announced: the verifier accepts any of `names`.
        let announced = names.iter().find_map(|name| ServerName::try_from(name.clone()).ok());
        Ok((config, announced.ok_or_else(|| Failure::Tls("the member has no name to verify".into()))?))
    }
}

#[derive(Clone)]
pub(crate) struct Grpc {
    client: etcd_client::Client,
    connector: Connector,
    session: Arc<Session>,
    /// The names that its certificate may bear. `None` for plain HTTP.
    tls_names: Option<Arc<[String]>>,
    /// Where its HTTP handlers have a port of their own.
    http_port: Option<u16>,
    /// Each login costs the member a bcrypt hash.
    login_turn: Arc<Mutex<()>>,
}

impl Grpc {
    /// Connects on first use, and again whenever the connection has broken.
    pub(crate) fn new(
        route: Route,
        tls_names: Option<&[String]>,
        session: Arc<Session>,
    ) -> Result<Self, Failure> {
        let connector = Connector::new(route);
        let tls = tls_names.map(|names| session.tls(names, b"h2")).transpose()?;
        let connect = tower::service_fn({
            let connector = connector.clone();
            move |_: Uri| {
                let (connector, tls) = (connector.clone(), tls.clone());
                async move { connector.connect(tls).await.map(TokioIo::new) }
            }
        });
        // The connector decides where this goes and adds TLS, so the URI is only a label.
        let channel = Endpoint::from_static("http://etcd")
            .connect_timeout(CALL_DEADLINE)
            .http2_keep_alive_interval(KEEP_ALIVE)
            .connect_with_connector_lazy(connect);
        let token = session.token.subscribe();
        let with_token = move |mut request: http::Request<tonic::body::Body>| {
            if request.uri().path().ends_with("/Authenticate") {
                // Without a leader a login would hang. This has etcd say so at once.
                request.headers_mut().insert("hasleader", HeaderValue::from_static("true"));
            } else if let Some(token) = token.borrow().clone() {
                request.headers_mut().insert("token", token);
            }
            request
        };
        let service = ServiceBuilder::new().map_err(Into::into).map_request(with_token).service(channel);
        // With no user in its options, building the client does no I/O.
        let client =
            etcd_client::Client::from_channel(Channel::Custom(BoxCloneSyncService::new(service)), None)
                .now_or_never()
                .ok_or(Failure::TimedOut)??;
        Ok(Self {
            client,
            connector,
            session,
            tls_names: tls_names.map(Arc::from),
            http_port: None,
            login_turn: Arc::default(),
        })
    }

    pub(crate) fn with_http_port(self, http_port: Option<u16>) -> Self {
        Self { http_port, ..self }
    }

    pub(super) async fn status(&self) -> Result<Status, Failure> {
        let status = match self.call(|mut etcd| async move { etcd.status().await }).await {
            Err(closed @ Failure::Transport(_)) => return Err(self.tls_alert().await.unwrap_or(closed)),
            other => other?,
        };
        let header = status.header().ok_or_else(|| Failure::Transport("the answer has no header".into()))?;
        if !status.is_learner() && leader(status.leader()).is_some() {
            self.session.voter.send_replace(Some(self.client.auth_client()));
        }
        Ok(Status {
            id: MemberId(header.member_id()),
            cluster_id: MemberId(header.cluster_id()),
            leader: leader(status.leader()),
            learner: status.is_learner(),
            version: printable(status.version()),
            db_size: status.db_size().unsigned_abs(),
            db_size_in_use: status.raft_used_db_size().unsigned_abs(),
            db_quota: u64::try_from(status.db_size_quota()).ok().filter(|quota| *quota > 0),
            term: status.raft_term(),
            committed: status.raft_index(),
            applied: status.raft_applied_index(),
            revision: header.revision().unsigned_abs(),
            errors: printable_items(status.errors()),
        })
    }

    pub(super) async fn members(&self) -> Result<Vec<ListedMember>, Failure> {
        let list = self.call(|mut etcd| async move { etcd.member_list().await }).await?;
        let listed = list.members().iter().take(MOST_MEMBERS + 1).map(|member| ListedMember {
            id: MemberId(member.id()),
            name: printable(member.name()),
            peer_urls: printable_items(member.peer_urls()),
            client_urls: printable_items(member.client_urls()),
            learner: member.is_learner(),
        });
        Ok(listed.collect())
    }

    /// Never logs in: a refusal proves the read as well as an answer does.
    pub(super) async fn read(&self) -> Result<u64, Failure> {
        let options = GetOptions::new().with_count_only();
        let range = self.explained(self.client.clone().get("health", Some(options)).await).await?;
        let header = range.header().ok_or_else(|| Failure::Transport("the answer has no header".into()))?;
        Ok(header.revision().unsigned_abs())
    }

    pub(super) async fn add_learner(&self, peer_urls: &[String]) -> Result<(), Failure> {
        let learner = || Some(MemberAddOptions::new().with_is_learner());
        self.call(|mut etcd| async move { etcd.member_add(peer_urls, learner()).await }).await.map(drop)
    }

    pub(super) async fn promote(&self, id: MemberId) -> Result<(), Failure> {
        self.call(|mut etcd| async move { etcd.member_promote(id.0).await }).await.map(drop)
    }

    pub(super) async fn remove(&self, id: MemberId) -> Result<(), Failure> {
        self.call(|mut etcd| async move { etcd.member_remove(id.0).await }).await.map(drop)
    }

    pub(super) async fn move_leader(&self, to: MemberId) -> Result<(), Failure> {
        self.call(|mut etcd| async move { etcd.move_leader(to.0).await }).await.map(drop)
    }

    pub(super) async fn disarm(&self, alarm: AlarmType, member: MemberId) -> Result<(), Failure> {
        let mut options = AlarmOptions::new();
        options.with_member(member.0);
        let options = &options;
        self.call(|mut etcd| async move {
            etcd.alarm(AlarmAction::Deactivate, alarm, Some(options.clone())).await
        })
        .await
        .map(drop)
    }

    pub(super) async fn compact(&self, revision: u64) -> Result<(), Failure> {
        let physical = || Some(CompactionOptions::new().with_physical());
        self.call(|mut etcd| async move { etcd.compact(revision.cast_signed(), physical()).await })
            .await
            .map(drop)
    }

    pub(super) async fn defragment(&self) -> Result<(), Failure> {
        self.call(|mut etcd| async move { etcd.defragment().await }).await.map(drop)
    }

    pub(super) async fn hash(&self, revision: Option<u64>) -> Result<Hash, Failure> {
        let asked = revision.unwrap_or_default().cast_signed();
        let hash = self.call(|mut etcd| async move { etcd.hash_kv(asked).await }).await?;
        let latest = hash.header().map_or(0, |header| header.revision().unsigned_abs());
        Ok(Hash {
            value: hash.hash(),
            compacted: hash.compact_version(),
            revision: revision.unwrap_or(latest),
        })
    }

    /// etcd asks for a login only with the stream's first message.
    pub(super) async fn snapshot(&self) -> Result<SnapshotStream, Failure> {
        self.call(|mut etcd| async move { SnapshotStream::begin(etcd.snapshot().await?).await }).await
    }

    /// Appends an entry to the raft log and changes nothing: even listing alarms goes through raft.
    pub(super) async fn nudge(&self) -> Result<(), Failure> {
        self.call(|mut etcd| async move { etcd.alarm(AlarmAction::Get, AlarmType::None, None).await })
            .await
            .map(drop)
    }

    pub(super) async fn served_certificate(&self) -> Result<Option<CertificateFacts>, Failure> {
        let Some(names) = &self.tls_names else { return Ok(None) };
        self.connector.served(self.session.tls(names, b"h2")?).await
    }

    /// A connection of its own, for another gRPC client to use.
    pub(super) async fn open(&self) -> Result<Box<dyn Stream>, Failure> {
        let tls = self.tls_names.as_ref().map(|names| self.session.tls(names, b"h2")).transpose()?;
        self.connector.connect(tls).await
    }

    /// A second connection, for etcd's plain HTTP handlers.
    pub(super) async fn open_http(&self) -> Result<Box<dyn Stream>, Failure> {
        let tls = self.tls_names.as_ref().map(|names| self.session.tls(names, b"http/1.1")).transpose()?;
        self.connector.on_port(self.http_port).connect(tls).await
    }

    /// Logs in only when etcd asks for it: that takes a quorum and a bcrypt hash, and many calls need neither.
    async fn call<T, F>(&self, request: impl Fn(etcd_client::Client) -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, etcd_client::Error>>,
    {
        let mut token = self.session.token.subscribe();
        match self.explained(request(self.client.clone()).await).await {
            Err(failure) if failure.wants_login() && self.session.credentials.login.is_some() => {
                // Whichever member logs us in first does so for all.
                tokio::select! {
                    biased;
                    _ = token.changed() => {}
                    logged_in = self.log_in() => logged_in?,
                }
                let mut answer = self.explained(request(self.client.clone()).await).await;
                // This member may have yet to apply a login that another has just answered.
                for pause in TOKEN_PAUSES {
                    if answer.as_ref().is_err_and(|failure| failure.says(&["invalid auth token"])) {
                        tokio::time::sleep(pause).await;
                        answer = self.explained(request(self.client.clone()).await).await;
                    }
                }
                answer
            }
            other => other,
        }
    }

    pub(super) async fn log_in(&self) -> Result<(), Failure> {
        let Some(login) = self.session.credentials.login.clone() else { return Ok(()) };
        let _turn = self.login_turn.lock().await;
        let at = async |mut member: AuthClient| {
            self.explained(member.authenticate(login.user.clone(), login.password.clone()).await).await
        };
        let granted = match at(self.client.auth_client()).await {
            // It also knows no token that was issued before it got its copy of the data.
            Err(failure) if failure.says(&["not supported for learner"]) => {
                let voter = self
                    .session
                    .voter
                    .subscribe()
                    .wait_for(Option::is_some)
                    .await
                    .ok()
                    .and_then(|it| it.clone());
                at(voter.ok_or(failure)?).await?
            }
            other => other?,
        };
        self.session.token.send_replace(HeaderValue::from_str(granted.token()).ok());
        Ok(())
    }

    /// Under TLS 1.3 a server rejects our certificate after the handshake, and HTTP/2 may report only that the
    /// connection closed. A connection on which we just listen shows the alert.
    async fn tls_alert(&self) -> Option<Failure> {
        let tls = self.session.tls(self.tls_names.as_ref()?, b"h2").ok()?;
        let listen = async { self.connector.connect(Some(tls)).await.ok()?.read_u8().await.err() };
        let error = tokio::time::timeout(ALERT_DEADLINE, listen).await.ok()??;
        Some(Failure::from_transport(&error)).filter(|failure| matches!(failure, Failure::Tls(_)))
    }

    async fn explained<T>(&self, result: Result<T, etcd_client::Error>) -> Result<T, Failure> {
        match result {
            Ok(answer) => Ok(answer),
            Err(error) => Err(self.connector.explain(error.into()).await),
        }
    }
}
