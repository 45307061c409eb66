//! A healthy member is not restarted when it is known that it would not come back.

use etcd_guard_tests::lab::{Etcd, Lab};
use etcd_guard_tests::loopback::Authority;
use etcd_guard_tests::monitor::Monitor;
use etcd_guard_tests::prelude::*;
use serde_json::json;

#[track_caller]
fn assert_the_rollout_is_held(lab: &Lab, why: &str) {
    eventually("the controller is denied", || {
        lab.kubectl("get events --field-selector reason=FailedDelete").contains(why)
    });
    let status = Status::from(&lab.plugin("status -o json"));
    assert!(status.finding("cannot-return").message.contains(why), "{status:#?}");
}

#[test]
fn a_switch_to_peer_tls_and_a_missing_config_map_restart_no_member() {
    let lab = Lab::shared("stranded");
    let etcd = Etcd::start(&lab);
    let (monitor, running) = (Monitor::start(&etcd), etcd.incarnations(0..3));
    let undo = || {
        etcd.kubectl("rollout undo sts/etcd").succeeds();
        etcd.kubectl("rollout status sts/etcd --timeout 60s").succeeds();
    };

    let words: Vec<String> =
        serde_json::from_value(etcd.spec()["template"]["spec"]["containers"][0]["command"].take()).unwrap();
    let with_tls =
        |word: &String| if word.contains(":2380") { word.replace("http:", "https:") } else { word.clone() };
    let command: Vec<_> = words.iter().map(with_tls).chain(["--peer-auto-tls".to_owned()]).collect();
    let patch =
        json!({"spec": {"template": {"spec": {"containers": [{"name": "etcd", "command": command}]}}}});
    etcd.kubectl(&format!("patch sts/etcd -p {patch}")).warns("the rollout will stall");
    assert_the_rollout_is_held(&lab, "its peers call it by http");
    assert_eq!(etcd.incarnations(0..3), running);
    // The controller may get one last delete through, which is judged on the template that is back.
    undo();
    etcd.wait_until_healthy(3);
    let running = etcd.incarnations(0..3);

    let needs = json!([{"name": "etcd", "envFrom": [{"configMapRef": {"name": "tuning"}}]}]);
    let patch = json!({"spec": {"template": {"spec": {"containers": needs}}}});
    etcd.kubectl(&format!("patch sts/etcd -p {patch}")).warns("the rollout will stall");
    etcd.kubectl("delete pod etcd-0")
        .denied_with("would not get etcd-0 back: ConfigMap tuning does not exist");
    assert_the_rollout_is_held(&lab, "ConfigMap tuning does not exist");
    assert_eq!(etcd.incarnations(0..3), running);

    etcd.kubectl("create configmap tuning").succeeds();
    etcd.kubectl("delete pod etcd-2").succeeds();
    etcd.kubectl("rollout status sts/etcd --timeout 110s").succeeds();
    etcd.wait_until_healthy(3);
    etcd.kubectl("delete configmap tuning").succeeds();
    etcd.kubectl("delete pod etcd-1").denied_with("ConfigMap tuning does not exist");
    monitor.assert_no_harm();
}

/// This layout has no readiness probe, and the new CA leaves the webhook blind.
#[test]
fn a_ca_that_was_replaced_without_its_leaves_restarts_no_member() {
    let lab = Lab::shared("rotated");
    lab.layout("kamaji").run().succeeds();
    let pods = || lab.kubectl("get pods -o jsonpath={.items[*].metadata.uid}").stdout;
    let before = pods();

    let other = Authority::new("another");
    lab.api().update(
        &lab.get("secrets/kamaji-etcd-certs"),
        &json!({"stringData": {"ca.crt": other.cert(), "ca.key": other.key()}}),
    );
    lab.kubectl("rollout restart sts/kamaji-etcd").succeeds();

    assert_the_rollout_is_held(&lab, "is not signed by the CA");
    assert_eq!(pods(), before);
    for ordinal in 0..3 {
        lab.kubectl(&format!(
            "exec kamaji-etcd-{ordinal} -- timeout 9 wget -qO- http://127.0.0.1:2381/health"
        ))
        .says(r#""health":"true""#);
    }
}
