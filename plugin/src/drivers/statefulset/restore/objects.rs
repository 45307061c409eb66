//! The Pods of a restore. No I/O.

use etcd_guard_shared::etcd::scratch::{METRICS_PORT, PEER_PORT, restoring_tool};
use etcd_guard_shared::hosts::seed::SEED;
use k8s_openapi::api::core::v1::{Container, EmptyDirVolumeSource, Pod, PodSpec, Volume, VolumeMount};
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};

use crate::drivers::statefulset::seed::Seed;

/// An emptyDir, with the data directory of an etcd that is no member.
pub(super) const SCRATCH: &str = "/etcd-guard-scratch";
pub(super) const SCRATCH_DATA: &str = "/etcd-guard-scratch/data";
const PURPOSE: &str = "restore";

type Setting = (&'static str, String);

pub(super) fn trial_name(set: &str) -> String {
    format!("{set}-restore-trial")
}

impl Seed<'_> {
    pub(super) fn data_dir(&self) -> &str {
        self.settings.data_dir.as_deref().unwrap_or_default()
    }

    /// Runs the old member, for us alone. With no `peer_urls`, its peers cannot reach it either. On an empty volume it exits.
    pub(super) fn reading(&self, peer_urls: Option<&[String]>) -> Pod {
        let listen = peer_urls.map(|urls| ("ETCD_LISTEN_PEER_URLS", self.listen_url(urls)));
        let state = ("ETCD_INITIAL_CLUSTER_STATE", "existing".to_owned());
        self.alone(self.for_our_credentials().into_iter().chain(listen).chain([state]))
    }

    /// Serves a copy of the old member's database, which it could not do itself without a quorum.
    pub(super) fn copying(&self, version: &str) -> Pod {
        let tool = restoring_tool(version);
        let database = format!("{}/member/snap/db", self.data_dir().replace('$', "$$"));
        let command =
            [tool, "snapshot", "restore", &database, "--skip-hash-check", "--data-dir", SCRATCH_DATA];
        self.on_scratch(self.for_our_credentials(), |spec| {
            let copy = spec.containers.first().map(|etcd| Container {
                name: "copy".to_owned(),
                command: Some(command.map(str::to_owned).into()),
                ports: None,
                ..etcd.clone()
            });
            spec.init_containers.get_or_insert_default().extend(copy);
        })
    }

    /// Takes an upload, and has the member's volume for etcdutl to restore it on.
    pub(super) fn receiving(&self, wipe_image: Option<&str>) -> Pod {
        let mut pod = self.on_scratch([], |_| {});
        self.wipe_first(&mut pod, wipe_image);
        pod
    }

    /// The same beside the running members: with none of their PVCs, labels, ports or names.
    pub(super) fn trial(&self) -> Pod {
        let pod = self.on_scratch([], |spec| {
            for volume in spec.volumes.iter_mut().flatten().filter(|it| it.persistent_volume_claim.is_some())
            {
                *volume = empty_dir(&volume.name);
            }
            spec.containers.iter_mut().for_each(|container| container.ports = None);
            spec.affinity.iter_mut().for_each(|affinity| affinity.pod_anti_affinity = None);
            (spec.hostname, spec.subdomain, spec.host_network, spec.topology_spread_constraints) =
                (None, None, None, None);
        });
        let metadata = ObjectMeta {
            name: Some(trial_name(&self.set.name_any())),
            labels: Some([(SEED.to_owned(), PURPOSE.to_owned())].into()),
            owner_references: self.set.owner_ref(&()).map(|owner| vec![owner]),
            ..ObjectMeta::default()
        };
        Pod { metadata, ..pod }
    }

    /// Only over TLS does etcd take a certificate for a login.
    fn for_our_credentials(&self) -> [Setting; 2] {
        ["ETCD_LISTEN_CLIENT_URLS", "ETCD_ADVERTISE_CLIENT_URLS"]
            .map(|name| (name, self.template.loopback_url().to_string()))
    }

    fn on_scratch(&self, own: impl IntoIterator<Item = Setting>, edit: impl FnOnce(&mut PodSpec)) -> Pod {
        let scratch =
            [("ETCD_DATA_DIR", SCRATCH_DATA), ("ETCD_WAL_DIR", ""), ("ETCD_INITIAL_CLUSTER_STATE", "new")];
        let mut pod =
            self.alone(scratch.map(|(name, value)| (name, value.to_owned())).into_iter().chain(own));
        let (spec, name) = (pod.spec.get_or_insert_default(), SCRATCH.trim_start_matches('/'));
        spec.volumes.get_or_insert_default().push(empty_dir(name));
        let mount =
            VolumeMount { name: name.to_owned(), mount_path: SCRATCH.to_owned(), ..VolumeMount::default() };
        spec.containers
            .iter_mut()
            .for_each(|etcd| etcd.volume_mounts.get_or_insert_default().push(mount.clone()));
        edit(spec);
        pod
    }

    fn alone(&self, own: impl IntoIterator<Item = Setting>) -> Pod {
        let (name, peer) = (
            self.template.settings.name.as_ref().unwrap_or(&self.seat.name),
            format!("http://127.0.0.1:{PEER_PORT}"),
        );
        let settings = [
            ("ETCD_NAME", name.clone()),
            ("ETCD_INITIAL_CLUSTER", format!("{name}={peer}")),
            ("ETCD_INITIAL_ADVERTISE_PEER_URLS", peer.clone()),
            ("ETCD_LISTEN_PEER_URLS", peer),
            ("ETCD_LISTEN_METRICS_URLS", format!("http://127.0.0.1:{METRICS_PORT}")),
            ("ETCD_BACKEND_BATCH_INTERVAL", String::new()),
            ("ETCD_LOG_LEVEL", "info".to_owned()),
            ("ETCD_LOG_OUTPUTS", "stderr".to_owned()),
        ];
        let mut pod = self.pod(PURPOSE, settings.into_iter().chain(own));
        let spec = pod.spec.get_or_insert_default();
        // It holds nothing unsaved, and a leader would wait to hand over to peers that are going too.
        (spec.restart_policy, spec.termination_grace_period_seconds) = (Some("Never".to_owned()), Some(1));
        pod
    }
}

fn empty_dir(name: &str) -> Volume {
    Volume { name: name.to_owned(), empty_dir: Some(EmptyDirVolumeSource::default()), ..Volume::default() }
}
