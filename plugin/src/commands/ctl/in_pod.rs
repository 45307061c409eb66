//! The etcdctl in a member's Pod, with the certificates that are mounted there.

use std::io::Read;
use std::process::ExitCode;

use etcd_guard_shared::api;
use etcd_guard_shared::assess::{MemberDetail, Observation};
use etcd_guard_shared::gather::Connections;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use kube::api::AttachParams;
use kube::{Api, ResourceExt};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;

use super::Arguments;
use crate::connect::etcd::Etcd;
use crate::drivers;
use crate::terminal::error::{Error, Result};
use crate::terminal::output;

const INSTALL: &str = "Put etcdctl on your PATH, on Linux or macOS.";

pub(super) async fn run(
    etcd: &Etcd,
    seen: &Observation,
    connections: &Connections,
    member: &MemberDetail,
    arguments: &Arguments,
) -> Result<ExitCode> {
    let lacks = |what: &str| Error::Failed(format!("there is no etcdctl here, and {what}.")).and(INSTALL);
    let pod = seen.host_of(member.listed.id).and_then(|host| drivers::of(host.kind).pod_in_reach(host));
    let (place, pod) =
        etcd.in_kubernetes().zip(pod).ok_or_else(|| lacks("that member has no Pod to run one in"))?;
    let needs_login = connections.credentials().await.is_ok_and(|it| it.login.is_some());
    if needs_login
        && !arguments.has("--user")
        && !pod.container.env.iter().flatten().any(|it| it.name == "ETCDCTL_USER")
    {
        return Err(lacks("in the Pod its password would show in the process list"));
    }
    let pods = Api::<Pod>::namespaced(place.kube.clone(), &pod.pod.namespace().unwrap_or_default());
    let command: Vec<_> =
        ["etcdctl".to_owned()].into_iter().chain(pod.etcdctl_flags()).chain(arguments.0.clone()).collect();
    let params = AttachParams::default().container(&pod.container.name).stdin(true);
    let mut process = api::call(&pods, "exec in", pods.exec(&pod.pod.name_any(), command, &params)).await?;

    process.stdin().into_iter().for_each(|input| drop(tokio::spawn(send_input(input))));
    let exit = process.take_status();
    tokio::join!(pass(process.stdout(), tokio::io::stdout()), pass(process.stderr(), tokio::io::stderr()));
    let status = match exit {
        Some(exit) => exit.await,
        None => None,
    };
    let status = status.ok_or_else(|| {
        Error::Failed("the exec stream broke off.\nThe command may have taken effect.".to_owned())
    })?;
    let code = exit_code(&status)
        .ok_or_else(|| lacks(&format!("none ran in the Pod: {}", status.message.unwrap_or_default())))?;
    if code != 0 {
        output::note(format_args!(
            "That was the etcdctl in Pod {}, with that Pod's files and certificates.",
            pod.pod.name_any()
        ));
    }
    Ok(code.into())
}

fn exit_code(status: &Status) -> Option<u8> {
    if status.status.as_deref() == Some("Success") {
        return Some(0);
    }
    let mut causes = status.details.iter().flat_map(|details| details.causes.iter().flatten());
    causes.find(|cause| cause.reason.as_deref() == Some("ExitCode"))?.message.as_ref()?.parse().ok()
}

async fn pass(from: Option<impl AsyncRead + Unpin>, mut to: impl AsyncWrite + Unpin) {
    if let Some(mut from) = from {
        // A reader that has gone, as `head` does, is no error.
        let _ = tokio::io::copy(&mut from, &mut to).await;
    }
}

/// Reads on a thread of its own: tokio's stdin would keep the program from ending until a line is typed.
async fn send_input(mut to: impl AsyncWrite + Unpin) -> std::io::Result<()> {
    let (sender, mut chunks) = mpsc::channel(1);
    std::thread::spawn(move || {
        let mut buffer = [0; 8192];
        while let Ok(length @ 1..) = std::io::stdin().read(&mut buffer)
            && sender.blocking_send(buffer.iter().take(length).copied().collect::<Vec<_>>()).is_ok()
        {}
    });
    while let Some(chunk) = chunks.recv().await {
        to.write_all(&chunk).await?;
    }
    to.shutdown().await
}
