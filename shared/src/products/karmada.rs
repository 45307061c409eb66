//! The Karmada operator. It never touches the member list, and overwrites the StatefulSet from its own object.
//!
//! Karmada's Helm chart and karmadactl leave a plain StatefulSet.

use k8s_openapi::api::apps::v1::StatefulSet;
use kube::Resource;

use super::{Detected, Detector, Owner, OwnerName, Teardown};
use crate::metadata::label;

const OPERATOR: &str = "karmada-operator";
const KEEP_ON_DELETE: &str = "operator.karmada.io/disable-cascading-deletion";

pub(super) const DETECTOR: Detector = Detector { owner, detect };

/// The StatefulSet has no owner reference.
fn owner(set: &StatefulSet) -> Option<OwnerName> {
    let name = label(set.meta(), "app.kubernetes.io/instance").filter(|_| is_managed(set))?;
    Some(OwnerName::new("operator.karmada.io", "Karmada", name))
}

fn detect(_: &StatefulSet, karmada: Option<&Owner>) -> Option<Detected> {
    let karmada = karmada?;
    let keeps_etcd = label(karmada.object.meta(), KEEP_ON_DELETE) == Some("true");
    let detected = Detected::named("Karmada")
        .scaled_before(karmada.field("/spec/components/etcd/local/replicas"))
        .exempted_on(karmada)
        .torn_down(Teardown::OwnerDeleting, karmada.is_deleting() && !keeps_etcd);
    Some(detected)
}

/// Whether `user` is the operator of this StatefulSet. Its delete of the StatefulSet is teardown.
pub fn is_karmada_operator(user: &str, set: &StatefulSet) -> bool {
    let account = user.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':'));
    is_managed(set) && account.is_some_and(|(_, name)| name == OPERATOR)
}

/// The Deployment that the operator deletes just before this StatefulSet. In a remote host cluster, where it has
/// neither its object nor its own account, nothing else shows a teardown.
pub fn karmada_api_server(set: &StatefulSet) -> Option<String> {
    let prefix = set.metadata.name.as_deref()?.strip_suffix("-etcd").filter(|_| is_managed(set))?;
    Some(format!("{prefix}-apiserver"))
}

fn is_managed(set: &StatefulSet) -> bool {
    label(set.meta(), "app.kubernetes.io/managed-by") == Some(OPERATOR)
}
