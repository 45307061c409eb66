//! The lab's own etcd, and the nodes that run it. `cp1` always stays.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Lab, kubectl, script};
use crate::command::Command;
use crate::members::Members;
use crate::wait::eventually;

const CLIENT_URLS: &str = "kubeadm.kubernetes.io/etcd.advertise-client-urls";

pub struct ControlPlane<'a> {
    lab: &'a Lab,
}

impl<'a> ControlPlane<'a> {
    /// Three healthy control planes, with the webhook on neither `cp2` nor `cp3`.
    pub fn take(lab: &'a Lab) -> Self {
        // Pods on a node that is about to die would keep their namespace for ever.
        eventually("other tests' namespaces are gone", || lab.test_namespaces().len() == 1);
        let this = Self { lab };
        this.restore();
        kubectl("drain cp2 cp3 --delete-emptydir-data --timeout 150s").run().succeeds();
        kubectl("-n etcd-guard rollout status deployment/etcd-guard --timeout 150s").run().succeeds();
        this
    }

    pub fn members(&self) -> Members {
        Members::through(|line| etcdctl().line(line).run_until_ok())
    }

    pub fn node(&self, name: &str) -> Option<Value> {
        self.lab.api().find(&format!("/api/v1/nodes/{name}"))
    }

    pub fn join(&self, name: &str) {
        script("join").arg(name).deadline(Duration::from_secs(400)).run().succeeds();
        eventually("the new Node is Ready", || self.readiness(name).is_some_and(|(ready, _)| ready));
        eventually("its mirror Pod runs", || {
            kubectl(&format!("-n kube-system exec etcd-{name} -- true")).run()
        });
        self.wait_until_steady();
    }

    /// Rewrites the spec of a node's static Pod, and waits until that runs.
    pub fn edit_etcd(&self, name: &str, edit: impl FnOnce(&mut Value)) {
        let mirror = || self.lab.api().get(&format!("/api/v1/namespaces/kube-system/pods/etcd-{name}"));
        let old = eventually("it has a mirror Pod", mirror);
        let mut spec = old["spec"].clone();
        spec["containers"][0]["startupProbe"].take();
        edit(&mut spec);
        // `kubeadm join` waits for as long as any etcd Pod lacks this, even that of a Node that has gone.
        let annotations = json!({CLIENT_URLS: old["metadata"]["annotations"][CLIENT_URLS]});
        let labels = &old["metadata"]["labels"];
        let metadata =
            json!({"name": "etcd", "namespace": "kube-system", "labels": labels, "annotations": annotations});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
        let write =
            r#"echo "$0" >/etc/kubernetes/next; mv /etc/kubernetes/next /etc/kubernetes/manifests/etcd.yaml"#;
        script(&format!("exec {name} sh -ec")).args([write, &pod.to_string()]).run().succeeds();
        eventually("the new Pod runs", || {
            mirror().is_some_and(|new| {
                new["metadata"]["uid"] != old["metadata"]["uid"] && new["status"]["phase"] == "Running"
            })
        });
        self.wait_until_steady();
    }

    pub fn power_off(&self, name: &str) {
        script("stop").arg(name).run().succeeds();
        self.wait_until_steady();
    }

    pub fn wait_until_not_ready_for(&self, name: &str, span: Duration) {
        eventually(&format!("{name} has been NotReady for {span:?}"), || {
            self.readiness(name).is_some_and(|(ready, since)| !ready && since + span < Timestamp::now())
        });
    }

    /// Takes away whatever is left of a control plane, in Cluster API's order: member, machine, Node.
    pub fn retire(&self, name: &str) {
        eventually("the member is removed", || match self.members().id_of(name) {
            Some(id) => Err(etcdctl().line(&format!("member remove {id:x}")).run()),
            None => Ok(()),
        });
        script("remove").arg(name).run().succeeds();
        self.wait_until_steady();
        eventually("the Node is deleted", || kubectl("delete node --ignore-not-found").arg(name).run());
    }

    /// Brings back `cp1` to `cp3`, whatever an earlier test left.
    pub fn restore(&self) {
        let is_whole = |name: &str| {
            let is_on = script(&format!("exec {name} true")).run().ok();
            is_on && self.members().id_of(name).is_some() && self.node(name).is_some()
        };
        let broken: Vec<_> = ["cp2", "cp3"].into_iter().filter(|name| !is_whole(name)).collect();
        broken.iter().chain(&["cp4"]).for_each(|name| self.retire(name));
        broken.iter().for_each(|name| self.join(name));
        kubectl("uncordon cp2 cp3").run().succeeds();
    }

    /// The load balancer takes a few seconds to drop a dead API server, and etcd to elect a leader.
    fn wait_until_steady(&self) {
        let answers = |_| kubectl("get --raw /readyz --request-timeout 1s").run().ok();
        eventually("every API server answers", || (0..6).all(answers));
    }

    fn readiness(&self, name: &str) -> Option<(bool, Timestamp)> {
        let node = self.node(name)?;
        let ready = node["status"]["conditions"].as_array()?.iter().find(|each| each["type"] == "Ready")?;
        Some((ready["status"] == "True", ready["lastTransitionTime"].as_str()?.parse().ok()?))
    }
}

fn etcdctl() -> Command {
    let pki = "/etc/kubernetes/pki/etcd";
    script("exec cp1 etcdctl --endpoints https://127.0.0.1:2379")
        .line(&format!("--cacert {pki}/ca.crt --cert {pki}/server.crt --key {pki}/server.key"))
}
