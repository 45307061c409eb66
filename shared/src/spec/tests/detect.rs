use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::PodSpec;
use serde_json::{Value, json};

use crate::spec::etcd_container;

fn found(spec: Value, labels: &[(&str, &str)]) -> Option<String> {
    let labels: BTreeMap<_, _> =
        labels.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
    let spec: PodSpec = serde_json::from_value(spec).unwrap();
    etcd_container(&labels, &spec).map(|container| container.name.clone())
}

#[test]
fn members_are_found_under_any_name() {
    let peers = json!([{"name": "ETCD_INITIAL_CLUSTER", "value": "a=http://a:2380"}]);
    for container in [
        json!({"name": "db", "image": "store", "command": ["/usr/local/bin/etcd"]}),
        json!({"name": "db", "image": "bitnami/etcd:3.5"}),
        json!({"name": "db", "image": "store", "command": ["sh", "-c", "exec etcd --name x"]}),
        json!({"name": "db", "image": "store", "env": peers}),
        json!({"name": "db", "image": "store", "args": ["--initial-cluster", "a=http://a:2380"]}),
        json!({"name": "db", "image": "store", "command": ["tini", "--", "gosu", "etcd", "etcd"]}),
        json!({"name": "db", "image": "etcd", "command": ["bash", "-ec", "etcdctl member list\nexec etcd"]}),
        json!({"name": "etcd", "image": "etcd", "command": ["/opt/bin/etcd-launcher", "run", "--cluster", "x"]}),
        json!({"name": "etcd", "image": "gardener/etcd-wrapper:v1", "args": ["start-etcd"]}),
        json!({"name": "etcd", "image": "bitnami/etcd", "command": ["bash", "/scripts/setup.sh"]}),
    ] {
        assert!(found(json!({"containers": [container]}), &[]).is_some(), "{container}");
    }
}

#[test]
fn lookalikes_are_not_members() {
    let peers = json!([{"name": "ETCD_INITIAL_CLUSTER", "value": "a=http://a:2380"}]);
    for container in [
        json!({"name": "etcd", "image": "etcd", "command": ["etcd", "grpc-proxy", "start"]}),
        json!({"name": "etcd", "image": "etcd", "args": ["gateway", "start"]}),
        json!({"name": "etcd", "image": "etcd", "command": ["etcd", "--proxy=on"]}),
        json!({"name": "etcd", "image": "etcd", "command": ["sh", "-c", "exec etcd grpc-proxy start"]}),
        json!({"name": "etcd", "image": "etcd", "command": ["sleep", "infinity"], "env": peers}),
        json!({"name": "etcd", "image": "etcd", "command": ["sh", "-c", "etcd --version; /bin/sleep 1d"]}),
        json!({"name": "etcd", "image": "etcd", "command": ["etcdutl", "snapshot", "restore", "--initial-cluster=a"]}),
        json!({"name": "save", "image": "etcd", "command": ["sh", "-c", "etcdctl snapshot save /backup/etcd"]}),
        json!({"name": "metrics", "image": "etcd-exporter:1"}),
        json!({"name": "manager", "image": "etcd-operator:1", "args": ["--leader-elect"]}),
        json!({"name": "app", "image": "app", "env": [{"name": "ETCD_NAME", "value": "main"}]}),
        json!({"name": "app", "image": "app", "command": ["server", "--store", "etcd"]}),
    ] {
        assert_eq!(found(json!({"containers": [container]}), &[]), None, "{container}");
    }
    let hook = json!({"name": "hook", "image": "bitnami/etcd", "command": ["/entrypoint.sh"], "env": peers});
    assert_eq!(found(json!({"restartPolicy": "Never", "containers": [hook]}), &[]), None);
}

#[test]
fn the_member_is_picked_from_among_sidecars() {
    let spec = json!({"containers": [
        {"name": "etcdctl", "image": "etcd", "command": ["/bin/bash", "-c", "trap TERM INT; sleep infinity & wait"]},
        {"name": "proxy", "image": "etcd", "command": ["etcd", "grpc-proxy", "start"]},
        {"name": "store", "image": "etcd", "command": ["sh", "-c", "exec nice -n -19 ionice -c2 etcd --name x"]},
    ]});
    assert_eq!(found(spec, &[]).as_deref(), Some("store"));
}

#[test]
fn the_label_forces_a_guess() {
    let spec =
        json!({"containers": [{"name": "mesh"}, {"name": "store", "ports": [{"containerPort": 2379}]}]});
    assert_eq!(found(spec.clone(), &[]), None);
    assert_eq!(found(spec, &[("etcd-guard.io/guard", "true")]).as_deref(), Some("store"));
}
