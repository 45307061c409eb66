//! `helm uninstall`, by both major versions of Helm itself.

use etcd_guard_tests::command::{Command, Output};
use etcd_guard_tests::loopback::{EtcdSet, Layout, Sandbox};
use etcd_guard_tests::prelude::*;
use serde_json::json;

const HELMS: [&str; 2] = ["helm-3", "helm"];

struct Release {
    etcd: EtcdSet,
    helm: Command,
}

impl Release {
    /// The etcd, its Service and a Secret.
    fn install(sandbox: Sandbox, program: &str, driver: &str) -> Self {
        let etcd = Layout::new(sandbox, "etcd", 3).start();
        let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "etcd"}, "spec": etcd.get("services/etcd")["spec"]});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "ca"}, "stringData": {"key": "x"}});
        etcd.file("chart/templates/all.yaml", format!("{}\n---\n{service}\n---\n{secret}\n", etcd.manifest));
        let chart = etcd.file("chart/Chart.yaml", "{apiVersion: v2, name: store, version: 1.0.0}");
        let helm =
            etcd.level.aim(Command::new(program)).env("HELM_DRIVER", driver).args(["-n", &etcd.namespace]);
        let release = Self { etcd, helm };
        let force = if program == "helm" { "--force-conflicts" } else { "" };
        release
            .helm(&format!("install store {} --take-ownership {force}", chart.trim_end_matches("Chart.yaml")))
            .succeeds();
        release
    }

    fn helm(&self, line: &str) -> Output {
        self.helm.clone().line(line).run()
    }

    fn assert_is_gone_but_for_its_volumes(&self) {
        eventually("the Pods are gone", || self.etcd.pods().is_empty());
        for kind in ["statefulsets", "services", "secrets"] {
            assert_eq!(self.etcd.list(kind), [(); 0].map(|()| json!(null)), "{kind}");
        }
        assert_eq!(self.etcd.list("persistentvolumeclaims").len(), 3);
        self.helm("status store").fails().says("not found");
    }
}

#[test]
fn an_uninstall_finishes_and_a_bare_delete_is_denied() {
    for (program, driver) in HELMS.into_iter().zip(["configmap", "secret"]) {
        let release = Release::install(Sandbox::guarded(), program, driver);
        release.helm("uninstall store --dry-run").succeeds();
        release.etcd.kubectl("delete sts/etcd").denied_with(LAST_MEMBER);

        release.helm("uninstall store").succeeds();

        release.assert_is_gone_but_for_its_volumes();
        assert!(
            release.etcd.event("Uninstalled", "StatefulSet").contains("Helm release store. Its volumes stay")
        );
    }
}

#[test]
fn under_strict_an_uninstall_takes_nothing_and_status_says_how_to_finish_it() {
    for program in HELMS {
        let release = Release::install(Sandbox::guarded_with(&["--strict"]), program, "secret");
        let etcd = &release.etcd;

        release.helm("uninstall store").fails();

        assert!(etcd.event("Denied", "StatefulSet").contains("would go with Helm release store"));
        drop(["statefulsets/etcd", "services/etcd", "secrets/ca"].map(|it| etcd.get(it)));
        etcd.ctl.takes_writes();

        let status = Status::of(etcd, 0);
        etcd.paste(command_after(&status.finding("unfinished-uninstall").message, "stops it for good:"))
            .succeeds();
        release.assert_is_gone_but_for_its_volumes();
    }
}

#[test]
fn an_uninstall_excuses_neither_another_user_nor_another_release() {
    let release = Release::install(Sandbox::guarded(), "helm", "secret");
    let etcd = &release.etcd;
    etcd.kubectl("create secret generic other").succeeds();
    etcd.kubectl("label secret other owner=helm name=other status=uninstalling").succeeds();
    etcd.dry_run("delete sts/etcd").denied_with(LAST_MEMBER);

    etcd.kubectl("label secret sh.helm.release.v1.store.v1 status=uninstalling --overwrite").succeeds();

    etcd.dry_run("delete sts/etcd").warns("is being uninstalled");
    etcd.dry_run("delete sts/etcd --as visitor --as-group system:masters").denied_with(LAST_MEMBER);
}
