//! Whether Kubernetes would take the Pods and PVCs of a plan, asked before its first write.

use std::collections::BTreeSet;

use etcd_guard_shared::api::{self, ApiError};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use k8s_openapi::api::storage::v1::StorageClass;
use kube::api::PostParams;
use kube::{Api, ResourceExt};

use super::Seed;
use super::quota::{self, Usage};
use crate::drivers::statefulset::workload::Workload;

/// Each seed comes with its Pod. Gives why not, and what to change.
pub(crate) async fn rehearse(workload: &Workload<'_>, seeds: &[(Seed<'_>, Pod)]) -> Result<(), String> {
    let (mut more, mut classes) = (Usage::default(), BTreeSet::new());
    for (seed, pod) in seeds {
        try_out(&workload.pods, pod).await?;
        more.add_pod(&seed.template.pod, 1.0);
        if let Some(old) = seed.seat.pod.as_ref().filter(|_| seed.seat.uid.is_some()) {
            more.add_pod(&old.pod, -1.0);
        }
        for claim in seed.claims(None) {
            let old =
                api::get(&workload.claims, &claim.name_any()).await.map_err(|error| error.to_string())?;
            let is_replaced = seed.seat.disk.claims().any(|(name, _)| name == claim.name_any());
            if old.is_none() || is_replaced {
                let defaulted = try_out(&workload.claims, &claim).await?;
                more.add_claim(defaulted.as_ref().unwrap_or(&claim), 1.0);
                old.iter().for_each(|old| more.add_claim(old, -1.0));
                classes.extend(class_of(&claim));
            }
        }
    }
    // What we may not read is no reason to think that it is wrong.
    for class in classes {
        if let Ok(None) = api::get(&Api::<StorageClass>::all(workload.kube.clone()), &class).await {
            return Err(format!(
                "its PVC needs StorageClass {class}, which does not exist.\nCreate that again."
            ));
        }
    }
    let quotas =
        api::list(&Api::namespaced(workload.kube.clone(), &workload.set.namespace().unwrap_or_default()), "")
            .await;
    quotas.unwrap_or_default().iter().try_for_each(|it| quota::check(it, &more))
}

fn class_of(claim: &PersistentVolumeClaim) -> Option<String> {
    claim.spec.as_ref()?.storage_class_name.clone().filter(|class| !class.is_empty())
}

/// The object with its defaults, unless one of that name is still there.
async fn try_out<K: api::Object<DynamicType = ()>>(api: &Api<K>, object: &K) -> Result<Option<K>, String> {
    let params = PostParams { dry_run: true, ..PostParams::default() };
    match api::call(api, "create", api.create(&params, object)).await {
        Ok(defaulted) => Ok(Some(defaulted)),
        Err(error) if is_no_verdict(&error) => Ok(None),
        Err(error) => Err(format!(
            "Kubernetes would refuse its {}: {}\nChange the template, or what refuses it.",
            K::kind(&()),
            error.message().unwrap_or_else(|| error.to_string())
        )),
    }
}

/// Admission comes before the name is found taken. Quotas and permissions are checked for the plan as a whole.
fn is_no_verdict(error: &ApiError) -> bool {
    let message = error.message().unwrap_or_default();
    error.is_conflict() || error.exceeded_quota().is_some() || message.contains("cannot create resource")
}
