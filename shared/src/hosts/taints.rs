//! What a Node's taints mean for the member on it.

use jiff::SignedDuration;
use k8s_openapi::api::core::v1::{Node, Pod, Taint, Toleration};

use super::{Clock, Host, Process};
use crate::read::Read;

/// An administrator's word that the machine is off.
const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";
/// Many times what the taint controller takes.
const EVICTION_TIME: SignedDuration = SignedDuration::from_secs(10);

fn of(node: &Read<Node>) -> impl Iterator<Item = &Taint> {
    node.found().and_then(|node| node.spec.as_ref()?.taints.as_ref()).into_iter().flatten()
}

pub(super) fn with_node(mut host: Host, node: &Read<Node>) -> Host {
    if of(node).any(|taint| taint.key == OUT_OF_SERVICE) {
        (host.process, host.ready) =
            (Process::Stopped("its Node is tainted out-of-service".to_owned()), false);
    }
    host
}

/// The key of a taint for which the Pod should be gone by now. The controller does not try again after a denial.
pub(super) fn overdue(pod: &Pod, node: &Read<Node>, clock: Clock) -> Option<String> {
    let tolerations = pod.spec.as_ref()?.tolerations.as_deref().unwrap_or_default();
    let is_overdue = |taint: &&Taint| {
        let stay =
            tolerations.iter().find(|it| tolerates(it, taint)).map_or(Some(0), |it| it.toleration_seconds);
        let age = taint.time_added.as_ref().map(|added| clock.now.duration_since(added.0));
        stay.is_some_and(|stay| {
            age.map_or(stay <= 0, |age| age.saturating_sub(EVICTION_TIME).as_secs() >= stay)
        })
    };
    let taint = of(node).filter(|taint| taint.effect == "NoExecute").find(is_overdue)?;
    pod.metadata.deletion_timestamp.is_none().then(|| crate::printable(&taint.key))
}

fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    let is_any_or =
        |own: &Option<String>, other: &str| own.as_deref().is_none_or(|own| own.is_empty() || own == other);
    let value = |value: &Option<String>| value.clone().unwrap_or_default();
    is_any_or(&toleration.effect, &taint.effect)
        && is_any_or(&toleration.key, &taint.key)
        && (toleration.operator.as_deref() == Some("Exists")
            || value(&toleration.value) == value(&taint.value))
}
