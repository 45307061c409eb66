//! A seed Pod and its PVCs. No I/O.

use std::collections::BTreeMap;

use etcd_guard_shared::hosts::seed::{SEAT, SEED};
use etcd_guard_shared::hosts::{EtcdPod, Host};
use etcd_guard_shared::quorum::{MemberId, SeatState};
use etcd_guard_shared::spec::{Inherited, Url};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{Container, EnvVar, PersistentVolumeClaim, Pod, PodReadinessGate};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};

use crate::drivers::statefulset::template::REVISION;

/// Each would open a port to clients, or have etcd look for its peers in some other way.
const UNSET: [&str; 6] = [
    "ETCD_LISTEN_CLIENT_HTTP_URLS",
    "ETCD_LISTEN_METRICS_URLS",
    "ETCD_DISCOVERY",
    "ETCD_DISCOVERY_SRV",
    "ETCD_DISCOVERY_ENDPOINTS",
    "ETCD_DISCOVERY_TOKEN",
];

pub(crate) struct Seed<'a> {
    pub set: &'a StatefulSet,
    pub seat: &'a Host,
    pub template: &'a EtcdPod,
    pub settings: Inherited,
}

/// Who a seed Pod joins as.
pub(crate) struct Learner {
    pub id: MemberId,
    pub peer_urls: Vec<String>,
    /// The other members, as entries of `--initial-cluster`. etcd compares only their URLs.
    pub others: Vec<String>,
}

impl Seed<'_> {
    /// On a hostPath, the old Pod keeps the name, and with it the controller's new Pod away.
    pub(crate) fn name(&self) -> String {
        format!("{}{}", self.seat.name, if self.seat.seeding.is_in_place { "-seed" } else { "" })
    }

    /// A Pod that joins the live members. Only a hostPath needs `wipe_image`.
    pub(crate) fn joining(&self, learner: &Learner, wipe_image: Option<&str>) -> Pod {
        let name = self.template.settings.name.as_deref().unwrap_or(&self.seat.name);
        let own = learner.peer_urls.iter().map(|url| format!("{name}={url}"));
        let listed: Vec<_> = learner.others.iter().cloned().chain(own).collect();
        let mut pod = self.pod(
            &learner.id.to_string(),
            [
                ("ETCD_NAME", name.to_owned()),
                ("ETCD_INITIAL_ADVERTISE_PEER_URLS", learner.peer_urls.join(",")),
                ("ETCD_LISTEN_PEER_URLS", self.listen_url(&learner.peer_urls)),
                ("ETCD_INITIAL_CLUSTER", listed.join(",")),
                ("ETCD_INITIAL_CLUSTER_STATE", "existing".to_owned()),
            ],
        );
        self.wipe_first(&mut pod, wipe_image.filter(|_| self.seat.seeding.is_in_place));
        pod
    }

    pub(crate) fn wipe_first(&self, pod: &mut Pod, image: Option<&str>) {
        if let Some((spec, image)) = pod.spec.as_mut().zip(image) {
            let wipe = spec.containers.first().map(|etcd| self.wiping(etcd, image));
            spec.init_containers.get_or_insert_default().extend(wipe);
        }
    }

    /// Where it must listen to be reached at these peer URLs.
    pub(crate) fn listen_url(&self, peer_urls: &[String]) -> String {
        let first = peer_urls.iter().find_map(|url| url.parse::<Url>().ok());
        let listen = first.map(|url| Url {
            host: "0.0.0.0".to_owned(),
            port: self.settings.peer_port.unwrap_or(url.port),
            ..url
        });
        listen.map(|url| url.to_string()).unwrap_or_default()
    }

    /// With every setting of the member but `own`, and no client port but on loopback. `purpose` goes in its label.
    pub(crate) fn pod<'b>(&self, purpose: &str, own: impl IntoIterator<Item = (&'b str, String)>) -> Pod {
        let Pod { mut metadata, spec, .. } = self.template.pod.clone();
        let mut spec = spec.unwrap_or_default();
        metadata.name = Some(self.name());
        metadata.finalizers = None;
        let labels = metadata.labels.get_or_insert_default();
        labels.insert(SEED.to_owned(), purpose.to_owned());
        // A rollout would otherwise replace it.
        labels.extend(
            self.set
                .status
                .as_ref()
                .and_then(|status| Some((REVISION.to_owned(), status.update_revision.clone()?))),
        );
        metadata.annotations.get_or_insert_default().insert(SEAT.to_owned(), self.seat.name.clone());
        metadata.owner_references = self.owner().map(|owner| vec![owner]);

        spec.containers = vec![self.container(own)];
        // They may set the volume's owner or fetch certificates. But they must leave the members to us.
        spec.init_containers.iter_mut().for_each(|containers| containers.retain(only_prepares));
        spec.init_containers
            .iter_mut()
            .flatten()
            .chain(&mut spec.containers)
            .for_each(|it| self.pin_name(it));
        // Never Ready, so that no client is sent here, and no rollout takes it for a working member.
        spec.readiness_gates = Some(vec![PodReadinessGate { condition_type: SEED.to_owned() }]);
        Pod { metadata, spec: Some(spec), status: None }
    }

    /// As the controller would make them. One that is marked `made_for` a learner goes again if the join is undone.
    pub(crate) fn claims(&self, made_for: Option<MemberId>) -> Vec<PersistentVolumeClaim> {
        let Some(spec) = &self.set.spec else { return Vec::new() };
        let claim = |template: &PersistentVolumeClaim| {
            let name = format!("{}-{}", template.name_any(), self.seat.name);
            let mark = made_for
                .filter(|_| self.seat.disk.claim() == Some(&name))
                .map(|id| (SEED.to_owned(), id.to_string()));
            let metadata = ObjectMeta {
                labels: Some(
                    template
                        .labels()
                        .clone()
                        .into_iter()
                        .chain(spec.selector.match_labels.clone().unwrap_or_default())
                        .collect(),
                ),
                annotations: Some(template.annotations().clone().into_iter().chain(mark).collect()),
                name: Some(name),
                ..ObjectMeta::default()
            };
            PersistentVolumeClaim { metadata, spec: template.spec.clone(), status: None }
        };
        spec.volume_claim_templates.iter().flatten().map(claim).collect()
    }

    /// The controller deletes a Pod beyond its replicas that has no other controller, and jams on one within them that has.
    fn owner(&self) -> Option<OwnerReference> {
        let set = OwnerReference { block_owner_deletion: None, ..self.set.controller_owner_ref(&())? };
        match (self.seat.seeding.is_in_place, self.seat.state) {
            (true, _) => Some(OwnerReference { controller: None, ..set }),
            (false, SeatState::Open) => Some(set),
            (false, _) => Some(OwnerReference {
                api_version: "v1".to_owned(),
                kind: "PersistentVolumeClaim".to_owned(),
                name: self.seat.disk.claim()?.to_owned(),
                uid: self.seat.disk.uid.clone()?,
                ..set
            }),
        }
    }

    fn container<'b>(&self, own: impl IntoIterator<Item = (&'b str, String)>) -> Container {
        let mut etcd = self.template.container.clone();
        let client = format!("http://127.0.0.1:{}", self.template.client_port());
        let mut variables = self.settings.variables.clone();
        variables.extend(UNSET.map(|name| (name.to_owned(), String::new())));
        variables.extend(
            ["ETCD_LISTEN_CLIENT_URLS", "ETCD_ADVERTISE_CLIENT_URLS"]
                .map(|name| (name.to_owned(), client.clone())),
        );
        variables.extend(own.into_iter().map(|(name, value)| (name.to_owned(), value.replace('$', "$$"))));

        let mut env = etcd.env.take().unwrap_or_default();
        let is_referred_to = |name: &str| refers_to(&self.template.container, name);
        env.retain(|it| {
            !it.name.starts_with("ETCD_")
                || is_referred_to(&it.name)
                || !(self.settings.replaces_variables || variables.contains_key(&it.name))
        });
        env.extend(into_env(variables));
        Container {
            command: Some(vec![self.settings.program.clone()]),
            args: None,
            env: Some(env),
            lifecycle: None,
            liveness_probe: None,
            readiness_probe: None,
            startup_probe: None,
            ..etcd
        }
    }

    fn wiping(&self, etcd: &Container, image: &str) -> Container {
        let data = self.settings.data_dir.iter().map(|directory| format!("{directory}/member"));
        let directories = data.chain(self.settings.wal_dir.clone()).map(|path| path.replace('$', "$$"));
        Container {
            name: "wipe".to_owned(),
            image: Some(image.to_owned()),
            image_pull_policy: None,
            command: Some(["rm", "-rf", "--"].map(str::to_owned).into_iter().chain(directories).collect()),
            ports: None,
            ..etcd.clone()
        }
    }

    /// Paths are often built from the Pod's name, which ours may not have.
    fn pin_name(&self, container: &mut Container) {
        let is_name = |it: &&mut EnvVar| {
            it.value_from
                .as_ref()
                .and_then(|from| from.field_ref.as_ref())
                .is_some_and(|field| field.field_path == "metadata.name")
        };
        for variable in container.env.iter_mut().flatten().filter(is_name) {
            (variable.value, variable.value_from) = (Some(self.seat.name.clone()), None);
        }
    }
}

fn into_env(variables: BTreeMap<String, String>) -> impl Iterator<Item = EnvVar> {
    variables.into_iter().map(|(name, value)| EnvVar { name, value: Some(value), value_from: None })
}

fn words(container: &Container) -> impl Iterator<Item = &String> {
    container.command.iter().chain(&container.args).flatten()
}

fn refers_to(container: &Container, variable: &str) -> bool {
    let values = container.env.iter().flatten().filter_map(|it| it.value.as_ref());
    let sub_paths = container.volume_mounts.iter().flatten().filter_map(|it| it.sub_path_expr.as_ref());
    words(container).chain(values).chain(sub_paths).any(|text| text.contains(&format!("$({variable})")))
}

fn only_prepares(container: &Container) -> bool {
    container.restart_policy.is_none()
        && !words(container).any(|word| word.contains("etcdctl") || word.contains("etcdutl"))
}
