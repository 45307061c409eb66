//! Ways to break an etcd. For each, the first finding names the cause, and its fix, run as printed, ends it.
//!
//! The kubelet and the scheduler are simulated, and so are their words for a pull, a probe, a kill for memory and a lack of nodes.

use std::time::Duration;

use etcd_guard_tests::loopback::{Authority, EtcdSet, Layout};
use etcd_guard_tests::prelude::*;
use etcd_guard_tests::status::Finding;
use jiff::Timestamp;
use serde_json::{Value, json};

#[derive(PartialEq)]
enum Data {
    Kept,
    Deleted,
}

fn start(layout: Layout) -> EtcdSet {
    let etcd = layout.start();
    etcd.ctl.run("put kept yes");
    etcd
}

/// Waits until the first finding has this code or cause, and these words.
#[track_caller]
fn first_finding(etcd: &EtcdSet, flags: &str, name: &str, says: &str) -> Finding {
    eventually(&format!("the first finding is {name}, and says {says:?}"), || {
        let output = etcd.plugin(&format!("status -o json {flags}"));
        let first = Status::from(&output).findings.into_iter().next();
        let is_it = |it: &Finding| {
            (it.code == name || it.cause.as_deref() == Some(name))
                && it.message.contains(says)
                && it.fix.is_some()
        };
        first.filter(is_it).ok_or(output)
    })
}

#[track_caller]
fn names_and_fixes(etcd: &EtcdSet, name: &str, says: &str, data: Data) {
    fixes(etcd, &first_finding(etcd, "", name, says), data);
}

#[track_caller]
fn fixes(etcd: &EtcdSet, finding: &Finding, data: Data) {
    let pvcs =
        || Vec::from_iter(etcd.list("persistentvolumeclaims").iter().map(|it| it["metadata"]["uid"].clone()));
    let (before, directory) = (pvcs(), tempfile::tempdir().unwrap());
    assert_eq!(format!("{finding:?}").contains("--delete-data"), data == Data::Deleted, "{finding:#?}");

    etcd.agreeing_to(finding.commands(), directory.path()).run().succeeds();

    etcd.kubectl("rollout status sts/etcd --timeout 100s").succeeds();
    etcd.wait_until_whole();
    assert!(etcd.members().are_voters(etcd.replicas().into()));
    (0..etcd.replicas()).for_each(|ordinal| _ = etcd.ctl.on(ordinal, "get kept").says("yes"));
    etcd.ctl.takes_writes();
    assert_eq!(pvcs() == before, data == Data::Kept);
    eventually("no warning is left", || etcd.plugin("status --fail-on warning"));
}

fn edit_pods(etcd: &EtcdSet, spec: &Value) {
    let patch = json!({"spec": {"template": {"spec": spec}}});
    etcd.kubectl_command("patch sts/etcd -p").arg(patch.to_string()).run_for_a_verdict().succeeds();
}

fn limited_to(memory: &str) -> Value {
    json!({"limits": {"memory": memory}})
}

#[test]
fn a_template_that_no_pod_can_run_is_undone() {
    let etcd = start(Layout::of(3));
    let container = |fields: Value| {
        let mut container = fields;
        container["name"] = "etcd".into();
        json!({"containers": [container]})
    };
    etcd.need_memory(2, 100);
    for (spec, cause, says) in [
        (container(json!({"image": "loopback.test/etcd:broken"})), "image", "etcd:broken cannot be pulled"),
        (
            container(json!({"args": ["--no-such-flag"]})),
            "crash",
            "flag provided but not defined: -no-such-flag",
        ),
        (
            container(json!({"resources": limited_to("64Mi")})),
            "out-of-memory",
            "limit of 64Mi (exit code 137",
        ),
        (
            json!({"nodeSelector": {"loopback.test/none": "x"}}),
            "unschedulable",
            "didn't match Pod's node affinity",
        ),
        (json!({"priorityClassName": "absent"}), "pod-refused", "no PriorityClass with name absent"),
    ] {
        edit_pods(&etcd, &spec);
        names_and_fixes(&etcd, cause, says, Data::Kept);
    }

    let needs = container(json!({"envFrom": [{"configMapRef": {"name": "absent"}}]}));
    edit_pods(&etcd, &needs);
    let held_back = first_finding(&etcd, "", "cannot-return", "ConfigMap absent does not exist");
    fixes(&etcd, &held_back, Data::Kept);
    etcd.behind_the_guards_back(|| {
        edit_pods(&etcd, &needs);
        first_finding(&etcd, "", "configuration", "ConfigMap absent does not exist");
    });
    names_and_fixes(&etcd, "configuration", "ConfigMap absent does not exist", Data::Kept);
}

#[test]
fn a_pod_that_is_stuck_on_a_template_that_was_undone_is_deleted() {
    let etcd = start(Layout::of(1).edit(|set| set["spec"]["podManagementPolicy"] = "OrderedReady".into()));
    etcd.kubectl("set image sts/etcd etcd=loopback.test/etcd:broken").succeeds();
    first_finding(&etcd, "", "image", "cannot be pulled");
    etcd.kubectl("rollout undo sts/etcd").succeeds();
    let finding = eventually("it is only told to delete the Pod", || {
        Some(first_finding(&etcd, "", "image", "cannot be pulled"))
            .filter(|it| !it.commands().contains("undo"))
    });
    fixes(&etcd, &finding, Data::Kept);
}

#[test]
fn a_member_that_is_rolled_hangs_or_outgrows_its_memory_keeps_its_data() {
    let etcd = start(Layout::of(3).edit_container(|it| it["resources"] = limited_to("100Mi")));

    etcd.hold(2);
    etcd.kubectl("rollout restart sts/etcd").succeeds();
    let rolling = first_finding(&etcd, "", "rollout", "a rollout is under way");
    etcd.revive(2);
    fixes(&etcd, &rolling, Data::Kept);

    etcd.ctl.make_leader(0);
    etcd.freeze(1);
    names_and_fixes(&etcd, "hung", "has stopped answering", Data::Kept);

    etcd.need_memory(0, 150);
    names_and_fixes(&etcd, "out-of-memory", "limit of 100Mi", Data::Kept);
}

/// It lets each Pod be Ready first, so the rollout ends as if all were well.
#[test]
fn a_liveness_probe_that_ends_every_member_is_undone() {
    let etcd = start(Layout::of(3));
    let probe = json!({"name": "etcd", "livenessProbe": {"httpGet": {"port": 2399}}});
    edit_pods(&etcd, &json!({"containers": [probe]}));
    etcd.kubectl("rollout status sts/etcd --timeout 100s").succeeds();
    for ordinal in 0..3 {
        etcd.crash(ordinal);
        let pod = etcd.pod(ordinal)["metadata"].take();
        etcd.create(json!({
            "apiVersion": "v1", "kind": "Event", "metadata": {"name": pod["name"]},
            "involvedObject": {"kind": "Pod", "namespace": pod["namespace"], "name": pod["name"], "uid": pod["uid"]},
            "type": "Warning", "reason": "Unhealthy", "message": "Liveness probe failed", "lastTimestamp": format!("{:.0}", Timestamp::now()),
        }));
    }
    let finding = first_finding(&etcd, "", "liveness-probe", "Quorum is lost");
    etcd.paste(finding.commands()).succeeds();
    (0..3).for_each(|ordinal| etcd.revive(ordinal));

    assert!(!finding.message.contains("recover sts/etcd"), "{finding:#?}");
    etcd.kubectl("rollout status sts/etcd --timeout 100s").succeeds();
    assert!(etcd.pods().iter().all(|pod| pod["spec"]["containers"][0]["livenessProbe"].is_null()));
    etcd.ctl.run("get kept").says("yes");
}

#[test]
fn only_a_member_whose_data_is_bad_or_gone_loses_its_volume() {
    let etcd = start(Layout::of(3));

    etcd.edit_database(1, |database| database.fill(b'y'));
    names_and_fixes(&etcd, "damaged-data", "invalid database", Data::Deleted);

    etcd.wipe(2);
    etcd.revive(2);
    names_and_fixes(&etcd, "lost-data", "etcd-2 has lost its data", Data::Deleted);

    etcd.ctl.remove(1);
    names_and_fixes(&etcd, "host-without-member", "etcd-1 is not in the member list", Data::Deleted);
}

#[test]
fn a_changed_value_shows_only_in_the_hashes() {
    let etcd = start(Layout::of(3));
    etcd.ctl.run("put coin heads-heads");
    // This commits the database, so that the log is not replayed over the edit.
    etcd.ctl.on(2, "defrag").succeeds();
    etcd.plugin("status --verify").succeeds().says("The keys of 3 members agree");

    etcd.edit_database(2, |database| {
        let at = database.windows(11).position(|bytes| bytes == b"heads-heads").unwrap();
        database[at..at + 5].copy_from_slice(b"tails");
    });
    etcd.wait_until_whole();
    etcd.ctl.on(2, "get coin").says("tails-heads");

    etcd.plugin("status").succeeds();
    etcd.plugin("status --verify").exits(4).never_says("agree");
    fixes(&etcd, &first_finding(&etcd, "--verify", "hash-mismatch", "- etcd-2: hash"), Data::Deleted);
    etcd.ctl.on(2, "get coin").says("heads-heads");
}

#[test]
fn a_member_list_that_does_not_match_the_pods_is_put_right() {
    let etcd = start(Layout::of(3));

    etcd.ctl.run(&format!("member add late --learner --peer-urls http://{}:2380", etcd.address(3)));
    let finding = first_finding(&etcd, "", "stuck-learner", "has no vote");
    // `repair` would watch for two minutes whether a member with no host returns.
    fixes(&etcd, &Finding { fix: Some(format!("{} --grace 0s", finding.commands())), ..finding }, Data::Kept);

    etcd.behind_the_guards_back(|| _ = etcd.kubectl("scale sts/etcd --replicas 1").succeeds());
    eventually("they are gone", || etcd.pods().len() == 1);
    let lost = first_finding(&etcd, "", "no-quorum", "2 of 3 voters are down");
    etcd.paste(lost.commands()).succeeds();
    etcd.wait_until_whole();
    etcd.ctl.on(2, "get kept").says("yes");

    etcd.plugin("allow sts/etcd").succeeds();
    names_and_fixes(&etcd, "override-active", "admits every change", Data::Kept);
}

#[test]
fn an_expired_certificate_is_named_first_and_once_and_is_renewed() {
    let (layout, authority, names) = (Layout::of(3), Authority::new("etcd"), ["localhost".to_owned()]);
    let etcd =
        start(layout.mutual_tls(&authority, &authority.peer(&names), json!({"ca.key": authority.key()})));
    etcd.update_files();
    let serve_until = |end| {
        let server = authority.peer_until(&names, end);
        etcd.api().update(
            &etcd.get("secrets/etcd-cert"),
            &json!({"stringData": {"server.crt": server.cert, "server.key": server.key}}),
        );
    };

    serve_until(Timestamp::now() + Duration::from_secs(150));
    etcd.plugin("list --fail-on warning").exits(4).says("warning:certificate-expiring");
    etcd.plugin("list --fail-on critical").succeeds();

    let end = Timestamp::now() - Duration::from_hours(48);
    serve_until(end);
    let blind = eventually("it serves the expired one", || {
        Some(etcd.plugin("status")).filter(|it| !it.ok() && it.contains("None answers"))
    });
    assert_eq!(blind.stdout.matches("expired").count(), 1, "{blind:?}");
    blind.never_says("client-secret");
    names_and_fixes(
        &etcd,
        "certificate-expiring",
        &end.strftime("expired 2 days ago, at %Y-%m-%d").to_string(),
        Data::Kept,
    );

    let directory = tempfile::tempdir().unwrap();
    etcd.follow("runbooks.md", "Certificates expire, or lack a new member's name", directory.path())
        .run()
        .succeeds();
}

#[test]
fn a_peer_service_that_is_missing_or_wrong_is_put_back() {
    let layout = Layout::of(1);
    let peers = format!("http://{}:2380,http://etcd-0.etcd.db.svc:2380", layout.sandbox.address(0));
    let members = format!("etcd-0={}", peers.replace(',', ",etcd-0="));
    let etcd = start(layout.flag("initial-advertise-peer-urls", &peers).flag("initial-cluster", &members));
    let essentials = || {
        let spec = etcd.get("services/etcd")["spec"].take();
        let mut ports =
            Vec::from_iter(spec["ports"].as_array().unwrap().iter().map(|port| port["port"].as_u64()));
        ports.sort();
        json!([spec["clusterIP"], spec["publishNotReadyAddresses"], spec["selector"], ports])
    };
    let right = essentials();
    let delete = || etcd.behind_the_guards_back(|| _ = etcd.kubectl("delete service etcd").succeeds());

    delete();
    names_and_fixes(&etcd, "hidden-peers", "Service etcd does not exist", Data::Kept);
    assert_eq!(essentials(), right);

    delete();
    let spec = json!({"selector": {"app": "etcd", "tier": "old"}, "ports": [{"port": 2379}]});
    let wrong = etcd
        .create(json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "etcd"}, "spec": spec}));
    etcd.plugin("repair --dry-run").succeeds().says("Its cluster IP goes");
    assert_eq!(etcd.get("services/etcd"), wrong);
    let says = "does not select the members' Pods, is not headless, hides Pods that are not Ready and lacks the peer port";
    names_and_fixes(&etcd, "hidden-peers", says, Data::Kept);
    assert_eq!(
        (essentials(), &etcd.get("services/etcd")["metadata"]["uid"]),
        (right, &wrong["metadata"]["uid"])
    );
}
