//! A snapshot of a member that only etcdctl in its own Pod reaches, such as a static Pod's.
//!
//! etcdctl cannot hand a file out of an image with no shell, and etcd's proxy refuses kubeadm's certificates. So a Pod of
//! ours on that node saves one, restores it, and serves that on its own loopback.

use std::time::Duration;

use etcd_guard_shared::api;
use etcd_guard_shared::etcd::{Client, scratch};
use etcd_guard_shared::hosts::EtcdPod;
use etcd_guard_shared::spec::Url;
use k8s_openapi::api::core::v1::{
    Container, EmptyDirVolumeSource, Pod, PodSpec, Toleration, Volume, VolumeMount,
};
use kube::api::{LogParams, ObjectMeta};
use kube::{Api, Resource, ResourceExt};

use super::pod_status::{last_to_end, why_it_waits};
use crate::terminal::error::{Error, Result};
use crate::terminal::progress::Progress;

/// The kubelet ends it by then, should we be killed.
const LIFETIME: Duration = Duration::from_hours(1);
const PORT: u16 = 2379;

pub(crate) struct SnapshotPod {
    pods: Api<Pod>,
    pod: Pod,
}

impl SnapshotPod {
    pub(crate) async fn create(
        kube: &kube::Client,
        etcd: &EtcdPod,
        member: &Url,
        version: &str,
        image: Option<&str>,
    ) -> Result<Self> {
        let pods = Api::namespaced(kube.clone(), &etcd.pod.namespace().unwrap_or_default());
        Ok(Self { pod: api::create(&pods, &pod(etcd, member, version, image)).await?, pods })
    }

    pub(crate) async fn client(&self, progress: &Progress) -> Result<Client> {
        let name = self.pod.name_any();
        let failed = |why: &str| {
            Error::Failed(format!(
                "Pod {name} could not take the snapshot: {why}\nOn a control-plane node, use --endpoints."
            ))
        };
        let client =
            Client::of_seed(&self.pods, &name, PORT).map_err(|failure| failed(&failure.to_string()))?;
        loop {
            let pod = api::get(&self.pods, &name).await?.ok_or_else(|| failed("it was deleted."))?;
            match pod.status.as_ref().and_then(|status| status.phase.as_deref()) {
                Some("Running") if client.has_started().await => return Ok(client),
                Some("Failed" | "Succeeded") => return Err(failed(&self.last_words(&pod).await)),
                _ => progress.detail(&why_it_waits(&pod).unwrap_or_default()),
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    pub(crate) async fn delete(self) -> Result<()> {
        Ok(api::delete(&self.pods, &self.pod.name_any(), &self.pod.uid().unwrap_or_default()).await?)
    }

    async fn last_words(&self, pod: &Pod) -> String {
        let params = LogParams { container: last_to_end(pod), tail_lines: Some(1), ..LogParams::default() };
        let log = api::call(&self.pods, "get", self.pods.logs(&pod.name_any(), &params)).await;
        pod.status
            .as_ref()
            .and_then(|status| status.message.clone())
            .or(log.ok())
            .unwrap_or_default()
            .trim()
            .to_owned()
    }
}

fn pod(etcd: &EtcdPod, member: &Url, version: &str, image: Option<&str>) -> Pod {
    let (spec, own) = (etcd.pod.spec.clone().unwrap_or_default(), &etcd.container);
    let read_only = own
        .volume_mounts
        .iter()
        .flatten()
        .map(|mount| VolumeMount { read_only: Some(true), ..mount.clone() });
    let scratch = VolumeMount {
        name: "scratch".to_owned(),
        mount_path: "/scratch".to_owned(),
        ..VolumeMount::default()
    };
    let container = |name: &str, line: String, more: Vec<String>| Container {
        name: name.to_owned(),
        image: image.map(str::to_owned).or_else(|| own.image.clone()),
        command: Some(line.split(' ').map(str::to_owned).chain(more).collect()),
        security_context: own.security_context.clone(),
        volume_mounts: Some(read_only.clone().chain([scratch.clone()]).collect()),
        ..Container::default()
    };
    let keys = etcd.etcdctl_flags().into_iter().filter(|flag| !flag.starts_with("--endpoints"));
    // These stand in for the flags that `keys` lacks.
    let is_key = |name: &str| name.starts_with("ETCDCTL_") && name != "ETCDCTL_ENDPOINTS";
    let env = own.env.iter().flatten().filter(|it| is_key(&it.name)).cloned().collect();
    let save = container(
        "save",
        "etcdctl snapshot save /scratch/db".to_owned(),
        keys.chain([format!("--endpoints={member}")]).collect(),
    );
    let restore =
        format!("{} snapshot restore /scratch/db --data-dir=/scratch/data", scratch::restoring_tool(version));
    let serve = "etcd --data-dir=/scratch/data --quota-backend-bytes=-1".to_owned();
    let empty_dir = Volume {
        name: scratch.name.clone(),
        empty_dir: Some(EmptyDirVolumeSource::default()),
        ..Volume::default()
    };
    let spec = PodSpec {
        init_containers: Some(vec![
            Container { env: Some(env), ..save },
            container("restore", restore, Vec::new()),
        ]),
        containers: vec![container("serve", serve, Vec::new())],
        node_name: spec.node_name,
        image_pull_secrets: spec.image_pull_secrets,
        volumes: Some(spec.volumes.into_iter().flatten().chain([empty_dir]).collect()),
        security_context: spec.security_context,
        tolerations: Some(vec![Toleration { operator: Some("Exists".to_owned()), ..Toleration::default() }]),
        restart_policy: Some("Never".to_owned()),
        active_deadline_seconds: LIFETIME.as_secs().try_into().ok(),
        termination_grace_period_seconds: Some(1),
        automount_service_account_token: Some(false),
        ..PodSpec::default()
    };
    let metadata = ObjectMeta {
        generate_name: Some("snapshot-save-".to_owned()),
        owner_references: etcd.pod.owner_ref(&()).map(|owner| vec![owner]),
        ..ObjectMeta::default()
    };
    Pod { metadata, spec: Some(spec), status: None }
}
