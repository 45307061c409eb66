//! Whether a plan fits a ResourceQuota. A dry run counts neither what the plan frees, nor its other objects. No I/O.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, ResourceQuota};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::ResourceExt;

use crate::terminal::quantity;

/// By the names that a quota uses.
#[derive(Default)]
pub(super) struct Usage(BTreeMap<String, f64>);

impl Usage {
    /// With a `count` of -1 for one that goes.
    pub(super) fn add_pod(&mut self, pod: &Pod, count: f64) {
        self.add(["pods", "count/pods"], count);
        for resources in
            pod.spec.iter().flat_map(|spec| &spec.containers).filter_map(|it| it.resources.as_ref())
        {
            for (name, amount) in resources.requests.iter().flatten() {
                self.add([name.as_str(), &format!("requests.{name}")], count * number(amount));
            }
            for (name, amount) in resources.limits.iter().flatten() {
                self.add([format!("limits.{name}").as_str()], count * number(amount));
            }
        }
    }

    pub(super) fn add_claim(&mut self, claim: &PersistentVolumeClaim, count: f64) {
        let Some(spec) = &claim.spec else { return };
        let size =
            spec.resources.as_ref().and_then(|it| it.requests.as_ref()?.get("storage")).map_or(0.0, number);
        let of_class =
            format!("{}.storageclass.storage.k8s.io", spec.storage_class_name.as_deref().unwrap_or_default());
        self.add(
            [
                "persistentvolumeclaims",
                "count/persistentvolumeclaims",
                &format!("{of_class}/persistentvolumeclaims"),
            ],
            count,
        );
        self.add(["requests.storage", &format!("{of_class}/requests.storage")], count * size);
    }

    fn add<const N: usize>(&mut self, names: [&str; N], amount: f64) {
        names.into_iter().for_each(|name| *self.0.entry(name.to_owned()).or_default() += amount);
    }
}

/// A quota with scopes may not be about these Pods, and passes.
pub(super) fn check(quota: &ResourceQuota, more: &Usage) -> Result<(), String> {
    let is_scoped =
        quota.spec.as_ref().is_some_and(|spec| spec.scopes.is_some() || spec.scope_selector.is_some());
    let Some(status) = quota.status.as_ref().filter(|_| !is_scoped) else { return Ok(()) };
    for (name, hard) in status.hard.iter().flatten() {
        let used = status.used.as_ref().and_then(|used| used.get(name)).map_or(0.0, number);
        if more.0.get(name).is_some_and(|more| used + more > number(hard) * (1.0 + 1e-9)) {
            return Err(format!(
                "ResourceQuota {} allows only {} of {name}, which is too little.\nRaise it.",
                quota.name_any(),
                hard.0
            ));
        }
    }
    Ok(())
}

fn number(amount: &Quantity) -> f64 {
    quantity(&amount.0).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn what_the_plan_frees_is_discounted() {
        let claim =
            |size| from_value(json!({"spec": {"resources": {"requests": {"storage": size}}}})).unwrap();
        let fits = |hard, new| {
            let mut more = Usage::default();
            more.add_claim(&claim(new), 1.0);
            more.add_claim(&claim("1Gi"), -1.0);
            let status = json!({"hard": {"requests.storage": hard}, "used": {"requests.storage": "3Gi"}});
            check(&from_value(json!({"metadata": {"name": "q"}, "status": status})).unwrap(), &more).is_ok()
        };
        assert!(fits("3Gi", "1024Mi"));
        assert!(!fits("3Gi", "2Gi") && !fits("2Gi", "1Gi"));
    }
}
