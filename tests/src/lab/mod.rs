//! The kubeadm cluster that `tests/lab/lab` builds, and one test's namespace in it.

mod any_etcd;
mod control_plane;
mod etcd;

use std::ops::Deref;
use std::path::PathBuf;
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::Duration;

use serde_json::{Value, json};

pub use self::any_etcd::AnyEtcd;
pub use self::control_plane::ControlPlane;
pub use self::etcd::Etcd;
use crate::api::{Api, name_of};
use crate::command::{Command, built, repository};
use crate::namespace::Namespace;
use crate::statefulset::EtcdStatefulSet;
use crate::wait::eventually;

const TEST_LABEL: &str = "lab.test/suite";

static TURNS: RwLock<()> = RwLock::new(());

pub fn script(line: &str) -> Command {
    Command::new(repository().join("tests/lab/lab")).line(line)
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

/// The command that sends a signal to a member's process.
pub fn signal(etcd: &impl EtcdStatefulSet, ordinal: u8, signal: &str) -> Command {
    let (pod, container) = (etcd.pod(ordinal), etcd.incarnation(ordinal));
    let node = pod["spec"]["nodeName"].as_str().expect("the Pod has a node");
    let id = container.as_str().expect("the container runs").trim_start_matches("containerd://");
    script(&format!("exec {node} ctr -n k8s.io tasks kill --signal {signal} {id}"))
}

/// Something that `build-release` has made.
#[track_caller]
pub fn released(name: &str) -> PathBuf {
    let path =
        built("etcd-guard").ancestors().nth(2).expect("a target directory").join("lab-release").join(name);
    assert!(path.exists(), "{} is missing: run `make lab`, or tests/lab/build-release", path.display());
    path
}

/// Under `KEEP=1` the lab outlasts the run, so even its last tests must put it back in order.
pub fn is_kept() -> bool {
    std::env::var_os("KEEP").is_some_and(|value| !value.is_empty())
}

enum Turn {
    Shared { _guard: RwLockReadGuard<'static, ()> },
    Exclusive { _guard: RwLockWriteGuard<'static, ()> },
}

/// Its namespace is deleted when the test ends.
pub struct Lab {
    inner: Namespace,
    _turn: Turn,
}

impl Deref for Lab {
    type Target = Namespace;

    fn deref(&self) -> &Namespace {
        &self.inner
    }
}

impl Lab {
    /// For a test that keeps to its namespace, and so can run beside others.
    pub fn shared(namespace: &str) -> Self {
        Self::enter(namespace, Turn::Shared { _guard: TURNS.read().unwrap_or_else(PoisonError::into_inner) })
    }

    /// For a test that touches nodes or the chart.
    pub fn exclusive(namespace: &str) -> Self {
        let turn = Turn::Exclusive { _guard: TURNS.write().unwrap_or_else(PoisonError::into_inner) };
        Self::enter(namespace, turn)
    }

    fn enter(namespace: &str, turn: Turn) -> Self {
        // Anywhere else, the Pods' addresses and the kubeconfig would belong to someone else.
        assert!(std::env::var_os("LAB_INSIDE").is_some(), "these tests need the lab: run `make lab`");
        let api = Api::from_kubeconfig();
        // An interrupted run leaves its namespaces behind.
        for left in test_namespaces(&api).iter().map(name_of) {
            if left == namespace || matches!(turn, Turn::Exclusive { .. }) {
                delete_namespace(&api, left);
            }
        }
        let path = format!("/api/v1/namespaces/{namespace}");
        eventually("an earlier namespace of that name is gone", || api.find(&path).is_none());
        let inner = Namespace::new(
            namespace,
            &json!({TEST_LABEL: ""}),
            api,
            [kubectl(""), plugin(""), script("outside bash")],
        );
        // With no request, a member gets a hundredth of an API server's share of a busy CPU, and seems to hang.
        let limits = json!([{"type": "Container", "defaultRequest": {"cpu": "100m"}}]);
        let metadata = json!({"name": "cpu"});
        inner.create(json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata, "spec": {"limits": limits}}));
        Self { inner, _turn: turn }
    }

    /// The names of the tests' namespaces, terminating or not.
    pub fn test_namespaces(&self) -> Vec<String> {
        test_namespaces(self.api()).iter().map(|namespace| name_of(namespace).to_owned()).collect()
    }

    pub fn webhook_pods(&self) -> Vec<Value> {
        self.api().list("/api/v1/namespaces/etcd-guard/pods?labelSelector=pod-template-hash")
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
        delete_namespace(self.api(), &self.namespace);
    }
}

fn test_namespaces(api: &Api) -> Vec<Value> {
    api.list(&format!("/api/v1/namespaces?labelSelector={TEST_LABEL}"))
}

/// Opts it out first, so that a fault in the webhook fails one test and not all that follow.
fn delete_namespace(api: &Api, name: &str) {
    let path = format!("/api/v1/namespaces/{name}");
    api.send("PATCH", &path, json!({"metadata": {"labels": {"etcd-guard.io/guard": "false"}}}).to_string());
    api.send("DELETE", &path, "");
    // A join that a failed test has left half-done.
    for claim in api
        .list(&format!("{path}/persistentvolumeclaims"))
        .iter()
        .filter(|it| it["metadata"]["finalizers"].to_string().contains("etcd-guard.io"))
    {
        api.send(
            "PATCH",
            &format!("{path}/persistentvolumeclaims/{}", name_of(claim)),
            json!({"metadata": {"finalizers": null}}).to_string(),
        );
    }
}
