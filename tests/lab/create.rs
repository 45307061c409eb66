//! `create` and `endpoints`, proved by a client that uses only what they give it.

use etcd_guard_tests::command::Command;
use etcd_guard_tests::wait::eventually;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde_json::json;

use crate::harness::lab::{BLIND, LOST_QUORUM, Lab, list, reports_healthy};
use crate::harness::members::Members;

#[test]
fn a_created_etcd_takes_writes_and_grows() {
    let lab = Lab::enter("create");
    let create = lab.plugin("create fresh --replicas 3 --image lab.test/etcd:3.5.16 --yes");
    create.clone().run().succeeds();
    reports_healthy(lab.plugin("status"), 3);
    start_client(&lab);
    eventually("it takes a write", || etcdctl(&lab).line("put greeting hello").run());
    lab.kubectl("scale sts/fresh --replicas 1").run().denied_with(LOST_QUORUM).never_says(BLIND);

    let written = || {
        let generations =
            lab.kubectl("get sts,pdb -o jsonpath={..generation}").run().succeeds().stdout.clone();
        (
            generations,
            list::<Secret>(&lab.api(), "").iter().map(ResourceExt::resource_version).collect::<Vec<_>>(),
        )
    };
    let before = written();
    create.run().succeeds();
    assert_eq!(written(), before, "a second run changed something");

    lab.plugin("scale sts/fresh --replicas 5 --yes").run().succeeds();
    let members = Members::through(etcdctl(&lab));
    assert!(members.are_voters(5), "{members:?}");
    // Each URL is a different member, whose certificate covers that URL.
    let statuses =
        eventually("every member answers", || etcdctl(&lab).line("endpoint status -w json").run()).json();
    let answered: Vec<_> =
        statuses.as_array().into_iter().flatten().map(|s| &s["Status"]["header"]["member_id"]).collect();
    assert!(members.voters().all(|voter| answered.contains(&&json!(voter.id))), "{statuses:#}");
    etcdctl(&lab).line("get greeting").run().succeeds().says("hello");
}

fn start_client(lab: &Lab) {
    let mut secrets = list::<Secret>(&lab.api(), "").into_iter().map(|secret| secret.name_any());
    let secret = secrets.find(|name| name.contains("client")).expect("a Secret for clients");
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
    lab.kubectl("create -f -").stdin(pod.to_string()).run().succeeds();
}

fn etcdctl(lab: &Lab) -> Command {
    let endpoints = lab.plugin("endpoints").run().succeeds().stdout.trim().to_owned();
    lab.kubectl("exec client -- etcdctl --cacert /tls/ca.crt --cert /tls/tls.crt --key /tls/tls.key")
        .args(["--endpoints", &endpoints])
}

#[test]
fn one_that_never_started_names_its_image_and_may_be_deleted() {
    let lab = Lab::enter("mistyped");
    lab.plugin("create typo --replicas 1 --image lab.test/none:1 --yes --timeout 5s").run().exits(1);

    let again = lab.plugin("create typo --replicas 1 --image lab.test/etcd:3.5.16 --yes").run();
    again.exits(3).says("with the image lab.test/none:1").says("set image sts/typo");
    lab.kubectl("delete sts/typo").run().succeeds();
}
