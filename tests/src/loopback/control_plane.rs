//! kube-apiserver, the etcd behind it, and the controllers that act on StatefulSets.

use std::net::Ipv4Addr;

use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::Authority;
use super::pki::new_key;
use super::process::{Process, Scratch};
use crate::api::Api;
use crate::wait::eventually;

const CONTROLLERS: &str = "statefulset,garbagecollector,namespace,pvc-protection,disruption";

pub(super) struct ControlPlane {
    pub(super) authority: Authority,
    pub(super) admin: Api,
    pub(super) kubelet: Api,
    pub(super) admin_token: String,
    url: String,
    servers: Vec<Process>,
}

impl ControlPlane {
    pub(super) fn start(scratch: &Scratch, address: Ipv4Addr) -> Self {
        let authority = Authority::new("kubernetes");
        let serving = authority.server(&[address.to_string()]);
        let signing = new_key();
        let [admin_token, kubelet_token] = [(); 2].map(|()| random_token());
        let tokens = format!(
            "{admin_token},admin,1,system:masters\n{kubelet_token},system:node:loopback,2,\"system:masters,system:nodes\"\n"
        );
        let (clients, peers) = (format!("http://{address}:22379"), format!("http://{address}:22380"));
        let storage = [
            "etcd".to_owned(),
            "--unsafe-no-fsync".to_owned(),
            format!("--listen-client-urls={clients}"),
            format!("--advertise-client-urls={clients}"),
            format!("--listen-peer-urls={peers}"),
            format!("--initial-advertise-peer-urls={peers}"),
            format!("--initial-cluster=default={peers}"),
        ];
        let api_server = [
            "kube-apiserver".to_owned(),
            format!("--etcd-servers={clients}"),
            format!("--bind-address={address}"),
            format!("--advertise-address={address}"),
            "--secure-port=26443".to_owned(),
            format!("--tls-cert-file={}", scratch.write("apiserver.crt", serving.cert)),
            format!("--tls-private-key-file={}", scratch.write("apiserver.key", serving.key)),
            format!("--token-auth-file={}", scratch.write("tokens.csv", tokens)),
            format!("--service-account-key-file={}", scratch.write("sa.pub", signing.public_key_pem())),
            format!(
                "--service-account-signing-key-file={}",
                scratch.write("sa.key", signing.serialize_pem())
            ),
            format!("--client-ca-file={}", scratch.write("ca.crt", authority.cert())),
            "--service-account-issuer=loopback".to_owned(),
            "--service-cluster-ip-range=127.99.0.0/16".to_owned(),
            "--authorization-mode=RBAC".to_owned(),
            // Endpoints may not hold a loopback address.
            "--endpoint-reconciler-type=none".to_owned(),
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition".to_owned(),
            // As on OpenShift.
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement".to_owned(),
            "--enable-priority-and-fairness=false".to_owned(),
            // The simulated kubelet speaks no SPDY.
            "--feature-gates=TranslateStreamCloseWebsocketRequests=false".to_owned(),
        ];
        // Collecting garbage less often leaves more of the CPU to the tests.
        let mut servers = vec![
            scratch.start("storage.log", &storage, &[]),
            scratch.start("apiserver.log", &api_server, &[("GOGC".into(), "400".into())]),
        ];
        let url = format!("https://{address}:26443");
        let [admin, kubelet] =
            [&admin_token, &kubelet_token].map(|token| Api::new(&url, &authority, Some(token)));
        eventually("the API server is ready", || {
            servers.iter_mut().for_each(Process::must_be_running);
            admin.send("GET", "/readyz", "").ok()
        });
        Self { authority, admin, kubelet, admin_token, url, servers }
    }

    pub(super) fn start_controllers(&mut self, scratch: &Scratch) {
        let kubeconfig =
            scratch.write("controllers.kubeconfig", self.kubeconfig(&self.admin_token).to_string());
        let words = [
            "kube-controller-manager",
            &format!("--kubeconfig={kubeconfig}"),
            &format!("--controllers={CONTROLLERS}"),
            // The chart tells the garbage collector and the namespace controller by their names.
            "--use-service-account-credentials",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=200",
            "--kube-api-burst=400",
        ];
        self.servers.push(scratch.start("controllers.log", &words, &[]));
    }

    pub(super) fn kubeconfig(&self, token: &str) -> Value {
        let authority = ByteString(self.authority.cert().into());
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "loopback",
            "contexts": [{"name": "loopback", "context": {"cluster": "loopback", "user": "loopback"}}],
            "clusters": [{"name": "loopback", "cluster": {"server": self.url, "certificate-authority-data": authority}}],
            "users": [{"name": "loopback", "user": {"token": token}}],
        })
    }
}

fn random_token() -> String {
    new_key().public_key_raw().iter().map(|byte| format!("{byte:02x}")).collect()
}
