//! etcd as a service of its hosts, with mutual TLS on the standard ports, as etcdadm and kubeadm run it.

use std::collections::BTreeMap;
use std::ops::Deref;

use serde_json::{Value, json};

use super::kubelet::tuning;
use super::process::Process;
use super::sandbox::SANDBOX_LABEL;
use super::{Authority, Etcdctl, Sandbox};
use crate::command::Signal;

pub struct Hosts {
    pub ctl: Etcdctl,
    pub authority: Authority,
    processes: BTreeMap<u8, Process>,
    name_of: fn(&Sandbox, u8) -> String,
    sandbox: Sandbox,
}

impl Deref for Hosts {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Hosts {
    /// Members `host-0` and up.
    #[track_caller]
    pub fn start(sandbox: Sandbox, count: u8) -> Self {
        Self::named(sandbox, count, |_, ordinal| format!("host-{ordinal}"))
    }

    #[track_caller]
    pub fn named(sandbox: Sandbox, count: u8, name_of: fn(&Sandbox, u8) -> String) -> Self {
        let authority = Authority::new("etcd");
        let ctl = Etcdctl::with_tls(&sandbox, &authority);
        Self { ctl, authority, processes: BTreeMap::new(), name_of, sandbox }.found(count)
    }

    /// As [`Self::start`], with ports that speak plain HTTP.
    #[track_caller]
    pub fn without_tls(sandbox: Sandbox, count: u8) -> Self {
        let ctl = Etcdctl { subnet: sandbox.subnet, scheme: "http", credentials: Vec::new() };
        let name_of = |_: &Sandbox, ordinal| format!("host-{ordinal}");
        Self { ctl, authority: Authority::new("etcd"), processes: BTreeMap::new(), name_of, sandbox }
            .found(count)
    }

    #[track_caller]
    fn found(mut self, count: u8) -> Self {
        let peers: Vec<_> = (0..count).map(|n| format!("{}={}", self.name(n), self.peer_url(n))).collect();
        (0..count).for_each(|ordinal| self.run(ordinal, &peers.join(","), "new"));
        self.ctl.wait_until_healthy(0..count);
        self
    }

    pub fn name(&self, ordinal: u8) -> String {
        (self.name_of)(&self.sandbox, ordinal)
    }

    pub fn data_dir(&self, ordinal: u8) -> String {
        format!("{}/{}", self.level.scratch.path(&self.namespace).display(), self.name(ordinal))
    }

    pub fn peer_url(&self, ordinal: u8) -> String {
        format!("{}://{}:2380", self.ctl.scheme, self.address(ordinal))
    }

    /// As `kubeadm join` does it: add a learner, start it, promote it.
    #[track_caller]
    pub fn join(&mut self, ordinal: u8) {
        let (name, url) = (self.name(ordinal), self.peer_url(ordinal));
        let members = self.ctl.members();
        let peers: String =
            members.iter().map(|member| format!("{}={},", member.name, member.peer_urls[0])).collect();
        self.ctl.run(&format!("member add {name} --learner --peer-urls {url}"));
        let id = self.ctl.member(ordinal).hex_id();
        self.run(ordinal, &format!("{peers}{name}={url}"), "existing");
        self.ctl.run(&format!("member promote {id}"));
        self.ctl.wait_until_healthy([ordinal]);
    }

    pub fn kill(&mut self, ordinal: u8) {
        self.processes.remove(&ordinal);
    }

    /// Starts a killed member again, from its data.
    #[track_caller]
    pub fn restart(&mut self, ordinal: u8) {
        self.run(ordinal, &format!("{}={}", self.name(ordinal), self.peer_url(ordinal)), "existing");
        self.ctl.wait_until_healthy([ordinal]);
    }

    pub fn signal(&mut self, ordinal: u8, signal: Signal) {
        self.processes.get_mut(&ordinal).expect("a member that runs").signal(signal);
    }

    /// Shows a member as kubeadm's static Pod on its Node, so that a port-forward leads to it.
    #[track_caller]
    pub fn mirror(&self, ordinal: u8) -> Value {
        let (node, address) = (self.add_node(ordinal), self.address(ordinal));
        let command = [
            "etcd".to_owned(),
            format!("--name={}", self.name(ordinal)),
            format!("--listen-client-urls=https://127.0.0.1:2379,https://{address}:2379"),
            format!("--advertise-client-urls=https://{address}:2379"),
            format!("--initial-advertise-peer-urls={}", self.peer_url(ordinal)),
            "--client-cert-auth=true".to_owned(),
            "--trusted-ca-file=/etc/kubernetes/pki/etcd/ca.crt".to_owned(),
            "--cert-file=/etc/kubernetes/pki/etcd/server.crt".to_owned(),
            "--key-file=/etc/kubernetes/pki/etcd/server.key".to_owned(),
        ];
        self.api().create(&json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {
                "name": format!("etcd-{}", self.node(ordinal)),
                "namespace": "kube-system",
                "labels": {"component": "etcd", "tier": "control-plane", SANDBOX_LABEL: self.namespace},
                "annotations": {"kubernetes.io/config.mirror": "static"},
                "ownerReferences": super::owned_by(&node),
            },
            "spec": {
                "nodeName": self.node(ordinal),
                "hostNetwork": true,
                "terminationGracePeriodSeconds": 0,
                "containers": [{"name": "etcd", "image": "loopback.test/etcd:3.5", "command": command}],
            },
            "status": {
                "phase": "Running",
                "podIP": address,
                "conditions": [{"type": "Ready", "status": "True"}],
                "containerStatuses": [{"name": "etcd", "ready": true, "state": {"running": {}}}],
            },
        }))
    }

    /// Starts a member with this `--initial-cluster` and state.
    pub fn run(&mut self, ordinal: u8, peers: &str, state: &str) {
        let (name, peer_url, client_url) =
            (self.name(ordinal), self.peer_url(ordinal), self.ctl.endpoint(ordinal));
        let names = [name.clone(), self.address(ordinal), "localhost".to_owned(), "127.0.0.1".to_owned()];
        let identity = self.authority.peer(&names);
        let scratch = &self.sandbox.level.scratch;
        let mut words = vec![
            "etcd".to_owned(),
            format!("--name={name}"),
            format!("--data-dir={}", self.data_dir(ordinal)),
            format!("--listen-client-urls={client_url}"),
            format!("--advertise-client-urls={client_url}"),
            format!("--listen-peer-urls={peer_url}"),
            format!("--initial-advertise-peer-urls={peer_url}"),
            format!("--initial-cluster={peers}"),
            format!("--initial-cluster-state={state}"),
        ];
        let files = [("trusted-ca", self.authority.cert()), ("cert", identity.cert), ("key", identity.key)];
        for (flag, pem) in files {
            let path = self.file(&format!("{name}-{flag}.pem"), pem);
            words.extend(["", "peer-"].map(|side| format!("--{side}{flag}-file={path}")));
        }
        let env = tuning(&self.level.closed_address());
        let process = scratch.start(&format!("{}/{name}.log", self.namespace), &words, &env);
        self.processes.insert(ordinal, process);
    }
}
