//! etcd's plain HTTP handlers.

use ::http::request::Builder;
use ::http::{Request, Response};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::body::{Body, Bytes};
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
    let body = send(stream, Request::get(path), Empty::<Bytes>::new()).await?.into_body();
    serde_json::from_slice(&body).map_err(|error| Failure::from_transport(&error))
}

pub(super) async fn send<B>(
    stream: Box<dyn Stream>,
    request: Builder,
    body: B,
) -> Result<Response<Bytes>, Failure>
where
    B: Body<Data: Send, Error: Into<tower::BoxError>> + Send + 'static,
{
    let fetch = async {
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let (head, body) =
            sender.send_request(request.header("host", "localhost").body(body)?).await?.into_parts();
        Ok::<_, tower::BoxError>(Response::from_parts(
            head,
            Limited::new(body, LARGEST_BODY).collect().await?.to_bytes(),
        ))
    };
    fetch.await.map_err(|error| Failure::from_transport(error.as_ref()))
}
