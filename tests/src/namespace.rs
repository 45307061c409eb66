//! One test's namespace: kubectl, the plugin and the API, all aimed at it.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use crate::api::{Api, Reply, name_of};
use crate::command::{Command, Output, Running, repository};
use crate::wait::eventually;

pub struct Namespace {
    pub namespace: String,
    api: Api,
    kubectl: Command,
    plugin: Command,
    shell: Command,
}

impl Namespace {
    /// Creates it, in the cluster that the clients already point at.
    #[track_caller]
    pub(crate) fn new(name: &str, labels: &Value, api: Api, [kubectl, plugin, shell]: [Command; 3]) -> Self {
        let metadata = json!({"name": name, "labels": labels});
        api.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
        Self { namespace: name.to_owned(), api, kubectl, plugin, shell }
    }

    pub fn api(&self) -> &Api {
        &self.api
    }

    #[track_caller]
    pub fn kubectl(&self, line: &str) -> Output {
        if line.starts_with("delete pod ") && !line.contains("--wait") {
            return self.delete_pods(line);
        }
        self.kubectl_command(line).run_for_a_verdict()
    }

    pub fn kubectl_command(&self, line: &str) -> Command {
        self.kubectl.clone().args(["-n", &self.namespace]).line(line)
    }

    /// Has a request judged, and neither stored nor reserved.
    #[track_caller]
    pub fn dry_run(&self, line: &str) -> Output {
        self.kubectl_command(line).arg("--dry-run=server").run_for_a_verdict()
    }

    #[track_caller]
    pub fn plugin(&self, line: &str) -> Output {
        self.plugin_command(line).run()
    }

    pub fn plugin_command(&self, line: &str) -> Command {
        self.plugin.clone().line(line).args(["-n", &self.namespace])
    }

    /// Runs commands that one of the programs has printed, as a user would paste them.
    #[track_caller]
    pub fn paste(&self, printed: &str) -> Output {
        self.shell.clone().args(["-ec", printed]).run()
    }

    /// The `sh` blocks under a heading of the manual, with this namespace for `db`, on a terminal whose user says yes.
    #[track_caller]
    pub fn follow(&self, page: &str, heading: &str, directory: &Path) -> Command {
        let text =
            std::fs::read_to_string(repository().join("docs").join(page)).expect("a page of the manual");
        let (_, rest) = text.split_once(&format!("# {heading}\n")).expect("the heading");
        let blocks =
            rest.split("\n##").next().into_iter().flat_map(|section| section.split("```sh\n").skip(1));
        let script: String = blocks.filter_map(|block| block.split("```").next()).collect();
        assert!(!script.is_empty(), "{heading} has no commands");
        let own = script
            .replace("-n db", &format!("-n {}", self.namespace))
            .replace(" db:", &format!(" {}:", self.namespace));
        self.agreeing_to(&own, directory)
    }

    /// Printed commands, on a terminal whose user says yes.
    #[track_caller]
    pub fn agreeing_to(&self, printed: &str, directory: &Path) -> Command {
        std::fs::write(directory.join("runbook.sh"), printed).expect("the script is written");
        let in_terminal = "script --quiet --return --command 'bash -e runbook.sh' /dev/null";
        self.shell
            .clone()
            .args(["-c", in_terminal])
            .within(directory)
            .stdin("y\n".repeat(5))
            .deadline(Duration::from_secs(600))
            .env("TERM", "dumb")
    }

    /// Kills a plugin with SIGKILL, and frees its lock, to spare the next one the wait for its heartbeat to lapse.
    pub fn kill_and_unlock(&self, plugin: Running) {
        drop(plugin);
        if let Some(lease) = self.find("leases/etcd-guard-sts-etcd") {
            self.api.update(&lease, &json!({"spec": {"holderIdentity": null}}));
        }
    }

    /// Creates `object` in the namespace, with its status.
    #[track_caller]
    pub fn create(&self, mut object: Value) -> Value {
        object["metadata"]["namespace"] = self.namespace.as_str().into();
        self.api.create(&object)
    }

    #[track_caller]
    pub fn secret(&self, name: &str, data: Value) -> Value {
        self.create(
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}),
        )
    }

    /// kubectl's own wait can miss that a Pod has gone if its successor comes at once, and hang.
    #[track_caller]
    fn delete_pods(&self, line: &str) -> Output {
        let before = self.list("pods");
        let output = self.kubectl_command(line).arg("--wait=false").run_for_a_verdict();
        for old in before.iter().filter(|pod| output.stdout.contains(&format!("{:?} deleted", name_of(pod))))
        {
            let is_old = |pod: Value| pod["metadata"]["uid"] == old["metadata"]["uid"];
            eventually("the Pod is gone", || {
                !self.find(&format!("pods/{}", name_of(old))).is_some_and(is_old)
            });
        }
        output
    }

    /// What a command must leave as it is: the template, the update strategy, the rollout history and the Services.
    #[track_caller]
    pub fn definition_of(&self, set: &str) -> Value {
        let spec = self.get(&format!("statefulsets/{set}"))["spec"].take();
        let revisions = Vec::from_iter(
            self.list("controllerrevisions").iter().map(|it| json!([name_of(it), it["revision"]])),
        );
        let services = Vec::from_iter(self.list("services").iter().map(|it| it["spec"].clone()));
        json!([spec["template"], spec["updateStrategy"], revisions, services])
    }

    /// No label, annotation or finalizer of ours, on anything but the ledger.
    #[track_caller]
    pub fn assert_nothing_of_ours_is_left(&self) {
        eventually("nothing of ours is left", || {
            let objects = ["pods", "persistentvolumeclaims", "services", "statefulsets"]
                .into_iter()
                .flat_map(|kind| self.list(kind));
            let marks = |it: Value| {
                json!([
                    name_of(&it),
                    it["metadata"]["labels"],
                    it["metadata"]["annotations"],
                    it["metadata"]["finalizers"]
                ])
                .to_string()
            };
            objects
                .map(marks)
                .find(|marks| marks.replace("etcd-guard.io/client-secret", "").contains("etcd-guard.io/"))
                .map_or(Ok(()), Err)
        });
    }

    /// Waits for an Event, and returns its message.
    #[track_caller]
    pub fn event(&self, reason: &str, kind: &str) -> String {
        eventually(&format!("a {kind} has the Event {reason}"), || {
            let mut events = self.list("events").into_iter();
            let event = events.find(|it| it["reason"] == reason && it["involvedObject"]["kind"] == kind)?;
            event["message"].as_str().map(str::to_owned)
        })
    }

    pub fn evict_pod(&self, name: &str, options: &Value) -> Reply {
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}, "deleteOptions": options});
        self.api.send("POST", &self.path(&format!("pods/{name}/eviction")), eviction.to_string())
    }

    /// The API path of something in the namespace, such as `pods/etcd-0` or `leases`.
    pub fn path(&self, what: &str) -> String {
        let group = match what.split(['/', '?']).next() {
            Some("statefulsets" | "controllerrevisions") => "apis/apps/v1",
            Some("leases") => "apis/coordination.k8s.io/v1",
            Some("poddisruptionbudgets") => "apis/policy/v1",
            _ => "api/v1",
        };
        format!("/{group}/namespaces/{}/{what}", self.namespace)
    }

    #[track_caller]
    pub fn find(&self, what: &str) -> Option<Value> {
        self.api.find(&self.path(what))
    }

    #[track_caller]
    pub fn get(&self, what: &str) -> Value {
        let Some(found) = self.find(what) else { panic!("{} has no {what}", self.namespace) };
        found
    }

    #[track_caller]
    pub fn list(&self, what: &str) -> Vec<Value> {
        self.api.list(&self.path(what))
    }
}

/// A StatefulSet of two Pods with this one container.
pub fn idle_set(name: &str, container: &Value) -> Value {
    let pod = json!({"containers": [container], "terminationGracePeriodSeconds": 1});
    json!({
        "apiVersion": "apps/v1",
        "kind": "StatefulSet",
        "metadata": {"name": name},
        "spec": {
            "replicas": 2,
            "serviceName": name,
            "podManagementPolicy": "Parallel",
            "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": {"labels": {"app": name}}, "spec": pod},
        },
    })
}
