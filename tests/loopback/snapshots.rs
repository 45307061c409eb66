//! `snapshot`, and all that `restore` and `recover` say before they stop anything.

use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use etcd_guard_tests::command::{Command, Output};
use etcd_guard_tests::loopback::cluster_api::Workload;
use etcd_guard_tests::loopback::{EtcdSet, Hosts, Layout, Sandbox};
use etcd_guard_tests::prelude::*;
use tempfile::{TempDir, tempdir};

fn run(sandbox: &Sandbox, directory: &TempDir, line: &str) -> Output {
    sandbox.plugin_command(line).within(directory.path()).run()
}

/// As etcd's own tool reads it.
#[track_caller]
fn revision_of(file: &Path) -> u64 {
    let status = Command::new("etcdutl").line("snapshot status -w json").arg(file).run();
    status.succeeds().json()["revision"].as_u64().unwrap()
}

fn files(directory: &TempDir) -> Vec<String> {
    let mut names: Vec<_> = directory
        .path()
        .read_dir()
        .unwrap()
        .map(|it| it.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

#[test]
fn a_follower_gives_a_private_file_that_replaces_nothing_unasked() {
    let (etcd, directory) = (EtcdSet::of(3), tempdir().unwrap());
    let file = directory.path().join("my.db");
    (0..20).for_each(|_| _ = etcd.ctl.on(0, &format!("put key {}", "x".repeat(5000))).succeeds());

    let saved = run(&etcd, &directory, "snapshot save sts/etcd my.db -o json");
    saved.succeeds().says("Take a snapshot of etcd-").never_says(&format!("of etcd-{}", etcd.ctl.leader()));
    assert_eq!((saved.json()["revision"].as_u64(), revision_of(&file)), (Some(21), 21));
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    etcd.ctl.on(2, "put more yes").succeeds();
    run(&etcd, &directory, "snapshot save sts/etcd my.db").exits(3).says("--overwrite");
    run(&etcd, &directory, "snapshot save sts/etcd no/such/my.db")
        .exits(1)
        .says("no/such/my.db: its directory does not exist");
    run(&etcd, &directory, "snapshot save sts/etcd my.db.gz").exits(2).says("pipe that to gzip");
    assert_eq!(revision_of(&file), 21);

    // Without quorum, from the one that is left.
    etcd.crash(0);
    etcd.crash(1);
    run(&etcd, &directory, "snapshot save sts/etcd my.db --overwrite")
        .succeeds()
        .says("no quorum, so etcd-2");
    assert_eq!((revision_of(&file), files(&directory)), (22, vec!["my.db".to_owned()]));
}

#[test]
fn a_damaged_file_is_told_from_a_gzipped_or_copied_one_and_changes_nothing() {
    let (etcd, directory) = (EtcdSet::of(1), tempdir().unwrap());
    let save = format!(
        "cd {}; kubectl etcd snapshot save sts/etcd - -n {}",
        directory.path().display(),
        etcd.namespace
    );
    etcd.paste(&format!("set -o pipefail; {save} | tee plain | gzip >packed")).succeeds();
    etcd.paste(&format!("{save} >/dev/full")).exits(1).says("no storage space");
    let [whole, packed] = ["plain", "packed"].map(|name| std::fs::read(directory.path().join(name)).unwrap());
    let write = |bytes: &[u8]| std::fs::write(directory.path().join("file"), bytes).unwrap();
    let verify = || {
        Command::plugin()
            .kubeconfig("/no/such/file")
            .line("snapshot verify file")
            .within(directory.path())
            .run()
    };

    for (bytes, verdict) in
        [(&whole[..], "is whole"), (&packed, "is whole"), (&whole[..whole.len() - 32], "no checksum")]
    {
        write(bytes);
        verify().succeeds().says(verdict);
    }
    let mut changed = whole.clone();
    changed[whole.len() - 40] ^= 1;
    let before = etcd.snapshot();
    for (bytes, cause) in [
        (&changed[..], "its checksum does not match"),
        (&whole[..whole.len() - 1], "does not end where its checksum does"),
        (&whole[..12288], "is cut off"),
        (&packed[..packed.len() / 2], "gzip says"),
        (b"", "does not start as a database does"),
        (b"apiVersion: v1\n", "does not start as a database does"),
    ] {
        write(bytes);
        verify().exits(1).says(cause);
        run(&etcd, &directory, "restore sts/etcd file --delete-data --yes").exits(1).says(cause);
    }
    assert_eq!(etcd.snapshot(), before);
}

#[test]
fn a_connection_that_is_cut_fails_the_pipe() {
    let (etcd, directory) = (EtcdSet::of(1), tempdir().unwrap());
    let put = || {
        Command::new("etcdctl")
            .args(["--endpoints", &etcd.ctl.endpoint(0), "put", "large"])
            .stdin("x".repeat(1 << 20))
    };
    (0..48).for_each(|_| _ = put().run_until_ok());
    let pipe = directory.path().join("pipe");
    Command::new("mkfifo").arg(&pipe).run().succeeds();

    std::thread::scope(|scope| {
        let save = scope.spawn(|| {
            etcd.paste(&format!(
                "kubectl etcd snapshot save sts/etcd - -n {} >{}",
                etcd.namespace,
                pipe.display()
            ))
        });
        let mut reader = std::fs::File::open(&pipe).unwrap();
        reader.read_exact(&mut [0; 16]).unwrap();
        etcd.crash(0);
        std::io::copy(&mut reader, &mut std::io::sink()).unwrap();
        save.join().unwrap().exits(1).says("did not arrive whole");
    });
}

#[test]
fn a_plan_says_what_comes_back_with_the_snapshot() {
    let (mut source, target, directory) = (EtcdSet::of(1), EtcdSet::of(3), tempdir().unwrap());
    source.ctl.require_password("sesame");
    let from = |line: &str| {
        Command::plugin()
            .line(line)
            .args(["--endpoints", &source.ctl.endpoint(0)])
            .within(directory.path())
            .run()
    };
    from("snapshot save locked.db").exits(1).says("root role");
    from("snapshot save locked.db --user root:sesame").succeeds().says("with authentication on");

    let full = Layout::of(1).flag("quota-backend-bytes", "100000").start();
    eventually("it is full", || {
        full.ctl.on(0, &format!("put key {}", "x".repeat(30000))).contains("space exceeded")
    });
    eventually("the alarm is stored", || full.ctl.on(0, "alarm list").contains("NOSPACE"));
    run(&full, &directory, "snapshot save sts/etcd full.db").succeeds();

    let before = target.snapshot();
    let plan = |file| run(&target, &directory, &format!("restore sts/etcd {file} --delete-data --dry-run"));
    plan("locked.db").succeeds().says("authentication on, for root").says("locks this plugin out");
    plan("full.db").succeeds().says("has a NOSPACE alarm").never_says("authentication");
    run(&target, &directory, "restore sts/etcd full.db --yes").exits(3).says("--delete-data");
    run(&target, &directory, "restore sts/etcd full.db --delete-data").exits(3).says("--yes");
    assert_eq!(
        (target.snapshot(), files(&directory)),
        (before, ["full.db", "locked.db"].map(String::from).into())
    );
}

#[test]
fn recover_refuses_while_there_is_a_better_way() {
    let etcd = EtcdSet::of(3);
    etcd.assert_refused("recover sts/etcd --delete-data --yes", "has quorum");
    etcd.behind_the_guards_back(|| _ = etcd.kubectl("scale sts/etcd --replicas 1").succeeds());
    eventually("the Pods are gone", || etcd.pods().len() == 1);
    etcd.plugin("recover sts/etcd --delete-data --yes").exits(3).says("can get its quorum back with no loss");
    assert_eq!(etcd.replicas(), 1);
}

#[test]
fn cluster_api_is_saved_and_its_restore_is_spelt_out() {
    for workload in [Workload::kubeadm(1), Workload::etcdadm(1)] {
        let directory = tempdir().unwrap();
        workload.hosts.ctl.run("put key value");
        run(&workload.hosts, &directory, "snapshot save cluster/workload my.db").succeeds();
        assert!(revision_of(&directory.path().join("my.db")) > 1);
        run(&workload.hosts, &directory, "restore cluster/workload my.db --delete-data --yes")
            .exits(3)
            .says("spec.paused")
            .says(&workload.hosts.peer_url(0));
    }
}

#[test]
fn the_steps_that_are_printed_for_bare_machines_restore_them() {
    let (mut hosts, directory) = (Hosts::start(Sandbox::unguarded(), 3), tempdir().unwrap());
    let direct = |hosts: &Hosts, line: &str| {
        Command::plugin()
            .line(line)
            .args(["--endpoints", &hosts.ctl.endpoint(0)])
            .args(&hosts.ctl.credentials)
            .within(directory.path())
            .run()
    };
    hosts.ctl.run("put key old");
    direct(&hosts, "snapshot save snapshot.db").succeeds();
    hosts.ctl.run("put key later");

    let steps = direct(&hosts, "restore snapshot.db").exits(3).stderr.clone();
    let paste = |hosts: &Hosts, command: &str| {
        _ = hosts.paste(&format!("cd {}; {command}", directory.path().display())).succeeds()
    };
    paste(&hosts, command_after(&steps, "Save the present data:"));
    (0..3).for_each(|ordinal| hosts.kill(ordinal));
    for ordinal in 0..3 {
        paste(
            &hosts,
            &format!(
                "DATA_DIR={}; {}",
                hosts.data_dir(ordinal),
                command_after(&steps, &format!("# host-{ordinal}"))
            ),
        );
        hosts.run(ordinal, &format!("host-{ordinal}={}", hosts.peer_url(ordinal)), "existing");
    }
    hosts.ctl.wait_until_healthy(0..3);
    (0..3).for_each(|ordinal| _ = hosts.ctl.on(ordinal, "get key").says("old"));
}
