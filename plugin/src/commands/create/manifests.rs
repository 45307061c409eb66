//! The objects that make up one etcd. No I/O.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use etcd_guard_shared::credentials::issue;
use etcd_guard_shared::hosts::CLIENT_SECRET;
use k8s_openapi::ByteString;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{ConfigMap, Secret, Service};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{ApiResource, DynamicObject};
use serde::Serialize;
use serde_json::{Value, json};

use super::pki::{Authority, Holder, PEER_NAME};
use super::spec::{DEFAULT_CPU, DEFAULT_MEMORY, Retention, Spec, Tuning};

/// The volumeClaimTemplate's name, which starts the name of every PVC.
pub(super) const DATA: &str = "data";
pub(super) const CLIENT_PORT: u16 = 2379;
const STATE_KEY: &str = "initial-cluster-state";
const PEER_PORT: u16 = 2380;
const METRICS_PORT: u16 = 2381;

/// `nonroot` in the distroless base of etcd's image.
const USER: u32 = 65532;

/// For TLS 1.2: forward secrecy and authenticated encryption only. RSA is for certificates that replace ours.
const CIPHER_SUITES: [&str; 6] = [
    "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
    "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384",
    "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256",
    "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
    "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384",
    "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Part {
    Secret(Holder),
    PeerService,
    ClientService,
    Budget,
    /// Whether members may still bootstrap. Pods read it as they start, so changing it restarts none.
    State,
    Members,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum ClusterState {
    New,
    Existing,
}

impl ClusterState {
    /// The body of [`Part::State`], or a patch for it.
    pub(super) fn data(self) -> Value {
        json!({"data": {STATE_KEY: self}})
    }
}

impl Part {
    /// In the order of creation. The CA is first, so that a second run can issue whatever the first did not.
    pub(super) const ALL: [Self; 9] = [
        Self::Secret(Holder::Authority),
        Self::Secret(Holder::Server),
        Self::Secret(Holder::Peer),
        Self::Secret(Holder::Client),
        Self::PeerService,
        Self::ClientService,
        Self::Budget,
        Self::State,
        Self::Members,
    ];

    pub(super) fn resource(self) -> ApiResource {
        match self {
            Self::Secret(_) => ApiResource::erase::<Secret>(&()),
            Self::PeerService | Self::ClientService => ApiResource::erase::<Service>(&()),
            Self::Budget => ApiResource::erase::<PodDisruptionBudget>(&()),
            Self::State => ApiResource::erase::<ConfigMap>(&()),
            Self::Members => ApiResource::erase::<StatefulSet>(&()),
        }
    }

    pub(super) fn name(self, spec: &Spec) -> String {
        match self {
            Self::Secret(holder) => holder.secret(spec),
            Self::PeerService => spec.peer_service(),
            Self::State => format!("{}-state", spec.name()),
            Self::ClientService | Self::Budget | Self::Members => spec.name().to_owned(),
        }
    }

    /// `Secret fresh-ca`
    pub(super) fn title(self, spec: &Spec) -> String {
        format!("{} {}", self.resource().kind, self.name(spec))
    }

    pub(super) fn manifest(self, spec: &Spec, ca: &Authority) -> Result<DynamicObject, issue::Error> {
        let body = match self {
            Self::Secret(holder) => {
                let files = ca.files(holder, spec)?.into_iter();
                let data: Value =
                    files.map(|(key, pem)| (key, json!(ByteString(pem.into_bytes())))).collect();
                json!({"type": "kubernetes.io/tls", "data": data})
            }
            Self::PeerService => json!({"spec": {
                "clusterIP": "None",
                // A learner is not Ready until it is promoted, and its peers must find it before that.
                "publishNotReadyAddresses": true,
                "selector": spec.selector(),
                "ports": [port("client", CLIENT_PORT), port("peer", PEER_PORT), port("metrics", METRICS_PORT)],
            }}),
            Self::ClientService => {
                json!({"spec": {"selector": spec.selector(), "ports": [port("client", CLIENT_PORT)]}})
            }
            // Unlike minAvailable, this stays right after a scale.
            Self::Budget => {
                json!({"spec": {"maxUnavailable": 1, "selector": {"matchLabels": spec.selector()}}})
            }
            Self::State => ClusterState::New.data(),
            Self::Members => json!({"spec": statefulset(spec)}),
        };
        let mut object =
            DynamicObject::new(&self.name(spec), &self.resource()).within(&spec.namespace).data(body);
        let labels = spec.labels().into_iter();
        object.metadata.labels =
            Some(labels.map(|(key, value)| (key.to_owned(), value.to_owned())).collect());
        let hint = (self == Self::Members).then(|| (CLIENT_SECRET.to_owned(), Holder::Client.secret(spec)));
        let annotations = BTreeMap::from_iter(hint.into_iter().chain(spec.shape.tuning.annotations.clone()));
        object.metadata.annotations = Some(annotations).filter(|it| !it.is_empty());
        Ok(object)
    }
}

/// What it is for.
impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Secret(Holder::Authority) => "a new CA, which no Pod mounts",
            Self::Secret(Holder::Server) => "the certificate that clients see",
            Self::Secret(Holder::Peer) => "the certificates between members",
            Self::Secret(Holder::Client) => "a certificate for clients",
            Self::PeerService => "a name for each member",
            Self::ClientService => "one address for clients",
            Self::Budget => "one eviction at a time",
            Self::State => "lets the members bootstrap once, and never again",
            Self::Members => "the members and their PVCs",
        })
    }
}

fn port(name: &str, number: u16) -> Value {
    json!({"name": name, "port": number})
}

fn statefulset(spec: &Spec) -> Value {
    let shape = &spec.shape;
    let selector = json!({"matchLabels": spec.selector()});
    let volume = |name: &str, holder: Holder| json!({"name": name, "secret": {"secretName": holder.secret(spec), "defaultMode": 0o440}});
    let annotations = Some(BTreeMap::from_iter(shape.tuning.annotations.clone())).filter(|it| !it.is_empty());
    let claim = json!({
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": shape.storage_size()}},
        "storageClassName": shape.storage_class,
    });
    json!({
        "replicas": shape.replicas(),
        "serviceName": spec.peer_service(),
        // No member is Ready until a majority runs.
        "podManagementPolicy": "Parallel",
        "selector": selector,
        "template": {
            "metadata": without_nulls(json!({"labels": spec.labels(), "annotations": annotations})),
            "spec": {
                "automountServiceAccountToken": false,
                // A Service named etcd would otherwise set ETCD_* variables.
                "enableServiceLinks": false,
                "securityContext": {
                    "runAsNonRoot": true, "runAsUser": USER, "runAsGroup": USER,
                    "fsGroup": USER, "fsGroupChangePolicy": "OnRootMismatch",
                    "seccompProfile": {"type": "RuntimeDefault"},
                },
                // Preferred only: a member that shares a node is better than one that cannot run.
                "affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{
                    "weight": 100,
                    "podAffinityTerm": {"topologyKey": "kubernetes.io/hostname", "labelSelector": selector},
                }]}},
                "topologySpreadConstraints": [{
                    "topologyKey": "topology.kubernetes.io/zone", "maxSkew": 1,
                    "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": selector,
                }],
                "containers": [container(spec)],
                "volumes": [volume("server-tls", Holder::Server), volume("peer-tls", Holder::Peer)],
            },
        },
        "volumeClaimTemplates": [{"metadata": {"name": DATA, "labels": spec.labels()}, "spec": without_nulls(claim)}],
    })
}

fn container(spec: &Spec) -> Value {
    let probe = |path: &str, period: u32, failures: u32| {
        json!({
            "httpGet": {"path": path, "port": METRICS_PORT},
            "periodSeconds": period, "timeoutSeconds": 5, "failureThreshold": failures,
        })
    };
    let mut resources = json!({"requests": {"cpu": DEFAULT_CPU, "memory": DEFAULT_MEMORY}});
    json_patch::merge(&mut resources, &spec.shape.tuning.resources());
    json!({
        "name": "etcd",
        "image": spec.image,
        "command": ["/usr/local/bin/etcd"],
        "args": flags(spec),
        "env": [
            {"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
            {"name": "ETCD_INITIAL_CLUSTER_STATE", "valueFrom": {"configMapKeyRef": {"name": Part::State.name(spec), "key": STATE_KEY}}},
        ],
        "ports": [
            {"name": "client", "containerPort": CLIENT_PORT},
            {"name": "peer", "containerPort": PEER_PORT},
            {"name": "metrics", "containerPort": METRICS_PORT},
        ],
        // A large database takes minutes to load. /livez needs no quorum, so an outage restarts no one.
        "startupProbe": probe("/livez", 2, 300),
        "livenessProbe": probe("/livez", 10, 8),
        "readinessProbe": probe("/readyz", 2, 3),
        "resources": resources,
        "securityContext": {
            "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]},
        },
        "volumeMounts": [
            {"name": DATA, "mountPath": "/var/lib/etcd"},
            {"name": "server-tls", "mountPath": "/etc/etcd/server", "readOnly": true},
            {"name": "peer-tls", "mountPath": "/etc/etcd/peer", "readOnly": true},
        ],
    })
}

/// Plain flags with a fixed member list, which is a form that `scale` can tell to join.
fn flags(spec: &Spec) -> Vec<String> {
    let (name, peers) = (spec.name(), spec.host(&spec.peer_service()));
    let founder = |ordinal| format!("{name}-{ordinal}=https://{name}-{ordinal}.{peers}:{PEER_PORT}");
    let founders: Vec<_> = (0..spec.shape.replicas()).map(founder).collect();
    let mut flags = vec![
        "--name=$(POD_NAME)".to_owned(),
        // Below the mount, where etcd can set the mode and finds no lost+found.
        "--data-dir=/var/lib/etcd/data".to_owned(),
        format!("--listen-client-urls=https://0.0.0.0:{CLIENT_PORT}"),
        format!("--listen-peer-urls=https://0.0.0.0:{PEER_PORT}"),
        format!("--listen-metrics-urls=http://0.0.0.0:{METRICS_PORT}"),
        format!("--advertise-client-urls=https://$(POD_NAME).{peers}:{CLIENT_PORT}"),
        format!("--initial-advertise-peer-urls=https://$(POD_NAME).{peers}:{PEER_PORT}"),
        format!("--initial-cluster={}", founders.join(",")),
        // Gives an etcd that is made again under the same name IDs of its own.
        format!("--initial-cluster-token={name}-{}", jiff::Timestamp::now().as_second()),
        "--client-cert-auth=true".to_owned(),
        "--trusted-ca-file=/etc/etcd/server/ca.crt".to_owned(),
        "--cert-file=/etc/etcd/server/tls.crt".to_owned(),
        "--key-file=/etc/etcd/server/tls.key".to_owned(),
        "--peer-client-cert-auth=true".to_owned(),
        "--peer-trusted-ca-file=/etc/etcd/peer/ca.crt".to_owned(),
        "--peer-cert-file=/etc/etcd/peer/tls.crt".to_owned(),
        "--peer-key-file=/etc/etcd/peer/tls.key".to_owned(),
        format!("--cipher-suites={}", CIPHER_SUITES.join(",")),
    ];
    if spec.shape.tls_secret.is_none() {
        flags.extend([
            "--peer-client-cert-file=/etc/etcd/peer/dial.crt".to_owned(),
            "--peer-client-key-file=/etc/etcd/peer/dial.key".to_owned(),
            format!("--peer-cert-allowed-cn={PEER_NAME}"),
        ]);
    }
    // Without compaction, history alone fills the quota.
    let auto_compaction =
        spec.shape.tuning.auto_compaction.or(Some(Retention::Time(Duration::from_hours(1))));
    Tuning { auto_compaction, ..spec.shape.tuning.clone() }.set_flags(&mut flags);
    flags
}

impl Tuning {
    /// Those that were given, to be merged into a container's.
    pub(super) fn resources(&self) -> Value {
        let amounts = |cpu: &Option<String>, memory: &Option<String>| {
            (cpu.is_some() || memory.is_some()).then(|| without_nulls(json!({"cpu": cpu, "memory": memory})))
        };
        without_nulls(
            json!({"requests": amounts(&self.cpu, &self.memory), "limits": amounts(&self.cpu_limit, &self.memory_limit)}),
        )
    }

    pub(super) fn set_flags(&self, flags: &mut Vec<String>) {
        let mut set = |name: &str, value: String| {
            let prefix = format!("--{name}=");
            match flags.iter_mut().find(|flag| flag.starts_with(&prefix)) {
                Some(flag) => *flag = prefix + &value,
                None => flags.push(prefix + &value),
            }
        };
        if let Some(retention) = self.auto_compaction {
            let (mode, amount) = match retention {
                // etcd reads a duration as Go does, which knows no days.
                Retention::Time(time) if time.as_secs() % 3600 == 0 => {
                    ("periodic", format!("{}h", time.as_secs() / 3600))
                }
                Retention::Time(time) => ("periodic", format!("{}s", time.as_secs())),
                Retention::Revisions(number) => ("revision", number.to_string()),
            };
            set("auto-compaction-mode", mode.to_owned());
            set("auto-compaction-retention", amount);
        }
        if let Some(bytes) = self.quota.as_deref().and_then(crate::terminal::quantity) {
            set("quota-backend-bytes", format!("{bytes:.0}"));
        }
    }
}

fn without_nulls(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}

#[cfg(test)]
mod tests {
    use super::*;

    fn manifest(part: Part, line: &str) -> Value {
        let spec = Spec::parse(line).unwrap();
        json!(part.manifest(&spec, &Authority::generate(&spec).unwrap()).unwrap())
    }

    #[test]
    fn every_field_is_one_that_kubernetes_knows() {
        let mut set = manifest(Part::Members, "fresh");
        let typed = json!(serde_json::from_value::<StatefulSet>(set.clone()).unwrap());
        set["spec"]["volumeClaimTemplates"][0]["apiVersion"] = json!("v1");
        set["spec"]["volumeClaimTemplates"][0]["kind"] = json!("PersistentVolumeClaim");
        assert_eq!(typed, set);
    }

    #[test]
    fn flags_reach_the_statefulset() {
        let line = "fresh --replicas 1 --storage-size 20Gi --storage-class fast --cpu 2 --memory-limit 4Gi --cpu-limit 3 \
                    --quota 4Gi --auto-compaction 2d --annotations note=a,b \
                    --labels team=a,tier=db --cluster-domain corp.test";
        let spec = &manifest(Part::Members, line)["spec"];
        let (claim, etcd) =
            (&spec["volumeClaimTemplates"][0]["spec"], &spec["template"]["spec"]["containers"][0]);

        assert_eq!(claim["resources"]["requests"]["storage"], "20Gi");
        assert_eq!(claim["storageClassName"], "fast");
        let resources =
            json!({"requests": {"cpu": "2", "memory": "256Mi"}, "limits": {"cpu": "3", "memory": "4Gi"}});
        assert_eq!(etcd["resources"], resources);
        assert_eq!(spec["template"]["metadata"]["labels"]["tier"], "db");
        assert_eq!(spec["selector"]["matchLabels"].get("tier"), None, "a selector can never be changed");
        let founders = json!("--initial-cluster=fresh-0=https://fresh-0.fresh-peers.db.svc.corp.test:2380");
        for flag in
            [founders, json!("--quota-backend-bytes=4294967296"), json!("--auto-compaction-retention=48h")]
        {
            assert!(etcd["args"].as_array().unwrap().contains(&flag), "{flag} is not in {etcd:#}");
        }
        assert_eq!(spec["template"]["metadata"]["annotations"], json!({"note": "a,b"}));
        assert_eq!(manifest(Part::Budget, line)["metadata"]["annotations"], json!({"note": "a,b"}));
    }
}
