//! Both programs as a user gets them. `build-release` has made them, before the lab came up.

use std::path::PathBuf;
use std::thread::panicking;
use std::time::Duration;

use etcd_guard_tests::command::{Command, built};
use etcd_guard_tests::wait::eventually;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt};
use tempfile::TempDir;

use crate::harness::Finally;
use crate::harness::etcd::Etcd;
use crate::harness::lab::{BLIND, LOST_QUORUM, Lab, install_guard, kubectl, list, script};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const IMAGE: &str = "lab.test/etcd-guard-release";
const DENIED_SCALES: &str = r#"etcd_guard_decisions_total{resource="statefulsets/scale",outcome="denied"} "#;

#[test]
fn the_packaged_chart_denies_a_scale_and_each_installed_plugin_makes_one() {
    let lab = Lab::enter("release");
    let etcd = Etcd::start(&lab);
    let _reinstall = Finally(|| {
        let installed = install_guard("").run();
        assert!(installed.ok() || panicking(), "{installed:?}");
    });

    let replicas = install_the_packaged_chart(&lab);
    a_denial_shows_in_the_metrics_and_as_an_event(&etcd, &replicas);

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

        as_a_user(lab.plugin(&format!("scale sts/etcd --replicas {voters} --yes"))).run().succeeds();
        etcd.assert_voters(voters);
    }
}

fn released(name: &str) -> PathBuf {
    let path = built("etcd-guard").ancestors().nth(2).unwrap().join("lab-release").join(name);
    assert!(path.exists(), "{} is missing: run `make lab`, or tests/lab/build-release", path.display());
    path
}

/// Returns the webhook's Pods, once they all run the released image.
fn install_the_packaged_chart(lab: &Lab) -> Vec<String> {
    script("load").arg(released("image.tar")).run().succeeds();
    let upgrade = script("outside helm upgrade etcd-guard")
        .arg(released(&format!("dist/etcd-guard-{VERSION}.tgz")))
        .line(&format!("-n etcd-guard --reset-values --set image.repository={IMAGE} --wait --timeout 3m"));
    upgrade.deadline(Duration::from_secs(240)).run().succeeds();

    let image = format!("{IMAGE}:{VERSION}");
    let is_released = |pod: &Pod| pod.spec.as_ref().unwrap().containers[0].image.as_ref() == Some(&image);
    eventually("only the released image runs", || {
        let pods = list::<Pod>(&Api::namespaced(lab.client.clone(), "etcd-guard"), "pod-template-hash");
        (!pods.is_empty() && pods.iter().all(is_released)).then(|| pods.iter().map(Pod::name_any).collect())
    })
}

fn a_denial_shows_in_the_metrics_and_as_an_event(etcd: &Etcd, replicas: &[String]) {
    let denials = || replicas.iter().map(|pod| denied_scales(pod)).sum::<u64>();
    let before = denials();

    etcd.lab.kubectl("scale sts/etcd --replicas 1").run().denied_with(LOST_QUORUM).never_says(BLIND);

    assert_eq!(etcd.replicas(), 3);
    eventually("the denial is counted", || denials() > before);
    let events = etcd.lab.kubectl("get events --field-selector source=etcd-guard,reason=Denied");
    let messages = events.line("-o jsonpath={.items[*].message}");
    eventually("the denial has an Event", || messages.clone().run().contains(LOST_QUORUM));
}

fn denied_scales(pod: &str) -> u64 {
    let get = kubectl(&format!("get --raw /api/v1/namespaces/etcd-guard/pods/{pod}:8080/proxy/metrics"));
    let page = eventually("the metrics are served", || get.clone().run()).stdout;
    let count = page.lines().find_map(|line| line.strip_prefix(DENIED_SCALES)?.parse().ok());
    count.unwrap_or_else(|| panic!("no {DENIED_SCALES}in {page}"))
}
