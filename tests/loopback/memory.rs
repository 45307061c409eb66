//! Nothing that the API server can send takes the webhook past the chart's limit.

use etcd_guard_tests::api::at_once;
use etcd_guard_tests::loopback::{Layout, Sandbox};
use etcd_guard_tests::prelude::*;
use serde_json::{Value, json};

const CHARTS_LIMIT_IN_MIB: u64 = 256;
const TOO_LARGE: &str = "limit of 32 MiB of memory";

fn peak_in_mib(sandbox: &Sandbox) -> u64 {
    let status =
        std::fs::read_to_string(format!("/proc/{}/status", sandbox.guard().replicas[0].process_id()))
            .unwrap();
    command_after(&status, "VmHWM:").trim_end_matches(" kB").parse::<u64>().unwrap() / 1024
}

fn review(resource: (&str, &str), subresource: &str, namespace: &str, objects: [Value; 2]) -> String {
    let [old, new] = objects;
    let request = json!({
        "uid": "u-1", "operation": "UPDATE", "namespace": namespace, "name": old["metadata"]["name"], "userInfo": {},
        "kind": {"group": resource.0, "version": "v1", "kind": old["kind"]}, "subResource": subresource, "dryRun": true,
        "resource": {"group": resource.0, "version": "v1", "resource": resource.1}, "oldObject": old, "object": new,
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).to_string()
}

#[test]
fn fifty_of_the_largest_reviews_at_once_stay_within_the_limit() {
    let etcd = Layout::new(Sandbox::guarded_with(&[]), "etcd", 1).start();
    let replica = &etcd.guard().replicas[0];
    let variables =
        |count| (0..count).map(|n| json!({"name": format!("V{n}"), "value": "x"})).collect::<Value>();
    let doubling = [json!({"name": "A", "value": "x"})]
        .into_iter()
        .chain(vec![json!({"name": "A", "value": "$(A)$(A)"}); 17]);
    let containers = [
        ("many", json!({"env": variables(20_000)})),
        ("some", json!({"env": variables(200)})),
        ("long", json!({"args": ["x".repeat(1 << 20)]})),
        ("doubling", json!({"env": doubling.collect::<Value>(), "args": ["--name=$(A)"]})),
    ];
    let mut reviews = Vec::new();
    etcd.behind_the_guards_back(|| {
        for (name, mut container) in containers {
            (container["name"], container["image"]) = ("etcd".into(), "loopback.test/store:1".into());
            let mut set = idle_set(name, &container);
            set["spec"]["replicas"] = 0.into();
            etcd.create(set);
            // Each of the 32 seats gets copies of the template.
            let scale = |replicas| json!({"apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": {"name": name}, "spec": {"replicas": replicas}});
            reviews.push(review(("apps", "statefulsets"), "scale", &etcd.namespace, [scale(33), scale(32)]));
        }
    });
    for volumes in [1_500, 100_000] {
        let volumes: Value = (0..volumes).map(|n| json!({"name": format!("v{n}")})).collect();
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "etcd-0"}, "spec": {"containers": [], "volumes": volumes}});
        reviews.push(review(("", "pods"), "", &etcd.namespace, [pod.clone(), pod]));
    }

    for review in [&reviews[0], &reviews[5]] {
        let answer = replica.reviews.send("POST", "/validate", review.clone()).json();
        assert_eq!(answer["response"]["status"]["code"], 413, "{answer}");
        assert!(answer.to_string().contains(TOO_LARGE), "{answer}");
    }
    for review in &reviews {
        at_once(&[(); 50], |()| replica.reviews.send("POST", "/validate", review.clone()));
    }
    let peak = peak_in_mib(&etcd);
    eprintln!("the webhook's peak was {peak} MiB");
    assert!(peak < CHARTS_LIMIT_IN_MIB, "{peak} MiB");
    etcd.kubectl("scale sts/etcd --replicas 0").denied_with(LAST_MEMBER);
}
