//! Certificates that lack a new member's name, and a client certificate that no Pod mounts.

use etcd_guard_tests::command::Running;
use etcd_guard_tests::lab::Lab;
use etcd_guard_tests::members::Members;
use etcd_guard_tests::prelude::*;

#[test]
fn an_etcd_grows_once_its_certificates_have_the_names() {
    let lab = Lab::shared("renewal");
    lab.layout("kamaji").run().succeeds();
    let etcdctl = |line: &str| lab.layout("kamaji").arg("--").line(line);
    let grow = lab.plugin_command("scale sts/kamaji-etcd --replicas 5 --yes");
    let old = lab.get("secrets/kamaji-etcd-certs")["data"].take();

    let refusal = grow.clone().run();
    let renew = command_after(&refusal.exits(3).stderr, "To add the names:");
    assert_eq!(renew, "kubectl etcd certs renew sts/kamaji-etcd -n renewal --members 5");
    let (directory, mut writes) = (tempfile::tempdir().unwrap(), 0);
    let mut write_during = |mut run: Running| {
        eventually("it has ended", || {
            writes += 1;
            etcdctl(&format!("put during/{writes} x --command-timeout 20s")).run().succeeds();
            // An edit has the kubelet update the files now, and not at its next round.
            lab.kubectl(&format!(
                "annotate pods kamaji-etcd-0 kamaji-etcd-1 kamaji-etcd-2 --overwrite nudge={writes}"
            ));
            run.has_ended()
        });
        run.wait()
    };
    write_during(lab.agreeing_to(renew, directory.path()).spawn())
        .succeeds()
        .says("kamaji-etcd-root-client-certs")
        .says("The first to expire does so on 20");

    assert_eq!(lab.plugin("certs list -o json").succeeds().json()["servingOlder"], serde_json::json!([]));
    let saved = lab
        .list("secrets")
        .into_iter()
        .find(|it| it["metadata"]["name"].to_string().contains("etcd-certs-before"));
    assert_eq!(saved.unwrap()["data"]["peer.pem"], old["peer.pem"]);

    write_during(grow.spawn()).succeeds();
    assert!(Members::through(|line| etcdctl(line).run_until_ok()).are_voters(5));
    let kept =
        lab.plugin_command("ctl --member kamaji-etcd-4").line("-- get during/ --prefix --keys-only").run();
    assert_eq!(kept.succeeds().stdout.split_whitespace().count(), writes);
}
