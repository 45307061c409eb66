//! `sts/etcd` in any layout, asked through etcdctl in its own Pods, and the files on its volumes.

use std::collections::BTreeSet;
use std::ops::Deref;

use serde_json::Value;

use super::{Lab, script};
use crate::command::Command;
use crate::members::Members;
use crate::namespace::Namespace;
use crate::statefulset::EtcdStatefulSet;
use crate::wait::eventually;

pub struct AnyEtcd<'a> {
    lab: &'a Lab,
    flags: &'static str,
    /// Within its volume.
    data_dir: &'static str,
}

impl Deref for AnyEtcd<'_> {
    type Target = Lab;

    fn deref(&self) -> &Lab {
        self.lab
    }
}

impl EtcdStatefulSet for AnyEtcd<'_> {
    fn namespace(&self) -> &Namespace {
        self.lab
    }

    fn name(&self) -> &str {
        "etcd"
    }

    fn members(&self) -> Members {
        Members::through(|line| self.etcdctl(1, line).run_until_ok())
    }
}

impl<'a> AnyEtcd<'a> {
    /// `created` stands for what `kubectl etcd create` makes.
    #[track_caller]
    pub fn start(lab: &'a Lab, layout: &str) -> Self {
        let (flags, data_dir) = match layout {
            "created" => (
                "--endpoints=https://localhost:2379 --cacert=/etc/etcd/peer/ca.crt --cert=/etc/etcd/peer/tls.crt --key=/etc/etcd/peer/tls.key",
                "data",
            ),
            "hardened" => (
                "--endpoints=https://127.0.0.1:2379 --cacert=/etc/etcd/pki/ca.crt --cert=/etc/etcd/root/tls.crt --key=/etc/etcd/root/tls.key",
                ".",
            ),
            "password" => ("--user=root:sesame", "etcd"),
            "script" => ("", "default.etcd"),
            _ => ("", "etcd"),
        };
        let create = || lab.plugin_command("create etcd --image lab.test/etcd:3.5.16-bare --yes");
        if layout == "created" { create() } else { lab.layout(layout) }.run().succeeds();
        Self { lab, flags, data_dir }
    }

    pub fn etcdctl(&self, ordinal: u8, line: &str) -> Command {
        self.kubectl_command(&format!("exec etcd-{ordinal} -- etcdctl {} {line}", self.flags))
    }

    #[track_caller]
    pub fn put(&self, key: &str) {
        self.etcdctl(0, &format!("put test/{key} x")).run_until_ok();
    }

    #[track_caller]
    pub fn header(&self, ordinal: u8) -> Value {
        self.etcdctl(ordinal, "get none -w json").run_until_ok().json()["header"].take()
    }

    /// Three voters, which each hold just these keys, and agree in their hashes.
    #[track_caller]
    pub fn assert_holds(&self, keys: &[&str]) {
        assert!(self.members().are_voters(3));
        let mut hashes = BTreeSet::new();
        for ordinal in 0..3 {
            let held = self.etcdctl(ordinal, "get test/ --prefix --keys-only").run_until_ok().stdout;
            let held: BTreeSet<_> =
                held.split_whitespace().map(|key| key.trim_start_matches("test/")).collect();
            assert_eq!(held, keys.iter().copied().collect(), "on etcd-{ordinal}");
            hashes.insert(
                self.etcdctl(ordinal, "endpoint hashkv -w json").run_until_ok().json()[0]["HashKV"]["hash"]
                    .as_u64()
                    .expect("a hash"),
            );
        }
        assert_eq!(hashes.len(), 1, "{hashes:?}");
    }

    /// Runs a script in a member's data directory, from a node, since its image may have no shell.
    #[track_caller]
    pub fn on_volume(&self, ordinal: u8, commands: &str) {
        let volume =
            self.get(&format!("persistentvolumeclaims/data-etcd-{ordinal}"))["spec"]["volumeName"].take();
        let volume = self
            .api()
            .find(&format!("/api/v1/persistentvolumes/{}", volume.as_str().expect("it is bound")))
            .expect("a volume");
        let path = volume["spec"]["hostPath"]["path"].as_str().expect("a host path");
        script("exec cp1 sh -ec").arg(format!("cd {path}/{}; {commands}", self.data_dir)).run().succeeds();
    }

    /// Kills a member's process, and waits until it has been started again.
    #[track_caller]
    pub fn kill(&self, ordinal: u8) {
        let before = self.incarnation(ordinal);
        // The signal finds nobody if the member has just crashed by itself, which serves as well.
        let signal = super::signal(self, ordinal, "SIGKILL").run();
        eventually(&format!("its container is replaced after {signal:?}"), || {
            self.incarnation(ordinal) != before
        });
    }
}
