//! The `plain` layout, whose members the tests dial themselves.

use std::collections::BTreeMap;
use std::time::Duration;

use etcd_client::Client;
use etcd_guard_tests::command::{Command, Running};
use etcd_guard_tests::wait::eventually;
use futures::future::{join_all, select_ok};
use k8s_openapi::api::apps::v1::{StatefulSet, StatefulSetSpec};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::api::{DeleteParams, EvictParams};
use kube::{Api, ResourceExt};

use super::lab::{Lab, list, script};
use super::members::Members;
use super::{Fallible, RUNTIME, bounded};

pub const SELECTOR: &str = "app=etcd";

/// Makes one call to the member at `endpoint`.
pub async fn ask<T, F>(endpoint: String, call: impl FnOnce(Client) -> F) -> Fallible<T>
where
    F: Future<Output = Result<T, etcd_client::Error>>,
{
    bounded(Duration::from_secs(2), async { call(Client::connect([endpoint], None).await?).await }).await
}

/// The list from whichever of them answers first.
pub async fn member_list(endpoints: Vec<String>) -> Fallible<Members> {
    if endpoints.is_empty() {
        return Err("no Pod has an address".into());
    }
    let list = |endpoint| Box::pin(ask(endpoint, |mut etcd| async move { etcd.member_list().await }));
    Ok(select_ok(endpoints.into_iter().map(list)).await?.0.into())
}

pub fn endpoint(pod: &Pod) -> Option<String> {
    Some(format!("{}:2379", pod.status.as_ref()?.pod_ip.as_ref()?))
}

#[derive(Clone, Copy, Debug)]
pub enum Disruption {
    Delete,
    Evict,
}

/// All that a command can change, apart from the ledger.
#[derive(Debug, PartialEq)]
pub struct State {
    members: Members,
    generation: Option<i64>,
    pod_revisions: BTreeMap<Option<String>, Option<String>>,
    claims: Vec<(Option<String>, bool)>,
}

pub struct Etcd<'a> {
    pub lab: &'a Lab,
}

impl<'a> Etcd<'a> {
    /// Brings up three healthy members: `sts/etcd`.
    pub fn start(lab: &'a Lab) -> Self {
        lab.layout("plain").run().succeeds();
        let etcd = Self { lab };
        etcd.wait_until_healthy(3);
        etcd
    }

    pub fn pods(&self) -> Vec<Pod> {
        list(&self.lab.api(), SELECTOR)
    }

    #[track_caller]
    pub fn pod(&self, name: &str) -> Pod {
        eventually(&format!("{name} exists"), || self.pods().into_iter().find(|pod| pod.name_any() == name))
    }

    fn statefulset(&self) -> StatefulSet {
        list(&self.lab.api(), SELECTOR).pop().expect("the StatefulSet exists")
    }

    pub fn replicas(&self) -> usize {
        self.statefulset().spec.and_then(|spec| spec.replicas?.try_into().ok()).expect("replicas is set")
    }

    pub fn spec_without_replicas(&self) -> Option<StatefulSetSpec> {
        self.statefulset().spec.map(|spec| StatefulSetSpec { replicas: None, ..spec })
    }

    /// For each of these Pods, what changes when it or its container is restarted.
    pub fn incarnations(&self, names: &[&str]) -> Vec<(Option<String>, Option<String>)> {
        let container = |pod: Pod| pod.status?.container_statuses?.pop()?.container_id;
        names.iter().map(|name| self.pod(name)).map(|pod| (pod.uid(), container(pod))).collect()
    }

    pub fn state(&self) -> State {
        let revision = |pod: &Pod| (pod.uid(), pod.labels().get("controller-revision-hash").cloned());
        let claims = list::<PersistentVolumeClaim>(&self.lab.api(), SELECTOR);
        State {
            members: self.members(),
            generation: self.statefulset().metadata.generation,
            pod_revisions: self.pods().iter().map(revision).collect(),
            claims: claims
                .iter()
                .map(|claim| (claim.uid(), claim.metadata.deletion_timestamp.is_some()))
                .collect(),
        }
    }

    #[track_caller]
    pub fn members(&self) -> Members {
        let endpoints = || self.pods().iter().filter_map(endpoint).collect();
        eventually("etcd lists its members", || RUNTIME.block_on(member_list(endpoints())))
    }

    /// Repeats a call to one Pod's member until it succeeds.
    #[track_caller]
    pub fn call<T, F>(&self, pod: &str, call: impl Fn(Client) -> F) -> T
    where
        F: Future<Output = Result<T, etcd_client::Error>>,
    {
        eventually(&format!("{pod} takes the call"), || -> Fallible<T> {
            RUNTIME.block_on(ask(endpoint(&self.pod(pod)).ok_or("it has no address")?, &call))
        })
    }

    #[track_caller]
    pub fn wait_until_healthy(&self, voters: usize) {
        eventually(&format!("etcd has {voters} healthy voters"), || self.health(voters));
    }

    /// For right after a command, which promises to return only once this holds.
    #[track_caller]
    pub fn assert_voters(&self, voters: usize) {
        let members = self.members();
        assert!(members.are_voters(voters), "expected {voters} voters, and etcd lists {members:?}");
        self.wait_until_healthy(voters);
    }

    /// One Pod per voter, none terminating, each serving a linearizable read under its listed ID.
    fn health(&self, voters: usize) -> Fallible<()> {
        let (members, pods) = (self.members(), self.pods());
        if !members.are_voters(voters) || pods.len() != voters {
            return Err(format!("{} Pods, and {members:?}", pods.len()).into());
        }
        pods.iter().try_for_each(|pod| {
            let name = pod.name_any();
            let running = endpoint(pod).filter(|_| pod.metadata.deletion_timestamp.is_none());
            let endpoint = running.ok_or_else(|| format!("{name} is not running"))?;
            let read =
                RUNTIME.block_on(ask(endpoint, |mut etcd| async move { etcd.get("layout", None).await }));
            let read = read.map_err(|error| format!("{name}: {error}"))?;
            let listed = read.header().map(|header| header.member_id()) == members.id_of(&name);
            if listed && read.count() == 1 { Ok(()) } else { Err(format!("{name} is a stranger").into()) }
        })
    }

    /// Sends all the requests at once.
    pub fn disrupt(&self, requests: &[(Disruption, String)]) -> Vec<kube::Result<()>> {
        let pods: &Api<Pod> = &self.lab.api();
        let send = async |(how, name): &(Disruption, String)| match how {
            Disruption::Delete => pods.delete(name, &DeleteParams::default()).await.map(drop),
            Disruption::Evict => pods.evict(name, &EvictParams::default()).await.map(drop),
        };
        RUNTIME.block_on(join_all(requests.iter().map(send)))
    }

    /// Stops a member's process without ending it: connections are accepted, and never answered.
    pub fn freeze(&self, name: &str) {
        self.signal(name, "SIGSTOP").run().succeeds();
        let endpoint = endpoint(&self.pod(name)).expect("the Pod has an address");
        assert!(RUNTIME.block_on(member_list(vec![endpoint])).is_err(), "{name} still answers");
    }

    /// The command that sends a signal to a member's process.
    pub fn signal(&self, name: &str, signal: &str) -> Command {
        let node = self.pod(name).spec.and_then(|spec| spec.node_name).expect("the Pod has a node");
        let container = self.incarnations(&[name]).remove(0).1.expect("the container runs");
        let id = container.trim_start_matches("containerd://");
        script(&format!("exec {node} ctr -n k8s.io tasks kill --signal {signal} {id}"))
    }

    /// Kills a plugin with SIGKILL, and frees its lock, to spare the next one the wait for its heartbeat to lapse.
    pub fn kill_and_unlock(&self, plugin: Running) {
        drop(plugin);
        let unlock = r#"patch lease etcd-guard-sts-etcd --type merge -p {"spec":{"holderIdentity":null}}"#;
        let output = self.lab.kubectl(unlock).run();
        assert!(output.ok() || output.contains("NotFound"), "{output:?}");
    }
}
