//! All that `status` knows, as plain values. Findings and the report are pure functions of these.

use std::collections::BTreeSet;

use etcd_guard_shared::credentials::MountedCertificate;
use etcd_guard_shared::etcd::Failure;
use etcd_guard_shared::hosts::{Allowance, DiskKind, Host, HostKind, Layout, Site, Target};
use etcd_guard_shared::ledger::Journal;
use etcd_guard_shared::observe::{Observation, Sighting};
use etcd_guard_shared::products::Scaling;
use etcd_guard_shared::quorum::{Cluster, Health, Member, MemberId, NodeState};
use jiff::Timestamp;
use kube::ResourceExt;
use serde::Serialize;

use super::alarm::Alarm;
use super::background::{Background, PeerService};
use crate::output::quoted;

/// What etcd allows when `--quota-backend-bytes` is not set.
const DEFAULT_QUOTA: u64 = 2 << 30;

#[derive(Default)]
pub(super) struct Facts {
    pub now: Timestamp,
    /// `None` for `--endpoints`.
    pub target: Option<Target>,
    pub cluster: Cluster,
    pub members: Vec<MemberFacts>,
    pub hosts: Vec<HostFacts>,
    pub product: ProductFacts,
    pub blind: Option<Failure>,
    pub credentials: Option<String>,
    pub alarms: BTreeSet<Alarm>,
    pub allowance: Option<Allowance>,
    pub journal: Option<Journal>,
    /// The plugin that is changing this etcd right now.
    pub lock_holder: Option<String>,
    pub endpoint_flags: String,
    pub certificates: Vec<MountedCertificate>,
    pub peer_service: Option<PeerService>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct MemberFacts {
    pub id: MemberId,
    pub name: String,
    pub learner: bool,
    pub leader: bool,
    pub health: Health,
    /// Why it is not healthy.
    pub reason: Option<String>,
    /// Its host is being deleted, or its stop or removal is reserved.
    pub leaving: bool,
    pub host: Option<String>,
    pub node: Option<String>,
    pub zone: Option<String>,
    pub version: Option<String>,
    pub db_size: Option<u64>,
    pub db_quota: Option<u64>,
    pub raft_term: Option<u64>,
    pub raft_index: Option<u64>,
    pub lag: Option<u64>,
    pub peer_urls: Vec<String>,
    pub client_urls: Vec<String>,
}

pub(super) struct HostFacts {
    pub kind: HostKind,
    pub name: String,
    pub node_state: Option<NodeState>,
    pub disk: DiskKind,
    pub disk_terminating: bool,
    /// Its Pod, if that exists and kubectl reaches it with the present context.
    pub pod: Option<PodFacts>,
}

pub(super) struct PodFacts {
    pub name: String,
    pub container: String,
    /// What etcdctl needs in that container to reach the member.
    pub etcdctl_flags: Vec<String>,
    pub forces_new_cluster: bool,
}

#[derive(Default)]
pub(super) struct ProductFacts {
    pub name: Option<&'static str>,
    pub refuses_scaling: bool,
    pub joins_members: bool,
    pub own_way_to_replace: Option<&'static str>,
}

impl Facts {
    pub(super) fn new(seen: &Observation, background: Background) -> Self {
        let Observation { site, cluster, .. } = seen;
        let statuses = seen.members.iter().filter_map(|member| member.status.as_ref());
        let members = cluster.members.iter().zip(&seen.members);
        Self {
            now: Timestamp::now(),
            target: site.target.clone(),
            cluster: cluster.clone(),
            members: members
                .map(|(member, it)| MemberFacts::new(member, it, seen.host_of(member.id)))
                .collect(),
            hosts: site.hosts.iter().map(|host| HostFacts::new(host, site)).collect(),
            product: ProductFacts {
                name: site.product.name,
                refuses_scaling: matches!(site.product.scaling, Scaling::Refused(_)),
                joins_members: site.product.joins_members,
                own_way_to_replace: site.product.own_way_to_replace,
            },
            blind: seen.blind.clone(),
            credentials: seen.credentials.clone(),
            alarms: statuses.flat_map(|status| &status.errors).filter_map(|it| Alarm::parse(it)).collect(),
            allowance: site.standing.allowance.clone(),
            journal: seen.ledger.journal.clone(),
            lock_holder: background.lock_holder,
            endpoint_flags: background.endpoint_flags,
            certificates: background.certificates,
            peer_service: background.peer_service,
        }
    }

    pub(super) fn member(&self, id: MemberId) -> Option<&MemberFacts> {
        self.members.iter().find(|member| member.id == id)
    }

    pub(super) fn voters(&self) -> impl Iterator<Item = &MemberFacts> {
        self.members.iter().filter(|member| !member.learner)
    }

    pub(super) fn host_of(&self, member: &MemberFacts) -> Option<&HostFacts> {
        self.hosts.iter().find(|host| Some(&host.name) == member.host.as_ref())
    }

    /// No member answered, and Kubernetes does not show enough of them down to prove that quorum is lost.
    pub(super) fn is_only_blind(&self) -> bool {
        self.blind.is_some() && (self.members.is_empty() || !self.cluster.has_lost_quorum())
    }

    /// A plugin command for this etcd.
    pub(super) fn command(&self, verb: &str, arguments: &str) -> String {
        if let Some(target) = &self.target {
            return target.command(verb, arguments);
        }
        format!("kubectl etcd {verb} {} {arguments}", self.endpoint_flags).trim_end().to_owned()
    }

    /// A kubectl command in this etcd's namespace.
    pub(super) fn kubectl(&self, words: &[&str]) -> String {
        let namespace = self.target.iter().flat_map(|target| ["-n", target.namespace()]);
        command_line(["kubectl"].into_iter().chain(namespace).chain(words.iter().copied()))
    }

    /// An etcdctl command for one member: in its own Pod where there is one, since the credentials are there.
    pub(super) fn etcdctl(&self, member: &MemberFacts, arguments: &str) -> String {
        let start = match self.host_of(member).and_then(|host| host.pod.as_ref()) {
            Some(pod) => {
                let exec = ["exec", &pod.name, "-c", &pod.container, "--", "etcdctl"];
                let words = exec.into_iter().chain(pod.etcdctl_flags.iter().map(String::as_str));
                self.kubectl(&words.collect::<Vec<_>>())
            }
            None => command_line(["etcdctl", "--endpoints", &member.client_urls.join(",")]),
        };
        format!("{start} {arguments}")
    }

    /// How to name a member to the plugin: by its name where that is plain and its own, or else by its ID.
    pub(super) fn handle(&self, member: &MemberFacts) -> String {
        let is_unique = self.members.iter().filter(|other| other.name == member.name).count() == 1;
        match is_unique && etcd_guard_shared::api::is_name(&member.name) {
            true => member.name.clone(),
            false => member.id.to_string(),
        }
    }
}

impl MemberFacts {
    fn new(member: &Member, sighting: &Sighting, host: Option<&Host>) -> Self {
        let (status, node) = (sighting.status.as_ref(), host.and_then(|host| host.node.as_ref()));
        let configured_quota = host
            .and_then(|host| host.pod.as_ref())
            .map(|etcd| etcd.settings.quota_bytes.filter(|quota| *quota > 0).unwrap_or(DEFAULT_QUOTA));
        Self {
            id: member.id,
            name: member.name.clone(),
            learner: !member.votes(),
            leader: member.leader,
            health: member.health,
            reason: sighting.trouble.clone(),
            leaving: member.leaving,
            host: sighting.host.clone(),
            node: node.map(|node| etcd_guard_shared::printable(&node.name)),
            zone: node.and_then(|node| node.zone.as_deref()).map(etcd_guard_shared::printable),
            version: status.map(|status| status.version.clone()),
            db_size: status.map(|status| status.db_size),
            db_quota: status
                .and_then(|status| status.db_quota)
                .filter(|quota| *quota > 0)
                .or(configured_quota),
            raft_term: status.map(|status| status.term),
            raft_index: status.map(|status| status.committed),
            lag: sighting.lag,
            peer_urls: sighting.listed.peer_urls.clone(),
            client_urls: sighting.listed.client_urls.clone(),
        }
    }
}

impl HostFacts {
    fn new(host: &Host, site: &Site) -> Self {
        // A Machine's Pod is in the workload cluster.
        let is_in_reach = !matches!(site.layout, Layout::Machines(_));
        let pod = host.pod.as_ref().filter(|etcd| is_in_reach && etcd.pod.uid().is_some()).map(|etcd| {
            let etcdctl_flags = etcd.etcdctl_flags();
            PodFacts {
                name: etcd.pod.name_any(),
                container: etcd.container.name.clone(),
                etcdctl_flags,
                forces_new_cluster: etcd.settings.forces_new_cluster(),
            }
        });
        Self {
            kind: host.kind,
            name: host.name.clone(),
            node_state: host.node_state(),
            disk: host.disk.kind.clone(),
            disk_terminating: host.disk.is_terminating(),
            pod,
        }
    }
}

fn command_line<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    words.into_iter().map(quoted).collect::<Vec<_>>().join(" ")
}
