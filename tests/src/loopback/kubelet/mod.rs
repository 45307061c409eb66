//! Simulates the scheduler and every kubelet. Containers of the image `loopback.test/etcd` run
//! the real etcd; any other is only reported as running.

mod container;
mod status;
mod streams;
mod worker;

use std::collections::{HashMap, HashSet};
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, Weak};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::runtime::reflector::{self, Store};
use kube::runtime::{WatchStreamExt, watcher};
use serde_json::json;
use tokio::task::JoinHandle;

pub(super) use self::container::{IMAGE, RUNS_ANNOTATION, tuning};
use super::control_plane::ControlPlane;
use super::network::{Network, Subnet};
use super::process::{Process, Scratch};
use super::sandbox::SANDBOX_LABEL;
use crate::api::Api;
use crate::runtime::RUNTIME;

pub(super) struct Kubelet {
    shared: Arc<Shared>,
    tasks: [JoinHandle<()>; 2],
}

struct Shared {
    api: Api,
    pods: Store<Pod>,
    address: SocketAddr,
    closed_address: String,
    /// Weak, so that the level alone decides when everything is cleaned up.
    scratch: Weak<Scratch>,
    namespaces: Mutex<HashMap<String, Tenant>>,
}

struct Tenant {
    subnet: Subnet,
    slots: HashMap<String, Arc<Mutex<Slot>>>,
}

/// What goes with a Pod's name, and so outlasts any one Pod. Tests inject faults here.
#[derive(Default)]
pub(super) struct Slot {
    pub(super) process: Option<Process>,
    /// The container is not started, as in a long back-off.
    pub(super) held: bool,
    /// The kubelet is stopped: the process runs on, and nothing is reported, ended or forwarded.
    pub(super) unattended: bool,
    /// The Pod reports this listener's address, where connections are never answered.
    pub(super) black_hole: Option<TcpListener>,
    /// The next port-forward that carries these bytes delivers them, and then stays silent.
    pub(super) last_words: Option<Vec<u8>>,
    /// Under a lower limit, in MiB, the container is killed for memory.
    pub(super) memory_needed: u32,
    /// Mounted Secrets are kept up to date, which costs reads that most tests are spared.
    pub(super) updates_files: bool,
    /// Where the Pod's PVCs and emptyDirs are.
    pub(super) data: Vec<std::path::PathBuf>,
    /// A Pod of this name has a worker. The next one waits, as both have the same address.
    occupied: bool,
    retired: bool,
}

impl Kubelet {
    pub(super) fn start(control_plane: &ControlPlane, scratch: &Arc<Scratch>, network: &Network) -> Self {
        let listener = TcpListener::bind((network.control_plane(), 0)).expect("a port for the kubelet");
        let (pods, writer) = reflector::store();
        let shared = Arc::new(Shared {
            api: control_plane.kubelet.clone(),
            pods,
            address: listener.local_addr().expect("an address"),
            closed_address: network.closed_address(),
            scratch: Arc::downgrade(scratch),
            namespaces: Mutex::default(),
        });
        let identity = control_plane.authority.server(&[network.control_plane().to_string()]);
        let tasks = [
            RUNTIME.spawn(start_workers(shared.clone(), writer)),
            RUNTIME.spawn(streams::serve(shared.clone(), listener, identity)),
        ];
        Self { shared, tasks }
    }

    /// Runs the Pods of `namespace` from now on.
    pub(super) fn serve(&self, namespace: &str, subnet: Subnet) {
        let tenant = Tenant { subnet, slots: HashMap::new() };
        self.shared.namespaces.lock().unwrap().insert(namespace.to_owned(), tenant);
    }

    /// Kills what runs in `namespace`, and looks at it no more.
    pub(super) fn retire(&self, namespace: &str) {
        let tenant = self.shared.namespaces.lock().unwrap().remove(namespace);
        for slot in tenant.iter().flat_map(|tenant| tenant.slots.values()) {
            if let Ok(mut slot) = slot.lock() {
                *slot = Slot { retired: true, ..Slot::default() };
            }
        }
    }

    pub(super) fn with_slot<T>(&self, namespace: &str, pod: &str, act: impl FnOnce(&mut Slot) -> T) -> T {
        let (_, slot) = self.shared.slot(namespace, pod).expect("a namespace that is served");
        act(&mut slot.lock().unwrap())
    }

    pub(super) fn add_node(&self, namespace: &str, ordinal: u8) {
        self.shared.add_node(namespace, ordinal);
    }

    /// Takes no notice of any new Pod.
    pub(super) fn stop(&self) {
        self.tasks.iter().for_each(JoinHandle::abort);
    }
}

impl Drop for Kubelet {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Shared {
    fn slot(&self, namespace: &str, pod: &str) -> Option<(Subnet, Arc<Mutex<Slot>>)> {
        let mut namespaces = self.namespaces.lock().unwrap();
        let tenant = namespaces.get_mut(namespace)?;
        Some((tenant.subnet, tenant.slots.entry(pod.to_owned()).or_default().clone()))
    }

    fn pod(&self, namespace: &str, name: &str) -> Option<Arc<Pod>> {
        self.pods.get(&reflector::ObjectRef::new(name).within(namespace))
    }

    fn add_node(&self, namespace: &str, ordinal: u8) {
        let name = node_name(namespace, ordinal);
        let zone = format!("zone-{ordinal}");
        let node = json!({
            "metadata": {"name": name, "labels": {SANDBOX_LABEL: namespace, "topology.kubernetes.io/zone": zone}},
            "status": {
                "addresses": [{"type": "InternalIP", "address": self.address.ip()}],
                "daemonEndpoints": {"kubeletEndpoint": {"Port": self.address.port()}},
                "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": status::now()}],
            },
        });
        // A conflict means that it is there already.
        self.api.send("POST", "/api/v1/nodes", node.to_string());
    }
}

pub(super) fn node_name(namespace: &str, ordinal: u8) -> String {
    format!("{namespace}-node-{ordinal}")
}

fn log_of(pod: &Pod) -> String {
    let [namespace, uid] = [pod.namespace(), pod.uid()].map(Option::unwrap_or_default);
    format!("{namespace}/{}-{uid}.log", pod.name_any())
}

/// The number that ends a Pod's name, or else 9.
fn ordinal(pod: &str) -> u8 {
    pod.rsplit('-').next().and_then(|end| end.parse().ok()).filter(|&ordinal| ordinal < 10).unwrap_or(9)
}

async fn start_workers(shared: Arc<Shared>, writer: reflector::store::Writer<Pod>) {
    let pods = watcher(kube::Api::all(shared.api.client()), watcher::Config::default());
    let mut pods = pods.default_backoff().reflect(writer).applied_objects().boxed();
    let mut known = HashSet::new();
    while let Some(event) = pods.next().await {
        if let Ok(pod) = event
            && known.insert(pod.uid())
        {
            let shared = shared.clone();
            std::thread::spawn(move || worker::run(&shared, &pod));
        }
    }
}
