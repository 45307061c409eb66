//! The plugin as a user gets it. `build-release` has made it, before the lab tests began.

use std::path::PathBuf;

use etcd_guard_tests::command::{Command, repository};
use etcd_guard_tests::lab::{Etcd, Lab, released, script};
use tempfile::TempDir;

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[test]
fn the_plugin_from_the_archive_and_the_one_from_git_each_scale_etcd() {
    let lab = Lab::shared("release");
    let etcd = Etcd::start(&lab);

    let home = TempDir::new().unwrap();
    let architecture = std::env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64");
    let archive = released(&format!("dist/kubectl-etcd_v{VERSION}_linux_{architecture}.tar.gz"));
    Command::new("tar").arg("-xzf").arg(archive).arg("-C").arg(home.path()).run().succeeds();
    for (directory, voters) in [(home.path().to_owned(), 4), (released("git/bin"), 3)] {
        let path = format!("{}:{}", directory.display(), std::env::var("PATH").unwrap());
        let as_a_user = |command: Command| {
            command.env("PATH", &path).through(["env", "-C", &home.path().to_string_lossy()])
        };
        let found = as_a_user(script("outside sh -c").arg("command -v kubectl-etcd")).run();
        assert_eq!(PathBuf::from(found.stdout.trim()), directory.join("kubectl-etcd"));

        as_a_user(lab.plugin_command(&format!("scale sts/etcd --replicas {voters} --yes"))).run().succeeds();
        etcd.assert_voters(voters);
    }
}

#[test]
fn the_manuals_cron_job_takes_a_snapshot_with_the_image_and_a_role_of_its_own() {
    let lab = Lab::shared("cron");
    lab.layout("hardened").run().succeeds();
    script("load").arg(released("image.tar")).run().succeeds();
    let directory = TempDir::new().unwrap();
    std::os::unix::fs::symlink(repository().join("deploy"), directory.path().join("deploy")).unwrap();

    let image = format!("lab.test/etcd-guard-release:{VERSION}");
    lab.follow("runbooks.md", "On a schedule", directory.path()).env("IMAGE", image).run().succeeds();
    lab.kubectl("logs job/etcd-snapshot-now").says("/snapshots/etcd-cron-etcd-").says("is saved");
}
