//! vcluster's chart. It leaves the members to us, and its command line stops them all to pause a virtual cluster.

use k8s_openapi::api::apps::v1::StatefulSet;
use kube::Resource;

use super::{Detected, Detector};
use crate::metadata::{annotation, label};

pub(super) const DETECTOR: Detector =
    Detector { owner: |_| None, detect: |set, _| is_its_own(set).then(|| Detected::named("vcluster")) };

fn is_its_own(set: &StatefulSet) -> bool {
    label(set.meta(), "app") == Some("vcluster-etcd")
}

/// The patch that sets its replicas to 0 also sets one of these.
pub fn is_paused_by_vcluster(set: &StatefulSet) -> bool {
    is_its_own(set)
        && ["loft.sh/paused", "loft.sh/restoring"]
            .iter()
            .any(|key| annotation(set.meta(), key) == Some("true"))
}
