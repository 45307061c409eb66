//! What one test has to itself: a namespace, a subnet, a directory and some Nodes.

use std::fs;
use std::ops::Deref;
use std::sync::Arc;

use serde_json::{Value, json};

use super::guard::GUARD_LABEL;
use super::network::Subnet;
use super::process::tail;
use super::{Guard, Level};
use crate::command::{Command, built};
use crate::namespace::Namespace;
use crate::wait::eventually;

/// Marks what a sandbox made outside its namespace.
pub(super) const SANDBOX_LABEL: &str = "loopback.test/sandbox";

enum Judge {
    Nobody,
    Level,
    Own(Box<Guard>),
}

pub struct Sandbox {
    inner: Namespace,
    judge: Judge,
    pub(super) subnet: Subnet,
    pub level: Arc<Level>,
}

impl Deref for Sandbox {
    type Target = Namespace;

    fn deref(&self) -> &Namespace {
        &self.inner
    }
}

impl Sandbox {
    /// Judged by the webhook in its default mode.
    pub fn guarded() -> Self {
        Self::on(Level::shared())
    }

    pub fn on(level: Arc<Level>) -> Self {
        level.guard();
        Self::open(level, |_, _| Judge::Level)
    }

    /// Judged by a webhook of its own, started with `flags`.
    pub fn guarded_with(flags: &[&str]) -> Self {
        Self::open(Level::shared(), |level, name| Judge::Own(Guard::start(level, Some(name), flags).into()))
    }

    pub fn unguarded() -> Self {
        Self::open(Level::shared(), |_, _| Judge::Nobody)
    }

    fn open(level: Arc<Level>, judge: impl FnOnce(&Level, &str) -> Judge) -> Self {
        let subnet = level.network.subnet();
        // Kubermatic finds a namespace's owner by this prefix, and nobody else minds it.
        let namespace = format!("cluster-t{:03}", subnet.test);
        let judge = judge(&level, &namespace);
        let (api, plugin) = (level.api().clone(), level.aim(Command::plugin()));
        let path = format!(
            "{}:{}",
            built("kubectl-etcd").with_file_name("").display(),
            std::env::var("PATH").expect("a PATH")
        );
        let shell = level.aim(Command::new("bash")).env("PATH", path);
        let inner = Namespace::new(&namespace, &json!({}), api, [level.kubectl(), plugin, shell]);
        let sandbox = Self { inner, judge, subnet, level };
        sandbox.level.kubelet.serve(&sandbox.namespace, subnet);
        sandbox.route_to_guard();
        sandbox
    }

    fn route_to_guard(&self) {
        self.label(if matches!(self.judge, Judge::Level) { None } else { Some(&self.namespace) });
        if !matches!(self.judge, Judge::Nobody) {
            eventually("the webhook is called", || self.guard().judges(&self.level, &self.namespace));
        }
    }

    fn label(&self, guard: Option<&str>) {
        let path = format!("/api/v1/namespaces/{}", self.namespace);
        self.api().patch(&path, &json!({"metadata": {"labels": {GUARD_LABEL: guard}}}));
    }

    /// Sets up damage that the webhook would have prevented.
    pub fn behind_the_guards_back(&self, harm: impl FnOnce()) {
        self.label(Some("nobody"));
        eventually("the webhook is not called", || !self.guard().judges(&self.level, &self.namespace));
        harm();
        self.route_to_guard();
    }

    pub fn guard(&self) -> &Guard {
        match &self.judge {
            Judge::Own(guard) => guard,
            Judge::Level | Judge::Nobody => self.level.guard(),
        }
    }

    /// Writes a file, and returns its path.
    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        self.level.scratch.write(format!("{}/{name}", self.namespace), content)
    }

    /// The name of the Node under that ordinal.
    pub fn node(&self, ordinal: u8) -> String {
        super::kubelet::node_name(&self.namespace, ordinal)
    }

    /// That ordinal's Node, made if need be. StatefulSet Pods get theirs without this.
    pub fn add_node(&self, ordinal: u8) -> Value {
        self.level.kubelet.add_node(&self.namespace, ordinal);
        self.api().get(&format!("/api/v1/nodes/{}", self.node(ordinal))).expect("the Node")
    }

    /// The address of the member with that ordinal.
    pub fn address(&self, ordinal: u8) -> String {
        self.subnet.member(ordinal).to_string()
    }

    fn print_logs(&self) {
        let files = fs::read_dir(self.level.scratch.path(&self.namespace)).into_iter().flatten().flatten();
        for log in
            files.map(|file| file.path()).filter(|path| path.extension().is_some_and(|end| end == "log"))
        {
            eprint!("{}", tail(&log, "", 2));
        }
        if !matches!(self.judge, Judge::Nobody) {
            for replica in &self.guard().replicas {
                eprint!("{}", tail(&self.level.scratch.path(&replica.log), &self.namespace, 5));
            }
        }
    }
}

impl Drop for Sandbox {
    /// The namespace stays, as deleting one is slow. Its processes and data go.
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.print_logs();
        }
        self.level.kubelet.retire(&self.namespace);
        let ours = format!("labelSelector={SANDBOX_LABEL}%3D{}&gracePeriodSeconds=0", self.namespace);
        for collection in ["namespaces/kube-system/pods", "nodes"] {
            self.api().send("DELETE", &format!("/api/v1/{collection}?{ours}"), "");
        }
        if matches!(self.judge, Judge::Own(_)) {
            let all = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
            self.api().send("DELETE", &format!("{all}/etcd-guard-{}", self.namespace), "");
        }
        let _ = fs::remove_dir_all(self.level.scratch.path(&self.namespace));
    }
}

/// The `ownerReferences` of something that `owner` controls.
pub fn owned_by(owner: &Value) -> Value {
    json!([{
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
        "controller": true,
    }])
}
