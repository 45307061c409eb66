//! Where a denial would leave someone waiting for good.

use etcd_guard_tests::loopback::{Authority, EtcdSet, Layout, Sandbox, owned_by};
use etcd_guard_tests::prelude::*;
use serde_json::{Value, json};

/// The peers' address is closed to them, as behind a wrong NetworkPolicy.
fn cut_apart(etcd: &EtcdSet) {
    let listener = "--listen-peer-urls=http://0.0.0.0:2390";
    let edit =
        json!([{"op": "add", "path": "/spec/template/spec/containers/0/command/-", "value": listener}]);
    etcd.behind_the_guards_back(|| {
        etcd.kubectl(&format!("patch sts/etcd --type json -p {edit}")).succeeds();
        etcd.kubectl("delete pod --all").succeeds();
    });
    eventually("all run and none is Ready", || {
        (0..3).map(|it| etcd.container_status(it)).all(|it| it["started"] == true && it["ready"] == false)
    });
}

#[test]
fn with_no_quorum_stuck_pods_may_go_at_once_and_their_volumes_may_not() {
    for is_blind in [false, true] {
        let layout = Layout::of(3).edit(|set| set["spec"]["updateStrategy"] = json!({"type": "OnDelete"}));
        let etcd = layout.start();
        etcd.ctl.run("put kept yes");
        etcd.dry_run("scale sts/etcd --replicas 1").denied_with(ONE_OF_THREE);
        cut_apart(&etcd);
        if is_blind {
            etcd.hide();
        }

        etcd.kubectl("delete pvc data-etcd-0 --wait=false").denied_with("its data");
        etcd.kubectl("delete pod --all --wait=false").succeeds();
    }
}

fn taint(etcd: &EtcdSet, ordinal: u8, key: &str) {
    let taints = json!([{"key": key, "effect": "NoExecute", "timeAdded": "2020-01-01T00:00:00Z"}]);
    etcd.api().update(&etcd.add_node(ordinal), &json!({"spec": {"taints": taints}}));
}

#[test]
fn the_pod_on_a_node_that_is_out_of_service_may_go_and_status_names_one_left_by_another_taint() {
    let etcd = EtcdSet::of(3);
    etcd.ctl.make_leader(0);
    etcd.crash_minority(&[2]);
    taint(&etcd, 1, "maintenance");
    etcd.dry_run("delete pod etcd-1").denied_with(ONE_OF_THREE);
    assert!(Status::of(&etcd, 4).finding("pod-left-on-node").message.contains("once the others are healthy"));

    etcd.revive(2);
    etcd.wait_until_whole();
    etcd.paste(Status::once_it_finds(&etcd, "pod-left-on-node", 0).finding("pod-left-on-node").commands())
        .succeeds();
    etcd.wait_until_whole();

    for ordinal in 1..3 {
        etcd.stop_kubelet(ordinal);
        etcd.freeze(ordinal);
    }
    etcd.dry_run("delete pod etcd-1").denied_with(LOSES_QUORUM);
    taint(&etcd, 1, "node.kubernetes.io/out-of-service");
    etcd.dry_run("delete pod etcd-1").succeeds();
}

#[test]
fn a_pod_that_only_looks_like_a_statefulsets_may_be_evicted() {
    let sandbox = Sandbox::guarded();
    let syncer =
        sandbox.create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "syncer"}}));
    for name in pod_names(2) {
        sandbox.create(json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "labels": {"statefulset.kubernetes.io/pod-name": name}, "ownerReferences": owned_by(&syncer)},
            "spec": {"containers": [{"name": "etcd", "image": "loopback.test/etcd:idle"}]},
        }));
    }
    for name in pod_names(2) {
        eventually("it runs", || sandbox.get(&format!("pods/{name}"))["status"]["phase"] == "Running");
        verdict(|| sandbox.evict_pod(&name, &json!({}))).assert_admitted();
    }
}

#[test]
fn an_install_that_never_formed_may_be_deleted_if_its_volume_is_new() {
    // A volume counts as new only if its Pod followed within a second, which a busy controller can miss.
    let (sandbox, claim) = eventually("a Pod is as old as its PVC", || {
        let Layout { sandbox, mut set, .. } = Layout::of(3);
        set["spec"]["podManagementPolicy"] = "OrderedReady".into();
        sandbox.create(set);
        let is_running = |pod: &Value| pod["status"]["containerStatuses"][0]["started"] == true;
        let pod = eventually("the first Pod runs", || sandbox.find("pods/etcd-0").filter(is_running));
        let claim = sandbox.get("persistentvolumeclaims/data-etcd-0");
        (pod["metadata"]["creationTimestamp"] == claim["metadata"]["creationTimestamp"])
            .then_some((sandbox, claim))
    });
    sandbox.kubectl("delete sts/etcd").denied_with(LAST_MEMBER);

    let provisioned = json!({
        "metadata": {"annotations": {"volume.kubernetes.io/storage-provisioner": "loopback.test/disk"}},
        "spec": {"volumeName": format!("pvc-{}", claim["metadata"]["uid"].as_str().unwrap())},
    });
    sandbox.api().update(&claim, &provisioned);
    sandbox.kubectl("delete sts/etcd").succeeds();
}

#[test]
fn a_quota_that_allows_no_lease_is_named_beforehand_and_in_the_denial() {
    let sandbox = Sandbox::guarded();
    let none = json!({"count/leases.coordination.k8s.io": "0"});
    let status = json!({"hard": none, "used": none});
    sandbox.create(json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "tight"}, "spec": {"hard": none}, "status": status}));
    let etcd = Layout::new(sandbox, "etcd", 3).start();

    assert!(Status::of(&etcd, 0).finding("no-room-for-ledger").message.contains("tight"));
    etcd.kubectl("delete pod etcd-0").denied_with("ResourceQuota tight allows no Lease");

    etcd.kubectl("delete resourcequota tight").succeeds();
    eventually("it may go", || etcd.delete_pod(0).ok());
}

#[test]
fn a_sole_member_on_a_host_path_restarts_if_its_selector_matches_one_node() {
    let layout = Layout::of(1).on_empty_dir();
    let label = layout.sandbox.namespace.clone();
    let etcd = layout
        .edit(|set| {
            let pod = &mut set["spec"]["template"]["spec"];
            pod["volumes"] = json!([{"name": "data", "hostPath": {"path": "/var/lib/store"}}]);
            pod["nodeSelector"] = json!({"store": label});
        })
        .start();
    let select = |ordinal| {
        etcd.api().update(&etcd.add_node(ordinal), &json!({"metadata": {"labels": {"store": label}}}))
    };

    select(0);
    etcd.dry_run("delete pod etcd-0").warns(SOLE_RESTART);
    select(1);
    etcd.dry_run("delete pod etcd-0").denied_with(LAST_COPY);
}

#[test]
fn a_drain_that_a_sole_member_on_an_empty_dir_holds_up_is_told_the_way_to_move_it() {
    let etcd = Layout::of(1).on_empty_dir().start();
    let directory = tempfile::tempdir().unwrap();
    verdict(|| etcd.evict(0)).assert_denied(429, "restore this snapshot there");

    let event = etcd.event("Denied", "StatefulSet");
    let save =
        event.split("restore this snapshot there: ").nth(1).unwrap().split(" To override").next().unwrap();
    etcd.paste(&format!("cd {}; {save}", directory.path().display())).succeeds();
    assert!(directory.path().join("etcd.db").exists());
}

#[test]
fn renewed_certificates_are_read_again_within_the_review_that_meets_them() {
    let names = ["localhost".into(), "127.0.0.1".into()];
    let (old, new) = (Authority::new("old"), Authority::new("new"));
    let etcd = Layout::of(3).mutual_tls(&old, &old.peer(&names), json!({})).start();
    etcd.dry_run("scale sts/etcd --replicas 1").denied_with(ONE_OF_THREE).never_says(BLIND);

    let (server, before) = (new.peer(&names), etcd.incarnations(0..3));
    let data = json!({"ca.crt": new.cert(), "server.crt": server.cert, "server.key": server.key});
    etcd.api().update(&etcd.get("secrets/etcd-cert"), &json!({"stringData": data}));
    etcd.behind_the_guards_back(|| _ = etcd.kubectl("delete pod --all").succeeds());
    eventually("all have restarted", || {
        (0..3).all(|it| etcd.container_status(it)["ready"] == true && !before.contains(&etcd.incarnation(it)))
    });

    etcd.dry_run("scale sts/etcd --replicas 1").denied_with(ONE_OF_THREE).never_says(BLIND);
}

fn owned(kind: &str) -> (EtcdSet, Value) {
    let layout = Layout::of(1);
    let metadata = json!({"name": "store", "finalizers": ["loopback.test/controller"]});
    let owner =
        layout.sandbox.create(json!({"apiVersion": "loopback.test/v1", "kind": kind, "metadata": metadata}));
    (layout.edit(|set| set["metadata"]["ownerReferences"] = owned_by(&owner)).start(), owner)
}

#[test]
fn an_owner_that_the_chart_was_told_of_may_tear_down_and_a_denial_shows_on_it() {
    const OPERATOR: &str = "--as system:serviceaccount:stores:operator --as-group system:masters";
    let (etcd, _) = owned("KnownStore");
    etcd.kubectl(&format!("delete sts/etcd {OPERATOR}")).denied_with(LAST_MEMBER);
    assert!(etcd.event("Denied", "KnownStore").contains(LAST_MEMBER));
    assert!(
        etcd.guard().replicas[0]
            .metrics()
            .contains(r#"etcd_guard_denials_total{caller="stores/operator"} 1"#)
    );
    etcd.kubectl("delete knownstore store --wait=false").succeeds();
    etcd.kubectl(&format!("delete sts/etcd {OPERATOR}")).succeeds();

    let (etcd, _) = owned("OtherStore");
    etcd.kubectl("delete otherstore store --wait=false").succeeds();
    etcd.kubectl("delete sts/etcd").denied_with(LAST_MEMBER).says("extraOwners");
}

#[test]
fn a_blind_guard_follows_a_removal_by_the_plugin_and_says_how_to_follow_anothers() {
    for is_ours in [true, false] {
        let etcd = EtcdSet::of(2);
        etcd.plugin("move-leader sts/etcd etcd-0").succeeds();
        etcd.kubectl("delete pod etcd-0").denied_with(ONE_OF_TWO);
        etcd.hide();
        if is_ours {
            etcd.plugin("scale sts/etcd --replicas 1 --yes").succeeds();
        } else {
            etcd.hold(1);
            etcd.ctl.remove(1);
            let denial = etcd.kubectl("scale sts/etcd --replicas 1");
            denial.denied_with(ONE_OF_TWO).says(BLIND).says("also brings the list");
            etcd.paste(&format!("{} --yes", command_after(&denial.stderr, "To shrink it safely:")))
                .succeeds();
        }
        assert_eq!((etcd.replicas(), etcd.ctl.voters()), (1, pod_names(1)));
    }
}
