//! A port-forward to one port of a Pod.
//!
//! kube's own sends frames of 4 KiB. The API server, the kubelet and the runtime each pay for every frame, which an
//! upload of a snapshot cannot afford.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::core::Request;
use tokio::io::{AsyncWriteExt, DuplexStream};
use tokio::sync::watch;
use tokio_util::io::ReaderStream;

/// The first byte of a frame names its channel.
const DATA: u8 = 0;
const ERROR: u8 = 1;
const FRAME: usize = 64 << 10;
/// For a complaint that is on its way when our side ends.
const LINGER: Duration = Duration::from_secs(1);

/// `complaint` gets what the kubelet says if it cannot forward.
pub(super) async fn open(
    pods: &Api<Pod>,
    pod: &str,
    port: u16,
    complaint: watch::Sender<Option<String>>,
) -> kube::Result<DuplexStream> {
    let request =
        Request::new(pods.resource_url()).portforward(pod, &[port]).map_err(kube::Error::BuildRequest)?;
    let (sink, frames) = pods.clone().into_client().connect(request).await?.into_stream().split();
    let (near, far) = tokio::io::duplex(16 * FRAME);
    let (outgoing, mut incoming) = tokio::io::split(far);
    complaint.send_replace(None);

    let send = async move {
        let chunks = ReaderStream::with_capacity(outgoing, FRAME);
        let _ = chunks.map_ok(|chunk| [&[DATA], &chunk[..]].concat().into()).err_into().forward(sink).await;
        tokio::time::sleep(LINGER).await;
    };
    let receive = async move {
        // Each channel starts with a frame that repeats the port.
        let mut frames = frames.try_filter(|frame| std::future::ready(frame.is_binary())).skip(2);
        while let Some(Ok(frame)) = frames.next().await {
            match frame.into_data().split_first() {
                // If nobody reads any more, a complaint may still follow.
                Some((&DATA, data)) => drop(incoming.write_all(data).await),
                Some((&ERROR, text)) => {
                    drop(complaint.send_replace(Some(String::from_utf8_lossy(text).into())))
                }
                _ => {}
            }
        }
    };
    tokio::spawn(async {
        tokio::select! {
            () = send => {}
            () = receive => {}
        }
    });
    Ok(near)
}
