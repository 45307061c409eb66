//! The webhook under test, with the chart's own RBAC and admission entries.

use std::sync::Mutex;

use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::process::Process;
use super::{Authority, Identity, Level};
use crate::api::Api;
use crate::command::{Command, built, repository};
use crate::metrics::decisions;
use crate::wait::eventually;

/// On a namespace, it names the guard that judges it. Without it, the level's own guard does.
pub(super) const GUARD_LABEL: &str = "loopback.test/guard";
const RELEASE: &str = "etcd-guard";

/// Two replicas. Evictions go to the second and all else to the first, so that the two can race.
pub struct Guard {
    pub replicas: [Replica; 2],
    pub authority: Authority,
    name: String,
}

pub struct Replica {
    /// The port that takes reviews.
    pub reviews: Api,
    /// The port of the probes and metrics.
    pub admin: Api,
    pub host: String,
    pub(super) log: String,
    url: String,
    words: Vec<String>,
    env: [(String, String); 1],
    process: Mutex<Option<Process>>,
}

impl Guard {
    /// A guard for the namespaces labelled with `name`, or for those with no such label.
    pub(super) fn start(level: &Level, name: Option<&str>, flags: &[&str]) -> Self {
        let subnet = level.network.subnet();
        let authority = Authority::new("etcd-guard");
        let kubeconfig = level.control_plane.kubeconfig(&service_account_token(level)).to_string();
        let kubeconfig = level.scratch.write(format!("guard-{subnet}.kubeconfig"), kubeconfig);
        let replicas = [1, 2].map(|number| {
            let replica =
                Replica::new(level, subnet.host(number).to_string(), &authority, &kubeconfig, flags);
            replica.start(level);
            replica
        });
        let guard = Self { replicas, authority, name: name.unwrap_or("shared").to_owned() };
        guard.register(level, name, flags);
        guard
    }

    fn register(&self, level: &Level, name: Option<&str>, flags: &[&str]) {
        let [first, second] = self.replicas.each_ref().map(|replica| replica.url.as_str());
        let bundle = json!(ByteString(self.authority.cert().into()));
        let values = format!("webhook.url={first},webhook.caBundle={}", bundle.as_str().expect("base64"));
        let switches = format!(
            "strict={},readSecrets={}",
            flags.contains(&"--strict"),
            !flags.contains(&"--no-secrets")
        );
        let objects = render("webhook.yaml", &["--set-string", &values, "--set", &switches]);
        let mut configuration = objects
            .into_iter()
            .find(|object| object["kind"] == "ValidatingWebhookConfiguration")
            .expect("the chart registers the webhook");
        configuration["metadata"] = json!({"name": format!("{RELEASE}-{}", self.name)});
        let entries = configuration["webhooks"].as_array_mut().expect("entries");
        // No namespace selector keeps Nodes away, so they are left to the level's own guard.
        entries.retain(|entry| name.is_none() || !covers(entry, "nodes"));
        entries.push(self.canary(level));
        let scope = match name {
            Some(name) => json!({"key": GUARD_LABEL, "operator": "In", "values": [name]}),
            None => json!({"key": GUARD_LABEL, "operator": "DoesNotExist"}),
        };
        for entry in entries {
            if covers(entry, "pods/eviction") {
                let url = &mut entry["clientConfig"]["url"];
                *url = url.as_str().expect("a URL").replace(first, second).into();
            }
            let selector = &mut entry["namespaceSelector"]["matchExpressions"];
            *selector = selector.as_array().into_iter().flatten().chain([&scope]).cloned().collect();
        }
        level.api().create(&configuration);
    }

    /// An entry that refuses every PodTemplate, which shows when the API server has the other entries too.
    fn canary(&self, level: &Level) -> Value {
        json!({
            "name": format!("{}.canary.loopback.test", self.name),
            "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["podtemplates"]}],
            "clientConfig": {"url": format!("https://{}", level.closed_address())},
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        })
    }

    /// Whether the API server sends this guard the requests of `namespace`.
    pub(super) fn judges(&self, level: &Level, namespace: &str) -> bool {
        let spec = json!({"containers": [{"name": "canary", "image": "none"}]});
        let canary = json!({"metadata": {"name": "canary"}, "template": {"spec": spec}});
        let path = format!("/api/v1/namespaces/{namespace}/podtemplates?dryRun=All");
        level.api().send("POST", &path, canary.to_string()).text.contains(&format!("{}.canary", self.name))
    }

    pub fn stop(&self) {
        for replica in &self.replicas {
            replica.process.lock().unwrap().take();
        }
    }

    pub fn restart(&self, level: &Level) {
        self.stop();
        self.replicas.iter().for_each(|replica| replica.start(level));
    }
}

impl Replica {
    fn new(level: &Level, host: String, authority: &Authority, kubeconfig: &str, flags: &[&str]) -> Self {
        let url = format!("https://{host}:28443");
        let mut words = vec![
            built("etcd-guard").display().to_string(),
            format!("--listen={host}:28443"),
            format!("--admin-listen={host}:28080"),
            format!("--tls-dir={}", level.scratch.path(&host).display()),
        ];
        words.extend(flags.iter().map(ToString::to_string));
        let replica = Self {
            reviews: Api::new(&url, authority, None),
            admin: Api::new(&format!("http://{host}:28080"), authority, None),
            log: format!("guard-{host}.log"),
            env: [("KUBECONFIG".to_owned(), kubeconfig.to_owned())],
            process: Mutex::new(None),
            host,
            url,
            words,
        };
        replica.serve_with(level, &authority.server(std::slice::from_ref(&replica.host)));
        replica
    }

    fn start(&self, level: &Level) {
        let mut process = level.scratch.start(&self.log, &self.words, &self.env);
        eventually("the webhook is ready", || {
            process.must_be_running();
            self.admin.send("GET", "/readyz", "").ok()
        });
        *self.process.lock().unwrap() = Some(process);
    }

    pub fn process_id(&self) -> u32 {
        self.process.lock().unwrap().as_ref().expect("the replica runs").id()
    }

    /// How many reviews of `resource` it has answered with `outcome`, or with any if that is empty.
    #[track_caller]
    pub fn decisions(&self, resource: &str, outcome: &str) -> u64 {
        decisions(&self.metrics(), resource, outcome)
    }

    pub fn metrics(&self) -> String {
        self.admin.send("GET", "/metrics", "").text
    }

    /// Replaces the files in its `--tls-dir`.
    pub fn serve_with(&self, level: &Level, identity: &Identity) {
        level.scratch.write(format!("{}/tls.crt", self.host), &identity.cert);
        level.scratch.write(format!("{}/tls.key", self.host), &identity.key);
    }

    /// Whether a new handshake shows a certificate from `authority`.
    pub fn is_signed_by(&self, authority: &Authority) -> bool {
        Api::new(&self.url, authority, None).send("GET", "/", "").code != 0
    }
}

fn covers(entry: &Value, resource: &str) -> bool {
    let rules = entry["rules"].as_array().into_iter().flatten();
    rules.filter_map(|rule| rule["resources"].as_array()).flatten().any(|each| each == resource)
}

fn render(template: &str, flags: &[&str]) -> Vec<Value> {
    let helm = Command::new("helm").args(["template", RELEASE]).arg(repository().join("charts/etcd-guard"));
    let helm =
        helm.line(&format!("--namespace {RELEASE} --kube-version 1.34.0 --show-only templates/{template}"));
    serde_saphyr::from_multiple(&helm.args(flags).run().succeeds().stdout).expect("YAML from the chart")
}

/// Installs the chart's RBAC and Lease policy, and logs in as the account that they confine.
fn service_account_token(level: &Level) -> String {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let api = level.api();
    let account = format!("/api/v1/namespaces/{RELEASE}/serviceaccounts/{RELEASE}");
    if api.get(&account).is_none() {
        let mut items = vec![json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": RELEASE}})];
        items.extend(
            ["rbac.yaml", "lease-policy.yaml"]
                .iter()
                .flat_map(|template| render(template, &["--set", "extraOwners={knownstores.loopback.test}"])),
        );
        let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
        level.kubectl().line("apply --server-side -f -").stdin(list.to_string()).run().succeeds();
    }
    let request = json!({"spec": {"expirationSeconds": 86400}});
    let issued = api.send("POST", &format!("{account}/token"), request.to_string()).json();
    issued["status"]["token"].as_str().expect("a token").to_owned()
}
