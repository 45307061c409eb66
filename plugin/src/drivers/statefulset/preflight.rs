//! Whether a join would work, asked before anything is changed.

use etcd_guard_shared::assess::Observation;
use etcd_guard_shared::credentials::CertificateRole;
use etcd_guard_shared::hosts::{DiskKind, EtcdPod, Host};
use etcd_guard_shared::quorum::{Health, MemberId, SeatState, Step};
use etcd_guard_shared::spec::{Url, is_observed};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;

use super::peer_urls;
use super::seed::{Seed, rehearse};
use super::workload::Workload;
use crate::drivers::Observed;
use crate::terminal::error::Result;
use crate::terminal::words::series;

/// Why not, and what to change.
type Check<T = ()> = std::result::Result<T, String>;

pub(super) async fn check(at: Observed<'_>, steps: &[Step]) -> Result<()> {
    let Observed { etcd, seen, .. } = at;
    let joining =
        |host: &&Host| steps.iter().any(|step| matches!(step, Step::Invite(seat) if *seat == host.name));
    let joiners: Vec<_> = seen.topology.hosts.iter().filter(joining).collect();
    let refusal =
        |who: &str, why: String| etcd.name.refusal(format!("cannot take {who} as a new member: {why}"));
    let names = series(joiners.iter().map(|joiner| joiner.name.as_str()));
    if joiners.is_empty() {
        return Ok(());
    }
    let no_set = || "its Pods have no StatefulSet.\nCreate it again, with the same replicas.".to_owned();
    let workload = &Workload::of(at).ok_or_else(|| refusal(&names, no_set()))?;
    let mut seeds = Vec::new();
    for joiner in &joiners {
        let seed = Preflight { workload, seen, set: workload.set, joiner, joiners: &joiners }.run().await;
        let seed = seed.map_err(|why| refusal(&joiner.name, why))?;
        // One that is under way has shown that it fits.
        seeds
            .extend(Some(seed).filter(|_| joiner.seeding.pod.is_none() && joiner.seeding.made_for.is_none()));
    }
    rehearse(workload, &seeds).await.map_err(|why| refusal(&names, why))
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

/// What a restore needs of a seat too.
pub(super) fn can_be_filled(workload: &Workload<'_>, seat: &Host) -> Check {
    Preflight { workload, seen: workload.at.seen, set: workload.set, joiner: seat, joiners: &[] }
        .storage()?;
    seat.obstacle().map_or(Ok(()), |why| Err(format!("{why}.\nFix that first.")))
}

struct Preflight<'a> {
    workload: &'a Workload<'a>,
    seen: &'a Observation,
    set: &'a StatefulSet,
    joiner: &'a Host,
    joiners: &'a [&'a Host],
}

impl<'a> Preflight<'a> {
    async fn run(&self) -> Check<(Seed<'a>, Pod)> {
        can_be_filled(self.workload, self.joiner)?;
        let seed = self.workload.seed(self.joiner).await?;
        let listed = peer_urls::of(self.seen, self.joiner).ok_or("the template gives it no peer URL of its own before it starts.\nBuild --initial-advertise-peer-urls from the Pod's name.")?;
        let peer_urls: Vec<Url> = listed.iter().filter_map(|url| url.parse().ok()).collect();
        if peer_urls.iter().any(|url| url.tls) && !seed.settings.has_peer_tls {
            return Err("its template does not show its peer certificate.\nSet ETCD_PEER_CERT_FILE and the like in `env`, in place of the flags.".to_owned());
        }
        self.predecessors()?;
        self.service(&peer_urls)?;
        self.certificates(&peer_urls).await?;
        let pod = seed.joining(&self.workload.learner(MemberId(0), listed), self.workload.at.wipe_image);
        Ok((seed, pod))
    }

    fn storage(&self) -> Check {
        match &self.joiner.disk.kind {
            DiskKind::Claim(name) if self.has_template_for(name) => Ok(()),
            // It is being moved to PVCs.
            DiskKind::Ephemeral(_) if self.joiner.template().is_some_and(EtcdPod::is_on_a_pvc) => Ok(()),
            DiskKind::Ephemeral(kind) => Err(format!(
                "its data would be on {kind}, which no other Pod can fill for it.\n\
                 Move it to PVCs: see \"Moving off an emptyDir\" in the runbooks."
            )),
            _ if self.joiner.seeding.is_in_place => self.host_path(),
            _ => Err("its volume is not from a volumeClaimTemplate, so we can neither wipe nor make it.\n\
                      Give the StatefulSet one."
                .to_owned()),
        }
    }

    fn has_template_for(&self, claim: &str) -> bool {
        let templates = self.set.spec.iter().flat_map(|spec| spec.volume_claim_templates.iter().flatten());
        templates
            .filter_map(|it| it.metadata.name.as_ref())
            .any(|name| format!("{name}-{}", self.joiner.name) == claim)
    }

    /// Every Pod is on the one node, so a directory that is not its own holds a live member's data.
    fn host_path(&self) -> Check {
        let directories = |host: &Host| {
            host.pod
                .iter()
                .map(AsRef::as_ref)
                .chain(host.template())
                .flat_map(|etcd| etcd.host_directories())
                .collect::<Vec<_>>()
        };
        let own = directories(self.joiner);
        let others = self.seen.topology.hosts.iter().filter(|host| host.name != self.joiner.name);
        if own.is_empty() || others.flat_map(directories).any(|other| own.contains(&other)) {
            return Err("it has no directory of its own on the hostPath.\nBuild its data directory from the Pod's name.".to_owned());
        }
        match self.workload.at.wipe_image {
            Some(_) => Ok(()),
            None => Err("its hostPath must be wiped first, which etcd's image cannot do.\n\
                         Name an image that has `rm`, such as busybox, with --wipe-image."
                .to_owned()),
        }
    }

    fn predecessors(&self) -> Check {
        match self
            .bystanders()
            .find(|host| is_ordered(self.set) && host.position < self.joiner.position && !host.ready)
        {
            Some(host) => Err(format!(
                "under OrderedReady its Pod would wait for {}, which is not Ready.\nFix that Pod first.",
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
            (self.seen.topology.host(sibling).and_then(Host::template), self.joiner.template())
        else {
            return Ok(());
        };
        let size = self.joiners.iter().filter_map(|joiner| joiner.position).max().unwrap_or_default() + 1;
        let old_peers: Vec<Url> = member.listed.peers().collect();
        for certificate in self.workload.at.connections.certificates(new).await {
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
                    "the certificate in {} does not cover {}.\nTo add the names: {}",
                    certificate.source,
                    url.host,
                    self.workload.at.etcd.name.command("certs renew", &format!("--members {size}"))
                ));
            }
        }
        Ok(())
    }

    fn service(&self, peer_urls: &[Url]) -> Check {
        let name = self.set.spec.as_ref().and_then(|spec| spec.service_name.as_deref()).unwrap_or_default();
        match self.seen.topology.lacks_peer_service()
            && peer_urls.iter().any(|url| url.resolves_through(name))
        {
            true => Err(format!("its peers' Service {name} is missing.\nCreate it again.")),
            false => Ok(()),
        }
    }

    fn bystanders(&self) -> impl Iterator<Item = &Host> {
        let is_joining = |host: &Host| self.joiners.iter().any(|joiner| joiner.name == host.name);
        self.seen
            .topology
            .hosts
            .iter()
            .filter(move |host| host.state == SeatState::Open && !host.is_sibling && !is_joining(host))
    }
}

pub(super) fn is_ordered(set: &StatefulSet) -> bool {
    set.spec.as_ref().and_then(|spec| spec.pod_management_policy.as_deref()) != Some("Parallel")
}
