//! The history is never called contested when it is not, and what must stay possible does.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Instant;

use etcd_guard_tests::loopback::{EtcdSet, Layout};
use etcd_guard_tests::prelude::*;
use etcd_guard_tests::runtime::RUNTIME;
use etcd_guard_tests::wait::PATIENCE;
use serde_json::{Value, json};

const OBSERVATIONS: usize = 1000;

/// Ends the threads of a test when that ends, even by a panic.
struct Running<'a>(&'a AtomicBool);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.store(false, SeqCst);
    }
}

#[test]
fn a_busy_etcd_is_never_called_contested() {
    let etcd = EtcdSet::of(3);
    let (runs, observed, written) = (AtomicBool::new(true), AtomicUsize::new(0), AtomicUsize::new(0));
    let write = |ordinal| {
        let mut client =
            RUNTIME.block_on(etcd_client::Client::connect([etcd.ctl.endpoint(ordinal)], None)).unwrap();
        while runs.load(SeqCst) {
            let put = etcd_guard_tests::runtime::bounded(
                std::time::Duration::from_secs(1),
                client.put("busy", "", None),
            );
            written.fetch_add(RUNTIME.block_on(put).is_ok().into(), SeqCst);
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
    };
    let observe = || {
        let started = Instant::now();
        while runs.load(SeqCst) && started.elapsed() < 4 * PATIENCE {
            let reply =
                etcd.api().send("DELETE", &etcd.path("persistentvolumeclaims/data-etcd-0?dryRun=All"), "");
            assert!(!reply.text.contains(CONTESTED), "{reply:?}");
            // A review that is no dry run moves the mark.
            if !is_late(&reply.text) && observed.fetch_add(1, SeqCst) % 10 == 0 {
                assert!(!etcd.api().send("DELETE", &etcd.path("statefulsets/etcd"), "").ok());
            }
        }
    };
    std::thread::scope(|threads| {
        let _running = Running(&runs);
        (0..3).for_each(|ordinal| drop(threads.spawn(move || write(ordinal))));
        let observers = [threads.spawn(observe), threads.spawn(observe)];
        let observe_more = |count| {
            let target = observed.load(SeqCst) + count;
            eventually("it is observed", || {
                observed.load(SeqCst) >= target || observers.iter().any(|it| it.is_finished())
            });
            assert!(!Status::from(&etcd.plugin("status -o json")).finds("contested-history"));
        };
        for round in 0..4 {
            etcd.ctl.make_leader(round % 3);
            observe_more(OBSERVATIONS / 16);
            let revision = etcd.ctl.run("get busy -w json").json()["header"]["revision"].take();
            etcd.ctl.run(&format!("compact {revision}"));
            observe_more(OBSERVATIONS / 16);
            etcd.freeze((round + 1) % 3);
            observe_more(2);
            etcd.revive((round + 1) % 3);
            observe_more(OBSERVATIONS / 16);
            etcd.wait_until_whole();
            match round {
                3 => _ = etcd.plugin("scale sts/etcd --replicas 4 --yes").succeeds(),
                _ => {
                    let delete = format!("delete pod {}", etcd.pod_name(round));
                    eventually("the leader is restarted", || etcd.kubectl(&delete));
                }
            }
            observe_more(OBSERVATIONS / 16);
            etcd.wait_until_whole();
        }
    });
    assert!(
        observed.load(SeqCst) >= OBSERVATIONS && written.load(SeqCst) > OBSERVATIONS,
        "{observed:?} {written:?}"
    );
    assert!(mark(&etcd).as_u64() > Some(100), "the mark was never in play");
}

fn mark(etcd: &EtcdSet) -> Value {
    let stored =
        etcd.get("leases/etcd-guard-sts-etcd")["metadata"]["annotations"]["etcd-guard.io/history"].take();
    serde_json::from_str::<Value>(stored.as_str().unwrap()).unwrap()["revision"].take()
}

#[test]
fn after_someone_elses_restore_status_warns_and_life_goes_on() {
    let etcd = EtcdSet::of(3);
    (0..5).for_each(|_| etcd.ctl.takes_writes());
    etcd.kubectl("delete sts/etcd").denied_with(LAST_MEMBER);
    assert_eq!(mark(&etcd), 6);

    (0..3).for_each(|ordinal| etcd.wipe(ordinal));
    (0..3).for_each(|ordinal| etcd.revive(ordinal));
    etcd.wait_until_whole();

    etcd.dry_run("delete pvc data-etcd-1").warns("had reached revision 6, and is now at 1");
    etcd.paste(Status::of(&etcd, 0).finding("history-went-back").commands()).succeeds();
    assert_eq!(mark(&etcd), 1);
    etcd.plugin("replace sts/etcd etcd-1 --yes --delete-data").succeeds();
    assert_eq!(etcd.ctl.voters(), pod_names(3));
}

#[test]
fn an_etcd_wakes_from_zero_and_is_made_again_only_with_enough_of_its_pvcs() {
    let etcd = EtcdSet::of(3);
    etcd.ctl.run("put kept yes");
    let put_to_sleep = |line| {
        etcd.behind_the_guards_back(|| _ = etcd.kubectl(line).succeeds());
        eventually("its Pods are gone", || etcd.pods().is_empty());
    };
    let create = || {
        etcd.kubectl_command("create --dry-run=server -f -")
            .stdin(etcd.manifest.to_string())
            .run_for_a_verdict()
    };

    put_to_sleep("scale sts/etcd --replicas 0");
    etcd.kubectl("scale sts/etcd --replicas 3").succeeds();
    etcd.wait_until_whole();
    etcd.ctl.run("get kept").says("yes");

    put_to_sleep("delete sts/etcd");
    create().succeeds();
    etcd.kubectl("delete pvc data-etcd-1 data-etcd-2").succeeds();
    create().denied_with(SECOND_CLUSTER);
}

#[test]
fn replacing_an_accused_member_disarms_its_alarm() {
    let etcd = EtcdSet::of(3);
    let mut accused = etcd_client::AlarmOptions::new();
    accused.with_member(etcd.ctl.member(1).id);
    let raise = etcd_guard_tests::direct::ask(etcd.ctl.endpoint(0), |mut client| async move {
        client.alarm(etcd_client::AlarmAction::Activate, etcd_client::AlarmType::Corrupt, Some(accused)).await
    });
    RUNTIME.block_on(raise).unwrap();
    etcd.ctl.on(0, "put refused yes").fails().says("corrupt cluster");

    etcd.assert_refused("replace sts/etcd etcd-0 --yes --delete-data", CONTESTED);
    etcd.plugin("replace sts/etcd etcd-1 --yes --delete-data").succeeds();
    etcd.ctl.on(1, "put taken yes").succeeds();
}

#[test]
fn the_lasting_fix_works_where_the_state_is_a_variable() {
    let etcd = Layout::of(1).configured_by_env().start();
    etcd.ctl.run("put kept yes");

    etcd.paste(Status::of(&etcd, 0).finding("second-cluster").commands()).succeeds();
    etcd.kubectl("rollout status sts/etcd --timeout 60s").succeeds();
    etcd.ctl.run("get kept").says("yes");

    etcd.wipe(0);
    etcd.revive(0);
    eventually("it refuses to start afresh", || {
        etcd.kubectl("logs etcd-0").contains("cannot fetch cluster info")
    });
}

#[test]
fn a_command_of_a_newer_release_is_left_as_it_is() {
    let etcd = EtcdSet::of(3);
    let journal = json!({"command": "teleport", "goal": [{"teleport": "etcd-1"}]});
    let (ledger, history) =
        (json!({"version": 1, "journal": journal}).to_string(), r#"{"version":9,"revision":[]}"#);
    let annotations = json!({"etcd-guard.io/ledger": ledger, "etcd-guard.io/history": history, "etcd-guard.io/next": "kept"});
    etcd.create(json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "etcd-guard-sts-etcd", "annotations": annotations}}));

    etcd.assert_refused("repair --yes", "Upgrade the plugin");
    etcd.kubectl("delete pod etcd-1").succeeds();

    let stored = etcd.get("leases/etcd-guard-sts-etcd")["metadata"]["annotations"].take();
    let ledger: Value = serde_json::from_str(stored["etcd-guard.io/ledger"].as_str().unwrap()).unwrap();
    assert_eq!((&ledger["journal"], &ledger["sequence"]), (&journal, &json!(1)));
    assert_eq!(
        (&stored["etcd-guard.io/history"], &stored["etcd-guard.io/next"]),
        (&json!(history), &json!("kept"))
    );
}
