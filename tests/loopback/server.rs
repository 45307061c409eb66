//! The webhook as a service: what it reports, and how it fails.

use std::time::Duration;

use etcd_guard_tests::loopback::{Authority, EtcdSet, Identity, Layout, Sandbox};
use etcd_guard_tests::wait::{eventually, throughout};
use serde_json::json;

use crate::support::*;

fn with_own_guard() -> EtcdSet {
    Layout::new(Sandbox::guarded_with(&[]), "etcd", 3).start()
}

/// The sum of the first replica's counters whose line holds all of `words`.
fn counted(sandbox: &Sandbox, words: &[&str]) -> f64 {
    let metrics = sandbox.guard().replicas[0].admin.send("GET", "/metrics", "").text;
    let lines = metrics.lines().filter(|line| line.contains("_total") && !line.starts_with('#'));
    let lines = lines.filter(|line| words.iter().all(|word| line.contains(word)));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}

#[track_caller]
fn wait_for_event(sandbox: &Sandbox, text: &str) {
    eventually(&format!("an Event says {text:?}"), || {
        let events = sandbox.get("events?fieldSelector=involvedObject.name%3Detcd").to_string();
        if events.contains(text) { Ok(()) } else { Err(events) }
    });
}

#[test]
fn denials_and_overrides_show_in_the_metrics_and_as_events() {
    let etcd = with_own_guard();

    etcd.kubectl("scale sts/etcd --replicas 1").denied_with(ONE_OF_THREE);
    assert_eq!(counted(&etcd, &["statefulsets", "denied"]), 1.0);
    wait_for_event(&etcd, ONE_OF_THREE);

    assert_eq!(counted(&etcd, &["blind"]), 0.0);
    etcd.hide();
    etcd.kubectl("scale sts/etcd --replicas 1").denied_with(BLIND);
    assert_eq!(counted(&etcd, &["blind"]), 1.0);

    etcd.plugin("allow sts/etcd").succeeds();
    etcd.kubectl("scale sts/etcd --replicas 1").succeeds();
    assert!(counted(&etcd, &["overrid"]) >= 1.0);
    wait_for_event(&etcd, "verrid");

    assert_eq!(counted(&etcd, &[&etcd.namespace]), 0.0, "labels must be bounded");
}

#[test]
fn deleting_an_unrelated_pod_never_calls_the_webhook() {
    let sandbox = Sandbox::guarded_with(&[]);
    sandbox.create(idle_set("web", &json!({"name": "web", "image": "loopback.test/web:1"})));
    eventually("its Pods exist", || sandbox.find("pods/web-1"));
    let before = counted(&sandbox, &["pods"]);

    sandbox.kubectl("delete pod web-0 web-1").succeeds();

    assert_eq!(counted(&sandbox, &["pods"]), before);
}

#[test]
fn while_the_webhook_is_down_only_changes_to_etcd_fail() {
    let etcd = with_own_guard();
    etcd.guard().stop();

    for line in
        ["scale sts/etcd --replicas 1", "delete sts/etcd", "delete pod etcd-0", "delete pvc data-etcd-0"]
    {
        etcd.kubectl(line).fails().says("failed calling webhook");
    }
    assert_denied(&etcd.evict(0), 500, "failed calling webhook");
    etcd.kubectl("annotate sts/etcd pod/etcd-0 note=harmless").succeeds();

    etcd.create(idle_set("web", &json!({"name": "web", "image": "loopback.test/web:1"})));
    eventually("its Pods exist", || etcd.find("pods/web-1"));
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "web-0"}});
    assert_admitted(&etcd.api().send("POST", &etcd.path("pods/web-0/eviction"), eviction.to_string()));
    for line in ["delete pod web-1", "scale sts/web --replicas 1", "delete sts/web"] {
        etcd.kubectl(line).succeeds();
    }

    etcd.kubectl(&format!("label namespace {} etcd-guard.io/guard=false", etcd.namespace)).succeeds();
    eventually("the label is the way out", || etcd.kubectl("scale sts/etcd --replicas 1"));
}

/// The API server gives up after 3 s, and then the words would be its own.
#[test]
fn when_every_member_hangs_the_webhook_still_answers_in_time() {
    let etcd = EtcdSet::of(3);
    (0..3).for_each(|ordinal| etcd.freeze(ordinal));
    etcd.kubectl("scale sts/etcd --replicas 1").denied_with(LOSES_QUORUM).says(BLIND);
}

#[test]
fn a_renewed_certificate_is_served_and_a_half_written_one_is_not() {
    let sandbox = Sandbox::guarded_with(&[]);
    let (guard, replica) = (sandbox.guard(), &sandbox.guard().replicas[0]);
    let renewed = Authority::new("renewed");
    let Identity { cert, key } = renewed.server(std::slice::from_ref(&replica.host));

    replica
        .serve_with(&sandbox.level, &Identity { cert: cert[..cert.len() / 2].to_owned(), key: key.clone() });
    throughout(Duration::from_secs(3), "the old one is served", || replica.is_signed_by(&guard.authority));

    replica.serve_with(&sandbox.level, &Identity { cert, key });
    eventually("the new one is served", || replica.is_signed_by(&renewed));
}

#[test]
fn a_malformed_review_never_passes() {
    let sandbox = Sandbox::guarded();
    let replica = &sandbox.guard().replicas[0];
    let review =
        |request| json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});

    let answer =
        replica.reviews.send("POST", "/validate", review(json!({"uid": "u-1", "kind": 7})).to_string());
    let response = &answer.json()["response"];
    assert_eq!((&response["uid"], &response["allowed"]), (&json!("u-1"), &json!(false)));

    for body in [String::new(), "{".to_owned(), "[]".to_owned(), review(json!(null)).to_string()] {
        let answer = replica.reviews.send("POST", "/validate", body);
        let is_refusal = answer.code >= 400 || answer.json()["response"]["allowed"] == false;
        assert!(is_refusal, "{answer:?}");
    }
    assert!(replica.admin.send("GET", "/livez", "").ok());
}
