//! Fills an API server with etcd StatefulSets, among other Pods. Nothing runs them: they are only objects.

use std::sync::Mutex;
use std::{fs, thread};

use etcd_guard_tests::api::Api;
use etcd_guard_tests::command::repository;
use etcd_guard_tests::loopback::owned_by;
use serde_json::{Value, json};

const PODS_PER_SET: usize = 10;
const SETS_PER_NAMESPACE: usize = 10;
const WORKERS: usize = 8;
const OPT_OUT: &str = "etcd-guard.io/guard";

/// Makes `sets` copies of the `plain` layout, whose Pods all report the addresses in `members`.
/// Returns each one's Pods. The first `among_others` share their namespaces with other Pods.
pub fn populate(api: &Api, sets: usize, among_others: usize, members: &[String]) -> Vec<Vec<Value>> {
    let layout = fs::read_to_string(repository().join("tests/layouts/plain.yaml")).expect("the layout");
    let objects: Vec<Value> = serde_saphyr::from_multiple(&layout).expect("YAML");
    let template = objects.iter().find(|object| object["kind"] == "StatefulSet").expect("a StatefulSet");

    // Opted out while they are filled, so that the webhook sees only the reviews that are measured.
    let namespaces = in_parallel(0..sets.div_ceil(SETS_PER_NAMESPACE), |number| {
        let metadata = json!({"name": format!("team-{number}"), "labels": {OPT_OUT: "false"}});
        api.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
    });
    let pods = in_parallel(0..sets, |number| {
        let place = Place { api, namespace: format!("team-{}", number / SETS_PER_NAMESPACE) };
        if number < among_others {
            (members.len()..PODS_PER_SET).for_each(|copy| place.add_other_pod(&format!("web{number}"), copy));
        }
        let set = place.add_set(template, &format!("etcd{number}"));
        members
            .iter()
            .enumerate()
            .map(|(ordinal, address)| place.add_member(&set, ordinal, address))
            .collect()
    });
    in_parallel(namespaces.iter(), |it| api.update(it, &json!({"metadata": {"labels": {OPT_OUT: null}}})));
    pods
}

/// The results keep the order of `items`.
pub fn in_parallel<I: Iterator + Send, T: Send>(items: I, work: impl Fn(I::Item) -> T + Sync) -> Vec<T> {
    let queue = Mutex::new(items.enumerate());
    let next = || queue.lock().expect("no worker panics with the lock").next();
    let drain = || std::iter::from_fn(next).map(|(index, item)| (index, work(item))).collect::<Vec<_>>();
    let mut results: Vec<_> = thread::scope(|scope| {
        let workers = [(); WORKERS].map(|()| scope.spawn(drain));
        workers.into_iter().flat_map(|worker| worker.join().expect("every worker finishes")).collect()
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

struct Place<'a> {
    api: &'a Api,
    namespace: String,
}

impl Place<'_> {
    fn add_set(&self, template: &Value, name: &str) -> Value {
        let (mut set, labels) = (template.clone(), json!({"app": name}));
        set["metadata"] = json!({"name": name, "namespace": self.namespace, "labels": labels});
        set["spec"]["selector"]["matchLabels"] = labels.clone();
        set["spec"]["template"]["metadata"]["labels"] = labels;
        self.api.create(&set)
    }

    /// The Pod and the PVC, as the StatefulSet controller and a kubelet would leave them.
    fn add_member(&self, set: &Value, ordinal: usize, address: &str) -> Value {
        let app = set["metadata"]["name"].as_str().expect("a name");
        let (name, pvc) = (format!("{app}-{ordinal}"), format!("data-{app}-{ordinal}"));
        let storage = &set["spec"]["volumeClaimTemplates"][0]["spec"];
        self.post(
            "persistentvolumeclaims",
            &json!({"metadata": {"name": pvc, "labels": {"app": app}}, "spec": storage}),
        );

        let mut spec = set["spec"]["template"]["spec"].clone();
        spec["nodeName"] = format!("node-{ordinal}").into();
        spec["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": pvc}}]);
        let labels = json!({"app": app, "statefulset.kubernetes.io/pod-name": name});
        let container = json!({"name": "etcd", "ready": true, "containerID": name, "state": {"running": {}}});
        self.api.create(&json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "namespace": self.namespace, "labels": labels, "ownerReferences": owned_by(set)},
            "spec": spec,
            "status": {
                "phase": "Running",
                "podIP": address,
                "conditions": [{"type": "Ready", "status": "True"}],
                "containerStatuses": [container],
            },
        }))
    }

    fn add_other_pod(&self, app: &str, copy: usize) {
        let metadata = json!({"name": format!("{app}-{copy}"), "labels": {"app": app}});
        let spec = json!({"containers": [{"name": "web", "image": "loopback.test/web:1"}]});
        self.post("pods", &json!({"metadata": metadata, "spec": spec}));
    }

    /// Leaves the reply unparsed, which saves seconds over ten thousand objects.
    fn post(&self, resource: &str, object: &Value) {
        let path = format!("/api/v1/namespaces/{}/{resource}", self.namespace);
        let reply = self.api.send("POST", &path, object.to_string());
        assert!(reply.ok(), "{reply:?}");
    }
}
