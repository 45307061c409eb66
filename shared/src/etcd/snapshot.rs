//! A member's database as it arrives, followed by its SHA-256.

use std::time::Duration;

use etcd_client::{SnapshotResponse, SnapshotStreaming};
use futures::future::BoxFuture;

use super::Failure;

/// A transfer may take any time, but not stand still.
pub(super) const LONGEST_SILENCE: Duration = Duration::from_secs(30);

pub struct SnapshotStream {
    /// Of the database alone.
    pub size: u64,
    first: Option<SnapshotResponse>,
    rest: SnapshotStreaming,
}

impl SnapshotStream {
    pub(super) async fn begin(mut rest: SnapshotStreaming) -> Result<Self, etcd_client::Error> {
        let first = rest.message().await?;
        let size = first
            .as_ref()
            .map_or(0, |first| first.remaining_bytes().saturating_add(first.blob().len() as u64));
        Ok(Self { size, first, rest })
    }

    /// `None` at the end.
    pub fn chunk(&mut self) -> BoxFuture<'_, Result<Option<Vec<u8>>, Failure>> {
        Box::pin(async move {
            let message = match self.first.take() {
                Some(first) => Some(first),
                None => tokio::time::timeout(LONGEST_SILENCE, self.rest.message())
                    .await
                    .map_err(|_| Failure::TimedOut)??,
            };
            Ok(message.map(|message| message.blob().to_vec()))
        })
    }
}
