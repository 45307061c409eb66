//! What Kubernetes says of a Pod of ours that does not run.

use k8s_openapi::api::core::v1::Pod;

pub(crate) fn why_it_waits(pod: &Pod) -> Option<String> {
    let status = pod.status.as_ref()?;
    let mut containers = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
    let waiting = containers.find_map(|container| container.state.as_ref()?.waiting.as_ref());
    let unscheduled = || {
        status
            .conditions
            .iter()
            .flatten()
            .find(|it| it.type_ == "PodScheduled" && it.status == "False")?
            .message
            .clone()
    };
    waiting
        .and_then(|it| it.message.clone().or(it.reason.clone()))
        .or_else(unscheduled)
        .map(|why| etcd_guard_shared::printable(&why))
}

/// The container whose log shows why it has ended.
pub(super) fn last_to_end(pod: &Pod) -> Option<String> {
    let status = pod.status.as_ref()?;
    let mut containers = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
    Some(
        containers
            .rfind(|it| it.state.as_ref().is_some_and(|state| state.terminated.is_some()))?
            .name
            .clone(),
    )
}
