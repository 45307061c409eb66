//! Waiting on the Pods of a restore, and removing them.

use std::time::{Duration, Instant};

use etcd_guard_shared::{api, printable};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::LogParams;

use super::Restorer;
use crate::drivers::etcd_log;
use crate::drivers::pod_status::{last_to_end, why_it_waits};
use crate::terminal::error::Result;

pub(super) const PAUSE: Duration = Duration::from_millis(150);
/// A volume can take minutes to move to another node.
const STARTING_TIME: Duration = Duration::from_secs(240);
const SCHEDULING_TIME: Duration = Duration::from_secs(60);
const LOG_LIMIT: i64 = 1 << 20;

/// Why a Pod will not do what it was made for.
pub(super) struct Ended {
    pub why: String,
    pub log: String,
}

impl Restorer<'_> {
    /// Repeats `ask` while the Pod runs, until that gives something.
    pub(super) async fn watch<T>(
        &self,
        name: &str,
        ask: impl AsyncFn() -> Option<T>,
    ) -> Result<std::result::Result<T, Ended>> {
        let (created, ended) = (Instant::now(), |why: String| Ok(Err(Ended { why, log: String::new() })));
        loop {
            let Some(pod) = api::get(&self.pods, name).await? else {
                return ended("someone has deleted its Pod".to_owned());
            };
            match pod.status.as_ref().and_then(|status| status.phase.as_deref()) {
                Some("Running") => {
                    if let Some(answer) = ask().await {
                        return Ok(Ok(answer));
                    }
                }
                Some("Failed" | "Succeeded") => return Ok(Err(self.last_words(&pod).await)),
                _ => {
                    let why = why_it_waits(&pod).unwrap_or_else(|| "it has not started".to_owned());
                    let has_node = pod.spec.as_ref().is_some_and(|spec| spec.node_name.is_some());
                    // A new PVC is a reason to have no node yet.
                    let is_stuck = !has_node && !why.contains("unbound");
                    if created.elapsed() > if is_stuck { SCHEDULING_TIME } else { STARTING_TIME } {
                        return ended(why);
                    }
                    self.progress.detail(&format!("{name}: {why}"));
                }
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    /// The start of it.
    pub(super) async fn log(&self, pod: &str, container: &str) -> String {
        let params = LogParams {
            container: Some(container.to_owned()),
            limit_bytes: Some(LOG_LIMIT),
            ..LogParams::default()
        };
        api::call(&self.pods, "get", self.pods.logs(pod, &params)).await.unwrap_or_default()
    }

    /// Returns once no Pod is left that is, or prepares for, one of these.
    pub(super) async fn remove_pods(&self, seats: impl IntoIterator<Item = &String>) -> Result<()> {
        let names: Vec<_> =
            seats.into_iter().flat_map(|seat| [seat.clone(), format!("{seat}-seed")]).collect();
        loop {
            let found =
                futures::future::try_join_all(names.iter().map(|name| api::get(&self.pods, name))).await?;
            let left: Vec<_> = found.into_iter().flatten().collect();
            if left.is_empty() {
                return Ok(());
            }
            for pod in left {
                match &pod.metadata.deletion_timestamp {
                    None => api::delete(&self.pods, &pod.name_any(), &pod.uid().unwrap_or_default()).await?,
                    Some(due) if Timestamp::now().duration_since(due.0) > SignedDuration::from_secs(15) => {
                        let force = self.etcd.name.kubectl(&["delete", "pod", &pod.name_any(), "--force"]);
                        self.progress.detail(&format!(
                            "{} does not go. If its node is off for good: {force}",
                            pod.name_any()
                        ));
                    }
                    Some(_) => {}
                }
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn last_words(&self, pod: &Pod) -> Ended {
        let status = pod.status.clone().unwrap_or_default();
        let log = match last_to_end(pod) {
            Some(container) => self.log(&pod.name_any(), &container).await,
            None => String::new(),
        };
        let why = status.message.or_else(|| cause(&log)).unwrap_or_else(|| "its Pod has ended".to_owned());
        Ended { why: printable(&why), log }
    }
}

/// What etcd or one of its tools failed on or, if no line says so, the last one.
pub(super) fn cause(log: &str) -> Option<String> {
    Some(printable(etcd_log::last_words(log).as_deref().or(log.lines().last())?))
}
