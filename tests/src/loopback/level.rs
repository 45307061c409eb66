//! One Kubernetes, and all that runs in it.

use std::sync::{Arc, LazyLock, OnceLock};

use serde_json::Value;

use super::control_plane::ControlPlane;
use super::kubelet::Kubelet;
use super::network::Network;
use super::process::{Scratch, require};
use super::{Authority, ClusterApi, Guard, crds};
use crate::api::Api;
use crate::command::Command;

const TOOLS: [&str; 6] = ["etcd", "etcdctl", "kube-apiserver", "kube-controller-manager", "kubectl", "helm"];

pub struct Level {
    /// Judges every namespace that has no guard of its own.
    guard: OnceLock<Guard>,
    pub(super) kubelet: Kubelet,
    pub(super) control_plane: ControlPlane,
    pub(super) scratch: Arc<Scratch>,
    pub(super) network: Network,
    kubeconfig: String,
}

impl Level {
    /// The level that tests share. It has every CRD, and lasts until the process ends.
    pub fn shared() -> Arc<Self> {
        static SHARED: LazyLock<Arc<Level>> = LazyLock::new(|| Level::start(Some(ClusterApi::V1beta2)));
        // Before the lock, so that each test reports a missing tool and not a poisoned lock.
        require(&TOOLS);
        SHARED.clone()
    }

    /// A level with no CRDs, for a test of what is cluster-wide.
    pub fn private() -> Arc<Self> {
        require(&TOOLS);
        Self::start(None)
    }

    /// A level with no controllers and no kubelet, where objects stay as they were written.
    pub fn inert() -> Arc<Self> {
        let level = Self::forwarding();
        level.kubelet.stop();
        level
    }

    /// The same, but that a port-forward leads to the address in a Pod's status.
    pub fn forwarding() -> Arc<Self> {
        require(&TOOLS);
        Arc::new(Self::without_controllers(None))
    }

    fn start(crds: Option<ClusterApi>) -> Arc<Self> {
        let mut level = Self::without_controllers(crds);
        level.control_plane.start_controllers(&level.scratch);
        Arc::new(level)
    }

    fn without_controllers(crds: Option<ClusterApi>) -> Self {
        let network = Network::reserve();
        let scratch = Arc::new(Scratch::new());
        let control_plane = ControlPlane::start(&scratch, network.control_plane());
        if let Some(newest) = crds {
            crds::install(&control_plane.admin, newest);
        }
        let kubelet = Kubelet::start(&control_plane, &scratch, &network);
        let kubeconfig = control_plane.kubeconfig(&control_plane.admin_token).to_string();
        let kubeconfig = scratch.write("admin.kubeconfig", kubeconfig);
        Self { guard: OnceLock::new(), kubelet, control_plane, scratch, network, kubeconfig }
    }

    pub fn install_crds(&self, newest: ClusterApi) {
        crds::install(self.api(), newest);
    }

    pub fn guard(&self) -> &Guard {
        self.guard.get_or_init(|| Guard::start(self, None, &[]))
    }

    pub fn api(&self) -> &Api {
        &self.control_plane.admin
    }

    /// An administrator's kubeconfig, which needs no other file.
    pub fn kubeconfig(&self) -> Value {
        self.control_plane.kubeconfig(&self.control_plane.admin_token)
    }

    /// Signs the API server's certificate, and its clients'.
    pub fn authority(&self) -> &Authority {
        &self.control_plane.authority
    }

    /// A `host:port` of this run that refuses connections.
    pub fn closed_address(&self) -> String {
        self.network.closed_address()
    }

    /// Points `command` at this level, as its administrator, whatever the caller's environment holds.
    pub fn aim(&self, command: Command) -> Command {
        let command = command.kubeconfig(&self.kubeconfig).env("KUBECACHEDIR", self.scratch.path("cache"));
        ["HTTPS_PROXY", "https_proxy"].iter().fold(command, |command, name| command.env(name, ""))
    }

    pub fn kubectl(&self) -> Command {
        self.aim(Command::new("kubectl"))
    }
}
