//! Certificates that lack a new member's name.

use etcd_guard_tests::lab::Lab;
use etcd_guard_tests::members::Members;
use etcd_guard_tests::prelude::*;

#[test]
fn an_etcd_grows_once_its_certificates_have_the_names() {
    let lab = Lab::shared("renewal");
    lab.layout("hardened").run().succeeds();
    let etcdctl = |line: &str| lab.layout("hardened").arg("--").line(line);
    let grow = lab.plugin_command("scale sts/etcd --replicas 5 --yes");
    let old = lab.get("secrets/etcd-certs")["data"].take();

    let refusal = grow.clone().run();
    let renew = command_after(&refusal.exits(3).stderr, "To add the names:");
    assert_eq!(renew, "kubectl etcd certs renew sts/etcd -n renewal --members 5");
    let directory = tempfile::tempdir().unwrap();
    let mut renewal = lab
        .follow("runbooks.md", "Certificates expire, or lack a new member's name", directory.path())
        .spawn();
    eventually("it has ended", || {
        etcdctl("put during renewal").run().succeeds();
        // An edit has the kubelet update the files now, and not at its next round.
        lab.kubectl(&format!("annotate pods --all --overwrite nudge={}", jiff::Timestamp::now().as_second()));
        renewal.has_ended()
    });
    renewal.wait().succeeds().says("etcd-root-client-certs");

    assert_eq!(lab.plugin("certs list -o json").succeeds().json()["servingOlder"], serde_json::json!([]));
    let saved = lab
        .list("secrets")
        .into_iter()
        .find(|it| it["metadata"]["name"].to_string().contains("etcd-certs-before"));
    assert_eq!(saved.unwrap()["data"]["peer.pem"], old["peer.pem"]);
    grow.run().succeeds();
    assert!(Members::through(|line| etcdctl(line).run_until_ok()).are_voters(5));
}
