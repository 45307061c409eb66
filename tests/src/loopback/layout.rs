//! Builds an etcd StatefulSet. It starts out plain: flags, no TLS, a fixed member list, a PVC each.

use serde_json::{Value, json};

use super::kubelet::{IMAGE, RUNS_ANNOTATION};
use super::{Authority, EtcdSet, Etcdctl, Identity, Sandbox};

const TLS_DIR: &str = "/etc/etcd/tls";

#[must_use]
pub struct Layout {
    pub sandbox: Sandbox,
    /// The manifest, for edits that no method here makes.
    pub set: Value,
    name: String,
    etcdctl: Etcdctl,
}

impl Layout {
    /// `sts/etcd`, in a guarded sandbox of its own.
    pub fn of(replicas: u8) -> Self {
        Self::new(Sandbox::guarded(), "etcd", replicas)
    }

    pub fn new(sandbox: Sandbox, name: &str, replicas: u8) -> Self {
        let subnet = sandbox.subnet;
        let peers: Vec<_> =
            (0..replicas).map(|n| format!("{name}-{n}=http://{}:2380", subnet.member(n))).collect();
        let field = |name, path| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}});
        let container = json!({
            "name": "etcd",
            "image": format!("{IMAGE}:3.5"),
            "env": [field("POD", "metadata.name"), field("INDEX", "metadata.labels['apps.kubernetes.io/pod-index']")],
            "command": [
                "etcd",
                "--name=$(POD)",
                "--data-dir=/var/lib/etcd/data",
                "--listen-client-urls=http://0.0.0.0:2379",
                "--listen-peer-urls=http://0.0.0.0:2380",
                "--listen-metrics-urls=http://0.0.0.0:2378",
                format!("--advertise-client-urls=http://{subnet}.1$(INDEX):2379"),
                format!("--initial-advertise-peer-urls=http://{subnet}.1$(INDEX):2380"),
                format!("--initial-cluster={}", peers.join(",")),
                "--initial-cluster-state=new",
            ],
            "ports": [{"name": "client", "containerPort": 2379}, {"name": "peer", "containerPort": 2380}],
            "readinessProbe": {"httpGet": {"path": "/health", "port": 2378}},
            "volumeMounts": [{"name": "data", "mountPath": "/var/lib/etcd"}],
        });
        let set = json!({
            "apiVersion": "apps/v1",
            "kind": "StatefulSet",
            "metadata": {"name": name, "namespace": sandbox.namespace},
            "spec": {
                "replicas": replicas,
                "serviceName": name,
                "podManagementPolicy": "Parallel",
                "selector": {"matchLabels": {"app": name}},
                "template": {
                    "metadata": {"labels": {"app": name}},
                    "spec": {"containers": [container], "volumes": [], "terminationGracePeriodSeconds": 3},
                },
                "volumeClaimTemplates": [{
                    "metadata": {"name": "data"},
                    "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
                }],
            },
        });
        let etcdctl = Etcdctl { subnet, scheme: "http", credentials: Vec::new() };
        Self { sandbox, set, name: name.to_owned(), etcdctl }
    }

    pub fn edit(mut self, edit: impl FnOnce(&mut Value)) -> Self {
        edit(&mut self.set);
        self
    }

    pub fn edit_container(mut self, edit: impl FnOnce(&mut Value)) -> Self {
        edit(self.container());
        self
    }

    /// Labels the StatefulSet and its Pods, and selects by these labels alone.
    pub fn labelled(self, labels: &Value) -> Self {
        self.edit(|set| {
            set["metadata"]["labels"] = labels.clone();
            set["spec"]["selector"]["matchLabels"] = labels.clone();
            set["spec"]["template"]["metadata"]["labels"] = labels.clone();
        })
    }

    pub fn flag(self, name: &str, value: &str) -> Self {
        let mut layout = self.without_flag(name);
        push(&mut layout.container()["command"], format!("--{name}={value}").into());
        layout
    }

    pub fn without_flag(mut self, name: &str) -> Self {
        let prefix = format!("--{name}=");
        let words = self.container()["command"].as_array_mut().expect("a command");
        words.retain(|word| !word.as_str().is_some_and(|word| word.starts_with(&prefix)));
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        push(&mut self.container()["env"], json!({"name": name, "value": value}));
        self
    }

    /// Mounts `volume`, which is a Pod's volume with its name.
    pub fn mount(mut self, path: &str, volume: Value) -> Self {
        push(&mut self.container()["volumeMounts"], json!({"name": volume["name"], "mountPath": path}));
        push(&mut self.set["spec"]["template"]["spec"]["volumes"], volume);
        self
    }

    /// Names the Secret `root` as the place of this password. Authentication is still off.
    pub fn with_root_password(self, password: &str) -> Self {
        self.sandbox.secret("root", json!({"password": password}));
        let source = json!({"secretKeyRef": {"name": "root", "key": "password"}});
        self.edit_container(|it| {
            push(&mut it["env"], json!({"name": "ETCD_ROOT_PASSWORD", "valueFrom": source}))
        })
    }

    pub fn on_empty_dir(self) -> Self {
        self.edit(|set| {
            set["spec"]["volumeClaimTemplates"] = json!([]);
            push(&mut set["spec"]["template"]["spec"]["volumes"], json!({"name": "data", "emptyDir": {}}));
        })
    }

    /// Demands a client certificate. The mounted Secret `NAME-cert` holds `ca.crt`, `server.crt` and
    /// `server.key`, and whatever is in `extra`.
    pub fn mutual_tls(mut self, authority: &Authority, server: &Identity, extra: Value) -> Self {
        let mut data = extra;
        data["ca.crt"] = authority.cert().into();
        data["server.crt"] = server.cert.as_str().into();
        data["server.key"] = server.key.as_str().into();
        let secret = format!("{}-cert", self.name);
        self.sandbox.secret(&secret, data);
        self.etcdctl = Etcdctl::with_tls(&self.sandbox, authority);
        // The server's certificate may well lack the address that etcdctl dials.
        self.etcdctl.credentials.push("--insecure-skip-tls-verify".to_owned());
        let subnet = self.sandbox.subnet;
        self.mount(TLS_DIR, json!({"name": "tls", "secret": {"secretName": secret}}))
            .flag("listen-client-urls", "https://0.0.0.0:2379")
            .flag("advertise-client-urls", &format!("https://{subnet}.1$(INDEX):2379"))
            .flag("client-cert-auth", "true")
            .flag("trusted-ca-file", &format!("{TLS_DIR}/ca.crt"))
            .flag("cert-file", &format!("{TLS_DIR}/server.crt"))
            .flag("key-file", &format!("{TLS_DIR}/server.key"))
    }

    /// Takes the flags off the command, as names and values, to be given in some other form.
    pub fn take_flags(&mut self) -> Vec<(String, String)> {
        let words: Vec<String> =
            serde_json::from_value(self.container()["command"].take()).expect("a command");
        let flags = words.iter().filter_map(|word| word.strip_prefix("--")?.split_once('='));
        flags.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    /// No command, and `ETCD_*` variables in place of the flags.
    pub fn configured_by_env(mut self) -> Self {
        let variable = |flag: &str| format!("ETCD_{}", flag.to_uppercase().replace('-', "_"));
        self.take_flags().iter().fold(self, |layout, (name, value)| layout.env(&variable(name), value))
    }

    /// The spec shows only `command`, while etcd runs with the flags so far.
    pub fn launched_by(mut self, command: &[&str]) -> Self {
        let flags: String =
            self.take_flags().iter().map(|(name, value)| format!(" --{name}={value}")).collect();
        self.set["spec"]["template"]["metadata"]["annotations"][RUNS_ANNOTATION] =
            format!("etcd{flags}").into();
        self.edit_container(|container| container["command"] = command.into())
    }

    /// Creates it with its headless Service, and waits until every member is healthy.
    #[track_caller]
    pub fn start(self) -> EtcdSet {
        let Self { sandbox, set, name, etcdctl } = self;
        sandbox.create(json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": set["spec"]["serviceName"]},
            "spec": {
                "clusterIP": "None",
                "publishNotReadyAddresses": true,
                "selector": set["spec"]["selector"]["matchLabels"],
                "ports": [{"name": "client", "port": 2379}, {"name": "peer", "port": 2380}],
            },
        }));
        sandbox.api().create(&set);
        let etcd = EtcdSet { sandbox, name, manifest: set, ctl: etcdctl };
        etcd.wait_until_whole();
        etcd
    }

    fn container(&mut self) -> &mut Value {
        &mut self.set["spec"]["template"]["spec"]["containers"][0]
    }
}

fn push(list: &mut Value, item: Value) {
    list.as_array_mut().expect("a list").push(item);
}
