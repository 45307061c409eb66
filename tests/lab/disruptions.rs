//! The ways to lose quorum other than scaling, and the everyday work that must not be held up.

use etcd_guard_tests::wait::eventually;

use crate::harness::Finally;
use crate::harness::etcd::{Disruption, Etcd};
use crate::harness::lab::{BLIND, LOST_QUORUM, Lab, kubectl};
use crate::harness::witness::Witness;

#[test]
fn of_two_deletes_and_an_eviction_sent_at_once_exactly_one_passes() {
    let lab = Lab::enter("races");
    let etcd = Etcd::start(&lab);
    let witness = Witness::start(&etcd);

    for round in 0..20 {
        let how = |ordinal| if ordinal == round % 3 { Disruption::Evict } else { Disruption::Delete };
        let requests = [0, 1, 2].map(|ordinal| (how(ordinal), format!("etcd-{ordinal}")));
        let answers = etcd.disrupt(&requests);

        assert_eq!(answers.iter().flatten().count(), 1, "round {round}: {answers:#?}");
        for ((how, _), answer) in requests.iter().zip(answers) {
            let Err(error) = answer else { continue };
            let kube::Error::Api(denial) = &error else { panic!("round {round}: {error}") };
            // Whoever keeps losing the race for the ledger is told to try again, also with 429.
            let try_again = denial.code == 429 && denial.message.contains("denied the request");
            let unsafe_delete = matches!(how, Disruption::Delete) && denial.message.contains(LOST_QUORUM);
            assert!(try_again || unsafe_delete, "round {round}, {how:?}: {denial:?}");
        }
        etcd.wait_until_healthy(3);
    }
    witness.assert_no_harm();
}

#[test]
fn a_frozen_member_the_claims_and_the_service_are_guarded_until_the_namespace_goes() {
    let lab = Lab::enter("guarded");
    let etcd = Etcd::start(&lab);

    etcd.freeze("etcd-2");
    etcd.call("etcd-0", |mut etcd| async move { etcd.put("two-of-three", "", None).await });
    for change in
        ["delete pod etcd-1", "delete pod etcd-1 --force", "set image pod/etcd-1 etcd=lab.test/pause:1"]
    {
        lab.kubectl(change).run().denied_with(LOST_QUORUM).never_says(BLIND);
    }
    lab.kubectl("delete pod etcd-2 --now").run().succeeds();
    etcd.wait_until_healthy(3);

    lab.kubectl("delete service etcd").run().denied_with("finds its peers through Service etcd");

    lab.kubectl("delete pvc data-etcd-2 --wait=false").run().succeeds();
    lab.kubectl("delete pvc data-etcd-1 --wait=false")
        .run()
        .denied_with("would keep too few copies of its data: 1 of 3 would remain intact, and 2 are needed.");
    lab.plugin("status").run().says("data-etcd-2");

    kubectl("delete namespace guarded --wait=false").run().warns("is running in this namespace");
    eventually("the namespace is gone", || lab.test_namespaces().is_empty());
}

#[test]
fn a_drain_of_two_members_and_a_rollout_finish_with_quorum_kept() {
    let lab = Lab::enter("rollout");
    let _uncordon = Finally(|| drop(kubectl("uncordon -l kubernetes.io/hostname").run()));
    let control_planes = "-l node-role.kubernetes.io/control-plane";
    kubectl("cordon").line(control_planes).run().succeeds();
    let etcd = Etcd::start(&lab);
    kubectl("cordon w1").run().succeeds();
    kubectl("uncordon").line(control_planes).run().succeeds();
    lab.kubectl("delete pod etcd-0").run().succeeds();
    etcd.wait_until_healthy(3);
    let on_worker =
        || etcd.pods().into_iter().filter_map(|pod| pod.spec?.node_name).filter(|n| n == "w1").count();
    assert_eq!(on_worker(), 2);
    let witness = Witness::start(&etcd);

    kubectl("drain w1 --delete-emptydir-data --timeout 150s").run().succeeds();
    etcd.wait_until_healthy(3);
    assert_eq!(on_worker(), 0);
    kubectl("uncordon w1").run().succeeds();

    let all = ["etcd-0", "etcd-1", "etcd-2"];
    let before = etcd.incarnations(&all);
    lab.kubectl("rollout restart sts/etcd").run().succeeds();
    lab.kubectl("rollout status sts/etcd --timeout 150s").run().succeeds();
    etcd.wait_until_healthy(3);
    assert!(etcd.incarnations(&all).iter().all(|pod| !before.contains(pod)), "a member was not restarted");
    witness.assert_no_harm();
}
