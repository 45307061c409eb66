//! `snapshot`, `restore` and `recover`, with the webhook enforcing.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use etcd_guard_tests::api::name_of;
use etcd_guard_tests::command::{Command, Output, repository};
use etcd_guard_tests::lab::{AnyEtcd, Lab, signal};
use etcd_guard_tests::prelude::*;
use etcd_guard_tests::wait::within;
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

const GO: &str = "--delete-data --yes";

macro_rules! on_layouts {
    ($($test:ident: $layout:literal, $survivor:literal;)*) => {$(
        #[test]
        fn $test() {
            restores_and_recovers($layout, $survivor);
        }
    )*};
}

// With the ordinal that survives. `make soak` tries the other two as well.
on_layouts! {
    on_a_script_with_etcd_3_4: "script", 1;
    on_flags_with_no_shell: "restricted", 2;
    on_mutual_tls_with_auth: "hardened", 1;
    on_what_create_makes: "created", 0;
    on_etcd_3_5_30_with_a_password: "password", 1;
}

fn restores_and_recovers(layout: &str, survivor: u8) {
    let lab = Lab::shared(&format!("restore-{layout}"));
    let (etcd, directory) = (AnyEtcd::start(&lab, layout), tempdir().unwrap());
    let runbook = |heading| lab.follow("runbooks.md", heading, directory.path()).run();
    let (definition, spec) = (lab.definition_of("etcd"), etcd.spec());
    let is_too_old = layout == "script";

    etcd.put("old");
    runbook("Taking a snapshot").succeeds().says("backup.db is whole");
    etcd.put("later");
    if layout == "password" {
        // So that the plugin's token names an index which the restored members will not reach by themselves.
        let logins = "for n in $(seq 60); do etcdctl --user root:sesame get none; done";
        lab.kubectl_command("exec etcd-0 -- sh -ec").arg(logins).run().succeeds();
    }
    let before = etcd.header(0);
    let restored = runbook("Going back to a snapshot");
    assert_eq!(restored.succeeds().contains("Restart every client"), is_too_old, "{restored:?}");
    restored.never_says("locks this plugin out");
    etcd.assert_holds(&["old"]);
    assert_ne!(etcd.header(0)["cluster_id"], before["cluster_id"]);
    if !is_too_old {
        let watch = format!("watch test/ --prefix --rev {}", before["revision"].as_u64().unwrap() + 1);
        etcd.etcdctl(1, &watch).run().fails().says("has been compacted");
    }

    let (undo, seen) =
        (command_after(&restored.stdout, "To undo it:").trim(), etcd.header(0)["revision"].as_u64());
    lab.paste(&format!("{undo} --no-backup --yes")).succeeds();
    etcd.assert_holds(&["old", "later"]);
    assert!(is_too_old || etcd.header(0)["revision"].as_u64() > seen);

    let turns = if std::env::var_os("EVERY_SURVIVOR").is_some() { 3 } else { 1 };
    let mut keys = vec!["old", "later"];
    for (turn, key) in (0..turns).zip(["first", "second", "third"]) {
        let survivor = (survivor + turn) % 3;
        etcd.on_volume(survivor, "cp -p member/snap/db member/db.old");
        // The second write flushes the first one's commit index.
        (0..2).for_each(|_| etcd.put(key));
        keys.push(key);
        etcd.assert_holds(&keys);
        lose_all_but(&etcd, survivor);
        // As after a power cut: it has restarted without quorum, and only its WAL has the last key.
        if survivor > 0 {
            etcd.on_volume(survivor, "mv member/db.old member/snap/db");
            etcd.kill(survivor);
        }
        eventually("status points to it", || lab.plugin("status").contains("kubectl etcd recover sts/etcd"));
        lab.plugin_command("recover sts/etcd --delete-data --dry-run").run_until_ok();
        runbook("Going on from a survivor").succeeds().says(&format!("It went on from etcd-{survivor}"));
        etcd.assert_holds(&keys);
    }
    assert_eq!((lab.definition_of("etcd"), etcd.spec()), (definition, spec));
    lab.assert_nothing_of_ours_is_left();
    let managers = lab.get("statefulsets/etcd")["metadata"]["managedFields"].to_string();
    assert!(
        !managers.contains(if layout == "created" { "kubectl-etcd-restore" } else { "kubectl-etcd" }),
        "{managers}"
    );
    Status::once_healthy(lab.plugin_command("status"), 3);
    lab.dry_run("scale sts/etcd --replicas 1").denied_with(ONE_OF_THREE);
}

/// The others' data goes, and they cannot start. On a merely empty volume, some layouts would get it back from the survivor.
fn lose_all_but(etcd: &AnyEtcd, survivor: u8) {
    let others = || (0..3).filter(|ordinal| *ordinal != survivor);
    others().for_each(|ordinal| etcd.on_volume(ordinal, "rm -r member; echo lost >member"));
    others().for_each(|ordinal| etcd.kill(ordinal));
}

fn plugin(lab: &Lab, directory: &TempDir, line: &str) -> Command {
    lab.plugin_command(line).within(directory.path()).deadline(Duration::from_secs(400))
}

fn saved(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths
        .filter(|path| path.extension().is_some_and(|it| it == "db"))
        .map(|path| (path.clone(), std::fs::read(path).unwrap()))
        .collect()
}

/// Kills each run at the first state that none has reached yet.
fn with_kills(etcd: &AnyEtcd, directory: &TempDir, line: &str) -> Output {
    let note = || {
        let set = etcd.get("statefulsets/etcd");
        serde_json::from_str::<Value>(
            set["metadata"]["annotations"]["etcd-guard.io/restore"].as_str().unwrap_or("null"),
        )
        .unwrap()
    };
    let claims = || {
        BTreeSet::from_iter(
            etcd.list("persistentvolumeclaims").iter().map(|it| it["metadata"]["uid"].to_string()),
        )
    };
    let (old_claims, mut files) = (claims(), saved(directory.path()));
    let given = files.len();
    let state = || {
        let (note, pods) = (note(), etcd.list("pods"));
        let has_seeds = pods.iter().any(|pod| pod["metadata"]["labels"]["etcd-guard.io/seed"].is_string());
        json!([
            note["stage"],
            note["restored"],
            has_seeds,
            pods.is_empty(),
            claims().is_disjoint(&old_claims),
            saved(directory.path()).len() > given
        ])
        .to_string()
    };
    let mut reached = BTreeSet::from([state()]);
    loop {
        let mut run = plugin(etcd, directory, line).spawn();
        within(Duration::from_secs(300), "it gets further", || {
            run.has_ended() || (reached.insert(state()) && !note().is_null())
        });
        // Its last step may end before a kill could land, and a run after that would start afresh.
        if run.has_ended()
            || note().is_null()
            || (note()["stage"] == "starting"
                && reached.iter().filter(|it| it.contains("starting")).count() > 1)
        {
            let output = run.wait();
            assert!(reached.len() > 5, "it was killed only at {reached:?}: {output:?}");
            assert!(files.iter().all(|(path, bytes)| std::fs::read(path).unwrap() == *bytes));
            return output;
        }
        etcd.kill_and_unlock(run);

        let now = saved(directory.path());
        assert!(files.iter().all(|(path, bytes)| now.get(path) == Some(bytes)), "a file was overwritten");
        assert!(claims() == old_claims || now.len() > given, "a volume went before its data was saved");
        now.keys().for_each(|path| _ = Command::plugin().line("snapshot verify").arg(path).run().succeeds());
        files = now;
        if ["saving", "restoring"].contains(&note()["stage"].as_str().unwrap_or_default()) {
            Status::from(&etcd.plugin("status -o json")).finding("unfinished-command");
            etcd.dry_run("scale sts/etcd --replicas 3").denied_with("is being restored");
            etcd.plugin("replace sts/etcd etcd-0 --delete-data --yes").exits(3).says("has an unfinished");
        }
    }
}

#[test]
fn a_restore_that_is_killed_at_every_step_finishes_and_keeps_its_undo_file() {
    let lab = Lab::shared("restore-kills");
    let (etcd, directory) = (AnyEtcd::start(&lab, "restricted"), tempdir().unwrap());
    etcd.put("old");
    plugin(&lab, &directory, "snapshot save sts/etcd backup.db").run().succeeds();
    etcd.put("later");

    let restore = format!("restore sts/etcd backup.db --backup undo.db {GO}");
    with_kills(&etcd, &directory, &restore).succeeds();
    etcd.assert_holds(&["old"]);
    lab.assert_nothing_of_ours_is_left();
    plugin(&lab, &directory, &restore).run().exits(3).says("never overwritten");

    Command::new("gzip").arg(directory.path().join("undo.db")).run().succeeds();
    plugin(&lab, &directory, &format!("restore sts/etcd undo.db.gz --no-backup {GO}")).run().succeeds();
    etcd.assert_holds(&["old", "later"]);

    // Its template says `new`, so on an empty volume it starts under the IDs from before the restore.
    etcd.on_volume(2, "mv member lost");
    etcd.kill(2);
    replace_the_member_of_another_cluster(&etcd);
    etcd.assert_holds(&["old", "later"]);
}

#[test]
fn a_recovery_that_is_killed_at_every_step_finishes_and_a_stale_member_cannot_undo_it() {
    let lab = Lab::shared("recover-kills");
    let (etcd, directory) = (AnyEtcd::start(&lab, "restricted"), tempdir().unwrap());
    etcd.put("old");
    etcd.assert_holds(&["old"]);
    let stale = format!("/tmp/stale-{}", etcd.pod(0)["metadata"]["uid"].as_str().unwrap());
    etcd.on_volume(0, &format!("cp -a member {stale}"));
    lab.plugin("allow sts/etcd").succeeds();
    lab.kubectl("delete pvc data-etcd-0 data-etcd-1 --wait=false").succeeds();
    lab.kubectl("delete pod etcd-0 etcd-1").succeeds();
    lab.plugin("allow sts/etcd --for 0").succeeds();
    eventually("both fail on new PVCs", || {
        (0..2)
            .all(|ordinal| lab.kubectl(&format!("logs etcd-{ordinal}")).contains("already been bootstrapped"))
    });
    let plan = plugin(&lab, &directory, "recover sts/etcd --delete-data --dry-run").run_until_ok();
    plan.says("etcd-2: revision").says("etcd-2 is the most advanced");

    with_kills(&etcd, &directory, &format!("recover sts/etcd {GO}")).succeeds();
    etcd.put("later");
    etcd.assert_holds(&["old", "later"]);
    lab.assert_nothing_of_ours_is_left();
    plugin(&lab, &directory, &format!("recover sts/etcd {GO}")).run().exits(3).says("has quorum");

    let members = etcd.members();
    etcd.on_volume(0, &format!("mv member new; mv {stale} member"));
    etcd.kill(0);
    eventually("the others turn it away", || lab.kubectl("logs etcd-1").contains("cluster ID mismatch"));
    etcd.etcdctl(1, "put test/last x").run_until_ok();
    etcd.etcdctl(2, "get test/ --prefix --keys-only").run_until_ok().says("later").says("last");
    assert_eq!(etcd.members(), members);
    replace_the_member_of_another_cluster(&etcd);
    etcd.assert_holds(&["old", "later", "last"]);
}

#[track_caller]
fn replace_the_member_of_another_cluster(etcd: &AnyEtcd) {
    let fix = eventually("status names the cause first", || {
        let first = Status::from(&etcd.plugin("status -o json")).findings.remove(0);
        if first.cause.as_deref() == Some("other-cluster") { Ok(first) } else { Err(first) }
    });
    etcd.paste(&format!("{} --yes", fix.commands())).succeeds();
}

#[test]
fn of_two_histories_each_is_saved_and_the_one_that_is_named_is_kept() {
    let lab = Lab::shared("recover-sides");
    let (etcd, directory) = (AnyEtcd::start(&lab, "plain"), tempdir().unwrap());
    (0..2).for_each(|_| etcd.put("real"));
    etcd.assert_holds(&["real"]);
    // With no ledger, and volumes that are emptied in place.
    signal(&etcd, 2, "SIGSTOP").run().succeeds();
    (0..2).for_each(|ordinal| etcd.on_volume(ordinal, "mv member lost"));
    [0, 1]
        .map(|ordinal| signal(&etcd, ordinal, "SIGKILL"))
        .into_iter()
        .for_each(|kill| _ = kill.run().succeeds());
    ["a", "b", "c", "d"].into_iter().for_each(|key| etcd.put(key));

    let status = Status::once_it_finds(&lab, "contested-history", 4);
    lab.paste(&format!(
        "cd {}; {}",
        directory.path().display(),
        command_after(&status.finding("contested-history").message, "that answers:")
    ))
    .succeeds();
    etcd.assert_refused("replace sts/etcd etcd-2 --delete-data --yes", CONTESTED);
    etcd.assert_refused("recover sts/etcd --delete-data --yes", "--from");
    lab.follow("runbooks.md", "The hosts hold different data", directory.path())
        .run()
        .succeeds()
        .says("What etcd-0 held");

    etcd.assert_holds(&["real"]);
    assert_eq!(saved(directory.path()).len(), 4);
}

#[test]
fn a_failure_changes_nothing_and_our_role_can_turn_back_or_restore_in_place() {
    let lab = Lab::shared("restore-faults");
    let (etcd, directory) = (AnyEtcd::start(&lab, "plain"), tempdir().unwrap());
    lab.kubectl_command("apply -f").arg(repository().join("deploy")).run_until_ok();
    lab.kubectl("create rolebinding on-call --clusterrole kubectl-etcd --user on-call").succeeds();
    etcd.put("old");
    etcd.assert_holds(&["old"]);
    plugin(&lab, &directory, "snapshot save sts/etcd backup.db").run().succeeds();
    etcd.put("later");
    let (before, restore) = (etcd.snapshot(), format!("restore sts/etcd backup.db {GO} --as on-call"));

    let small = format!(
        "cd {}; mkdir small; mount -t tmpfs -o size=8k none small; kubectl etcd {restore} -n restore-faults --backup small/undo.db",
        directory.path().display()
    );
    lab.paste(&format!("unshare --mount sh -ec '{small}'"))
        .exits(1)
        .says("cannot write small/undo.db: no storage space");
    assert_eq!(etcd.snapshot(), before);

    let run = plugin(&lab, &directory, &restore).spawn();
    eventually("it is trying the file out", || lab.find("pods/etcd-restore-trial"));
    lab.kubectl("delete pod etcd-restore-trial --wait=false").succeeds();
    run.wait().exits(1).says("cannot restore backup.db").says("No data was changed");
    assert_eq!(etcd.snapshot(), before);
    lab.assert_nothing_of_ours_is_left();

    let run = plugin(&lab, &directory, &restore).spawn();
    eventually("it has stopped them", || etcd.replicas() == 0);
    lab.kill_and_unlock(run);
    lab.paste(&format!(
        "{} --yes --as on-call",
        Status::from(&lab.plugin("status -o json")).finding("unfinished-command").commands()
    ))
    .succeeds();
    etcd.assert_holds(&["old", "later"]);

    // A db file has no checksum.
    let database = std::fs::read(directory.path().join("backup.db")).unwrap();
    std::fs::write(directory.path().join("copied"), &database[..database.len() - 32]).unwrap();
    let claims =
        || Vec::from_iter(lab.list("persistentvolumeclaims").iter().map(|it| it["metadata"]["uid"].clone()));
    let kept = claims();
    (0..3).for_each(|ordinal| etcd.on_volume(ordinal, "mkdir lost+found"));
    let restored = plugin(
        &lab,
        &directory,
        &format!("restore sts/etcd copied {GO} --as on-call --wipe-image lab.test/pause:1"),
    )
    .run();
    restored.succeeds().says("has no checksum");
    lab.paste(&format!("{} --dry-run", command_after(&restored.stdout, "To undo it:")))
        .succeeds()
        .says("Wipe their volumes");
    etcd.assert_holds(&["old"]);
    assert_eq!(claims(), kept);
}

#[test]
fn the_control_plane_is_saved_through_a_pod_that_goes_again_and_its_restore_is_spelt_out() {
    let (lab, directory) = (Lab::shared("save-control-plane"), tempdir().unwrap());
    plugin(&lab, &directory, "snapshot save control-plane backup.db").run().succeeds();

    let status =
        Command::new("etcdutl").line("snapshot status -w json").arg(directory.path().join("backup.db")).run();
    assert!(status.succeeds().json()["totalKey"].as_u64() > Some(100), "{status:?}");
    eventually("its Pod is gone", || {
        !lab.api()
            .list("/api/v1/namespaces/kube-system/pods")
            .iter()
            .any(|pod| name_of(pod).starts_with("snapshot-save"))
    });
    plugin(&lab, &directory, &format!("restore control-plane backup.db {GO}"))
        .run()
        .exits(3)
        .says("/etc/kubernetes/manifests")
        .says("https://10.77.0.11:2380");
}
