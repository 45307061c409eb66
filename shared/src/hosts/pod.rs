//! A Pod that runs etcd, whether a StatefulSet's or a static one.

use std::net::Ipv4Addr;

use k8s_openapi::api::core::v1::{Container, ContainerStateTerminated, ContainerStatus, Pod};
use kube::ResourceExt;

use super::Process;
use crate::printable;
use crate::spec::{self, Settings, Storage, Url, Via};

const SHORTEST_RUN: jiff::SignedDuration = jiff::SignedDuration::from_secs(10);

#[non_exhaustive]
pub struct EtcdPod {
    pub pod: Pod,
    pub container: Container,
    pub settings: Settings,
    /// Its node selector matches one Node.
    pub(crate) has_one_node: bool,
}

/// The Pod that a StatefulSet's template gives for one ordinal.
pub(crate) struct NextPod {
    pub etcd: EtcdPod,
    /// Why it is known not to come up as a member: something that it needs is missing, or its certificate is bad.
    pub obstacle: Option<String>,
}

impl EtcdPod {
    /// Otherwise it is the Pod that its StatefulSet would make.
    pub(crate) fn exists(&self) -> bool {
        self.pod.metadata.uid.is_some()
    }

    pub(crate) fn has_ended(&self) -> bool {
        matches!(self.phase(), Some("Failed" | "Succeeded"))
    }

    pub(crate) fn storage(&self) -> Storage {
        spec::storage(&self.pod, &self.container, &self.settings, self.has_one_node)
    }

    #[doc(hidden)]
    pub fn host_directories(&self) -> Vec<String> {
        spec::host_directories(&self.pod, &self.container, &self.settings)
    }

    /// Whether the kubelet is done with it, although a finalizer may keep it.
    pub(crate) fn has_stopped_for_good(&self) -> bool {
        self.has_ended() || self.pod.metadata.deletion_grace_period_seconds == Some(0)
    }

    #[doc(hidden)]
    pub fn is_on_a_pvc(&self) -> bool {
        matches!(self.storage(), Storage::Claim(_))
    }

    /// Whether `next` is known to look for the data in another place.
    pub(crate) fn data_is_hidden_from(&self, next: &Self) -> bool {
        let place = |etcd: &Self| spec::data_place(&etcd.pod, &etcd.container, &etcd.settings);
        // An init container may move it.
        let has_init_containers = next.pod.spec.as_ref().is_some_and(|spec| spec.init_containers.is_some());
        !has_init_containers
            && !matches!(self.storage(), Storage::Ephemeral(_))
            && place(self).zip(place(next)).is_some_and(|(now, then)| now != then)
    }

    pub(crate) fn container_id(&self) -> Option<&str> {
        self.container_status()?.container_id.as_deref()
    }

    pub(super) fn is_ready(&self) -> bool {
        let mut conditions = self.pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
        conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
    }

    pub(super) fn has_unready_container(&self) -> bool {
        self.pod
            .status
            .iter()
            .flat_map(|status| status.container_statuses.iter().flatten())
            .any(|it| !it.ready)
    }

    pub(crate) fn is_unscheduled(&self) -> bool {
        self.exists() && self.node_name().is_none()
    }

    pub(crate) fn node_name(&self) -> Option<&str> {
        self.pod.spec.as_ref()?.node_name.as_deref()
    }

    pub(crate) fn process(&self) -> Process {
        if !self.exists() {
            return Process::Stopped("it has no Pod".to_owned());
        }
        let Some(state) = self.container_status().and_then(|status| status.state.as_ref()) else {
            return match self.phase() {
                Some("Running" | "Unknown") => Process::Unseen,
                _ => Process::Stopped("its container has not started".to_owned()),
            };
        };
        if state.running.is_some() {
            return Process::Running { container_id: self.container_id().map(str::to_owned) };
        }
        let waiting = state.waiting.as_ref().and_then(|waiting| waiting.reason.clone());
        let exited = state.terminated.as_ref().map(|exit| format!("exit code {}", exit.exit_code));
        let detail =
            waiting.or(exited).map(|detail| format!(" ({})", printable(&detail))).unwrap_or_default();
        Process::Stopped(format!("its container is not running{detail}"))
    }

    pub(super) fn started(&self) -> Option<jiff::Timestamp> {
        Some(self.container_status()?.state.as_ref()?.running.as_ref()?.started_at.as_ref()?.0)
    }

    pub(crate) fn has_ever_run(&self) -> bool {
        let is_running =
            |status: &ContainerStatus| status.state.as_ref().is_some_and(|it| it.running.is_some());
        let past_pending = self.phase().is_some_and(|phase| phase != "Pending");
        self.has_crashed() || self.container_status().map_or(past_pending, is_running)
    }

    pub(crate) fn has_crashed(&self) -> bool {
        self.container_status().is_some_and(|status| {
            let mut states = status.state.iter().chain(&status.last_state);
            status.restart_count > 0 || states.any(|state| state.terminated.is_some())
        })
    }

    /// Its last run ended in an error, as on a corrupt database; or at once, as under an ID that its peers have removed.
    pub(crate) fn has_failed(&self) -> bool {
        let states = self
            .container_status()
            .into_iter()
            .flat_map(|status| status.state.iter().chain(&status.last_state));
        let last_exit = states.filter_map(|state| state.terminated.as_ref()).next();
        last_exit.is_some_and(|exit| exit.exit_code != 0 || was_short(exit))
    }

    /// Its last run ended at once, and this one may yet. With no readiness probe, it is Ready all the same.
    pub(super) fn is_in_crash_loop(&self, now: jiff::Timestamp) -> bool {
        let last_exit = self.container_status().and_then(|it| it.last_state.as_ref()?.terminated.as_ref());
        self.container.readiness_probe.is_none()
            && last_exit.is_some_and(was_short)
            && self.started().is_some_and(|started| now.duration_since(started) < SHORTEST_RUN)
    }

    /// How etcdctl, run in this Pod, reaches its member.
    pub fn etcdctl_flags(&self) -> Vec<String> {
        // A flag that repeats a variable is an error to etcdctl.
        let endpoint = self
            .settings
            .env("ETCDCTL_ENDPOINTS")
            .is_none()
            .then(|| format!("--endpoints={}", self.loopback_url()));
        endpoint.into_iter().chain(self.settings.etcdctl_tls_flags()).collect()
    }

    /// The port on which it serves clients at its Pod's address.
    pub fn client_port(&self) -> u16 {
        self.settings.listener(Via::PodIp).port
    }

    /// Where a command in the Pod finds its member, which may be the Pod's own address.
    #[doc(hidden)]
    pub fn loopback_url(&self) -> Url {
        let listener = self.settings.listener(Via::Loopback);
        let host = self.settings.local_address().unwrap_or(Ipv4Addr::LOCALHOST.into()).to_string();
        Url { tls: listener.tls, host, port: listener.port }
    }

    /// Every name that this member goes by. No one of them is in every product's certificates.
    pub(crate) fn own_names(&self) -> Vec<String> {
        let advertised =
            self.settings.client_urls.iter().chain(&self.settings.peer_urls).map(|url| url.host.clone());
        let (pod, namespace) = (self.pod.name_any(), self.pod.namespace().unwrap_or_default());
        let service = self.pod.spec.as_ref().and_then(|spec| spec.subdomain.as_deref());
        let suffixes = [
            String::new(),
            format!(".{namespace}"),
            format!(".{namespace}.svc"),
            format!(".{namespace}.svc.cluster.local"),
        ];
        let in_dns = service
            .into_iter()
            .flat_map(|service| suffixes.each_ref().map(|suffix| format!("{pod}.{service}{suffix}")));
        let plain = [
            self.settings.name.as_deref(),
            self.ip(),
            Some(&pod),
            Some("localhost"),
            Some("127.0.0.1"),
            Some("::1"),
        ];
        let mut names = Vec::new();
        for name in advertised.chain(in_dns).chain(plain.into_iter().flatten().map(str::to_owned)) {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        names
    }

    #[doc(hidden)]
    pub fn ip(&self) -> Option<&str> {
        self.pod
            .status
            .as_ref()?
            .pod_ip
            .as_deref()
            .filter(|address| address.parse::<std::net::IpAddr>().is_ok())
    }

    fn phase(&self) -> Option<&str> {
        self.pod.status.as_ref()?.phase.as_deref()
    }

    fn container_status(&self) -> Option<&ContainerStatus> {
        self.pod
            .status
            .as_ref()?
            .container_statuses
            .iter()
            .flatten()
            .find(|status| status.name == self.container.name)
    }
}

fn was_short(exit: &ContainerStateTerminated) -> bool {
    let run = exit.started_at.as_ref().zip(exit.finished_at.as_ref());
    run.is_some_and(|(start, end)| end.0.duration_since(start.0) < SHORTEST_RUN)
}
