//! `create` and `endpoints`, proved by a client that uses only what they give it.

use etcd_guard_tests::api::name_of;
use etcd_guard_tests::command::Command;
use etcd_guard_tests::lab::Lab;
use etcd_guard_tests::members::Members;
use etcd_guard_tests::prelude::*;
use serde_json::json;

#[test]
fn a_created_etcd_takes_writes_and_grows() {
    let lab = Lab::shared("create");
    let create = lab.plugin_command("create fresh --replicas 3 --image lab.test/etcd:3.5.16 --yes");
    create.clone().run().succeeds();
    Status::once_healthy(lab.plugin_command("status"), 3);
    assert!(!Status::of(&lab, 0).finds("second-cluster"));
    assert_eq!(lab.get("configmaps/fresh-state")["data"]["initial-cluster-state"], "existing");
    start_client(&lab);
    eventually("it takes a write", || etcdctl(&lab).line("put greeting hello").run());
    lab.kubectl("scale sts/fresh --replicas 1").denied_with(ONE_OF_THREE).never_says(BLIND);

    let written = || {
        let field = |what, field| lab.list(what).into_iter().map(move |mut it| it["metadata"][field].take());
        let generations =
            field("statefulsets", "generation").chain(field("poddisruptionbudgets", "generation"));
        generations.chain(field("secrets", "resourceVersion")).collect::<Vec<_>>()
    };
    let before = written();
    create.run().succeeds();
    assert_eq!(written(), before, "a second run changed something");

    lab.plugin("scale sts/fresh --replicas 5 --yes").succeeds();
    let members = Members::through(|line| etcdctl(&lab).line(line).run_until_ok());
    assert!(members.are_voters(5), "{members:?}");
    // Each URL is a different member, whose certificate covers that URL.
    let statuses =
        eventually("every member answers", || etcdctl(&lab).line("endpoint status -w json").run()).json();
    let answered: Vec<_> =
        statuses.as_array().into_iter().flatten().map(|s| &s["Status"]["header"]["member_id"]).collect();
    assert!(members.voters().all(|voter| answered.contains(&&json!(voter.id))), "{statuses:#}");
    etcdctl(&lab).line("get greeting").run().succeeds().says("hello");
}

/// The printed manifests say `new` until the fix is run. From then on they are what `create` leaves.
#[test]
fn a_sole_founder_that_loses_its_volume_never_starts_a_second_cluster() {
    let lab = Lab::shared("founder");
    let printed = lab.plugin("create etcd --replicas 1 --image lab.test/etcd:3.5.16 --dry-run -o yaml");
    lab.kubectl_command("apply -f -").stdin(printed.succeeds().stdout.clone()).run().succeeds();
    start_client(&lab);
    Status::once_healthy(lab.plugin_command("status"), 1);
    eventually("it takes a write", || etcdctl(&lab).line("put greeting hello").run());

    let grown = lab.plugin("scale sts/etcd --replicas 3 --yes");
    grown.succeeds().says("lists only 1 member").says("patch configmap etcd-state");
    lab.plugin("replace sts/etcd etcd-0 --yes --delete-data").succeeds();
    lab.kubectl("delete pvc data-etcd-0 --wait=false").denied_with(SECOND_CLUSTER);

    lab.paste(Status::of(&lab, 0).finding("second-cluster").commands()).succeeds();
    lab.kubectl("delete pvc data-etcd-0 --wait=false").succeeds();
    lab.delete_pods("etcd-0").succeeds();
    eventually("it refuses to start", || lab.kubectl("logs etcd-0").contains("cannot fetch cluster info"));

    Status::once_it_finds(&lab, "lost-data", 4);
    lab.plugin("repair --yes --delete-data").succeeds();
    let hashes = etcdctl(&lab).line("endpoint hashkv -w json").run_until_ok().json();
    let mut hashes: Vec<_> =
        hashes.as_array().unwrap().iter().map(|member| &member["HashKV"]["hash"]).collect();
    assert_eq!(hashes.len(), 3);
    hashes.dedup();
    assert_eq!(hashes.len(), 1);
    etcdctl(&lab).line("get greeting").run().succeeds().says("hello");
}

fn start_client(lab: &Lab) {
    let secrets = lab.list("secrets");
    let secret =
        secrets.iter().map(name_of).find(|name| name.contains("client")).expect("a Secret for clients");
    let container = json!({
        "name": "client", "image": "lab.test/etcd:3.5.16", "command": ["sleep", "inf"],
        "volumeMounts": [{"name": "tls", "mountPath": "/tls"}],
    });
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "client"},
        "spec": {
            "terminationGracePeriodSeconds": 1, "containers": [container],
            "volumes": [{"name": "tls", "secret": {"secretName": secret}}],
        },
    });
    lab.create(pod);
}

fn etcdctl(lab: &Lab) -> Command {
    let endpoints = lab.plugin("endpoints").succeeds().stdout.trim().to_owned();
    lab.kubectl_command("exec client -- etcdctl --cacert /tls/ca.crt --cert /tls/tls.crt --key /tls/tls.key")
        .args(["--endpoints", &endpoints])
}

#[test]
fn one_that_never_started_names_its_image_and_may_be_deleted() {
    let lab = Lab::shared("mistyped");
    lab.plugin_command("create typo --replicas 1 --image lab.test/none:1 --yes --timeout 5s")
        .run_for_a_verdict()
        .exits(1)
        .says("--timeout has passed");

    let again = lab.plugin("create typo --replicas 1 --image lab.test/etcd:3.5.16 --yes");
    again.exits(3).says("with the image lab.test/none:1").says("set image sts/typo");
    lab.kubectl("delete sts/typo").succeeds();
}
