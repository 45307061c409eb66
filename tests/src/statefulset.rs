//! What a test can see of an etcd StatefulSet and do to it, on either level.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::api::{Reply, name_of};
use crate::members::Members;
use crate::namespace::Namespace;

/// All that a command can change, apart from the ledger.
#[derive(Debug, PartialEq)]
pub struct Snapshot {
    members: Members,
    generation: Value,
    spec: Value,
    pods: BTreeMap<String, Value>,
    pvcs: Vec<Value>,
}

pub trait EtcdStatefulSet {
    fn namespace(&self) -> &Namespace;

    fn name(&self) -> &str;

    /// As etcd itself lists them.
    fn members(&self) -> Members;

    #[track_caller]
    fn spec(&self) -> Value {
        self.namespace().get(&format!("statefulsets/{}", self.name()))["spec"].take()
    }

    #[track_caller]
    fn spec_without_replicas(&self) -> Value {
        let mut spec = self.spec();
        spec["replicas"].take();
        spec
    }

    #[track_caller]
    fn replicas(&self) -> u8 {
        serde_json::from_value(self.spec()["replicas"].take()).expect("a number")
    }

    fn pod_name(&self, ordinal: u8) -> String {
        format!("{}-{ordinal}", self.name())
    }

    /// Null while there is no such Pod.
    fn pod(&self, ordinal: u8) -> Value {
        self.namespace().find(&format!("pods/{}", self.pod_name(ordinal))).unwrap_or_default()
    }

    fn pods(&self) -> Vec<Value> {
        let mut pods = self.namespace().list("pods");
        pods.retain(|pod| name_of(pod).rsplit_once('-').is_some_and(|(set, _)| set == self.name()));
        pods
    }

    fn container_status(&self, ordinal: u8) -> Value {
        let pod = self.pod(ordinal);
        let mut statuses = pod["status"]["containerStatuses"].as_array().into_iter().flatten();
        let is_etcd =
            |status: &&Value| status["image"].as_str().is_some_and(|image| image.contains("/etcd:"));
        statuses.find(is_etcd).cloned().unwrap_or_default()
    }

    /// Changes whenever that member's Pod or container starts anew.
    fn incarnation(&self, ordinal: u8) -> Value {
        self.container_status(ordinal)["containerID"].take()
    }

    /// Of members that have all started.
    #[track_caller]
    fn incarnations(&self, ordinals: impl IntoIterator<Item = u8>) -> Vec<Value> {
        let incarnations: Vec<_> = ordinals.into_iter().map(|ordinal| self.incarnation(ordinal)).collect();
        assert!(incarnations.iter().all(Value::is_string), "a member has no container: {incarnations:?}");
        incarnations
    }

    #[track_caller]
    fn snapshot(&self) -> Snapshot {
        let mut set = self.namespace().get(&format!("statefulsets/{}", self.name()));
        let identity = |object: &Value| {
            let metadata = &object["metadata"];
            json!([
                metadata["uid"],
                metadata["deletionTimestamp"],
                metadata["labels"],
                metadata["finalizers"]
            ])
        };
        // A Pod that is on its way out goes whatever the command does.
        let pods = self.pods().into_iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        Snapshot {
            members: self.members(),
            generation: set["metadata"]["generation"].take(),
            spec: set["spec"].take(),
            pods: pods.map(|pod| (name_of(&pod).to_owned(), identity(&pod))).collect(),
            pvcs: self.namespace().list("persistentvolumeclaims").iter().map(identity).collect(),
        }
    }

    /// Runs the plugin, which must refuse with `reason` and leave everything as it was.
    #[track_caller]
    fn assert_refused(&self, line: &str, reason: &str) {
        let before = self.snapshot();
        let output = self.namespace().plugin(line);
        assert!(output.exits(3).stderr.contains(reason), "expected {reason:?} on stderr of {output:?}");
        assert_eq!(self.snapshot(), before, "{output:?}");
    }

    fn delete_pod(&self, ordinal: u8) -> Reply {
        let namespace = self.namespace();
        namespace.api().send("DELETE", &namespace.path(&format!("pods/{}", self.pod_name(ordinal))), "")
    }

    fn evict(&self, ordinal: u8) -> Reply {
        self.namespace().evict_pod(&self.pod_name(ordinal), &json!({}))
    }

    /// As `kubectl drain --dry-run=server` does it: only the body says that it is a dry run.
    fn evict_dry_run(&self, ordinal: u8) -> Reply {
        self.namespace().evict_pod(&self.pod_name(ordinal), &json!({"dryRun": ["All"]}))
    }

    /// Who holds the plugin's lock.
    fn lock_holder(&self) -> Option<String> {
        let lease = self.namespace().find(&format!("leases/etcd-guard-sts-{}", self.name()))?;
        lease["spec"]["holderIdentity"].as_str().filter(|name| !name.is_empty()).map(String::from)
    }
}

/// `etcd-0` and up.
pub fn pod_names(count: u8) -> Vec<String> {
    (0..count).map(|ordinal| format!("etcd-{ordinal}")).collect()
}
