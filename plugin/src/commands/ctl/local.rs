//! The etcdctl on this machine. It speaks plain gRPC into a socket that only this user can open, and we add the TLS.

use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitCode;
use std::time::Duration;

use etcd_guard_shared::assess::{MemberDetail, Observation};
use etcd_guard_shared::etcd::Client;
use etcd_guard_shared::gather::Connections;
use etcd_guard_shared::names::is_dns_label;
use tokio::net::UnixListener;
use tokio::process::Command;
use tokio::task::JoinSet;

use super::Arguments;
use crate::terminal::error::{Error, Result};
use crate::terminal::signal::interruption;

/// Ctrl-C reaches etcdctl too, which may have a lock to give back.
const TIME_TO_END: Duration = Duration::from_secs(2);

/// `None` if there is no etcdctl here, or no way to connect it.
pub(super) async fn run(
    seen: &Observation,
    connections: &Connections,
    member: &MemberDetail,
    arguments: &Arguments,
) -> Result<Option<ExitCode>> {
    let client = |member: &MemberDetail| {
        connections
            .client(member)
            .or_else(|| connections.client_on(member.host.as_deref()?))
            .filter(|it| it.has_tunnel())
    };
    if client(member).is_none() {
        return Ok(None);
    }
    let failed = |error: std::io::Error| {
        Error::Failed(format!(
            "cannot make a socket for etcdctl: {error}.\nSet TMPDIR to a short path that you can write to."
        ))
    };
    let directory = tempfile::Builder::new()
        .prefix("etcd-")
        .permissions(PermissionsExt::from_mode(0o700))
        .tempdir()
        .map_err(failed)?;

    // The URLs that `--cluster` would look up resolve only in the cluster, so each member gets a socket instead.
    let asks_all = arguments.0.iter().any(|word| is_cluster_flag(word));
    let (mut endpoints, mut servers) = (Vec::new(), JoinSet::new());
    for other in seen.members.iter().filter(|other| asks_all || other.listed.id == member.listed.id) {
        let (Some(client), name) = (client(other), &other.listed.name) else { continue };
        let path = Some(directory.path().join(name))
            .filter(|path| is_dns_label(name) && name.len() < 32 && !path.exists());
        let path = path.unwrap_or_else(|| directory.path().join(other.listed.id.to_string()));
        servers.spawn(serve(UnixListener::bind(&path).map_err(failed)?, client.clone()));
        endpoints.push(format!("unix://{}", path.display()));
    }

    let mut command = Command::new("etcdctl");
    command.args(arguments.0.iter().filter(|word| !is_cluster_flag(word))).kill_on_drop(true);
    for name in ["CACERT", "CERT", "KEY", "USER", "PASSWORD", "DISCOVERY_SRV", "API"] {
        command.env_remove(format!("ETCDCTL_{name}"));
    }
    command.env("ETCDCTL_ENDPOINTS", endpoints.join(","));
    // Unlike arguments, variables show in no other user's process list.
    if let Some(login) =
        connections.credentials().await.ok().and_then(|it| it.login).filter(|_| !arguments.has("--user"))
    {
        command.env("ETCDCTL_USER", login.user).env("ETCDCTL_PASSWORD", login.password);
    }
    let unrunnable = |error: std::io::Error| {
        Error::Failed(format!("cannot run etcdctl: {error}.\nCheck the one on your PATH."))
    };
    let mut child = match command.spawn() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        other => other.map_err(unrunnable)?,
    };
    let status = tokio::select! {
        status = child.wait() => status.map_err(unrunnable)?,
        () = interruption() => {
            let _ = tokio::time::timeout(TIME_TO_END, child.wait()).await;
            return Ok(Some(130.into()));
        }
    };
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(Some(code.and_then(|code| u8::try_from(code).ok()).unwrap_or(1).into()))
}

fn is_cluster_flag(word: &str) -> bool {
    matches!(word, "--cluster" | "--cluster=true")
}

/// A connection that fails just closes, which etcdctl reports.
async fn serve(listener: UnixListener, client: Client) {
    while let Ok((mut near, _)) = listener.accept().await {
        let client = client.clone();
        tokio::spawn(async move {
            if let Ok(mut far) = client.tunnel().await {
                let _ = tokio::io::copy_bidirectional(&mut near, &mut far).await;
            }
        });
    }
}
