//! Running one of etcd's own tools in a Pod.

use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::AttachParams;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::Failure;
use super::route::upgrade_failure;
use crate::printable;

const LARGEST_OUTPUT: u64 = 1 << 20;

/// Its standard output or, if its exit code is not 0, its standard error. The caller sets the deadline.
pub async fn exec(
    pods: &Api<Pod>,
    pod: &str,
    container: &str,
    command: Vec<String>,
) -> Result<Result<String, String>, Failure> {
    let Output { succeeded, stdout, stderr } = output(pods, pod, container, command).await?;
    Ok(if succeeded { Ok(stdout) } else { Err(stderr) })
}

pub(super) struct Output {
    pub succeeded: bool,
    pub stdout: String,
    pub stderr: String,
}

pub(super) async fn output(
    pods: &Api<Pod>,
    pod: &str,
    container: &str,
    command: Vec<String>,
) -> Result<Output, Failure> {
    let params = AttachParams::default().container(container);
    let mut process =
        pods.exec(pod, command, &params).await.map_err(|error| upgrade_failure(&error, "exec"))?;

    let exit = process.take_status();
    let (stdout, stderr) = tokio::join!(read_all(process.stdout()), read_all(process.stderr()));
    let exit = match exit {
        Some(exit) => exit.await,
        None => None,
    };
    match exit {
        Some(exit) if exit.status.as_deref() == Some("Success") => {
            Ok(Output { succeeded: true, stdout, stderr })
        }
        Some(exit) if exit.reason.as_deref() == Some("NonZeroExitCode") => {
            Ok(Output { succeeded: false, stdout, stderr })
        }
        Some(exit) => Err(Failure::Transport(printable(&exit.message.unwrap_or_default()))),
        None => Err(Failure::Transport("the exec stream broke off".into())),
    }
}

async fn read_all(stream: Option<impl AsyncRead + Unpin>) -> String {
    let mut bytes = Vec::new();
    if let Some(stream) = stream {
        // What a broken stream gave is still worth having, and the exit status tells of the break.
        let _ = stream.take(LARGEST_OUTPUT).read_to_end(&mut bytes).await;
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
