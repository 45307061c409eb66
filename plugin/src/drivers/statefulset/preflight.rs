//! Whether a join would work, asked before anything is changed.

use etcd_guard_shared::api;
use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::credentials::CertificateRole;
use etcd_guard_shared::hosts::{DiskKind, EtcdPod, Host};
use etcd_guard_shared::quorum::{Health, SeatState, Step};
use etcd_guard_shared::spec::{Url, is_observed};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Service;
use kube::{Api, ResourceExt};

use super::template::REVISION;
use super::workload::Workload;
use crate::drivers::Observed;
use crate::terminal::error::Result;

/// Why not, and what to change.
type Check = std::result::Result<(), String>;

pub(super) async fn check(at: Observed<'_>, steps: &[Step]) -> Result<()> {
    let Observed { etcd, seen, .. } = at;
    let joining =
        |host: &&Host| steps.iter().any(|step| matches!(step, Step::Invite(seat) if *seat == host.name));
    let joiners: Vec<_> = seen.topology.hosts.iter().filter(joining).collect();
    for joiner in &joiners {
        let checked = match &Workload::of(at) {
            Some(workload) => {
                Preflight { workload, seen, set: workload.set, joiner, joiners: &joiners }.run().await
            }
            None => Err("its Pods have no StatefulSet.\nCreate it again, with the same replicas.".to_owned()),
        };
        checked.map_err(|why| {
            etcd.name.refusal(format!("cannot take {} as a new member: {why}", joiner.name))
        })?;
    }
    Ok(())
}

/// Whether Kubernetes is only a moment behind: the controller on the spec, or a probe on a healthy member.
pub(super) fn is_catching_up(seen: &Observation) -> bool {
    let healthy = seen.cluster.members.iter().filter(|member| member.health == Health::Healthy);
    let mut hosts = healthy.filter_map(|member| seen.host_of(member.id));
    seen.topology.set.as_deref().is_some_and(|set| {
        (!is_observed(set) && set.status.as_ref().is_some_and(|it| it.observed_generation.is_some()))
            || (is_ordered(set) && hosts.any(|host| !host.ready))
    })
}

struct Preflight<'a> {
    workload: &'a Workload<'a>,
    seen: &'a Observation,
    set: &'a StatefulSet,
    joiner: &'a Host,
    joiners: &'a [&'a Host],
}

impl Preflight<'_> {
    async fn run(&self) -> Check {
        self.storage()?;
        if let Some(why) = self.joiner.obstacle() {
            return Err(format!("{why}.\nFix that first."));
        }
        self.workload.edits_to_join(&self.joiner.name).await.map_err(|why| format!("{why}."))?;
        let peer_urls = self.peer_urls().await?;
        self.no_rollout()?;
        self.predecessors()?;
        let (certificates, service) = tokio::join!(self.certificates(&peer_urls), self.service(&peer_urls));
        certificates.and(service)
    }

    fn storage(&self) -> Check {
        match &self.joiner.disk.kind {
            DiskKind::Claim(_) => Ok(()),
            // A seat that is open already is no worse off with a member than without.
            DiskKind::Ephemeral(_) if self.joiner.state == SeatState::Open => Ok(()),
            DiskKind::Ephemeral(kind) => Err(format!(
                "its data would be on {kind}. From there a Pod comes back empty, and may start a second cluster.\n\
                 Give the StatefulSet a volumeClaimTemplate."
            )),
            _ => Err("its volume is not a PVC, so we can neither see nor wipe what a former member left there.\nGive the StatefulSet a volumeClaimTemplate.".to_owned()),
        }
    }

    async fn peer_urls(&self) -> std::result::Result<Vec<Url>, String> {
        let is_taken = |url: &String| {
            let mut others =
                self.seen.members.iter().filter(|member| member.host.as_ref() != Some(&self.joiner.name));
            others.any(|member| member.listed.peer_urls.contains(url))
        };
        match self.workload.peer_urls(&self.joiner.name).await {
            Some(urls) if !urls.iter().any(is_taken) => Ok(urls.iter().filter_map(|url| url.parse().ok()).collect()),
            _ => Err("the template gives it no peer URL of its own before it starts.\nBuild --initial-advertise-peer-urls from the Pod's name.".to_owned()),
        }
    }

    /// Relabelling Pods in the middle of a rollout would pass old ones off as new.
    fn no_rollout(&self) -> Check {
        let strategy =
            self.set.spec.as_ref().and_then(|spec| spec.update_strategy.as_ref()?.type_.as_deref());
        if self.seen.cluster.template_borrowed || strategy == Some("OnDelete") {
            return Ok(());
        }
        let latest = self.set.status.as_ref().and_then(|status| status.update_revision.as_ref());
        let is_outdated =
            |etcd: &EtcdPod| etcd.pod.uid().is_some() && etcd.pod.labels().get(REVISION) != latest;
        if is_observed(self.set) && !self.bystanders().filter_map(|host| host.pod.as_deref()).any(is_outdated)
        {
            return Ok(());
        }
        let (namespace, name) = (self.set.namespace().unwrap_or_default(), self.set.name_any());
        Err(format!(
            "a rollout of its Pods is not finished.\nWait for it: kubectl rollout status sts/{name} -n {namespace}"
        ))
    }

    fn predecessors(&self) -> Check {
        match self
            .bystanders()
            .find(|host| is_ordered(self.set) && host.position < self.joiner.position && !host.ready)
        {
            Some(host) => Err(format!(
                "under OrderedReady its Pod would wait for {}, which is not Ready.\nMend that Pod first.",
                host.name
            )),
            None => Ok(()),
        }
    }

    /// A certificate that has a sibling's own name must have the joiner's too.
    async fn certificates(&self, peer_urls: &[Url]) -> Check {
        let sibling =
            self.seen.members.iter().find_map(|member| {
                Some((member, member.host.as_ref().filter(|it| **it != self.joiner.name)?))
            });
        let Some((member, sibling)) = sibling else { return Ok(()) };
        let (Some(old), Some(new)) =
            (self.workload.template(sibling).await, self.workload.template(&self.joiner.name).await)
        else {
            return Ok(());
        };
        let old_peers: Vec<Url> = member.listed.peers().collect();
        for certificate in self.workload.at.connections.certificates(&new).await {
            let (siblings, ours) = match certificate.role {
                CertificateRole::Server => {
                    (old.settings.client_urls.as_slice(), new.settings.client_urls.as_slice())
                }
                CertificateRole::Peer => (old_peers.as_slice(), peer_urls),
                _ => continue,
            };
            let covers = |url: &Url| certificate.facts.covers(&url.host);
            if let Some((_, url)) =
                siblings.iter().zip(ours).find(|(theirs, ours)| ours.tls && covers(theirs) && !covers(ours))
            {
                return Err(format!(
                    "the certificate in {} does not cover {}.\nIssue it again with that name, or a wildcard.",
                    certificate.source, url.host
                ));
            }
        }
        Ok(())
    }

    /// A learner fails its probe until it is promoted, which waits until its peers can find it. And peers that
    /// use TLS look its name up before they answer, so it exits before it is Ready even with no probe.
    async fn service(&self, peer_urls: &[Url]) -> Check {
        let name = self.set.spec.as_ref().and_then(|spec| spec.service_name.as_deref()).unwrap_or_default();
        let is_probed = self.joiner.pod.as_ref().is_some_and(|etcd| etcd.container.readiness_probe.is_some());
        let needs_dns_first = is_probed || peer_urls.iter().any(|url| url.tls);
        let place = self
            .workload
            .at
            .etcd
            .in_kubernetes()
            .filter(|_| needs_dns_first && peer_urls.iter().any(|url| url.resolves_through(name)));
        let Some(place) = place else { return Ok(()) };
        match api::get(&Api::<Service>::namespaced(place.kube.clone(), place.target.namespace()), name).await
        {
            Ok(None) => Err(format!("its peers' Service {name} is missing.\nCreate it again.")),
            Ok(Some(service))
                if service.spec.as_ref().and_then(|spec| spec.publish_not_ready_addresses) != Some(true) =>
            {
                Err(format!(
                    "Service {name} hides Pods that are not Ready, so its peers could not find it.\nSet publishNotReadyAddresses: true."
                ))
            }
            // A user who may not read Services is no reason to think this one wrong.
            Ok(Some(_)) | Err(_) => Ok(()),
        }
    }

    fn bystanders(&self) -> impl Iterator<Item = &Host> {
        let is_joining = |host: &Host| self.joiners.iter().any(|joiner| joiner.name == host.name);
        self.seen.topology.hosts.iter().filter(move |host| host.state == SeatState::Open && !is_joining(host))
    }
}

fn is_ordered(set: &StatefulSet) -> bool {
    set.spec.as_ref().and_then(|spec| spec.pod_management_policy.as_deref()) != Some("Parallel")
}
