//! `create` and `endpoints`, proved by a client that uses only what they give it.

use std::time::Duration;

use etcd_guard_tests::api::name_of;
use etcd_guard_tests::command::Command;
use etcd_guard_tests::lab::Lab;
use etcd_guard_tests::loopback::Authority;
use etcd_guard_tests::members::Members;
use etcd_guard_tests::prelude::*;
use serde_json::json;

#[test]
fn a_created_etcd_takes_writes_is_upgraded_and_grows() {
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

    an_update_loses_no_write(&lab);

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

fn an_update_loses_no_write(lab: &Lab) {
    lab.plugin("create fresh --update --image lab.test/etcd:3.7.0 --yes")
        .exits(3)
        .says("one minor version at a time");
    lab.plugin_command("ctl").line("-- put filler").stdin(vec![b'x'; 1 << 20]).run().succeeds();
    eventually("the database has grown", || {
        lab.plugin("create fresh --update --quota 1Mi --dry-run").contains("would refuse writes")
    });
    let update = lab.plugin_command(
        "create fresh --update --image lab.test/etcd:3.5.30 --cpu-limit 2 --quota 3Gi --labels team=a --yes",
    );
    let (client, mut run, mut acknowledged) = (etcdctl(lab), update.clone().spawn(), Vec::new());
    for key in (0..).map(|number| format!("rolling/{number}")).take_while(|_| !run.has_ended()) {
        acknowledged.extend(client.clone().args(["put", &key, "x"]).run().ok().then_some(key));
        std::thread::sleep(Duration::from_millis(300));
    }
    run.wait().succeeds();

    let statuses = client.clone().line("endpoint status -w json").run_until_ok().json();
    assert_eq!([0, 1, 2].map(|n| &statuses[n]["Status"]["version"]), ["3.5.30"; 3]);
    let stored = client.line("get rolling/ --prefix --keys-only").run_until_ok().stdout;
    assert!(
        acknowledged.len() > 3 && acknowledged.iter().all(|key| stored.lines().any(|line| line == key)),
        "{acknowledged:?} {stored}"
    );
    let pod = lab.get("pods/fresh-0");
    assert_eq!(
        pod["spec"]["containers"][0]["resources"],
        json!({"requests": {"cpu": "100m", "memory": "256Mi"}, "limits": {"cpu": "2"}})
    );
    assert_eq!(
        [&pod, &lab.get("services/fresh")].map(|it| it["metadata"]["labels"]["team"].clone()),
        ["a"; 2]
    );
    lab.kubectl("exec client -- wget -qO- http://fresh-0.fresh-peers:2381/metrics")
        .says("etcd_server_quota_backend_bytes 3.221225472e+09");
    update.run().succeeds().says("Nothing to do");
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
    lab.kubectl("delete pod etcd-0").succeeds();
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
fn one_that_never_started_is_given_the_right_image_and_runs_on_the_users_own_certificate() {
    let (lab, authority) = (Lab::shared("mistyped"), Authority::new("own"));
    let own = authority.peer(&["*.typo-peers.mistyped.svc.cluster.local".to_owned()]);
    lab.secret("client", json!({"ca.crt": authority.cert(), "tls.crt": own.cert, "tls.key": own.key}));
    let create = lab.plugin_command("create typo --replicas 1 --tls-secret client --yes");
    create
        .clone()
        .line("--image lab.test/none:1 --timeout 5s")
        .run_for_a_verdict()
        .exits(1)
        .says("--timeout has passed");
    eventually("status names the image", || {
        lab.plugin("status").contains("lab.test/none:1 cannot be pulled")
    });
    lab.dry_run("delete sts/typo").succeeds();

    let again = create.clone().line("--image lab.test/etcd:3.5.16").run();
    let update =
        command_after(&again.exits(3).says("with the image lab.test/none:1").stderr, "To change that:");
    lab.paste(&format!("{update} --yes")).succeeds();
    create.run().succeeds().says("Secret client");

    start_client(&lab);
    eventually("it takes a write", || etcdctl(&lab).line("put greeting hello").run());
    assert_eq!(lab.list("secrets").len(), 1);
}
