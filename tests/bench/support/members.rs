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

/// Back to the first three members, led by `etcd-0`, with no other PVC and no ledger.
pub fn reset(etcd: &Etcd) {
    etcd.make_leader("etcd-0");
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
