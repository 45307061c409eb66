//! Requests that stop a member: deletes, evictions and edits of its Pod, and the rollouts that send them.

use etcd_guard_tests::loopback::{Authority, EtcdSet, Layout, Sandbox};
use etcd_guard_tests::prelude::*;
use serde_json::json;

#[test]
fn with_one_member_frozen_every_way_to_stop_another_is_denied() {
    let etcd = EtcdSet::of(3);
    etcd.ctl.make_leader(0);
    etcd.freeze(2);

    for line in [
        "delete pod etcd-1",
        "delete pod etcd-1 --force --grace-period 0",
        "set image pod/etcd-1 etcd=loopback.test/etcd:3.6",
        r#"patch pod etcd-1 -p {"spec":{"activeDeadlineSeconds":1}}"#,
        "label pod etcd-1 app-",
    ] {
        etcd.kubectl(line).denied_with(ONE_OF_THREE).never_says(BLIND);
    }
    verdict(|| etcd.evict(1)).assert_denied(429, ONE_OF_THREE);
    verdict(|| etcd.api().send("DELETE", &etcd.path("pods"), "")).assert_denied(403, ONE_OF_THREE);

    etcd.kubectl("delete pod etcd-2").succeeds();
    etcd.wait_until_whole();
}

#[test]
fn deleting_all_pods_lets_only_a_minority_go() {
    for (size, minority) in [(3, 1), (5, 2)] {
        let etcd = EtcdSet::of(size);
        // kubectl begins with Pod 0. An election would deny the rest for another reason.
        etcd.ctl.make_leader(size - 1);
        (0..size).for_each(|ordinal| etcd.hold(ordinal));

        let deletes = etcd.kubectl("delete pod --all --wait=false");

        deletes.denied_with(LOSES_QUORUM);
        assert_eq!(deletes.stdout.lines().count(), minority, "{deletes:?}");
        etcd.ctl.takes_writes();
    }
}

#[test]
fn a_dry_run_reserves_nothing() {
    let etcd = EtcdSet::of(3);
    etcd.dry_run("delete pod etcd-0").succeeds();
    verdict(|| etcd.evict_dry_run(1)).assert_admitted();
    verdict(|| etcd.delete_pod(2)).assert_admitted();
}

#[test]
fn a_rollout_of_a_healthy_etcd_finishes_by_itself() {
    let etcd = EtcdSet::of(3);
    let before = etcd.incarnations(0..3);
    etcd.ctl.run("put kept yes");

    etcd.kubectl("rollout restart sts/etcd").succeeds().never_says("Warning");
    etcd.kubectl("rollout status sts/etcd --timeout 100s").succeeds();

    assert!(etcd.incarnations(0..3).iter().all(|now| !before.contains(now)));
    etcd.ctl.run("get kept").says("yes");
}

#[test]
fn a_drain_waits_until_the_other_members_are_healthy() {
    let etcd = EtcdSet::of(3);
    etcd.crash_minority(&[2]);

    let mut drain = etcd.kubectl_command(&format!("drain {}", etcd.node(0))).spawn();
    drain.wait_until_it_says(ONE_OF_THREE);
    etcd.revive(2);

    drain.wait().succeeds().says("evicted");
}

#[test]
fn a_rollout_that_starts_while_pod_0_is_down_stalls_until_that_is_fixed() {
    let etcd = EtcdSet::of(3);
    etcd.crash_minority(&[0]);

    etcd.kubectl("rollout restart sts/etcd").warns("rollout will stall");
    etcd.kubectl("delete pod etcd-2").denied_with(ONE_OF_THREE);
    etcd.kubectl("delete pod etcd-0").succeeds();

    etcd.revive(0);
    etcd.kubectl("rollout status sts/etcd --timeout 100s").succeeds();
}

#[test]
fn after_a_bad_rollout_lost_quorum_the_repair_passes_and_further_harm_does_not() {
    let etcd = EtcdSet::of(3);
    etcd.ctl.run("put kept yes");
    let is_stuck = |ordinal| etcd.pod(ordinal).to_string().contains("ImagePullBackOff");
    etcd.behind_the_guards_back(|| {
        etcd.kubectl("set image sts/etcd etcd=loopback.test/etcd:broken").succeeds();
        eventually("the rollout is stuck", || is_stuck(2));
        etcd.kubectl("delete pod etcd-1").succeeds();
        eventually("a second member is stuck", || is_stuck(1));
    });

    etcd.dry_run("delete pod etcd-0").succeeds();
    etcd.kubectl("scale sts/etcd --replicas 1").denied_with("would lose quorum: 0 of 3 voters would remain");

    // The controller replaces Pod 2 by itself, and it must not be healthy again by the time of our delete.
    etcd.hold(2);
    etcd.kubectl("set image sts/etcd etcd=loopback.test/etcd:3.5").succeeds();
    etcd.kubectl("delete pod etcd-1 etcd-2 --ignore-not-found").succeeds();
    etcd.revive(2);
    etcd.wait_until_whole();
    etcd.ctl.run("get kept").says("yes");
}

#[test]
fn with_two_of_five_dead_only_the_dead_may_be_stopped() {
    let etcd = EtcdSet::of(5);
    etcd.crash_minority(&[3, 4]);
    etcd.kubectl("delete pod etcd-0").denied_with("2 of 5 voters would remain, and 3 are needed.");
    etcd.kubectl("delete pod etcd-3 etcd-4").succeeds();
}

#[test]
fn neither_of_two_members_may_restart_and_the_denial_says_to_grow() {
    let etcd = EtcdSet::of(2);
    for pod in pod_names(2) {
        let denial = etcd.kubectl(&format!("delete pod {pod}"));
        denial.denied_with("1 of 2 voters would remain, and 2 are needed.").says("--replicas 3");
    }
}

#[test]
fn a_sole_member_with_a_pvc_restarts_with_a_warning() {
    let etcd = EtcdSet::of(1);
    etcd.ctl.run("put kept yes");
    etcd.kubectl("delete pod etcd-0").warns(SOLE_RESTART);
    etcd.wait_until_whole();
    etcd.ctl.run("get kept").says("yes");
}

#[test]
fn a_sole_member_on_an_empty_dir_may_not_be_deleted() {
    let etcd = Layout::of(1).on_empty_dir().start();
    etcd.kubectl("delete pod etcd-0").denied_with(LAST_COPY);
    verdict(|| etcd.evict(0)).assert_denied(429, LAST_COPY);
    Status::of(&etcd, 0).finding("ephemeral-storage");

    etcd.crash(0);
    etcd.kubectl("delete pod etcd-0").denied_with(LAST_COPY);
}

#[test]
fn terminating_and_failed_pods_can_always_be_deleted() {
    let etcd = EtcdSet::of(3);
    etcd.stop_kubelet(0);
    etcd.kubectl("delete pod etcd-0 --wait=false").succeeds();
    etcd.crash_minority(&[1]);

    etcd.kubectl("delete pod etcd-0 --force --grace-period 0").succeeds();

    etcd.stop_kubelet(2);
    let failed = etcd.api().update(&etcd.pod(2), &json!({"status": {"phase": "Failed"}}));
    eventually("the controller replaces it", || etcd.pod(2)["metadata"]["uid"] != failed["metadata"]["uid"]);
}

#[test]
fn an_eviction_that_the_budget_refuses_holds_up_no_other_member() {
    let etcd = EtcdSet::of(3);
    etcd.create(json!({
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "etcd"},
        "spec": {"minAvailable": 3, "selector": {"matchLabels": {"app": "etcd"}}},
    }));
    eventually("the budget is counted", || {
        etcd.get("poddisruptionbudgets/etcd")["status"]["currentHealthy"] == 3
    });

    verdict(|| etcd.evict(0)).assert_denied(429, "PodDisruptionBudget");
    verdict(|| etcd.delete_pod(1)).assert_admitted();
}

#[test]
fn the_service_through_which_peers_find_each_other_may_not_be_deleted() {
    let etcd = EtcdSet::of(3);
    etcd.dry_run("delete service etcd").succeeds();

    // Names do not resolve here, so each member keeps its address as a second URL.
    for member in etcd.ctl.members().iter() {
        let name = format!("http://{}.etcd.{}.svc.cluster.local:2380", member.name, etcd.namespace);
        etcd.ctl.run(&format!(
            "member update {} --peer-urls {name},{}",
            member.hex_id(),
            member.peer_urls[0]
        ));
    }
    etcd.ctl.wait_until_healthy(0..3);

    etcd.kubectl("delete service etcd").denied_with("finds its peers through Service etcd");
    etcd.kubectl("create service clusterip etcd-client --tcp 2379").succeeds();
    etcd.kubectl("delete service etcd-client").succeeds();
}

#[test]
fn members_stay_guarded_when_the_template_is_edited_to_run_something_else() {
    let etcd = EtcdSet::of(3);
    let debugging = serde_json::json!([
        {"op": "replace", "path": "/spec/updateStrategy", "value": {"type": "OnDelete"}},
        {"op": "replace", "path": "/spec/template/spec/containers/0/command", "value": ["sleep", "infinity"]},
    ]);
    etcd.kubectl_command("patch sts/etcd --type json -p").arg(debugging.to_string()).run().succeeds();
    etcd.crash_minority(&[0]);

    etcd.kubectl("delete pod etcd-1").denied_with(ONE_OF_THREE);
    etcd.kubectl("delete sts/etcd").denied_with(LAST_MEMBER);
}

#[test]
fn since_1_33_a_resize_is_a_stop_if_it_restarts_the_container() {
    let etcd = Layout::of(2)
        .edit_container(|etcd| {
            etcd["resources"] = json!({"requests": {"cpu": "10m", "memory": "64Mi"}});
            etcd["resizePolicy"] = json!([{"resourceName": "memory", "restartPolicy": "RestartContainer"}]);
        })
        .start();
    let resize = |requests| {
        let patch = json!({"spec": {"containers": [{"name": "etcd", "resources": {"requests": requests}}]}});
        etcd.dry_run(&format!("patch pod etcd-0 --subresource resize -p {patch}"))
    };
    resize(json!({"memory": "96Mi"})).denied_with(ONE_OF_TWO);
    resize(json!({"cpu": "20m"})).succeeds();
}

#[test]
fn deleting_a_node_stops_its_members_unless_it_is_dead() {
    let etcd = EtcdSet::of(3);
    let delete = |ordinal| etcd.dry_run(&format!("delete node {}", etcd.node(ordinal)));
    delete(0).succeeds();

    etcd.crash_minority(&[2]);
    delete(0).denied_with(ONE_OF_THREE);
    delete(2).succeeds();

    etcd.freeze(0);
    etcd.api().update(
        &etcd.add_node(0),
        &json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}),
    );
    delete(0).succeeds();
}

/// With no readiness probe, a Pod is Ready whatever its member does.
#[test]
fn a_blind_webhook_asks_the_metrics_port() {
    let authority = Authority::new("etcd");
    let layout = Layout::new(Sandbox::guarded_with(&["--no-secrets"]), "etcd", 3);
    let server = authority.server(&["localhost".to_owned()]);
    let etcd = layout
        .mutual_tls(&authority, &server, json!({}))
        .edit_container(|etcd| etcd["readinessProbe"] = json!(null))
        .start();
    etcd.dry_run("delete pod etcd-0").warns(BLIND);

    etcd.freeze(1);
    etcd.freeze(2);
    eventually("the one that answers is not counted on", || {
        etcd.dry_run("delete pod etcd-1").contains("etcd-0 is not known to be healthy")
    });
}
