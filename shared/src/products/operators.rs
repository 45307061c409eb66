//! StatefulSets that name their owner: the two etcd operators', those of products with a file of their own, and any other.

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;

use super::{Detected, Detector, Owner, OwnerName, Sizes, Teardown, druid, hypershift, k0smotron};
use crate::printable;
use crate::quorum::{ManagedBy, Sizing};

pub(super) const DETECTOR: Detector = Detector { owner, detect };

fn reference(set: &StatefulSet) -> Option<&OwnerReference> {
    let owners = set.owner_references();
    owners.iter().find(|it| it.controller == Some(true)).or(owners.first())
}

fn owner(set: &StatefulSet) -> Option<OwnerName> {
    let OwnerReference { api_version, kind, name, .. } = reference(set)?;
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    Some(OwnerName { version: Some(version.to_owned()), ..OwnerName::new(group, kind, name) })
}

fn detect(set: &StatefulSet, owner: Option<&Owner>) -> Option<Detected> {
    let reference = reference(set)?;
    // Another object may have its name by now.
    let Some(owner) = owner.filter(|owner| owner.object.uid().as_ref() == Some(&reference.uid)) else {
        return Some(Detected::PLAIN.torn_down(Teardown::OwnerGone, true));
    };
    let detected = match (owner.resource.group.as_str(), reference.kind.as_str()) {
        ("druid.gardener.cloud", "Etcd") => druid::detected(owner),
        ("hypershift.openshift.io", "HostedControlPlane") => hypershift::detected(owner),
        _ if k0smotron::is_its_own(set) => k0smotron::detected(),
        ("operator.etcd.io", "EtcdCluster") => {
            // Seeing fewer members than Pods, it drops the highest ordinal, whichever member we removed.
            let replace = "The operator would answer a removal by dropping a healthy Pod. Shrink past the member, and grow again.";
            Detected::joining("etcd-operator", ManagedBy::Product { replace })
                .scaled_by(owner.field("/spec/size"), Sizes::ANY)
        }
        ("etcd.aenix.io", "EtcdCluster") => {
            let replace = "Its operator manages the members. Use its own tools.";
            Detected::named("aenix etcd-operator")
                .managed_by(ManagedBy::Product { replace })
                .unscalable(format!("its operator sets the size from {}.", owner.field("/spec/replicas")))
        }
        _ if reference.controller == Some(true) => {
            let owner = printable(&format!("{} {}", reference.kind, reference.name));
            Detected::unknown(Sizing::Refused(format!(
                "{owner} controls its StatefulSet, and would undo the change. Edit that instead."
            )))
        }
        _ => Detected::PLAIN,
    };
    Some(detected.torn_down(Teardown::OwnerDeleting, owner.is_deleting()))
}
