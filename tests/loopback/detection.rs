//! The chart's CEL and the programs' own detection, on one table. Whatever they take for etcd must reach the webhook.

use etcd_guard_tests::loopback::Sandbox;
use etcd_guard_tests::prelude::*;
use serde_json::json;

#[derive(Debug, PartialEq)]
enum TakenFor {
    Etcd,
    /// The API server sends it, and the webhook finds that it is none.
    Lookalike,
    Nothing,
}

#[test]
fn the_chart_and_the_programs_agree_on_what_is_etcd() {
    use TakenFor::{Etcd, Lookalike, Nothing};

    let sandbox = Sandbox::guarded_with(&[]);
    let reviews = || sandbox.guard().replicas[0].decisions("statefulsets", "");
    let peers = json!([{"name": "ETCD_INITIAL_CLUSTER", "value": "a=http://127.0.0.1:2380"}]);
    let table = [
        (json!({"name": "etcd"}), Etcd),
        (json!({"image": "loopback.test/mirror/etcd:3.5"}), Etcd),
        (json!({"command": ["/usr/local/bin/etcd"]}), Etcd),
        (json!({"command": ["sh", "-c", "exec etcd"]}), Etcd),
        (json!({"command": ["bash", "-ec"], "args": ["cd /data\n/opt/etcd\t--name=a"]}), Etcd),
        (json!({"command": ["tini", "--", "etcd"]}), Etcd),
        (json!({"args": ["--initial-cluster=a=http://127.0.0.1:2380"]}), Etcd),
        (json!({"args": ["--listen-peer-urls", "http://127.0.0.1:2380"]}), Etcd),
        (json!({"env": peers}), Etcd),
        (json!({"command": ["etcd", "grpc-proxy", "start"]}), Lookalike),
        (json!({"command": ["server", "--store", "etcd"]}), Lookalike),
        (json!({"image": "loopback.test/mirror/etcd-operator:1"}), Lookalike),
        (json!({"env": [{"name": "ETCD_NAME", "value": "main"}]}), Lookalike),
        (json!({"image": "loopback.test/etcd-io/web:1"}), Nothing),
        (json!({"image": "loopback.test/netcdf-server:1"}), Nothing),
        (json!({"command": ["sh", "-c", "etcdctl get key"]}), Nothing),
        (json!({"command": ["sh", "-c", "true;etcd"]}), Nothing),
        (json!({"env": [{"name": "ETCD_ENDPOINTS", "value": "127.0.0.1:2379"}]}), Nothing),
    ];
    for (row, (mut container, expected)) in table.into_iter().enumerate() {
        let fields = container.as_object_mut().unwrap();
        fields.entry("name").or_insert(json!("db"));
        fields.entry("image").or_insert(json!("loopback.test/store:1"));
        let (mut set, before) = (idle_set(&format!("row{row}"), &container), reviews());
        set["spec"]["replicas"] = 0.into();
        sandbox.create(set);

        let is_etcd = !sandbox.plugin(&format!("status sts/row{row}")).contains("runs no etcd");
        let taken = match (reviews() > before, is_etcd) {
            (true, true) => Etcd,
            (true, false) => Lookalike,
            (false, false) => Nothing,
            (false, true) => {
                panic!("the plugin takes {container} for guarded, and the webhook never hears of it")
            }
        };
        assert_eq!(taken, expected, "{container}");
    }
}
