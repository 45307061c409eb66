//! `replace`, and each fault of a StatefulSet that `status` names and `repair` mends.

use etcd_client::MemberAddOptions;
use etcd_guard_tests::wait::eventually;

use crate::harness::etcd::Etcd;
use crate::harness::lab::Lab;
use crate::harness::witness::Witness;

#[test]
fn members_are_replaced_and_each_fault_is_mended_in_one_command() {
    let lab = Lab::enter("repair");
    let etcd = Etcd::start(&lab);
    let witness = Witness::start(&etcd);
    let (spec, bystander) = (etcd.spec_without_replicas(), etcd.incarnations(&["etcd-0"]));

    for step in [
        a_healthy_etcd_is_left_alone,
        a_middle_member_is_replaced,
        a_lost_volume,
        a_removed_member_whose_pod_runs,
        a_stuck_learner,
        a_half_finished_command,
        a_member_with_no_pod,
    ] {
        step(&etcd);
        assert_eq!(etcd.spec_without_replicas(), spec);
    }
    assert_eq!(etcd.incarnations(&["etcd-0"]), bystander, "a healthy member was restarted");
    witness.assert_no_harm();
}

fn a_healthy_etcd_is_left_alone(etcd: &Etcd) {
    let before = etcd.state();
    etcd.lab.plugin("repair --yes --delete-data").run().succeeds();
    assert_eq!(etcd.state(), before);
}

fn a_middle_member_is_replaced(etcd: &Etcd) {
    let (before, old_id) = (etcd.state(), etcd.members().id_of("etcd-1"));
    let others = etcd.incarnations(&["etcd-0", "etcd-2"]);
    etcd.lab.plugin("replace sts/etcd etcd-1 --yes").run().exits(3).says("--delete-data");
    assert_eq!(etcd.state(), before);

    etcd.lab.plugin("replace sts/etcd etcd-1 --yes --delete-data").run().succeeds();
    etcd.assert_voters(3);
    assert_ne!(etcd.members().id_of("etcd-1"), old_id);
    assert_eq!(etcd.incarnations(&["etcd-0", "etcd-2"]), others);
}

fn a_lost_volume(etcd: &Etcd) {
    let old_id = etcd.members().id_of("etcd-2");
    etcd.lab.kubectl("delete pvc data-etcd-2 --wait=false").run().succeeds();
    etcd.lab.kubectl("delete pod etcd-2").run().succeeds();
    eventually("etcd-2 has failed to start on an empty volume", || {
        etcd.lab.kubectl("logs etcd-2").run().contains("has already been bootstrapped")
    });

    names_and_mends(etcd, "lost-data");
    etcd.assert_voters(3);
    assert_ne!(etcd.members().id_of("etcd-2"), old_id);
}

fn a_removed_member_whose_pod_runs(etcd: &Etcd) {
    let id = etcd.members().id_of("etcd-1").expect("etcd-1 is a member");
    etcd.call("etcd-0", |mut etcd| async move {
        // An earlier try may have timed out and still have taken effect.
        if etcd.member_list().await?.members().iter().any(|member| member.id() == id) {
            etcd.member_remove(id).await?;
        }
        Ok(())
    });

    names_and_mends(etcd, "host-without-member");
    etcd.assert_voters(3);
}

fn a_stuck_learner(etcd: &Etcd) {
    let peer = &format!("http://etcd-3.etcd.{}.svc.cluster.local:2380", etcd.lab.namespace);
    etcd.call("etcd-0", |mut etcd| async move {
        if etcd.member_list().await?.members().len() == 3 {
            etcd.member_add([peer], Some(MemberAddOptions::new().with_is_learner())).await?;
        }
        Ok(())
    });

    names_and_mends(etcd, "stuck-learner");
    etcd.assert_voters(3);
}

fn a_half_finished_command(etcd: &Etcd) {
    let mut scale = etcd.lab.plugin("scale sts/etcd --replicas 4 --yes").spawn();
    eventually("the StatefulSet is edited", || scale.has_ended() || etcd.replicas() == 4);
    assert!(!scale.has_ended(), "{:?}", scale.output());
    etcd.kill_and_unlock(scale);

    names_and_mends(etcd, "unfinished-command");
    etcd.assert_voters(4);
}

fn a_member_with_no_pod(etcd: &Etcd) {
    etcd.lab.kubectl("scale sts/etcd --replicas 3").run().warns("would keep listing");
    eventually("etcd-3 is gone", || etcd.pods().len() == 3);

    names_and_mends(etcd, "member-without-host");
    etcd.assert_voters(3);
}

#[track_caller]
fn names_and_mends(etcd: &Etcd, code: &str) {
    let findings = || etcd.lab.plugin("status -o json").run().json()["findings"].take();
    let has_code =
        |findings: &serde_json::Value| findings.as_array().into_iter().flatten().any(|f| f["code"] == code);
    eventually(&format!("status finds {code}"), || {
        let findings = findings();
        if has_code(&findings) { Ok(()) } else { Err(findings.to_string()) }
    });
    etcd.lab.plugin("repair --yes --delete-data").run().succeeds();
    let left = findings();
    assert!(!has_code(&left), "{left:#}");
}
