//! Wires the parts together, serves both ports, and stops without failing a request.

mod admin;
mod admission;
mod body;
mod hedge;
mod limits;
mod meter;
#[cfg(test)]
mod tests;
mod tls;

use std::{
    net::{SocketAddr, TcpListener},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, bail};
use axum::{
    extract::{Request, State},
    http::{HeaderValue, Version, header},
    middleware::{self, Next},
    response::Response,
};
use axum_server::{Handle, Server, accept::NoDelayAcceptor, tls_rustls::RustlsAcceptor};
use tokio::signal::unix::{SignalKind, signal};
use tracing::info;

#[cfg(test)]
pub(crate) use self::tests::seeded;
use self::tls::Serving;
use crate::{
    options::Options,
    report::{events, metrics::Metrics},
    review::{self, Guard},
};

/// Longer than any review may take.
const LAST_REVIEWS: Duration = Duration::from_secs(4);
/// Longer than the API server's own 90 s, so that we never close a connection that it is about to use.
const IDLE_CONNECTION: Duration = Duration::from_secs(120);

pub(crate) async fn run(options: Options) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let kube = kubernetes().await?;
    let metrics = Arc::new(Metrics::new());
    let serving = Arc::new(Serving::new(metrics.clone()));
    let draining = Arc::new(AtomicBool::new(false));
    keep_certificates(&options, &kube, &serving)?;

    let (recorder, writer) = events::channel(metrics.clone());
    let writer = tokio::spawn(writer.run(kube.clone()));
    let guard = Guard::new(
        meter::metered(hedge::hedged(kube)),
        review::Options {
            strict: options.strict,
            secrets: !options.no_secrets,
            meter: meter::charge,
            charge: meter::held,
        },
    );
    let reviews = admission::router(guard, options.mode, metrics.clone(), recorder)
        .layer(middleware::from_fn_with_state(draining.clone(), shed_connections));

    let handle = Handle::new();
    let acceptor = RustlsAcceptor::new(serving.config()?).acceptor(NoDelayAcceptor::new());
    let reviews = bind(options.listen, "--listen")?
        .acceptor(acceptor)
        .handle(handle.clone())
        .serve(reviews.into_make_service());

    let ready = {
        let draining = draining.clone();
        move || match (draining.load(Ordering::Relaxed), serving.has_certificate()) {
            (true, _) => Err("stopping"),
            (false, false) => Err("no certificate yet; the log says why"),
            (false, true) => Ok(()),
        }
    };
    let admin = bind(options.admin_listen, "--admin-listen")?
        .serve(admin::router(metrics, ready).into_make_service());
    info!(version = env!("CARGO_PKG_VERSION"), mode = ?options.mode, strict = options.strict, "started");

    tokio::spawn(async move {
        let delay = tokio::select! {
            _ = terminate.recv() => options.shutdown_delay,
            _ = interrupt.recv() => Duration::ZERO,
        };
        info!(?delay, "stopping");
        draining.store(true, Ordering::Relaxed);
        tokio::time::sleep(delay).await;
        handle.graceful_shutdown(Some(LAST_REVIEWS));
    });
    tokio::select! {
        result = reviews => result.context("cannot serve reviews")?,
        result = admin => result.context("cannot serve the admin port")?,
    }
    // The recorder went with the router, so the writer ends once its queue is empty.
    let _ = tokio::time::timeout(Duration::from_secs(2), writer).await;
    Ok(())
}

async fn kubernetes() -> anyhow::Result<kube::Client> {
    let mut config =
        kube::Config::infer().await.context("cannot find Kubernetes; run in a Pod, or set KUBECONFIG")?;
    // A review has three seconds, and the client's own retries would outlast them.
    config.default_retry = false;
    config.try_into().context("cannot make a Kubernetes client")
}

fn keep_certificates(options: &Options, kube: &kube::Client, serving: &Arc<Serving>) -> anyhow::Result<()> {
    match (&options.tls_dir, &options.tls_secret, &options.tls_name) {
        (Some(directory), ..) => {
            tokio::spawn(tls::Directory::load(directory.clone(), serving.clone())?.watch());
        }
        (None, Some(secret), Some(name)) => {
            let policy = tls::Policy { name: name.clone(), lifetime: options.tls_lifetime };
            let configuration = &options.webhook_configuration;
            tokio::spawn(tls::Manager::new(kube, secret, configuration, policy, serving.clone()).run());
        }
        _ => bail!("no certificate; pass --tls-dir, or --tls-secret with --tls-name"),
    }
    Ok(())
}

fn bind(address: SocketAddr, flag: &str) -> anyhow::Result<Server<SocketAddr>> {
    let listener = TcpListener::bind(address)
        .with_context(|| format!("cannot listen on {address}; choose another address with {flag}"))?;
    info!(address = %listener.local_addr()?, flag, "listening");
    let mut server = axum_server::from_tcp(listener)?;
    server.http_builder().http1().header_read_timeout(IDLE_CONNECTION);
    Ok(server)
}

/// The API server keeps its connections after we leave the Service. Closing each one with an answer
/// moves it to another replica; closing it while idle could race with its next request.
async fn shed_connections(State(draining): State<Arc<AtomicBool>>, request: Request, next: Next) -> Response {
    let version = request.version();
    let mut response = next.run(request).await;
    if version == Version::HTTP_11 && draining.load(Ordering::Relaxed) {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}
