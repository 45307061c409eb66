//! Blind, strict and warn, the override, and opting in and out.

use etcd_guard_tests::loopback::{Authority, EtcdSet, Layout, Sandbox};
use etcd_guard_tests::prelude::*;
use serde_json::{Value, json};

const SHRINK: &str = "scale sts/etcd --replicas 1";

fn allowed_until(etcd: &EtcdSet) -> Value {
    etcd.get("statefulsets/etcd")["metadata"]["annotations"]["etcd-guard.io/allow-until"].take()
}

#[test]
fn members_hidden_from_the_webhook_are_judged_blind_and_not_as_lost_quorum() {
    let etcd = EtcdSet::of(3);
    etcd.hide();
    etcd.hold(0);

    etcd.kubectl(SHRINK).denied_with(ONE_OF_THREE).says(BLIND);
    etcd.kubectl("delete pod etcd-0").succeeds();
    etcd.kubectl("delete pod etcd-1").denied_with(ONE_OF_THREE).says(BLIND);
}

#[test]
fn without_secrets_a_tls_etcd_is_judged_blind() {
    let authority = Authority::new("etcd");
    let layout = Layout::new(Sandbox::guarded_with(&["--no-secrets"]), "etcd", 3);
    let etcd = layout.mutual_tls(&authority, &authority.peer(&["localhost".into()]), json!({})).start();

    etcd.kubectl(SHRINK).denied_with(ONE_OF_THREE).says(BLIND);
    etcd.dry_run("delete pod etcd-0").succeeds();
}

#[test]
fn strict_denies_what_is_otherwise_a_warning() {
    let five = Layout::new(Sandbox::guarded_with(&["--strict"]), "etcd", 5).start();
    five.kubectl("scale sts/etcd --replicas 3").denied_with("would keep listing 2 members that are gone");
    five.kubectl(&format!("delete namespace {}", five.namespace)).denied_with("is running in this namespace");
    five.dry_run("delete pod etcd-0").succeeds();
    drop(five);

    let one = Layout::new(Sandbox::guarded_with(&["--strict"]), "etcd", 1).start();
    one.kubectl("delete pod etcd-0").denied_with(SOLE_RESTART);
}

#[test]
fn warn_mode_admits_and_says_what_it_would_have_denied() {
    let etcd = Layout::new(Sandbox::guarded_with(&["--mode", "warn"]), "etcd", 3).start();
    etcd.kubectl(SHRINK).warns(LOSES_QUORUM);
    eventually("the Pods are gone", || etcd.pod(1).is_null() && etcd.pod(2).is_null());
}

#[test]
fn an_override_admits_everything_until_it_is_withdrawn() {
    let etcd = EtcdSet::of(2);
    let harms = [
        (SHRINK, ONE_OF_TWO),
        ("delete sts/etcd", LAST_MEMBER),
        ("delete pod etcd-0", ONE_OF_TWO),
        ("delete pvc data-etcd-0", "would keep too few copies of its data: 1 of 2"),
    ];

    etcd.plugin("allow sts/etcd").succeeds();
    harms.iter().for_each(|(harm, _)| _ = etcd.dry_run(harm).warns("by an override"));
    verdict(|| etcd.evict_dry_run(0)).assert_admitted();
    Status::of(&etcd, 0).finding("override-active");

    etcd.plugin("allow sts/etcd --for 0").succeeds();
    assert_eq!(allowed_until(&etcd), Value::Null);
    harms.iter().for_each(|(harm, reason)| _ = etcd.dry_run(harm).denied_with(reason));
}

#[test]
fn an_override_ends_on_time_repair_clears_it_away_and_one_that_is_no_time_overrides_nothing() {
    let etcd = EtcdSet::of(3);
    etcd.plugin("allow sts/etcd --for 2s").succeeds();

    eventually("the time is up", || etcd.dry_run(SHRINK).contains(ONE_OF_THREE));
    etcd.kubectl("delete sts/etcd").denied_with(LAST_MEMBER);

    Status::of(&etcd, 0).finding("override-expired");
    etcd.plugin("repair --yes").succeeds();
    assert_eq!(allowed_until(&etcd), Value::Null);

    etcd.kubectl("annotate sts/etcd etcd-guard.io/allow-until=forever").succeeds();
    etcd.kubectl("delete sts/etcd").denied_with(LAST_MEMBER);
}

#[test]
fn a_label_opts_out_a_statefulset_or_a_namespace() {
    let etcd = EtcdSet::of(2);
    for object in ["sts/etcd".to_owned(), format!("namespace/{}", etcd.namespace)] {
        etcd.kubectl(&format!("label {object} etcd-guard.io/guard=false")).succeeds();
        for harm in [SHRINK, "delete sts/etcd", "delete pod etcd-0"] {
            eventually("it passes", || etcd.dry_run(harm));
        }
        etcd.kubectl(&format!("label {object} etcd-guard.io/guard-")).succeeds();
        eventually("it is guarded again", || etcd.dry_run(SHRINK).contains(LOSES_QUORUM));
    }
}

#[test]
fn a_label_opts_in_an_etcd_that_detection_misses() {
    let etcd = Layout::new(Sandbox::guarded(), "store", 3)
        .launched_by(&["/start"])
        .edit_container(|container| container["name"] = "main".into())
        .labelled(&json!({"app": "store", "etcd-guard.io/guard": "true"}))
        .start();
    etcd.kubectl("scale sts/store --replicas 1").denied_with(ONE_OF_THREE);
    etcd.kubectl("delete sts/store").denied_with(LAST_MEMBER);
}

#[test]
fn a_blind_guard_remembers_the_members_that_it_let_be_dropped() {
    let etcd = EtcdSet::of(5);
    etcd.hide();
    etcd.kubectl("delete lease --all").succeeds();
    etcd.kubectl("scale sts/etcd --replicas 3").warns("would keep listing 2 members that are gone");
    eventually("the Pods are gone", || etcd.pod(3).is_null() && etcd.pod(4).is_null());

    etcd.kubectl("delete pod etcd-0").denied_with("2 of 5 voters would remain").says(BLIND);
}
