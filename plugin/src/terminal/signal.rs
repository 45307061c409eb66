//! Ctrl-C, and on Unix also SIGTERM.

#[cfg(unix)]
pub(crate) async fn interruption() {
    use tokio::signal::unix::{SignalKind, signal};
    match signal(SignalKind::terminate()) {
        Ok(mut terminate) => tokio::select! { () = ctrl_c() => {}, _ = terminate.recv() => {} },
        Err(_) => ctrl_c().await,
    }
}

#[cfg(not(unix))]
pub(crate) async fn interruption() {
    ctrl_c().await;
}

async fn ctrl_c() {
    if tokio::signal::ctrl_c().await.is_err() {
        std::future::pending().await
    }
}
