//! Setting etcd up between samples, with its own API and kubectl.

use etcd_guard_tests::direct::{ask, endpoint};
use etcd_guard_tests::lab::Etcd;
use etcd_guard_tests::runtime::{Fallible, RUNTIME};
use etcd_guard_tests::statefulset::EtcdStatefulSet;
use etcd_guard_tests::wait::eventually;

#[track_caller]
pub fn address(etcd: &Etcd, pod: &str) -> String {
    endpoint(&etcd.get(&format!("pods/{pod}"))).expect("the Pod has an address")
}

/// The leader's ID as `etcd-0` knows it, or 0.
pub fn leader(etcd: &Etcd) -> u64 {
    etcd.call(0, |mut etcd| async move { etcd.status().await }).leader()
}

pub fn make_leader(etcd: &Etcd, name: &str) {
    let members = etcd.members();
    let wanted = members.id_of(name).expect("a member of that name");
    eventually(&format!("{name} leads"), || -> Fallible<()> {
        let id = leader(etcd);
        if id != wanted {
            let old = members.voters().find(|voter| voter.id == id).ok_or("there is no leader")?;
            let hand_over = |mut etcd: etcd_client::Client| async move { etcd.move_leader(wanted).await };
            RUNTIME.block_on(ask(address(etcd, &old.name), hand_over))?;
        }
        Ok(())
    });
}

/// Back to the first three members, led by `etcd-0`, with no other PVC and no ledger.
pub fn reset(etcd: &Etcd) {
    make_leader(etcd, "etcd-0");
    for name in ["etcd-4", "etcd-3"] {
        eventually(&format!("{name} is removed"), || -> Fallible<()> {
            let Some(id) = etcd.members().id_of(name) else { return Ok(()) };
            let remove = |mut etcd: etcd_client::Client| async move { etcd.member_remove(id).await };
            RUNTIME.block_on(ask(address(etcd, "etcd-0"), remove)).map(drop)
        });
    }
    for line in [
        "scale sts/etcd --replicas 3",
        "delete --ignore-not-found pvc data-etcd-3 data-etcd-4",
        "delete --ignore-not-found lease etcd-guard-sts-etcd",
    ] {
        eventually(&format!("`kubectl {line}` passes"), || etcd.kubectl(line));
    }
    etcd.wait_until_healthy(3);
}
