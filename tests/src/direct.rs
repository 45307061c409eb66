//! Calls to members that speak plain HTTP, for loops in which starting etcdctl would cost too much.

use std::time::Duration;

use etcd_client::Client;
use futures::future::select_ok;
use serde_json::Value;

use crate::members::Members;
use crate::runtime::{Fallible, bounded};

pub(crate) const CALL_TIME: Duration = Duration::from_secs(2);

/// Where the member in this Pod takes clients, once it has an address.
pub fn endpoint(pod: &Value) -> Option<String> {
    Some(format!("{}:2379", pod["status"]["podIP"].as_str()?))
}

/// Makes one call to the member at `endpoint`.
pub async fn ask<T, F>(endpoint: String, call: impl FnOnce(Client) -> F) -> Fallible<T>
where
    F: Future<Output = Result<T, etcd_client::Error>>,
{
    bounded(CALL_TIME, async { call(Client::connect([endpoint], None).await?).await }).await
}

/// The list from whichever of them answers first.
pub async fn member_list(endpoints: Vec<String>) -> Fallible<Members> {
    if endpoints.is_empty() {
        return Err("no Pod has an address".into());
    }
    let list = |endpoint| Box::pin(ask(endpoint, |mut etcd| async move { etcd.member_list().await }));
    Ok(select_ok(endpoints.into_iter().map(list)).await?.0.into())
}
