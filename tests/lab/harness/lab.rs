//! One test's turn on the lab, and its namespace.

use std::fmt::Debug;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use etcd_guard_tests::command::{Command, repository};
use etcd_guard_tests::wait::eventually;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::ListParams;
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{RUNTIME, bounded};

pub const LOST_QUORUM: &str = "would lose quorum: 1 of 3 voters would remain, and 2 are needed.";
pub const BLIND: &str = "Judged blind";

const TEST_LABEL: &str = "lab.test/suite";

fn script_path() -> PathBuf {
    repository().join("tests/lab/lab")
}

pub fn script(line: &str) -> Command {
    Command::new(script_path()).line(line)
}

/// kubectl, where it reaches nothing but the API server.
pub fn kubectl(line: &str) -> Command {
    script("outside kubectl").line(line)
}

/// The plugin, called by kubectl, where it reaches nothing but the API server.
pub fn plugin(line: &str) -> Command {
    kubectl("etcd").line(line)
}

pub fn install_guard(helm_flags: &str) -> Command {
    Command::new(repository().join("tests/lab/install-guard"))
        .line(helm_flags)
        .deadline(Duration::from_secs(300))
}

/// Lists objects, riding out an API server that comes or goes.
pub fn list<K: Clone + Debug + DeserializeOwned>(api: &Api<K>, labels: &str) -> Vec<K> {
    let params = ListParams::default().labels(labels);
    let attempt = || RUNTIME.block_on(bounded(Duration::from_secs(5), api.list(&params)));
    eventually("the API server answers", attempt).items
}

/// Waits until `status` reports that many voters, all healthy, and returns what it printed.
#[track_caller]
pub fn reports_healthy(status: Command, voters: usize) -> Value {
    let json = status.line("-o json");
    let report = eventually("status finds etcd healthy", || json.clone().run()).json();
    let seen = [&report["quorum"], &report["voters"], &report["healthyVoters"], &report["blind"]];
    assert_eq!(json!(seen), json!([true, voters, voters, false]), "{report:#}");
    report
}

pub struct Lab {
    pub namespace: String,
    pub client: Client,
    _turn: MutexGuard<'static, ()>,
}

impl Lab {
    /// Waits for the lab, and makes a namespace that is deleted when the test ends.
    pub fn enter(namespace: &str) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        // Anywhere else, the Pods' addresses and the kubeconfig would belong to someone else.
        assert!(std::env::var_os("LAB_INSIDE").is_some(), "these tests need the lab: run `make lab`");
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let client = RUNTIME.block_on(async {
            let mut config = kube::Config::infer().await.expect("the lab's kubeconfig loads");
            // A denied eviction is a 429, which the client would otherwise retry for minutes.
            config.default_retry = false;
            Client::try_from(config).expect("the lab's kubeconfig is usable")
        });
        let lab = Self { namespace: namespace.to_owned(), client, _turn: turn };

        // The last test's namespace may go while this one runs. More than that would crowd the machine.
        if lab.test_namespaces().iter().any(|left| left.metadata.deletion_timestamp.is_none()) {
            delete_test_namespaces();
        }
        eventually("earlier tests' namespaces are gone", || {
            let left: Vec<_> = lab.test_namespaces().iter().map(ResourceExt::name_any).collect();
            if left.len() <= 1 && !left.contains(&lab.namespace) { Ok(()) } else { Err(left) }
        });
        let metadata = json!({"name": namespace, "labels": {TEST_LABEL: ""}});
        let manifest = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
        kubectl("create -f -").stdin(manifest.to_string()).run().succeeds();
        lab
    }

    pub fn test_namespaces(&self) -> Vec<Namespace> {
        list(&Api::all(self.client.clone()), TEST_LABEL)
    }

    pub fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    pub fn kubectl(&self, line: &str) -> Command {
        kubectl("-n").arg(&self.namespace).line(line)
    }

    pub fn plugin(&self, line: &str) -> Command {
        plugin(line).args(["-n", &self.namespace])
    }

    /// `tests/layouts/apply`, for this namespace.
    pub fn layout(&self, name: &str) -> Command {
        let apply = Command::new(repository().join("tests/layouts/apply"));
        apply.args([name, &self.namespace]).deadline(Duration::from_secs(400))
    }

    fn describe(&self) {
        let namespace = &self.namespace;
        for line in [
            "get nodes",
            &format!("-n {namespace} get statefulsets,pods,persistentvolumeclaims -o wide"),
            &format!("-n {namespace} get events --field-selector type=Warning"),
            &format!("-n {namespace} get leases -o yaml"),
            &format!("-n {namespace} logs -l controller-revision-hash --all-containers --prefix --tail 8"),
            "-n etcd-guard get pods -o wide",
            "-n etcd-guard logs deployment/etcd-guard --all-pods --tail 40",
        ] {
            let output = kubectl("--request-timeout 10s").line(line).run();
            eprintln!("\n$ kubectl {line}\n{}{}", output.stdout, output.stderr);
        }
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.describe();
        }
        delete_test_namespaces();
    }
}

/// Opts them out first, so that a fault in the webhook fails one test and not all that follow.
fn delete_test_namespaces() {
    for verb in ["label --overwrite namespaces etcd-guard.io/guard=false", "delete --wait=false namespaces"] {
        kubectl(verb).args(["-l", TEST_LABEL, "--request-timeout", "20s"]).run();
    }
}
