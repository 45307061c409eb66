//! A client for the API server. kube's own runs an exec plugin three times, and refuses an X.509 v1 certificate.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use etcd_guard_shared::credentials::Tls;
use http::header::{AUTHORIZATION, UPGRADE};
use http::{Request, StatusCode, Uri};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connected, HttpConnector, capture_connection};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioIo};
use kube::client::{Body, ConfigExt};
use kube::config::AuthInfo;
use kube::{Client, Config};
use rustls::ClientConfig;
use secrecy::ExposeSecret;
use tokio::net::TcpStream;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceBuilder, ServiceExt};

use super::exec_plugin::ExecPlugin;
use crate::terminal::output;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

type Connector = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<TcpStream>>, BoxError>;

pub(super) fn build(mut config: Config, timeout: Duration, logs_requests: bool) -> Result<Client, BoxError> {
    let mut identity = take_identity(&mut config.auth_info)?;
    let has_credentials =
        identity.is_some() || config.auth_info.token.is_some() || config.auth_info.token_file.is_some();
    let plugin = config
        .auth_info
        .exec
        .take()
        .filter(|_| !has_credentials)
        .map(ExecPlugin::run)
        .transpose()?
        .map(Arc::new);
    identity = identity.or(plugin.as_ref().and_then(|plugin| plugin.identity()));

    let mut tls = config.rustls_client_config()?;
    let route = route(&config, &tls, timeout.min(CONNECT_TIMEOUT));
    if let Some([certificate, key]) = identity {
        tls.client_auth_cert_resolver = Tls::client_identity(&certificate, &key)?;
    }
    let mut https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name.try_into()?));
    }
    let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .build(https.enable_http1().wrap_connector(route));

    // Nothing is retried here: a write is sent again only after we have looked again.
    let send = tower::service_fn(move |mut request: Request<Body>| {
        let (http, plugin) = (http.clone(), plugin.clone());
        async move {
            if let Some(token) = plugin.map(|plugin| plugin.authorization()).transpose()?.flatten() {
                request.headers_mut().insert(AUTHORIZATION, token);
            }
            let (line, started) = (format!("{} {}", request.method(), request.uri()), Instant::now());
            let upgrade = request.headers().contains_key(UPGRADE).then(|| capture_connection(&mut request));
            let response = tokio::time::timeout(timeout, http.request(request))
                .await
                .map_err(|_| "request timed out")??;
            // The API server closes the connection after a port-forward or exec that has failed, and does not say so.
            if let Some(connection) = upgrade.filter(|_| response.status() != StatusCode::SWITCHING_PROTOCOLS)
            {
                connection.connection_metadata().iter().for_each(Connected::poison);
            }
            if logs_requests {
                output::note(format_args!(
                    "{line} {} in {} ms",
                    response.status(),
                    started.elapsed().as_millis()
                ));
            }
            Ok::<_, BoxError>(response)
        }
    });
    let layers = ServiceBuilder::new().layer(config.base_uri_layer()).option_layer(config.auth_layer()?);
    Ok(Client::new(layers.layer(config.extra_headers_layer()?).service(send), config.default_namespace))
}

/// Go applies `HTTPS_PROXY` to HTTPS alone, and never on loopback.
pub(super) fn takes_https_proxy(server: &Uri) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    server.scheme_str() == Some("https")
        && host != "localhost"
        && !host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// To the API server's port, directly or through a proxy.
fn route(config: &Config, tls: &ClientConfig, timeout: Duration) -> Connector {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_connect_timeout(Some(timeout));
    tcp.set_nodelay(true);
    let proxy = config
        .proxy_url
        .as_ref()
        .and_then(|url| Matcher::builder().all(url.to_string()).build().intercept(&config.cluster_url));
    match proxy {
        None => Connector::new(tcp.map_response(MaybeHttpsStream::Http).map_err(BoxError::from)),
        Some(proxy) if proxy.uri().scheme_str().is_some_and(|scheme| scheme.starts_with("socks")) => {
            let mut socks = SocksV5::new(proxy.uri().clone(), tcp);
            if let Some((user, password)) = proxy.raw_auth() {
                socks = socks.with_auth(user.to_owned(), password.to_owned());
            }
            Connector::new(socks.map_response(MaybeHttpsStream::Http).map_err(BoxError::from))
        }
        Some(proxy) => {
            let to_proxy =
                HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http().enable_http1();
            let mut tunnel = Tunnel::new(proxy.uri().clone(), to_proxy.wrap_connector(tcp));
            if let Some(login) = proxy.basic_auth() {
                tunnel = tunnel.with_auth(login.clone());
            }
            Connector::new(tunnel.map_err(BoxError::from))
        }
    }
}

/// The client certificate and its key, as PEM.
fn take_identity(user: &mut AuthInfo) -> Result<Option<[Vec<u8>; 2]>, BoxError> {
    let load = |data: Option<&str>, file: Option<String>| match (
        data.filter(|it| !it.is_empty()),
        file.filter(|it| !it.is_empty()),
    ) {
        (Some(data), _) => BASE64_STANDARD
            .decode(data.replace(['\r', '\n'], ""))
            .map(Some)
            .map_err(|_| "its client certificate or key is not base64".to_owned()),
        (None, Some(file)) => {
            std::fs::read(&file).map(Some).map_err(|error| format!("cannot read {file}: {error}"))
        }
        (None, None) => Ok(None),
    };
    let certificate = load(user.client_certificate_data.take().as_deref(), user.client_certificate.take())?;
    let key =
        load(user.client_key_data.take().as_ref().map(ExposeSecret::expose_secret), user.client_key.take())?;
    match (certificate, key) {
        (Some(certificate), Some(key)) => Ok(Some([certificate, key])),
        (None, None) => Ok(None),
        _ => Err("a client certificate and its key go together".into()),
    }
}
