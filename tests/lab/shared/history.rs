//! A second cluster is kept from starting. Where one has, or a member holds other data, nothing is erased unasked.

use etcd_guard_tests::lab::{Etcd, Lab};
use etcd_guard_tests::monitor::Monitor;
use etcd_guard_tests::prelude::*;

const KEYS: i64 = 40;

/// Starts an etcd beside the member, with `flags`, runs `requests` against it, and leaves its data in /tmp/other.
fn stranger(flags: &str, requests: &str) -> String {
    format!(
        "rm -rf /tmp/other
         env -i PATH=$PATH etcd --data-dir /tmp/other --listen-peer-urls http://127.0.0.1:3380 {flags} \
           --listen-client-urls http://127.0.0.1:3379 --advertise-client-urls http://127.0.0.1:3379 >/dev/null 2>&1 &
         export ETCDCTL_ENDPOINTS=127.0.0.1:3379
         for try in $(seq 30); do etcdctl endpoint health && break; done
         {requests}
         kill $!; wait $! || true"
    )
}

#[track_caller]
fn assert_nothing_may_be_erased(etcd: &Etcd) {
    for ordinal in 0..3 {
        etcd.dry_run(&format!("delete pvc data-etcd-{ordinal}")).denied_with(CONTESTED);
    }
    etcd.plugin("repair --yes --delete-data --grace 0s").exits(3).says(CONTESTED);
}

#[track_caller]
fn assert_whole(etcd: &Etcd) {
    etcd.assert_voters(3);
    assert_eq!([0, 1, 2].map(|ordinal| etcd.count(ordinal, "real/")), [KEYS; 3]);
    assert!(!Status::of(etcd, 0).finds("contested-history"));
}

#[test]
fn a_scale_up_whose_empty_pods_could_bootstrap_is_denied_until_the_template_says_existing() {
    let lab = Lab::shared("regrown");
    let etcd = Etcd::start(&lab);
    let monitor = Monitor::start(&etcd);
    etcd.plugin("scale sts/etcd --replicas 1 --yes --delete-data").succeeds();

    etcd.freeze(0);
    etcd.kubectl("scale sts/etcd --replicas 3").denied_with(SECOND_CLUSTER);
    etcd.thaw(0);
    etcd.kubectl("scale sts/etcd --replicas 2").warns("new Pods cannot join");
    let denial = etcd.kubectl("scale sts/etcd --replicas 3");
    denial.denied_with("etcd-1, etcd-2 would be without its data");
    etcd.paste(&format!("{} --yes --delete-data", command_after(&denial.stderr, "To grow it safely:")))
        .succeeds();
    etcd.assert_voters(3);

    etcd.paste(Status::of(&etcd, 0).finding("second-cluster").commands()).succeeds();
    etcd.kubectl("rollout status sts/etcd --timeout 110s").succeeds();
    etcd.wait_until_healthy(3);
    assert!(!Status::of(&etcd, 0).finds("second-cluster"));
    monitor.assert_no_harm();
}

#[test]
fn when_two_lost_volumes_have_started_a_second_cluster_the_third_is_kept() {
    let lab = Lab::shared("usurped");
    let etcd = Etcd::start(&lab);
    etcd.write("real/", KEYS);
    // Any review leaves the mark.
    etcd.kubectl("delete service etcd").denied_with("finds its peers");

    etcd.make_leader("etcd-2");
    let old_term = etcd.status(2).raft_term();
    etcd.freeze(2);
    for ordinal in [0, 1] {
        etcd.kubectl(&format!("exec etcd-{ordinal} -- mv /data/etcd /data/lost")).succeeds();
    }
    for kill in [0, 1].map(|ordinal| etcd.signal(ordinal, "SIGKILL")) {
        kill.run().succeeds();
    }
    assert_eq!(etcd.count(0, "real/"), 0, "the empty two serve");

    let status = Status::once_it_finds(&etcd, "contested-history", 4);
    assert_eq!(status.finding("contested-history").severity, "critical");
    assert!(!format!("{status:?}").contains("--delete-data"), "{status:#?}");
    assert_nothing_may_be_erased(&etcd);
    etcd.plugin("replace sts/etcd etcd-2 --yes --delete-data").exits(3).says(CONTESTED);

    // Otherwise etcd-2 could win an election, copy its log to the others, and leave nothing to compare.
    eventually("the second cluster is in a later term", || {
        ["etcd-0", "etcd-1"].into_iter().for_each(|name| etcd.make_leader(name));
        etcd.status(0).raft_term() > old_term + 1
    });
    etcd.thaw(2);
    let own = || Some(etcd_client::GetOptions::new().with_prefix().with_serializable());
    assert_eq!(etcd.call(2, |mut etcd| async move { etcd.get("real/", own()).await }).count(), KEYS);
    eventually("status compares it with the others", || {
        let status = etcd.plugin("status");
        if status.contains("- etcd-2: ") { Ok(()) } else { Err(status) }
    });
    etcd.dry_run("delete pvc data-etcd-2").denied_with(CONTESTED);
}

#[test]
fn a_member_with_other_keys_is_named_and_may_alone_be_replaced() {
    let lab = Lab::shared("diverged");
    let etcd = Etcd::start(&lab);
    etcd.write("real/", KEYS);

    // Its database has applied raft entries that changed no key, so it skips as many real ones.
    let idle = stranger("", "for n in $(seq 20); do etcdctl del nothing; done");
    etcd.tamper(
        2,
        &format!("{idle}; cd /data/etcd/member/snap; cp /tmp/other/member/snap/db new; mv new db"),
    );
    assert!(etcd.count(2, "real/") < KEYS);

    let status = Status::once_it_finds(&etcd, "contested-history", 4);
    assert_eq!(status.counts(2, 3).member("etcd-2").health, "unknown");
    assert_nothing_may_be_erased(&etcd);
    etcd.plugin("move-leader sts/etcd etcd-2").exits(3).says("cannot be led by etcd-2");
    etcd.assert_refused("replace sts/etcd etcd-0 --yes --delete-data", CONTESTED);

    let replace = command_after(&status.finding("contested-history").message, "give up the data of etcd-2:");
    etcd.paste(&format!("{replace} --yes")).succeeds();
    assert_whole(&etcd);
}

#[test]
fn of_two_clusters_neither_is_wiped_until_the_user_names_one() {
    let lab = Lab::shared("split");
    let etcd = Etcd::start(&lab);
    etcd.write("real/", KEYS);

    let own = "http://etcd-2.etcd.split.svc.cluster.local:2380";
    let flags = format!("--name etcd-2 --initial-advertise-peer-urls {own} --initial-cluster etcd-2={own}");
    let restored = stranger(&flags, "for n in $(seq 60); do etcdctl put stray/$n x; done");
    etcd.tamper(2, &format!("{restored}; mv /data/etcd /data/old; cp -r /tmp/other /data/etcd"));
    assert_eq!(etcd.count(2, "stray/"), 60);

    let status = Status::once_it_finds(&etcd, "contested-history", 4);
    assert!(status.finding("contested-history").message.contains("different clusters"), "{status:#?}");
    assert_nothing_may_be_erased(&etcd);
    // Each side has its own member list, so the data is what shows that nothing was touched.
    for (line, reason) in [
        ("replace sts/etcd etcd-2 --yes --delete-data", CONTESTED),
        ("repair --keep etcd-0 --yes", "would lose the data of etcd-2"),
    ] {
        let output = etcd.plugin(line);
        assert!(output.exits(3).stderr.contains(reason), "{output:?}");
        assert_eq!((etcd.count(0, "real/"), etcd.count(2, "stray/")), (KEYS, 60), "{output:?}");
    }

    etcd.plugin("repair --keep etcd-0 --yes --delete-data").succeeds();
    assert_whole(&etcd);
}

#[test]
fn a_member_that_crashes_on_its_database_is_no_copy() {
    let lab = Lab::shared("garbled");
    let etcd = Etcd::start(&lab);
    etcd.write("real/", KEYS);

    etcd.tamper(0, "cd /data/etcd/member/snap; yes | head -c 65536 >new; mv new db");
    eventually("it fails on its database", || etcd.kubectl("logs etcd-0").contains("invalid database"));
    Status::once_it_finds(&etcd, "member-down", 4);
    etcd.dry_run("delete pvc data-etcd-1").denied_with(FEW_COPIES);

    etcd.plugin("replace sts/etcd etcd-0 --yes --delete-data").succeeds();
    assert_whole(&etcd);
}
