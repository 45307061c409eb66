//! The webhook as a service: what it reports, and how it fails.

use std::time::Duration;

use etcd_guard_tests::loopback::{Authority, EtcdSet, Identity, Layout, Sandbox};
use etcd_guard_tests::metrics::sum;
use etcd_guard_tests::prelude::*;
use etcd_guard_tests::wait::throughout;
use serde_json::json;

fn with_own_guard() -> EtcdSet {
    Layout::new(Sandbox::guarded_with(&[]), "etcd", 3).start()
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

    let replica = &etcd.guard().replicas[0];
    let blind = || sum(&replica.metrics(), "etcd_guard_blind_decisions_total");

    etcd.kubectl("scale sts/etcd --replicas 1").denied_with(ONE_OF_THREE);
    assert_eq!(replica.decisions("statefulsets/scale", "denied"), 1);
    wait_for_event(&etcd, ONE_OF_THREE);

    assert_eq!(blind(), 0);
    etcd.hide();
    etcd.kubectl("scale sts/etcd --replicas 1").denied_with(ONE_OF_THREE).says(BLIND);
    assert_eq!(blind(), 1);

    etcd.plugin("allow sts/etcd").succeeds();
    etcd.kubectl("scale sts/etcd --replicas 1").succeeds();
    assert_eq!(replica.decisions("statefulsets/scale", "overridden"), 1);
    wait_for_event(&etcd, "by an override");

    assert!(!replica.metrics().contains(&etcd.namespace), "labels must be bounded");
}

#[test]
fn deleting_an_unrelated_pod_never_calls_the_webhook() {
    let sandbox = Sandbox::guarded_with(&[]);
    let reviews = || sandbox.guard().replicas[0].decisions("pods", "");
    for (name, image) in [("web", "loopback.test/web:1"), ("store", "loopback.test/etcd:idle")] {
        sandbox.create(idle_set(name, &json!({"name": name, "image": image})));
        eventually("its Pods exist", || {
            [0, 1].iter().all(|n| sandbox.find(&format!("pods/{name}-{n}")).is_some())
        });
    }

    sandbox.kubectl("delete pod web-0 web-1 --wait=false").succeeds();
    assert_eq!(reviews(), 0);

    sandbox.dry_run("delete pod store-0").denied_with(ONE_OF_TWO);
    assert_eq!(reviews(), 1, "an etcd's Pod must be counted, or the 0 shows nothing");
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
    etcd.evict(0).assert_denied(500, "failed calling webhook");
    etcd.kubectl("annotate sts/etcd pod/etcd-0 note=harmless").succeeds();

    etcd.create(idle_set("web", &json!({"name": "web", "image": "loopback.test/web:1"})));
    eventually("its Pods exist", || etcd.find("pods/web-1"));
    etcd.evict_pod("web-0", &json!({})).assert_admitted();
    for line in ["delete pod web-1 --wait=false", "scale sts/web --replicas 1", "delete sts/web"] {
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
    etcd.kubectl("scale sts/etcd --replicas 1").denied_with(ONE_OF_THREE).says(BLIND);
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
        answer.assert_denied(400, "cannot read this AdmissionReview");
        assert!(answer.text.contains(r#""allowed":false"#), "{answer:?}");
    }
    assert!(replica.admin.send("GET", "/livez", "").ok());
}
