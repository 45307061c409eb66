//! The Karmada operator. It never touches the member list, and overwrites the StatefulSet from its own object.
//!
//! Karmada's Helm chart and karmadactl leave a plain StatefulSet.

use k8s_openapi::api::apps::v1::StatefulSet;
use kube::{Resource, ResourceExt};

use super::{Owner, Product, Scaling, Sizes};
use crate::api::ApiError;
use crate::metadata::label;

const OPERATOR: &str = "karmada-operator";
const KEEP_ON_DELETE: &str = "operator.karmada.io/disable-cascading-deletion";

pub(super) async fn detect(kube: &kube::Client, set: &StatefulSet) -> Result<Option<Product>, ApiError> {
    // The StatefulSet has no owner reference.
    let Some(name) = label(set.meta(), "app.kubernetes.io/instance").filter(|_| is_managed(set)) else {
        return Ok(None);
    };
    let karmada =
        Owner::find(kube, set.namespace().as_deref(), "operator.karmada.io", "Karmada", name).await?;
    Ok(karmada.map(|karmada| {
        let field = karmada.size_field("/spec/components/etcd/local/replicas", Sizes::ANY);
        let teardown = karmada.is_deleting() && label(karmada.object.meta(), KEEP_ON_DELETE) != Some("true");
        Product { name: Some("Karmada"), teardown, ..Product::plain(Scaling::DirectThenOwner(field)) }
    }))
}

/// Whether `user` is the operator of this StatefulSet. Its object may be in another cluster, so when the
/// operator deletes the StatefulSet, that is the only sign of teardown there is.
pub fn is_karmada_operator(user: &str, set: &StatefulSet) -> bool {
    let account = user.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':'));
    is_managed(set) && account.is_some_and(|(_, name)| name == OPERATOR)
}

fn is_managed(set: &StatefulSet) -> bool {
    label(set.meta(), "app.kubernetes.io/managed-by") == Some(OPERATOR)
}
