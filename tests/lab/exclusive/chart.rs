//! The webhook's own life: upgraded to the packaged chart and image, down and uninstalled.

use std::thread::panicking;

use etcd_guard_tests::api::name_of;
use etcd_guard_tests::cleanup::Finally;
use etcd_guard_tests::lab::{Etcd, Lab, install_guard, kubectl, released, script};
use etcd_guard_tests::metrics::decisions;
use etcd_guard_tests::prelude::*;
use serde_json::{Value, json};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const IMAGE: &str = "lab.test/etcd-guard-release";

#[test]
fn upgrading_stopping_and_uninstalling_the_webhook_harm_nothing() {
    let lab = Lab::exclusive("chart");
    let etcd = Etcd::start(&lab);
    let _reinstall = Finally(|| {
        scale_webhook(2);
        let installed = install_guard("").run();
        assert!(installed.ok() || panicking(), "{installed:?}");
    });

    an_upgrade_to_the_packaged_chart_fails_no_request(&lab);
    a_denial_shows_in_the_metrics_and_as_an_event(&etcd);
    without_the_webhook_only_etcd_is_held(&etcd);
    uninstalling_leaves_no_configuration(&lab);
}

fn an_upgrade_to_the_packaged_chart_fails_no_request(lab: &Lab) {
    script("load").arg(released("image.tar")).run().succeeds();
    let image = format!("{IMAGE}:{VERSION}");
    let is_released = |pod: &Value| pod["spec"]["containers"][0]["image"] == image;
    assert!(!lab.webhook_pods().iter().any(is_released), "there is nothing to upgrade");

    let mut upgrade = script("outside helm upgrade etcd-guard")
        .arg(released(&format!("dist/etcd-guard-{VERSION}.tgz")))
        .line(&format!("-n etcd-guard --reset-values --set image.repository={IMAGE} --wait --timeout 3m"))
        .spawn();
    let mut requests = 0;
    eventually("the old webhook Pods are gone", || {
        // The reason shows that the webhook answered: a failed call is refused, or admitted, without it.
        // Each is sent only once.
        for _ in 0..3 {
            lab.kubectl_command("scale sts/etcd --replicas 1 --dry-run=server")
                .run()
                .denied_with(ONE_OF_THREE);
            requests += 1;
        }
        upgrade.has_ended() && (!upgrade.output().ok() || lab.webhook_pods().iter().all(is_released))
    });
    upgrade.wait().succeeds();
    assert!(requests > 3, "no request was made during the upgrade");
}

fn a_denial_shows_in_the_metrics_and_as_an_event(etcd: &Etcd) {
    let denied_scales = |pod: &Value| {
        let path = format!("/api/v1/namespaces/etcd-guard/pods/{}:8080/proxy/metrics", name_of(pod));
        decisions(&kubectl("get --raw").arg(path).run_until_ok().stdout, "statefulsets/scale", "denied")
    };
    let denials = || etcd.webhook_pods().iter().map(denied_scales).sum::<u64>();
    let before = denials();

    etcd.kubectl("scale sts/etcd --replicas 1").denied_with(ONE_OF_THREE).never_says(BLIND);

    assert_eq!(etcd.replicas(), 3);
    eventually("the denial is counted", || denials() > before);
    let events =
        "get events --field-selector source=etcd-guard,reason=Denied -o jsonpath={.items[*].message}";
    eventually("the denial has an Event", || etcd.kubectl(events).contains(ONE_OF_THREE));
}

fn without_the_webhook_only_etcd_is_held(etcd: &Etcd) {
    let lab = etcd.lab;
    scale_webhook(0);
    eventually("the webhook's Pods are gone", || lab.webhook_pods().is_empty());

    let before = etcd.snapshot();
    for change in
        ["scale sts/etcd --replicas 1", r#"patch sts/etcd -p {"spec":{"replicas":1}}"#, "delete pod etcd-0"]
    {
        lab.kubectl(change).fails().says("failed calling webhook");
    }
    assert_eq!(etcd.snapshot(), before);

    lab.create(idle_set("web", &json!({"name": "web", "image": "lab.test/pause:1"})));
    lab.kubectl("rollout status sts/web --timeout 120s").succeeds();
    lab.evict_pod("web-0", &json!({})).assert_admitted();
    lab.kubectl("delete pod web-1 --wait=false").succeeds();
    lab.kubectl("scale sts/web --replicas 0").succeeds();
    lab.kubectl("delete sts/web").succeeds();

    an_api_server_restarts();

    // Its own Pods can be created too.
    scale_webhook(2);
    kubectl("-n etcd-guard rollout status deployment/etcd-guard --timeout 120s").run().succeeds();
}

/// The only one, so that everything depends on its return.
fn an_api_server_restarts() {
    let ready_container = || {
        let read = "-n kube-system get pod kube-apiserver-cp1 -o jsonpath={.status.containerStatuses[?(@.ready==true)].containerID}";
        kubectl(read).run().stdout.strip_prefix("containerd://").map(str::to_owned)
    };
    let old = eventually("the API server is ready", ready_container);
    script(&format!("exec cp1 ctr -n k8s.io tasks kill --signal SIGKILL {old}")).run().succeeds();
    eventually("it is ready again", || ready_container().filter(|new| *new != old));
}

fn uninstalling_leaves_no_configuration(lab: &Lab) {
    let kinds =
        "validatingwebhookconfigurations,validatingadmissionpolicies,validatingadmissionpolicybindings";
    let configurations = || kubectl("get -o name").arg(kinds).run();
    configurations().succeeds().says("validatingwebhookconfiguration");

    script("outside helm uninstall etcd-guard -n etcd-guard --wait").run().succeeds();
    // A webhook that writes its own configuration could bring it back until its last Pod has ended.
    eventually("the webhook's Pods are gone", || lab.webhook_pods().is_empty());
    assert_eq!(configurations().succeeds().stdout, "");
    lab.kubectl("scale sts/etcd --replicas 1 --dry-run=server").succeeds();
}

fn scale_webhook(replicas: u8) {
    kubectl(&format!("-n etcd-guard scale deployment/etcd-guard --replicas {replicas}")).run();
}
