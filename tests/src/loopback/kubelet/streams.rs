//! What the API server proxies to a kubelet: port-forward and exec over WebSocket, and logs.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::{any, get};
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use k8s_openapi::api::core::v1::Container;
use serde::Deserialize;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::container::{self, Launch};
use super::{Shared, Slot, log_of, ordinal};
use crate::command::Command;
use crate::loopback::Identity;

const DATA: u8 = 0;
const ERROR: u8 = 1;
const PROTOCOL: &str = "v4.channel.k8s.io";

pub(super) async fn serve(shared: Arc<Shared>, listener: TcpListener, identity: Identity) {
    let routes = Router::new()
        .route("/portForward/{namespace}/{pod}", any(port_forward))
        .route("/exec/{namespace}/{pod}/{container}", any(exec))
        .route("/containerLogs/{namespace}/{pod}/{container}", get(logs))
        .with_state(shared);
    let tls = RustlsConfig::from_pem(identity.cert.into(), identity.key.into()).await.expect("TLS settings");
    listener.set_nonblocking(true).expect("a listener");
    let server = axum_server::from_tcp(listener).expect("a listener");
    let server = server.acceptor(RustlsAcceptor::new(tls).acceptor(NoDelayAcceptor::new()));
    server.serve(routes.into_make_service()).await.expect("the kubelet serves");
}

#[derive(Deserialize)]
struct Forward {
    port: u16,
}

async fn port_forward(
    State(shared): State<Arc<Shared>>,
    Path((namespace, pod)): Path<(String, String)>,
    Query(Forward { port }): Query<Forward>,
    upgrade: WebSocketUpgrade,
) -> Result<Response, StatusCode> {
    let (addresses, slot) = match shared.slot(&namespace, &pod) {
        Some((subnet, slot)) => {
            (vec![subnet.localhost_of(ordinal(&pod)), subnet.member(ordinal(&pod))], slot)
        }
        None => {
            (vec![mirror_address(&shared, &namespace, &pod).ok_or(StatusCode::NOT_FOUND)?], Arc::default())
        }
    };
    if slot.lock().unwrap().unattended {
        return Err(StatusCode::BAD_GATEWAY);
    }
    Ok(upgrade.protocols([PROTOCOL]).on_upgrade(move |socket| async move {
        forward(socket, &addresses, port, &slot).await;
    }))
}

/// A mirror Pod stands for a process that somebody else runs.
fn mirror_address(shared: &Shared, namespace: &str, pod: &str) -> Option<Ipv4Addr> {
    let pod = shared.pod(namespace, pod)?;
    pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok().filter(Ipv4Addr::is_loopback)
}

async fn forward(mut socket: WebSocket, addresses: &[Ipv4Addr], port: u16, slot: &Mutex<Slot>) -> Option<()> {
    for channel in [DATA, ERROR] {
        socket.send(frame(channel, &port.to_le_bytes())).await.ok()?;
    }
    let addresses: Vec<std::net::SocketAddr> =
        addresses.iter().map(|&address| (address, port).into()).collect();
    match TcpStream::connect(addresses.as_slice()).await {
        Ok(stream) => _ = relay(&mut socket, stream, slot).await,
        Err(_) => {
            // As containerd words it.
            let refusal = format!(
                "error forwarding port {port} to pod: failed to connect to localhost:{port} inside namespace, \
                 IPv4: dial tcp4 127.0.0.1:{port}: connect: connection refused"
            );
            socket.send(frame(ERROR, refusal.as_bytes())).await.ok()?;
        }
    }
    socket.send(Message::Close(None)).await.ok()
}

async fn relay(socket: &mut WebSocket, mut stream: TcpStream, slot: &Mutex<Slot>) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let mut buffer = vec![0; 32 * 1024];
    let mut silent = false;
    loop {
        tokio::select! {
            read = stream.read(&mut buffer), if !silent => {
                let length = read.ok().filter(|&length| length > 0)?;
                socket.send(frame(DATA, &buffer[..length])).await.ok()?;
            }
            message = socket.recv() => {
                if let Message::Binary(bytes) = message?.ok()? {
                    let carried = |words: &mut Vec<u8>| bytes.windows(words.len()).any(|part| part == words);
                    silent |= slot.lock().unwrap().last_words.take_if(carried).is_some();
                    stream.write_all(bytes.strip_prefix(&[DATA])?).await.ok()?;
                }
            }
        }
    }
}

fn frame(channel: u8, payload: &[u8]) -> Message {
    Message::binary([&[channel], payload].concat())
}

/// Only etcdutl, which needs no network. It has no standard input.
async fn exec(
    State(shared): State<Arc<Shared>>,
    Path((namespace, pod, _container)): Path<(String, String, String)>,
    Query(query): Query<Vec<(String, String)>>,
    upgrade: WebSocketUpgrade,
) -> Result<Response, StatusCode> {
    let command: Vec<_> =
        query.into_iter().filter(|(name, _)| name == "command").map(|(_, word)| word).collect();
    let run = move || {
        let (scratch, (subnet, _)) = (shared.scratch.upgrade()?, shared.slot(&namespace, &pod)?);
        let pod =
            shared.pod(&namespace, &pod).filter(|_| command.first().is_some_and(|it| it == "etcdutl"))?;
        let container = Container { command: Some(command), args: None, ..container::etcd_in(&pod)?.clone() };
        let Launch { words, .. } = Launch::prepare(&shared, &scratch, subnet, &pod, &container)?;
        Some(Command::new(&words[0]).args(&words[1..]).run())
    };
    let output = tokio::task::spawn_blocking(run).await.ok().flatten().ok_or(StatusCode::NOT_FOUND)?;
    let status = match output.ok() {
        true => json!({"status": "Success"}),
        false => json!({"status": "Failure", "reason": "NonZeroExitCode"}),
    };
    Ok(upgrade.protocols([PROTOCOL]).on_upgrade(async move |mut socket| {
        for (channel, text) in (1..).zip([output.stdout, output.stderr, status.to_string()]) {
            let _ = socket.send(frame(channel, text.as_bytes())).await;
        }
        let _ = socket.send(Message::Close(None)).await;
    }))
}

async fn logs(
    State(shared): State<Arc<Shared>>,
    Path((namespace, pod, _container)): Path<(String, String, String)>,
) -> Result<Vec<u8>, StatusCode> {
    let scratch = shared.scratch.upgrade().ok_or(StatusCode::NOT_FOUND)?;
    let pod = shared.pod(&namespace, &pod).ok_or(StatusCode::NOT_FOUND)?;
    std::fs::read(scratch.path(log_of(&pod))).map_err(|_| StatusCode::NOT_FOUND)
}
