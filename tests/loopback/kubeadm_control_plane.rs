//! Cluster API's KubeadmControlPlane, whose hook removes a member after its Machine's DELETE.

use etcd_guard_tests::loopback::{ClusterApi, Hosts, Level, Sandbox, owned_by};
use serde_json::json;

use etcd_guard_tests::loopback::cluster_api::{HOOK, Workload};
use etcd_guard_tests::prelude::*;

#[track_caller]
fn assert_machines_go_one_at_a_time(mut workload: Workload) {
    workload.hosts.plugin("list").succeeds().says("cluster/workload");
    Status::from(workload.hosts.plugin("status cluster/workload -o json").succeeds()).counts(3, 3);

    workload.delete_machine(2).succeeds();
    workload.delete_machine(1).denied_with(ONE_OF_TWO).never_says(BLIND);
    workload.finish_deletion(2);

    workload.delete_machine(1).succeeds();
    workload.delete_machine(0).denied_with(NONE_OF_ONE).says("machine-1 is leaving");
    workload.finish_deletion(1);

    workload.delete_machine(0).denied_with(LAST_MEMBER).says("kubectl etcd allow cluster/workload");
    workload.hosts.ctl.takes_writes();
}

#[test]
fn machines_go_one_at_a_time_and_never_the_last() {
    assert_machines_go_one_at_a_time(Workload::kubeadm(3));
}

#[test]
fn v1beta1_works_too_even_if_installed_after_the_webhook_started() {
    let sandbox = Sandbox::on(Level::private());
    sandbox.plugin("list").succeeds();
    sandbox.level.install_crds(ClusterApi::V1beta1);
    assert_machines_go_one_at_a_time(Workload::kubeadm_on(
        Hosts::named(sandbox, 3, Sandbox::node),
        3,
        ClusterApi::V1beta1,
    ));
}

#[test]
fn a_one_node_control_plane_is_replaced_by_way_of_two() {
    let mut workload = Workload::kubeadm(1);
    workload.delete_machine(0).denied_with(LAST_MEMBER);

    workload.hosts.join(1);
    workload.add_machine(1);
    workload.delete_machine(0).succeeds();
    workload.finish_deletion(0);

    workload.hosts.ctl.takes_writes();
}

#[test]
fn the_last_machine_is_kept_even_when_it_is_down() {
    let mut workload = Workload::kubeadm(1);
    workload.hosts.kill(0);
    workload.delete_machine(0).denied_with(LAST_MEMBER);
}

#[test]
fn remediation_may_take_the_dead_machine_but_no_other() {
    let mut workload = Workload::kubeadm(3);
    workload.hosts.kill(2);
    workload.hosts.ctl.wait_until_healthy(0..2);
    workload.delete_machine(0).denied_with(ONE_OF_TWO);

    workload.hosts.kill(1);
    let unhealthy = json!({"type": "EtcdMemberHealthy", "status": "False", "reason": "Dead", "message": "dead", "lastTransitionTime": "2020-01-01T00:00:00Z"});
    (1..3)
        .for_each(|ordinal| workload.edit_machine(ordinal, &json!({"status": {"conditions": [unhealthy]}})));
    workload.delete_machine(0).denied_with("has no quorum");
    workload.delete_machine(2).succeeds();
}

#[test]
fn a_machine_whose_member_is_gone_or_never_joined_may_go() {
    let workload = Workload::kubeadm(2);
    workload.hosts.create(workload.unprovisioned_machine(2));
    workload.hosts.ctl.remove(1);

    workload.delete_machine(2).succeeds();
    workload.delete_machine(1).succeeds();
}

#[test]
fn a_first_machine_that_never_came_up_may_be_remediated() {
    let workload = Workload::kubeadm(0);
    let uninitialized = json!({"status": {"initialization": null}});
    workload.hosts.kubectl("delete secret workload-kubeconfig").succeeds();
    workload.hosts.create(workload.unprovisioned_machine(0));
    workload.hosts.api().update(&workload.owner, &uninitialized);

    workload.delete_machine(0).succeeds();
}

#[test]
fn without_the_hook_a_delete_is_a_stop_that_leaves_the_member_listed() {
    let workload = Workload::kubeadm(3);
    (0..3).for_each(|n| workload.edit_machine(n, &json!({"metadata": {"annotations": {HOOK: null}}})));

    workload.delete_machine(2).warns("stays in the member list");
    workload.delete_machine(1).denied_with(ONE_OF_THREE);
}

#[test]
fn teardown_a_move_and_an_override_take_even_the_last_machine() {
    let moved =
        json!({"metadata": {"annotations": {HOOK: null, "clusterctl.cluster.x-k8s.io/delete-for-move": ""}}});
    let signals: [&dyn Fn(&Workload); 4] = [
        &|workload| {
            _ = workload.hosts.kubectl("delete clusters.cluster.x-k8s.io/workload --wait=false").succeeds()
        },
        &|workload| {
            _ = workload.hosts.kubectl("delete kubeadmcontrolplane/workload-cp --wait=false").succeeds()
        },
        &|workload| workload.edit_machine(0, &moved),
        &|workload| _ = workload.hosts.plugin("allow cluster/workload").succeeds(),
    ];
    for signal in signals {
        let workload = Workload::kubeadm(1);
        workload.delete_machine(0).denied_with(LAST_MEMBER);
        signal(&workload);
        workload.delete_machine(0).succeeds();
    }
}

#[test]
fn workers_and_control_planes_over_an_external_etcd_host_no_member() {
    let workload = Workload::kubeadm(1);
    let mut worker = workload.unprovisioned_machine(5);
    worker["metadata"] =
        json!({"name": "machine-5", "labels": {"cluster.x-k8s.io/cluster-name": "workload"}});
    workload.hosts.create(worker);
    workload.delete_machine(5).succeeds();

    let external = json!({"endpoints": [workload.hosts.ctl.endpoint(0)], "caFile": "a", "certFile": "b", "keyFile": "c"});
    let config = json!({"clusterConfiguration": {"etcd": {"external": external}}});
    workload.hosts.api().update(&workload.owner, &json!({"spec": {"kubeadmConfigSpec": config}}));
    workload.delete_machine(0).succeeds();
}

#[test]
fn members_named_unlike_their_nodes_are_matched_by_address() {
    let workload = Workload::kubeadm_on(Hosts::start(Sandbox::guarded(), 3), 3, ClusterApi::V1beta2);
    Status::of(&workload.hosts, 0).counts(3, 3);

    for (ordinal, name) in
        [(0, "machine-0".to_owned()), (1, workload.hosts.node(1)), (2, "host-2".to_owned())]
    {
        workload.hosts.plugin(&format!("move-leader cluster/workload {name}")).succeeds();
        assert_eq!(workload.hosts.ctl.leader(), ordinal);
    }
    workload.delete_machine(2).succeeds();
    workload.delete_machine(1).denied_with(ONE_OF_TWO).never_says(BLIND);
}

#[test]
fn with_a_bad_secret_the_plugin_names_it_and_the_webhook_goes_blind() {
    let hosts = Hosts::named(Sandbox::guarded_with(&[]), 3, Sandbox::node);
    let workload = Workload::kubeadm_on(hosts, 3, ClusterApi::V1beta2);
    let hosts = &workload.hosts;
    workload.delete_machine(2).succeeds();
    let marker = format!("{}.ran", hosts.file("exec", ""));
    let with_user = |user| {
        let mut kubeconfig = hosts.level.kubeconfig();
        kubeconfig["users"][0]["user"] = user;
        kubeconfig.to_string()
    };
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": [marker]});

    for (secret, key, content, cause) in [
        ("workload-kubeconfig", "value", with_user(json!({"exec": exec})), "exec"),
        ("workload-kubeconfig", "value", with_user(json!({"tokenFile": hosts.file("token", "x")})), "file"),
        ("workload-kubeconfig", "value", "{ not YAML".to_owned(), "workload-kubeconfig"),
        ("workload-etcd", "tls.key", "not PEM".to_owned(), "workload-etcd"),
    ] {
        let good = hosts.get(&format!("secrets/{secret}"));
        hosts.api().update(&good, &json!({"stringData": {key: content}}));

        hosts.plugin("status cluster/workload").exits(1).says(secret).says(cause).took_under(PROMPTLY);
        hosts.plugin("replace cluster/workload machine-1 --yes").exits(1).says(secret);
        // A connection made with the good Secret would still serve.
        hosts.guard().restart(&hosts.level);
        workload.delete_machine(1).denied_with(ONE_OF_TWO).says(BLIND);

        hosts.api().update(&good, &json!({"data": good["data"]}));
    }
    hosts.kubectl("delete secret workload-etcd").succeeds();
    hosts.plugin("status cluster/workload").exits(1).says("workload-etcd");
    assert!(!std::path::Path::new(&marker).exists() && !workload.is_deleting(1));
}

#[test]
fn scale_edits_the_control_plane_and_follows_until_etcd_agrees() {
    let mut workload = Workload::kubeadm(3);
    workload.hosts.plugin("scale cluster/workload --replicas 2 --yes").exits(3).says("odd");
    assert_eq!(workload.replicas(), 3);

    let mut plugin = workload.hosts.plugin_command("scale cluster/workload --replicas 1 --yes").spawn();
    eventually("the control plane is edited", || plugin.has_ended() || workload.replicas() == 1);
    for ordinal in [2, 1] {
        assert!(!plugin.has_ended(), "{:?}", plugin.output());
        workload.delete_machine(ordinal).succeeds();
        workload.finish_deletion(ordinal);
    }
    plugin.wait().succeeds();
}

#[test]
fn scale_edits_the_topology_where_there_is_one() {
    let workload = Workload::kubeadm(1);
    let topology =
        json!({"classRef": {"name": "small"}, "version": "v1.34.0", "controlPlane": {"replicas": 1}});
    workload.hosts.api().update(&workload.cluster, &json!({"spec": {"topology": topology}}));

    workload.hosts.plugin("scale cluster/workload --replicas 3 --yes --timeout 5s").exits(1).says(TIMED_OUT);

    let cluster = workload.hosts.api().refresh(&workload.cluster).unwrap();
    assert_eq!(
        (&cluster["spec"]["topology"]["controlPlane"]["replicas"], workload.replicas()),
        (&json!(3), json!(1))
    );
}

#[test]
fn remove_marks_a_machine_for_the_next_scale_and_leaves_its_member() {
    let workload = Workload::kubeadm(3);

    workload.hosts.plugin("remove cluster/workload machine-1 --yes").succeeds().says("scale");

    assert!(workload.machine(1)["metadata"]["annotations"]["cluster.x-k8s.io/delete-machine"].is_string());
    assert_eq!((workload.hosts.ctl.members().len(), workload.is_deleting(1)), (3, false));
}

#[test]
fn replace_deletes_the_machine_and_waits_for_its_successor() {
    let mut workload = Workload::kubeadm(3);
    let mut plugin = workload.hosts.plugin_command("replace cluster/workload machine-1 --yes").spawn();
    eventually("the Machine is deleted", || plugin.has_ended() || workload.is_deleting(1));
    assert!(workload.is_deleting(1), "{:?}", plugin.output());

    workload.finish_deletion(1);
    assert!(!plugin.has_ended(), "{:?}", plugin.output());
    workload.hosts.join(3);
    workload.add_machine(3);

    plugin.wait().succeeds();
}

#[test]
fn another_providers_machines_are_guarded_from_their_conditions_or_else_not_at_all() {
    let workload = Workload::kubeadm_on(
        Hosts::named(Sandbox::guarded_with(&[]), 1, Sandbox::node),
        1,
        ClusterApi::V1beta2,
    );
    let hosts = &workload.hosts;
    let hand_over = |api_version: &str, kind: &str| {
        let owner =
            hosts.create(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "other"}}));
        let reference = json!({"apiGroup": api_version.split('/').next(), "kind": kind, "name": "other"});
        hosts.api().update(&workload.cluster, &json!({"spec": {"controlPlaneRef": reference}}));
        workload.edit_machine(
            0,
            &json!({"metadata": {"ownerReferences": owned_by(&owner), "annotations": null}}),
        );
    };

    hand_over("controlplane.cluster.x-k8s.io/v1beta2", "KThreesControlPlane");
    workload.delete_machine(0).denied_with(LAST_MEMBER);

    hand_over("loopback.test/v1", "OtherStore");
    hosts.plugin("list").says("not guarded");
    hosts.guard().stop();
    workload.delete_machine(0).succeeds();
}

/// OpenShift's operator holds a deleted master until its successor has joined, so every such delete must pass.
#[test]
fn openshifts_machines_never_reach_the_webhook_though_cluster_apis_do() {
    let hosts = Hosts::named(Sandbox::guarded_with(&[]), 1, Sandbox::node);
    let workload = Workload::kubeadm_on(hosts, 1, ClusterApi::V1beta2);
    let hosts = &workload.hosts;
    // It has the name, labels and owner of the last member's Machine, so that only its group tells them apart.
    let mut metadata = workload.unprovisioned_machine(0)["metadata"].take();
    metadata["labels"]["machine.openshift.io/cluster-api-machine-role"] = "master".into();
    let master = hosts.create(json!({
        "apiVersion": "machine.openshift.io/v1beta1",
        "kind": "Machine",
        "metadata": metadata,
        "spec": {"lifecycleHooks": {"preDrain": [{"name": "EtcdQuorumOperator", "owner": "clusteroperator/etcd"}]}},
    }));
    let delete_master = "delete machines.machine.openshift.io/machine-0 --wait=false";
    let reviews = || hosts.guard().replicas[0].decisions("machines", "");

    workload.delete_machine(0).denied_with(LAST_MEMBER);
    assert_eq!(reviews(), 1);
    hosts.dry_run(delete_master).succeeds().never_says("Warning");
    assert_eq!(reviews(), 1);

    hosts.guard().stop();
    workload.delete_machine(0).fails().says("failed calling webhook");
    hosts.kubectl(delete_master).succeeds();
    assert!(hosts.api().refresh(&master).unwrap()["metadata"]["deletionTimestamp"].is_string());
}

#[test]
fn its_owner_is_found_in_its_own_version_and_a_kind_that_is_not_served_is_no_teardown() {
    // The garbage collector, which is not judged, can take a kind that has just gone for an owner that has.
    let level = Level::forwarding();
    level.install_crds(ClusterApi::V1beta1);
    let group = "controlplane.cluster.x-k8s.io";
    let version = json!({"name": "v1beta2", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    level.api().create(&json!({
   "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("others.{group}")},
   "spec": {"group": group, "scope": "Namespaced", "names": {"kind": "Other", "plural": "others"}, "versions": [version]},
 }));
    let served = || level.api().get(&format!("/apis/{group}")).unwrap();
    eventually("the other provider's version is preferred", || {
        served()["preferredVersion"]["version"] == "v1beta2"
    });
    let workload = Workload::kubeadm_on(
        Hosts::named(Sandbox::on(level.clone()), 1, Sandbox::node),
        1,
        ClusterApi::V1beta1,
    );
    workload.delete_machine(0).denied_with(LAST_MEMBER);

    let unserve = r#"[{"op":"replace","path":"/spec/versions/0/served","value":false}]"#;
    level
        .kubectl()
        .line(&format!("patch crd kubeadmcontrolplanes.{group} --type json -p {unserve}"))
        .run()
        .succeeds();
    eventually("the kind is not served", || !served().to_string().contains("v1beta1"));
    workload.delete_machine(0).denied_with(LAST_MEMBER);
}
