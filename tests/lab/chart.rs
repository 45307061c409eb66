//! The webhook's own life: upgraded, down and uninstalled.

use std::thread::panicking;

use etcd_guard_tests::wait::eventually;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt};
use serde_json::json;

use crate::harness::Finally;
use crate::harness::etcd::{Disruption, Etcd};
use crate::harness::lab::{LOST_QUORUM, Lab, install_guard, kubectl, list, script};

#[test]
fn upgrading_stopping_and_uninstalling_the_webhook_harm_nothing() {
    let lab = Lab::enter("chart");
    let etcd = Etcd::start(&lab);
    let _reinstall = Finally(|| {
        scale_webhook(2);
        let installed = install_guard("").run();
        assert!(installed.ok() || panicking(), "{installed:?}");
    });

    an_upgrade_fails_no_request(&lab);
    without_the_webhook_only_etcd_is_held(&etcd);
    uninstalling_leaves_no_configuration(&lab);
}

fn an_upgrade_fails_no_request(lab: &Lab) {
    let old = webhook_pods(lab);
    let mut upgrade = install_guard("--set strict=true").spawn();
    let mut requests = 0;
    eventually("the old webhook Pods are gone", || {
        // The reason shows that the webhook answered: a failed call is refused, or admitted, without it.
        for _ in 0..3 {
            lab.kubectl("scale sts/etcd --replicas 1 --dry-run=server").run().denied_with(LOST_QUORUM);
            requests += 1;
        }
        upgrade.has_ended()
            && (!upgrade.output().ok() || !webhook_pods(lab).iter().any(|pod| old.contains(pod)))
    });
    upgrade.wait().succeeds();
    assert!(requests > 3, "no request was made during the upgrade");
}

fn without_the_webhook_only_etcd_is_held(etcd: &Etcd) {
    let lab = etcd.lab;
    scale_webhook(0);
    eventually("the webhook's Pods are gone", || webhook_pods(lab).is_empty());

    let before = etcd.state();
    for change in
        ["scale sts/etcd --replicas 1", r#"patch sts/etcd -p {"spec":{"replicas":1}}"#, "delete pod etcd-0"]
    {
        lab.kubectl(change).run().fails().says("failed calling webhook");
    }
    assert_eq!(etcd.state(), before);

    let pod = json!({"terminationGracePeriodSeconds": 1, "containers": [{"name": "web", "image": "lab.test/pause:1"}]});
    let web = json!({
        "apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "web"},
        "spec": {
            "replicas": 2, "podManagementPolicy": "Parallel", "selector": {"matchLabels": {"app": "web"}},
            "template": {"metadata": {"labels": {"app": "web"}}, "spec": pod},
        },
    });
    lab.kubectl("create -f -").stdin(web.to_string()).run().succeeds();
    lab.kubectl("rollout status sts/web --timeout 120s").run().succeeds();
    for answer in etcd.disrupt(&[(Disruption::Evict, "web-0".into()), (Disruption::Delete, "web-1".into())]) {
        answer.expect("a Pod that is not etcd can go");
    }
    lab.kubectl("scale sts/web --replicas 0").run().succeeds();
    lab.kubectl("delete sts/web").run().succeeds();

    an_api_server_restarts();

    // Its own Pods can be created too.
    scale_webhook(2);
    kubectl("-n etcd-guard rollout status deployment/etcd-guard --timeout 120s").run().succeeds();
}

fn an_api_server_restarts() {
    let ready_container = || {
        let read = "-n kube-system get pod kube-apiserver-cp3 -o jsonpath={.status.containerStatuses[?(@.ready==true)].containerID}";
        kubectl(read).run().stdout.strip_prefix("containerd://").map(str::to_owned)
    };
    let old = eventually("the API server is ready", ready_container);
    script(&format!("exec cp3 ctr -n k8s.io tasks kill --signal SIGKILL {old}")).run().succeeds();
    eventually("it is ready again", || ready_container().filter(|new| *new != old));
}

fn uninstalling_leaves_no_configuration(lab: &Lab) {
    let kinds =
        "validatingwebhookconfigurations,validatingadmissionpolicies,validatingadmissionpolicybindings";
    let configurations = || kubectl("get -o name").arg(kinds).run();
    configurations().succeeds().says("validatingwebhookconfiguration");

    script("outside helm uninstall etcd-guard -n etcd-guard --wait").run().succeeds();
    // A webhook that writes its own configuration could bring it back until its last Pod has ended.
    eventually("the webhook's Pods are gone", || webhook_pods(lab).is_empty());
    assert_eq!(configurations().succeeds().stdout, "");
    lab.kubectl("scale sts/etcd --replicas 1 --dry-run=server").run().succeeds();
}

fn scale_webhook(replicas: u8) {
    kubectl(&format!("-n etcd-guard scale deployment/etcd-guard --replicas {replicas}")).run();
}

fn webhook_pods(lab: &Lab) -> Vec<String> {
    let pods = list::<Pod>(&Api::namespaced(lab.client.clone(), "etcd-guard"), "pod-template-hash");
    pods.iter().map(ResourceExt::name_any).collect()
}
