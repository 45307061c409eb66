//! The `plain` layout, whose members the tests dial themselves.

use std::ops::Deref;
use std::time::Duration;

use etcd_client::{Client, GetOptions, StatusResponse};

use super::Lab;
use crate::api::name_of;
use crate::command::Command;
use crate::direct::{ask, endpoint, member_list};
use crate::members::Members;
use crate::namespace::Namespace;
use crate::runtime::{Fallible, RUNTIME};
use crate::statefulset::EtcdStatefulSet;
use crate::wait::{PATIENCE, eventually};

pub struct Etcd<'a> {
    pub lab: &'a Lab,
}

impl Deref for Etcd<'_> {
    type Target = Lab;

    fn deref(&self) -> &Lab {
        self.lab
    }
}

impl EtcdStatefulSet for Etcd<'_> {
    fn namespace(&self) -> &Namespace {
        self.lab
    }

    fn name(&self) -> &str {
        "etcd"
    }

    #[track_caller]
    fn members(&self) -> Members {
        let endpoints = || self.pods().iter().filter_map(endpoint).collect();
        eventually("etcd lists its members", || RUNTIME.block_on(member_list(endpoints())))
    }
}

impl<'a> Etcd<'a> {
    /// Brings up three healthy members: `sts/etcd`.
    pub fn start(lab: &'a Lab) -> Self {
        Self::start_as(lab, "plain")
    }

    /// For a layout that differs from `plain` in neither its names nor its ports.
    pub fn start_as(lab: &'a Lab, layout: &str) -> Self {
        lab.layout(layout).run().succeeds();
        let etcd = Self { lab };
        etcd.wait_until_healthy(3);
        etcd
    }

    #[track_caller]
    pub fn endpoint(&self, ordinal: u8) -> String {
        eventually("the Pod has an address", || endpoint(&self.pod(ordinal)))
    }

    /// Repeats a call to one Pod's member until it succeeds.
    #[track_caller]
    pub fn call<T, F>(&self, ordinal: u8, call: impl Fn(Client) -> F) -> T
    where
        F: Future<Output = Result<T, etcd_client::Error>>,
    {
        eventually(&format!("member {ordinal} takes the call"), || {
            RUNTIME.block_on(ask(self.endpoint(ordinal), &call))
        })
    }

    #[track_caller]
    pub fn status(&self, ordinal: u8) -> StatusResponse {
        self.call(ordinal, |mut etcd| async move { etcd.status().await })
    }

    /// Goes by the leader that `etcd-0` knows.
    #[track_caller]
    pub fn make_leader(&self, name: &str) {
        let members = self.members();
        let wanted = members.id_of(name).expect("a member of that name");
        eventually(&format!("{name} leads"), || -> Fallible<()> {
            let id = self.status(0).leader();
            if id != wanted {
                let old = members.voters().find(|voter| voter.id == id).ok_or("there is no leader")?;
                let old = endpoint(&self.get(&format!("pods/{}", old.name))).ok_or("it has no address")?;
                RUNTIME.block_on(ask(old, |mut etcd| async move { etcd.move_leader(wanted).await }))?;
            }
            Ok(())
        });
    }

    #[track_caller]
    pub fn wait_until_healthy(&self, voters: u8) {
        eventually(&format!("etcd has {voters} healthy voters"), || self.health(voters.into()));
    }

    /// For right after a command, which promises to return only once this holds.
    #[track_caller]
    pub fn assert_voters(&self, voters: u8) {
        let members = self.members();
        assert!(members.are_voters(voters.into()), "expected {voters} voters, and etcd lists {members:?}");
        self.wait_until_healthy(voters);
    }

    /// One Pod per voter, none terminating, each serving a linearizable read under its listed ID.
    fn health(&self, voters: usize) -> Fallible<()> {
        let pods = self.pods();
        let running = pods.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        let running =
            running.filter(|pod| pod["status"]["containerStatuses"][0]["state"]["running"].is_object());
        let endpoints: Vec<_> = running.filter_map(endpoint).collect();
        if pods.len() != voters || endpoints.len() != voters {
            return Err(format!("{} of {} Pods run", endpoints.len(), pods.len()).into());
        }
        let members = RUNTIME.block_on(member_list(endpoints.clone()))?;
        if !members.are_voters(voters) {
            return Err(format!("{members:?}").into());
        }
        pods.iter().map(name_of).zip(endpoints).try_for_each(|(name, endpoint)| {
            let read =
                RUNTIME.block_on(ask(endpoint, |mut etcd| async move { etcd.get("layout", None).await }));
            let read = read.map_err(|error| format!("{name}: {error}"))?;
            let listed = read.header().map(|header| header.member_id()) == members.id_of(name);
            if listed && read.count() == 1 { Ok(()) } else { Err(format!("{name} is a stranger").into()) }
        })
    }

    /// Stops a member's process without ending it: connections are accepted, and never answered.
    pub fn freeze(&self, ordinal: u8) {
        self.signal(ordinal, "SIGSTOP").run().succeeds();
        let answer = RUNTIME.block_on(member_list(vec![self.endpoint(ordinal)]));
        assert!(answer.is_err(), "member {ordinal} still answers");
    }

    pub fn thaw(&self, ordinal: u8) {
        self.signal(ordinal, "SIGCONT").run().succeeds();
    }

    /// Runs a script in a member's container, and then kills the member. Its Pod and PVC stay.
    #[track_caller]
    pub fn tamper(&self, ordinal: u8, script: &str) {
        let before = self.incarnation(ordinal);
        self.kubectl_command(&format!("exec etcd-{ordinal} -- sh -ec")).arg(script).run().succeeds();
        self.signal(ordinal, "SIGKILL").run().succeeds();
        eventually("its container is replaced", || self.incarnation(ordinal) != before);
    }

    /// How many keys with this prefix a member serves.
    #[track_caller]
    pub fn count(&self, ordinal: u8, prefix: &str) -> i64 {
        let options = || Some(GetOptions::new().with_prefix().with_count_only());
        self.call(ordinal, |mut etcd| async move { etcd.get(prefix, options()).await }).count()
    }

    #[track_caller]
    pub fn write(&self, prefix: &str, keys: i64) {
        for key in 0..keys {
            self.call(0, |mut etcd| async move { etcd.put(format!("{prefix}{key}"), "", None).await });
        }
    }

    /// The command that sends a signal to a member's process.
    pub fn signal(&self, ordinal: u8, signal: &str) -> Command {
        super::signal(self, ordinal, signal)
    }

    /// Runs a command again and again, killing each run as soon as anything has changed. Returns how often it did.
    #[track_caller]
    pub fn run_with_kills(&self, line: &str, after_each: impl Fn()) -> usize {
        for kills in 0..60 {
            let before = self.snapshot();
            let mut run = self.plugin_command(line).spawn();
            while !run.has_ended() && self.snapshot() == before {
                assert!(run.output().took < PATIENCE, "it makes no progress: {:?}", run.output());
                // Short, as some steps follow each other closely. With none, the looks would starve the other tests.
                std::thread::sleep(Duration::from_millis(20));
            }
            if run.has_ended() {
                run.wait().succeeds();
                return kills;
            }
            self.kill_and_unlock(run);
            after_each();
        }
        panic!("`{line}` keeps changing things, and does not finish");
    }
}
