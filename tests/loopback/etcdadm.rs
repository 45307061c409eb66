//! etcdadm: members on bare Machines, with no hook to remove them.

use serde_json::json;

use etcd_guard_tests::loopback::cluster_api::Workload;
use etcd_guard_tests::prelude::*;

/// The first delete passes, and leaves member 2 listed with no Machine.
fn without_machine_2() -> Workload {
    let workload = Workload::etcdadm(3);
    workload.hosts.ctl.make_leader(0);
    workload.delete_machine(2).succeeds();
    workload.release(2);
    workload
}

#[test]
fn a_second_machine_delete_is_denied() {
    let workload = Workload::etcdadm(3);
    Status::from(workload.hosts.plugin("status cluster/workload -o json").succeeds()).counts(3, 3);

    workload.delete_machine(2).warns("stays in the member list");
    workload.delete_machine(1).denied_with(ONE_OF_THREE).never_says(BLIND);
}

#[test]
fn remove_takes_member_then_machine_even_if_the_member_is_gone_but_never_the_last() {
    let workload = Workload::etcdadm(3);
    let hosts = &workload.hosts;

    hosts.plugin("remove cluster/workload machine-2 --yes").succeeds();
    assert_eq!((hosts.ctl.members().len(), workload.is_deleting(2)), (2, true));

    hosts.ctl.remove(1);
    hosts.plugin("remove cluster/workload machine-1 --yes").succeeds();
    assert!(workload.is_deleting(1));

    hosts.plugin("remove cluster/workload machine-0 --yes").exits(3).says(LAST_MEMBER);
    workload.delete_machine(0).denied_with(LAST_MEMBER);
    assert_eq!(hosts.ctl.voters(), ["host-0"]);
}

#[test]
fn machines_that_lost_their_owner_in_an_upgrade_are_members_until_teardown() {
    let workload = Workload::etcdadm(3);
    (1..3).for_each(|n| workload.edit_machine(n, &json!({"metadata": {"ownerReferences": null}})));

    workload.hosts.plugin("repair cluster/workload --yes --grace 0s").succeeds();
    Status::of(&workload.hosts, 0).counts(3, 3);
    workload.delete_machine(2).succeeds();
    workload.delete_machine(1).denied_with(ONE_OF_THREE);

    workload.hosts.kubectl("delete etcdadmcluster workload-etcd --wait=false").succeeds();
    workload.delete_machine(1).succeeds();
    workload.delete_machine(0).succeeds();
}

#[test]
fn scale_edits_the_etcdadm_cluster_in_odd_counts_and_follows() {
    let workload = Workload::etcdadm(3);
    workload.hosts.plugin("scale cluster/workload --replicas 4 --yes").exits(3).says("odd");
    assert_eq!(workload.replicas(), 3);

    let mut plugin = workload.hosts.plugin_command("scale cluster/workload --replicas 1 --yes").spawn();
    eventually("the owner is edited", || plugin.has_ended() || workload.replicas() == 1);
    for ordinal in [2, 1] {
        assert!(!plugin.has_ended(), "{:?}", plugin.output());
        workload.hosts.ctl.remove(ordinal);
        workload.delete_machine(ordinal).succeeds().never_says("Warning");
        workload.release(ordinal);
    }
    plugin.wait().succeeds();
}

#[test]
fn a_machine_that_matches_two_members_is_an_error() {
    let workload = Workload::etcdadm(3);
    let hosts = &workload.hosts;
    let address = |kind, ordinal| json!({"type": kind, "address": hosts.address(ordinal)});
    workload.edit_machine(2, &json!({"status": {"addresses": null}}));
    workload.edit_machine(
        1,
        &json!({"status": {"addresses": [address("InternalIP", 1), address("InternalIP", 2)]}}),
    );

    hosts
        .plugin("remove cluster/workload machine-1 --yes")
        .exits(1)
        .says("machine-1")
        .says(&hosts.ctl.member(1).hex_id())
        .says(&hosts.ctl.member(2).hex_id());

    assert_eq!((hosts.ctl.members().len(), workload.is_deleting(1)), (3, false));
}

#[test]
fn repair_removes_a_member_with_no_machine_only_once_it_is_dead() {
    let mut workload = without_machine_2();
    let repair = "repair cluster/workload --yes --grace 0s";

    workload.hosts.plugin(repair).succeeds();
    assert_eq!(workload.hosts.ctl.members().len(), 3);

    workload.hosts.kill(2);
    workload.hosts.plugin(repair).succeeds();
    assert_eq!(workload.hosts.ctl.voters(), ["host-0", "host-1"]);
}

#[test]
fn a_member_that_recovers_between_the_plan_and_the_answer_is_kept() {
    let mut workload = without_machine_2();
    workload.hosts.kill(2);
    // `script` gives the plugin a terminal. The answer is typed once the gate is removed.
    let gate = workload.hosts.file("gate", "");
    let typist = r#"{ while [ -e "$0" ]; do sleep 0.1; done; echo yes; } | script -qec "$*" /dev/null"#;
    let repair = workload.hosts.plugin_command("repair cluster/workload --grace 0s");
    let mut repair = repair.through(["sh", "-c", typist, &gate]).spawn();
    repair.wait_until_it_says("[y/N]");
    repair.output().says("host-2");

    workload.hosts.restart(2);
    std::fs::remove_file(gate).unwrap();

    let repair = repair.wait();
    assert_eq!(workload.hosts.ctl.members().len(), 3, "{repair:?}");
    repair.succeeds();
}

#[test]
fn repair_does_not_put_back_the_size_of_a_scale_that_was_given_up() {
    let workload = Workload::etcdadm(3);
    workload.hosts.plugin("scale cluster/workload --replicas 1 --yes --timeout 5s").exits(1).says(TIMED_OUT);
    let owner = workload.hosts.kubectl("get etcdadmclusters -o name").stdout;
    workload
        .hosts
        .kubectl(&format!(r#"patch {} --type merge -p {{"spec":{{"replicas":3}}}}"#, owner.trim()))
        .succeeds();

    workload.hosts.plugin("repair cluster/workload --yes").succeeds();
    assert_eq!(workload.replicas(), 3);
}
