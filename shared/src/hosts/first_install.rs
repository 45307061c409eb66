//! An install that has never had a quorum, and so has never stored anything.

use jiff::SignedDuration;
use k8s_openapi::api::core::v1::Pod;
use kube::Resource;

use super::statefulset::{SeatObjects, SetObjects, is_untouched};
use crate::metadata::created;
use crate::quorum::majority;
use crate::read::Read;
use crate::spec::ordinals;

/// Too short for an etcd to form, and then to lose Pods with their volumes.
const AT_ONCE: SignedDuration = SignedDuration::from_secs(15);

impl SetObjects {
    /// Its Pods are the first that it ever had, and too few of them have run to elect a leader.
    pub(super) fn has_never_formed(&self) -> bool {
        let Some(set) = self.set.as_deref().filter(|_| self.siblings.is_empty()) else { return false };
        let is_first = |seat: &SeatObjects| {
            let pod = &seat.etcd.pod;
            created(pod.meta())
                .zip(created(set.meta()))
                .is_some_and(|(pod, set)| pod.duration_since(set).abs() <= AT_ONCE)
                && seat.claim.found().is_none_or(|claim| is_untouched(claim, pod))
        };
        // Under OrderedReady the controller makes no second Pod until the first is Ready.
        let is_held_up =
            set.spec.as_ref().is_some_and(|spec| spec.pod_management_policy.as_deref() != Some("Parallel"))
                && self.seats.values().next().is_some_and(|first| has_never_been_ready(&first.etcd.pod));
        let was_never_made =
            |seat: &SeatObjects| is_held_up && !seat.etcd.exists() && !matches!(seat.claim, Read::Found(_));

        let (size, started) =
            (ordinals(set).len(), || self.seats.values().filter(|seat| seat.etcd.has_ever_run()));
        // A Pod with no PVC leaves no trace, so those that have not run may have followed some that did.
        let has_left_no_doubt = self.seats.values().all(|seat| seat.claim.found().is_some())
            || started().all(|seat| has_never_been_ready(&seat.etcd.pod));
        has_left_no_doubt
            && self.seats.values().all(|seat| is_first(seat) || was_never_made(seat))
            && (1..majority(size)).contains(&started().count())
            && started().all(|seat| seat.etcd.settings.bootstrap().is_some_and(|it| it.list.len() == size))
    }
}

fn has_never_been_ready(pod: &Pod) -> bool {
    let Some(status) = &pod.status else { return false };
    let unready = status.conditions.iter().flatten().find(|it| it.type_ == "Ready" && it.status == "False");
    let since = unready.and_then(|it| it.last_transition_time.as_ref());
    since
        .zip(status.start_time.as_ref())
        .is_some_and(|(since, start)| since.0.duration_since(start.0).as_secs() <= 1)
}
