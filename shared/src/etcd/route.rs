//! Opening a byte stream to one member.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::client::UpgradeConnectionError;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio_rustls::TlsConnector;

use super::{Failure, forward};
use crate::api::root_cause;
use crate::credentials::CertificateFacts;
use crate::printable;

/// The kubelet reports a failed forward on a channel of its own, just after the stream has closed.
const COMPLAINT_DELAY: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub(crate) enum Route {
    Direct {
        host: String,
        port: u16,
    },
    /// Through the API server and the kubelet to the Pod's loopback. No local port is involved.
    Forward {
        pods: Box<Api<Pod>>,
        pod: String,
        port: u16,
    },
}

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

#[derive(Clone)]
pub(super) struct Connector {
    route: Route,
    complaint: watch::Sender<Option<String>>,
}

impl Connector {
    pub(super) fn new(route: Route) -> Self {
        Self { route, complaint: watch::Sender::new(None) }
    }

    /// To the same member, on another port if one is given.
    pub(super) fn on_port(&self, other: Option<u16>) -> Self {
        let mut route = self.route.clone();
        let (Route::Direct { port, .. } | Route::Forward { port, .. }) = &mut route;
        *port = other.unwrap_or(*port);
        Self::new(route)
    }

    pub(super) async fn connect(
        &self,
        tls: Option<(Arc<ClientConfig>, ServerName<'static>)>,
    ) -> Result<Box<dyn Stream>, Failure> {
        let stream = match &self.route {
            Route::Direct { host, port } => dial(host, *port).await?,
            Route::Forward { pods, pod, port } => {
                let opened = forward::open(pods, pod, *port, self.complaint.clone()).await;
                Box::new(opened.map_err(|error| upgrade_failure(&error, "portforward"))?)
            }
        };
        let Some((config, name)) = tls else { return Ok(stream) };
        match TlsConnector::from(config).connect(name, stream).await {
            Ok(stream) => Ok(Box::new(stream)),
            Err(error) => Err(Failure::from_transport(&error)),
        }
    }

    /// The certificate that the member shows now. etcd reads its file at every handshake.
    pub(super) async fn served(
        &self,
        (config, name): (Arc<ClientConfig>, ServerName<'static>),
    ) -> Result<Option<CertificateFacts>, Failure> {
        let stream = TlsConnector::from(config)
            .connect(name, self.connect(None).await?)
            .await
            .map_err(|error| Failure::from_transport(&error))?;
        Ok(stream.get_ref().1.peer_certificates().and_then(|chain| CertificateFacts::parse(chain.first()?)))
    }

    /// A forward to a closed port opens without error and then just ends. This finds out why.
    pub(super) async fn explain(&self, failure: Failure) -> Failure {
        if !matches!((&self.route, &failure), (Route::Forward { .. }, Failure::Transport(_))) {
            return failure;
        }
        let mut complaints = self.complaint.subscribe();
        let complaint = tokio::time::timeout(COMPLAINT_DELAY, complaints.wait_for(Option::is_some)).await;
        match complaint.ok().and_then(Result::ok).and_then(|complaint| complaint.clone()) {
            Some(text) if text.to_lowercase().contains("connection refused") => Failure::Refused,
            Some(text) => Failure::Transport(format!("port-forward failed: {}", printable(&text))),
            None => failure,
        }
    }
}

async fn dial(host: &str, port: u16) -> Result<Box<dyn Stream>, Failure> {
    let stream =
        TcpStream::connect((host, port)).await.and_then(|stream| stream.set_nodelay(true).map(|()| stream));
    Ok(Box::new(stream.map_err(|error| Failure::from_transport(&error))?))
}

/// A failure to open a Pod's `subresource`. It is about the API server or the kubelet, and never about etcd.
pub(super) fn upgrade_failure(error: &kube::Error, subresource: &str) -> Failure {
    match error {
        kube::Error::UpgradeConnection(UpgradeConnectionError::ProtocolSwitch(
            http::StatusCode::FORBIDDEN,
        )) => Failure::NoAccess(format!(
            "pods/{subresource} is forbidden. Ask for a Role that may get and create pods/{subresource}."
        )),
        other => Failure::Transport(format!("pods/{subresource} failed: {}", root_cause(other))),
    }
}
