//! etcd's plain HTTP handlers.

use http_body_util::{BodyExt, Empty, Limited};
use hyper::body::Bytes;
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::route::{Connector, Stream};
use super::{Failure, Route};

const LARGEST_BODY: usize = 1 << 20;

/// What a metrics port says, which needs no credentials: whether the member is in touch with a quorum.
pub(crate) async fn is_healthy(route: Route) -> Result<bool, Failure> {
    #[derive(Deserialize)]
    struct Report {
        health: String,
    }
    let stream = Connector::new(route).connect(None).await?;
    get(stream, "/health?exclude=NOSPACE").await.map(|Report { health }| health == "true")
}

pub(super) async fn get<T: DeserializeOwned>(stream: Box<dyn Stream>, path: &str) -> Result<T, Failure> {
    let fetch = async {
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let request = ::http::Request::get(path).header("host", "localhost").body(Empty::<Bytes>::new())?;
        let body =
            Limited::new(sender.send_request(request).await?.into_body(), LARGEST_BODY).collect().await?;
        Ok::<T, tower::BoxError>(serde_json::from_slice(&body.to_bytes())?)
    };
    fetch.await.map_err(|error| Failure::from_transport(error.as_ref()))
}
